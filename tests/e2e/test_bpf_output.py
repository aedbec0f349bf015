"""What a user's BPF program sends: records, maps, windows and timeouts."""

import json
import os
import subprocess

import harness
from bpf_programs import (EXAMPLES, PROGRAMS, Case, compiled, counts, records_of, report_of, source,
                          table, timeouts)


class Sending(Case):
    def test_threads_keep_their_own_order(self):
        output = self.trace(PROGRAMS / "raw.bpf.c", arguments=[3000])
        threads = {event["tid"] for event in output.events}
        self.assertEqual(len(threads), 2)
        for thread in threads:
            self.assertTrue([event["values"] for event in output.events if event["tid"] == thread]
                            == [values for job in range(3000) for values in records_of(job)])

    def test_hits_that_interrupt_each_other_on_one_cpu(self):
        path = source("""
            static long dawdle(unsigned index, void *nothing) { return !bpf_ktime_get_ns(); }

            SEC("r=work 1 2 3 $tid")
            int report(void *ctx)
            {
                char byte;

                bpf_loop(2000, dawdle, 0, 0);
                bpf_copy_from_user(&byte, 1, 0);
                return dwarftap_emit(ctx, &(int){ dwarftap_argument(ctx, 3) });
            }""")
        harness.require_root()
        output = harness.trace("--bpf", compiled(path), command=[self.jobs(), 1000],
                               preexec_fn=lambda: os.sched_setaffinity(
                                   0, {min(os.sched_getaffinity(0))}))
        self.assertEqual(counts(output, "r"), [2000, 2000, 0])
        self.assertTrue(output.column("value") == [event["tid"] for event in output.events])

    def test_every_lost_record_is_counted(self):
        output = self.trace("""
            struct { char text[40000]; } large, larger[2];

            SEC("r=work")
            int report(void *ctx) { return dwarftap_emit(ctx, &large) >= 0; }
            """, "--buffer", "64K")
        self.assertEqual((output.events, counts(output, "r")), ([], [4, 0, 4]))

    def test_a_record_past_the_limit_is_cut(self):
        output = self.trace("""
            const struct { char text[70000]; } large = { "a" };

            SEC("r=many")
            int report(void *ctx) { return dwarftap_emit(ctx, &large); }""")
        self.assertTrue(output.values == [{"length": 70000,
                                           "data": {"$truncated": [97] + [0] * 65535}}])

    def test_the_count_limits_them(self):
        output = self.trace(PROGRAMS / "raw.bpf.c", "-n", 6)
        self.assertEqual(output.values, (records_of(0) + records_of(1))[:6])

    def record(self, path, *options, arguments=()):
        harness.require_root()
        recording = self.scratch() / "perf.data"
        harness.dwarftap("record", "-o", recording, "--bpf", compiled(path), *options, "--",
                         self.jobs(), *arguments)
        return recording, harness.Output(
            harness.dwarftap("script", "--json", "-i", recording).stdout)

    def test_recordings_and_ctf(self):
        self.assertEqual(self.record(PROGRAMS / "raw.bpf.c")[1].values,
                         [values for job in range(4) for values in records_of(job)])
        recording, output = self.record(PROGRAMS / "typed.bpf.c")
        self.assertEqual(output.values, [report_of(job) for job in range(4)])
        harness.require_tool("babeltrace2")
        harness.dwarftap("convert", "-i", recording, "--to-ctf", recording.parent / "ctf")
        lines = subprocess.run(["babeltrace2", recording.parent / "ctf"], check=True, text=True,
                               capture_output=True).stdout.splitlines()
        self.assertEqual(len(lines), 4)
        for member in ("id = 3", "bias = -3", 'name = "odd"', "large = 18446744073709551615"):
            self.assertIn(member, lines[3])

    def test_windows(self):
        path = source("""
            SEC("open=begin")
            int open(void *ctx) { dwarftap_window_open(ctx); return 0; }

            SEC("close=end")
            int close(void *ctx) { dwarftap_window_close(ctx); return 0; }""")
        events = self.record(path, "-F", 999, arguments=["spin"])[1].events
        samples = [{frame["function"] for frame in event["stack"]}
                   for event in events if event["name"] != "window"]
        self.assertGreater(sum("inside" in functions for functions in samples), 10)
        self.assertFalse(any("outside" in functions for functions in samples))
        (window,) = [event for event in events if event["name"] == "window"]
        self.assertGreaterEqual(window["values"]["$duration"], 100_000_000)
        self.assertEqual(self.record(path, "--after", "1000s", arguments=["spin"])[1].events, [])

    def first_event_while_blocked(self, *arguments):
        """The traced command's input ends only once there has been an event."""
        harness.require_root()
        with subprocess.Popen([harness.DWARFTAP, "trace", "--json", *map(str, arguments)],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                              stderr=subprocess.PIPE, cwd=self.scratch()) as process:
            event = json.loads(process.stdout.readline())
            rest, errors = process.communicate("", timeout=harness.TIMEOUT)
        self.assertEqual(harness.Output(rest).events, [])
        return event, errors

    def arm_for_each_job(self, key, length, *options):
        """The summary of 2,000 armings."""
        return self.trace(f"""
            SEC("slow=work job->id")
            int start(void *ctx, int err, int id)
            {{
                dwarftap_timeout_arm(ctx, {key}, {length});
                return 0;
            }}""", *options, arguments=[1000])

    def test_forgotten_timeouts_are_counted(self):
        output = self.arm_for_each_job("bpf_get_current_pid_tgid() << 32 | id", "1ULL << 50",
                                       "--max-calls", 1024)
        self.assertIn(output.summary["slow__timeout"]["forgotten"], range(2000 - 1024, 2000))
        self.assertIn("raise --max-calls", output.process.stderr)

    def test_arming_again_loses_no_timeout(self):
        for length, least in ("1ULL << 50", 0), (1, 1998):
            output = self.arm_for_each_job("bpf_get_current_pid_tgid()", length)
            self.assertNotIn("forgotten", output.summary["slow__timeout"])
            self.assertIn(len(output.events), range(least, least + 3))

    def test_a_timeout_fires_while_the_thread_is_blocked(self):
        event, _ = self.first_event_while_blocked(
            "--bpf", compiled(source(timeouts("key == 2 ? 30000000 : 1ULL << 50"))), "--",
            self.jobs(), "wait")
        self.assertEqual((event["name"], event["comm"], event["values"]["key"]),
                         ("slow__timeout", "jobs", 2))
        self.assertGreaterEqual(event["values"]["$duration"], 30_000_000)

    def test_the_example_of_held_locks(self):
        event, errors = self.first_event_while_blocked(
            "--bpf", EXAMPLES / "held_locks.bpf.c", "--clang-opt", "-DLIMIT_MS=500", "--",
            self.machine.build("bpf/habits.c"))
        self.assertEqual(event["name"], "held__timeout")
        self.assertIn(str(event["values"]["key"]), errors.splitlines())

    def test_the_example_of_allocations(self):
        output = self.machine.trace("--bpf", EXAMPLES / "largest_allocations.bpf.c",
                                    command=self.machine.build("bpf/habits.c"))
        self.assertEqual(output.column("bytes")[-2:], [100000, 3000000])
        self.assertEqual(table(output, "sizes")[-2:],
                         [({"up_to": 16**5}, {"calls": 2, "bytes": 170000}),
                          ({"up_to": 16**6}, {"calls": 1, "bytes": 3000000})])
