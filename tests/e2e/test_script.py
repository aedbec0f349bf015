"""script's text, against perf script on the same file."""

import re
import signal
from pathlib import Path

import harness
import machines
import perf_data
from peers import perf_script, player_recording


def script(path, *options):
    return harness.dwarftap("script", "-i", path, *options).stdout


class LikePerf(harness.TestCase):
    def test_samples_without_stacks(self):
        path = player_recording("flat.data", "-e", "cpu-clock:u", "-e", "page-faults:u",
                                "--sample-cpu", "-d")
        # Elsewhere, the two may choose different aliases of a symbol.
        own_code = re.compile(r"^.*/frames\)$", re.M)
        for options in ([], ["--ns"], ["-F", "+pid,-period"], ["-F", "comm,ip,sym,dso"]):
            expected = own_code.findall(perf_script(path, *options))
            self.assertGreater(len(expected), 20)
            self.assertEqual(own_code.findall(script(path, *options)), expected)
        for fields in ("comm", "pid,tid,time", "event,period,cpu", "tid,ip"):
            self.assertEqual(script(path, "-F", fields), perf_script(path, "-F", fields))

    def test_samples_with_stacks(self):
        path = player_recording("dwarf.data", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-z")

        def outline(text):
            """Each sample's first line and our own functions, with nothing that perf rounds."""
            return [(block.split("\n")[0],
                     re.findall(r"^\t[ 0-9a-f]{16} (\w+)\+0x\w+ \(\S+/frames\)$", block, re.M))
                    for block in text.split("\n\n") if re.search(r"\A.*\n.* work\+", block)]

        expected = outline(perf_script(path, "--no-inline"))
        self.assertIn(["work", "load_texture", "render_frame", "main", "_start"],
                      [functions for _, functions in expected])
        self.assertEqual(outline(script(path, "--no-inline")), expected)
        self.assertEqual(script(path, "-G", "-F", "comm,time,ip"),
                         perf_script(path, "-G", "-F", "comm,time,ip"))

    def test_source_lines(self):
        path = player_recording("dwarf.data", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-z")
        line = harness.line_of("recording/frames.c", "\tload_texture();")
        self.assertRegex(script(path, "-F", "+srcline"),
                         rf" render_frame\+0x\w+ \(\S+\)\n  frames.c:{line}\n")

    def test_a_tracepoint(self):
        path = self.scratch() / "perf.data"
        recording = perf_data.Recording()
        recording.tracepoint("hit", [("int n", 8, 4, True)], '"n=%d (%x)", REC->n, REC->n')
        recording.add(recording.comm(1, b"app"),
                      recording.sample(3_000_001_000, cpu=3, fields=recording.pack("i", 26)))
        path.write_bytes(recording.as_file())
        self.assertEqual(script(path),
                         "             app     7 [003]     3.000001: test:hit: n=26 (1a)\n")


@machines.on(machines.X86_64_6_1)
class KernelTracepoints(harness.TestCase):
    def test_each_is_worded_as_perf_words_it(self):
        harness.require_tool("perf")
        perf = Path("/usr/bin/perf")
        events = "sched:*,timer:*,irq:*,kmem:kmalloc,signal:*,raw_syscalls:*,task:*,filemap:*"
        shown = self.machine.shell(
            f"{perf} record -q -N -a -e '{events}' -- sleep 0.05 && {perf} script && echo ==== "
            "&& $DWARFTAP script", files=[perf])
        theirs, ours = (sorted(text.splitlines()) for text in shown.stdout.split("====\n"))
        self.assertRegex(shown.stdout, "function=hrtimer_wakeup")
        self.assertEqual(ours, theirs)


class Selection(harness.TestCase):
    def setUp(self):
        r = perf_data.with_samples([])
        r.add(r.comm(1, b"a", pid=1), r.comm(1, b"b\x1b[2J\n", pid=1, tid=2),
              r.comm(1, b"c", pid=3))
        r.add(r.sample(10**9, pid=1), r.sample(2 * 10**9, pid=1, tid=2, cpu=1),
              r.sample(25 * 10**8, pid=3, cpu=2))
        self.path = self.scratch() / "perf.data"
        self.path.write_bytes(r.as_file())

    def test_filters(self):
        for options, tids in ((["--pid", "1"], "1 2"), (["--tid", "2,3"], "2 3"),
                              (["--comm", "a,c"], "1 3"), (["--cpu", "1-2"], "2 3"),
                              (["--time", "2,2.5"], "2 3"), (["--time", ",1.5 2.4,"], "1 3"),
                              (["--pid", "1", "--time", "1.1,"], "2")):
            self.assertEqual(script(self.path, "-F", "tid", *options).split(), tids.split())

    def test_a_name_stays_text(self):
        self.assertEqual(script(self.path, "-F", "comm", "--tid", "2").split(), [r"b\x1b[2J\n"])

    def test_wrong_options_name_the_cure(self):
        for options, words in ((["-F", "syms"], "sym"), (["--time", "9,3"], "START,STOP")):
            self.assertIn(words, harness.dwarftap("script", *options, status=2).stderr)


class Inheritance(harness.TestCase):
    def test_formats_are_read_where_sigchld_is_ignored(self):
        path = self.scratch() / "perf.data"
        path.write_bytes(perf_data.with_typed_fields().as_file())
        result = harness.dwarftap("script", "-i", path, "-F", "trace",
                                  preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
        self.assertEqual(result.stdout, "small=-2 text=hello words=01 01 02 02 03 03\n")
