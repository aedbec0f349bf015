"""convert, against the programs that read its formats."""

import gzip
import json
import re
import resource

import harness
import perf_data
from peers import babeltrace, player_recording, pprof


class ConvertCase(harness.TestCase):
    def convert(self, recording, option, **options):
        folder = self.scratch()
        if isinstance(recording, perf_data.Recording):
            (folder / "perf.data").write_bytes(recording.as_file())
            recording = folder / "perf.data"
        harness.dwarftap("convert", "-i", recording, option, folder / "out", **options)
        return folder / "out"

    def player(self):
        """A recording with stacks, and its events."""
        path = player_recording("dwarf.data", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-z")
        return path, harness.script(path).events


class Ctf(ConvertCase):
    def test_typed_fields(self):
        text = babeltrace(self.convert(perf_data.with_typed_fields(), "--to-ctf"))
        self.assertIn('test:typed: { cpu_id = 0, pid = 7, tid = 7, comm = ":7"', text)
        self.assertIn(
            '{ small = -2, flag = ( "true" : container = 1 ), name = "full", '
            'large = 18446744073709551615, where = 0xBEEF, _pair_length = 2, '
            'pair = [ [0] = -1, [1] = 5 ], text = "hello", _words_length = 3, '
            'words = [ [0] = 257, [1] = 514, [2] = 771 ], near = "ok" }', text)

    def test_keywords_and_repeated_names(self):
        names = ["event", "struct", "align", "x", "x", "x_2", "_x"]
        recording = perf_data.Recording()
        recording.tracepoint("odd", [(f"u8 {name}", 8 + i, 1, False)
                                     for i, name in enumerate(names)], '""')
        recording.add(recording.sample(1, fields=bytes(range(7))))
        self.assertIn("{ event = 0, struct = 1, align = 2, x = 3, x_2 = 4, x_2_2 = 5, _x = 6 }",
                      babeltrace(self.convert(recording, "--to-ctf")))

    def test_many_cpus_packets_and_an_event_out_of_order(self):
        recording = perf_data.with_samples([])
        recording.add(*(recording.sample(10 + i, cpu=i % 4096) for i in range(12000)),
                      recording.end_of_round() * 1000, recording.sample(5, cpu=9))
        text = babeltrace(self.convert(recording, "--to-ctf"), "--clock-cycles")
        self.assertEqual([(int(time), int(cpu)) for time, cpu in
                          re.findall(r"^\[(\d+)\].* cpu_id = (\d+)", text, re.M)],
                         [(5, 9)] + [(10 + i, i % 4096) for i in range(12000)])

    def test_the_environment_stays_text(self):
        recording = perf_data.with_samples([1])
        recording.features[3] = recording.string('a"; };\\')
        text = babeltrace(self.convert(recording, "--to-ctf"), "-c", "sink.text.details")
        self.assertIn('hostname: a"; };\\\n', text)
        self.assertIn("machine: s390x\n", text)

    def test_call_chains(self):
        path, events = self.player()
        lines = babeltrace(self.convert(path, "--to-ctf")).splitlines()
        self.assertEqual([re.findall(r"\] = (0x\w+)", line.lower()) for line in lines],
                         [[frame["address"] for frame in event["stack"]] for event in events])
        self.assertIn('[1] = "load_texture", [2] = "render_frame"', "".join(lines))

    def test_a_folder_with_other_files_is_refused(self):
        folder = self.convert(perf_data.with_samples([1]), "--to-ctf")
        again = ["convert", "-i", folder.parent / "perf.data", "--to-ctf", folder]
        harness.dwarftap(*again)
        (folder / "notes.txt").touch()
        self.assertIn("notes.txt", harness.dwarftap(*again, status=1).stderr)


class Perfetto(ConvertCase):
    def test_an_event_is_an_instant_with_arguments(self):
        items = json.loads(self.convert(perf_data.with_typed_fields(), "--to-perfetto").read_text())
        (instant,) = [item for item in items["traceEvents"] if item["ph"] == "i"]
        self.assertEqual((instant["name"], instant["ts"], instant["tid"]), ("test:typed", 0.001, 7))
        self.assertLessEqual(perf_data.TYPED_VALUES.items(), instant["args"].items())

    def test_perfs_own_probes_pair_into_slices(self):
        r = perf_data.Recording()
        entry = r.tracepoint("f", [("u64 __probe_ip", 8, 8, False), ("s64 n", 16, 8, True)], '""')
        leave = r.tracepoint("f__return", [("u64 __probe_func", 8, 8, False)], '""')
        r.add(*(r.sample(1000 * time, event, tid=tid, fields=r.pack("Qq", 1, time))
                for time, event, tid in ((1, entry, 7), (2, entry, 7), (3, entry, 8), (5, leave, 7),
                                         (9, leave, 7))))
        items = json.loads(self.convert(r, "--to-perfetto").read_text())["traceEvents"]
        self.assertEqual(sorted((item["ts"], item["ph"], item.get("dur"), item["args"]["n"])
                                for item in items if item["ph"] != "M"),
                         [(1, "X", 8, 1), (2, "X", 3, 2), (3, "i", None, 3)])


class Pprof(ConvertCase):
    def test_functions_and_totals(self):
        path, events = self.player()
        slow = [event for event in events
                if "load_texture" in harness.functions(event)]
        profile = self.convert(path, "--to-pprof")
        top = pprof(profile, "-top", "-sample_index=samples")
        self.assertIn(f"of {len(events)} total", top)
        self.assertRegex(top, rf" {len(slow)} +[\d.]+% +load_texture\n")
        self.assertIn("Type: cpu", pprof(profile, "-top"))

    def test_each_event_has_columns_and_a_large_profile_spills(self):
        recording = perf_data.Recording()
        recording.event(config=2)
        clock = recording.event(config=0)
        recording.add(*(recording.sample(i + 1, address=0x1000 + i, period=3)
                        for i in range(60000)),
                      recording.sample(70000, clock, period=5))
        profile = self.convert(recording, "--to-pprof")
        self.assertIn(b"page-faults", gzip.decompress(profile.read_bytes()))
        self.assertIn("of 180000 total", pprof(profile, "-top", "-sample_index=page-faults"))
        self.assertIn("of 5ns total", pprof(profile, "-top", "-sample_index=cpu-clock"))


class Failure(ConvertCase):
    def test_a_failed_write_leaves_nothing(self):
        folder = self.scratch()
        (folder / "perf.data").write_bytes(perf_data.with_samples(range(1, 20000)).as_file())
        for option in ("--to-ctf", "--to-perfetto", "--to-pprof"):
            process = harness.dwarftap(
                "convert", option, "out", cwd=folder, status=1,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
            self.assertRegex(process.stderr, "converting to .*too large")
            self.assertEqual([path.name for path in folder.iterdir()], ["perf.data"])

    def test_exactly_one_format_is_needed(self):
        for options in ([], ["--to-ctf", "a", "--to-pprof", "b"]):
            process = harness.dwarftap("convert", *options, cwd=self.scratch(), status=2)
            self.assertIn("one of --to-ctf, --to-perfetto and --to-pprof", process.stderr)

    def test_a_bad_recording_leaves_nothing(self):
        folder = self.scratch()
        (folder / "perf.data").write_text("no recording at all")
        process = harness.dwarftap("convert", "--to-ctf", "out", cwd=folder, status=1)
        self.assertIn("opening the recording", process.stderr)
        self.assertFalse((folder / "out").exists())
