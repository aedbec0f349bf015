"""A user's own BPF program: its arguments, what it sends, its maps, its helpers and its errors."""

import json
import os
import random
import struct
import subprocess
import textwrap

import harness
import machines

PROGRAMS = harness.FIXTURES / "bpf"
EXAMPLES = harness.ROOT / "examples"
HEADERS = """
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <dwarftap.bpf.h>
char LICENSE[] SEC("license") = "GPL";
"""


def source(text, headers=HEADERS):
    text = headers + textwrap.dedent(text)
    return harness.cached(text, "program.bpf.c", lambda path: path.write_text(text))


def compiled(path, *flags):
    """An object, as a user would make it for a machine with no compiler."""
    def make(output):
        harness.require_tool("clang")
        subprocess.run(["clang", "-target", "bpf", "-O2", "-g", "-c", "-o", output, path,
                        "-I", harness.ROOT / "include", "-idirafter/usr/include/x86_64-linux-gnu",
                        *flags], check=True)

    header = (harness.ROOT / "include" / "dwarftap.bpf.h").read_bytes()
    return harness.cached((str(path), path.read_bytes(), header, flags), "program.o", make)


def reporter(section):
    """A program that emits what it was given."""
    return f"""
        SEC("{section}")
        int report(void *ctx, int err, long a, long b, long c)
        {{
            struct {{ int err; long a, b, c; }} given = {{ err, a, b, c }};

            return dwarftap_emit(ctx, &given);
        }}"""


def given(output):
    return [tuple(values.values()) for values in output.values]


def table(output, name):
    return [(row["key"], row["values"]) for row in output.aggregates if row["name"] == name]


def counts(output, name):
    return [output.summary[name][key] for key in ("hits", "emitted", "lost")]


def report_of(job):
    """What typed.bpf.c sends for a job of jobs.c."""
    return {"id": job, "bias": -job, "low": job, "high": -job, "parity": ["EVEN", "ODD"][job % 2],
            "is_first": job == 0, "name": ["even", "odd"][job % 2],
            "inner": {"bytes": [1, 255], "large": 2**64 - 1}, "pointer": None}


def records_of(job):
    """What raw.bpf.c sends for one."""
    records = [[job % 256, 1, 2], [job % 256, 1, 2, 3, 4, 5, 6, 7][:job % 8]]
    records += [] if job % 2 else [[9] * 32 + [job % 256]]
    return [{"length": len(data), "data": data} for data in records] + [{"job->id": job}]


class Case(harness.TestCase):
    machine = machines.HOST

    def jobs(self, level="-O2"):
        return self.machine.build("bpf/jobs.c", flags=(level,))

    def trace(self, program, *options, arguments=(), level="-O2"):
        path = source(program) if isinstance(program, str) else program
        return self.machine.trace("--bpf", compiled(path), *options,
                                  command=[self.jobs(level), *arguments])


@machines.on(*machines.EVERY)
class Everywhere(Case):
    def test_the_result_chooses_the_events(self):
        output = self.trace("""
            SEC("odd=work job->id weight job->name")
            int odd(void *ctx, int err, int id, int weight) { return !err && id % 2u && weight; }
            """)
        self.assertEqual([event["name"] for event in output.events], ["odd", "odd"])
        self.assertEqual(output.values, [{"job->id": job, "weight": 3, "job->name": "odd"}
                                         for job in (1, 3)])
        self.assertEqual(counts(output, "odd"), [4, 2, 0])

    def test_a_failed_fetch_sets_its_own_bit(self):
        for level in ("-O0", "-O2"):
            output = self.trace(reporter("r=work job->bias job->next->id weight"), level=level)
            self.assertEqual(given(output),
                             [(2, 0, 0, 3), (0, -1, 99, 3), (2, -2, 0, 3), (0, -3, 99, 3)])

    def test_arguments_past_the_third(self):
        output = self.trace("""
            static __noinline long argument(void *ctx, int index)
            {
                return dwarftap_argument(ctx, index);
            }

            SEC("r=many a b c d e f->id (a + 6)")
            int report(void *ctx, int err)
            {
                struct { int err; long all[8]; } given = { err };

                for (int i = 0; i < 8; i++)
                    given.all[i] = argument(ctx, i);
                return dwarftap_emit(ctx, &given);
            }""")
        self.assertEqual(given(output), [(1 << 5, [1, -2, 3, 1 << 40, -5, 0, 7, 0])])

    def test_a_return(self):
        output = self.trace(reporter("r=work%return $retval weight $entry(job->id)"))
        self.assertEqual(given(output), [(0, 3 * job - 7, 3, job) for job in range(4)])

    def test_typed_events_and_maps(self):
        output = self.trace(PROGRAMS / "typed.bpf.c")
        self.assertEqual(output.values, [report_of(job) for job in range(4)])
        self.assertEqual(counts(output, "job"), [4, 4, 0])
        self.assertEqual(table(output, "totals"), [({"key": "EVEN"}, {"count": 2, "bias": -2}),
                                                   ({"key": "ODD"}, {"count": 2, "bias": -4})])
        self.assertEqual(table(output, ".data"), [({}, {"next": 120})])
        self.assertEqual(table(output, ".bss"), [({}, {"calls": 4})])
        self.assertEqual({key["key"] for key, _ in table(output, "per_cpu")}, {2})
        self.assertEqual(sum(values["value"] for _, values in table(output, "per_cpu")), 4)

    def test_raw_records_keep_their_order_and_have_stacks(self):
        output = self.trace(PROGRAMS / "raw.bpf.c", "-g")
        self.assertEqual(output.values, [values for job in range(4) for values in records_of(job)])
        self.assertEqual(counts(output, "bytes"), [4, 14, 0])
        stacks = [event["stack"] for event in output.events]
        self.assertEqual([frame["function"] for frame in stacks[0][:3]],
                         ["work", "run_jobs", "main"])
        self.assertEqual(stacks, [stacks[-1]] * 14)

    def test_a_cancelled_timeout_that_was_overdue(self):
        output = self.trace(timeouts("key == 2 ? 1 : 1ULL << 50"), arguments=["wait"])
        self.assertEqual([(event["name"], event["values"]["key"]) for event in output.events],
                         [("slow__timeout", 2)])

    def test_the_verifiers_complaint_has_its_line(self):
        path = source("""
            struct {
                __uint(type, BPF_MAP_TYPE_HASH);
                __uint(max_entries, 1);
                __type(key, int);
                __type(value, int);
            } seen SEC(".maps");

            static __noinline int look(int id)
            {
                return *(int *)bpf_map_lookup_elem(&seen, &id);
            }

            SEC("r=work job->id job->next->id")
            int report(void *ctx, int err, int id) { return dwarftap_emit(ctx, &id) + look(id); }
            """)
        line = 1 + path.read_text().split("return *")[0].count("\n")
        errors = self.machine.dwarftap("trace", "--bpf", compiled(path), "--", self.jobs(),
                                       status=2).stderr
        self.assertIn(f"program.bpf.c:{line}: the kernel's verifier refused", errors)
        self.assertIn("return *(int *)bpf_map_lookup_elem(&seen, &id);", errors)
        self.assertIn("invalid mem access 'map_value_or_null'", errors)


def timeouts(length):
    return f"""
        SEC("stop=end key")
        int stop(void *ctx, int err, int key) {{ dwarftap_timeout_cancel(ctx, key); return 0; }}

        SEC("slow=begin key")
        int start(void *ctx, int err, int key)
        {{
            dwarftap_timeout_arm(ctx, key, {length});
            return 0;
        }}"""


class Points(Case):
    def test_a_line(self):
        line = harness.line_of("bpf/jobs.c", "COST IS KNOWN")
        self.assertEqual(given(self.trace(reporter(f"r=jobs.c:{line} cost"))),
                         [(0, 3 * job, 0, 0) for job in range(4)])

    def test_inlined_copies(self):
        self.assertEqual(given(self.trace(reporter("r=tally amount"))),
                         [(0, 41, 0, 0), (0, 1000, 0, 0)])
        self.machine.dwarftap("trace", "--bpf", compiled(source(reporter("inlines=no;r=tally"))),
                              "--", self.jobs(), status=2)

    def test_a_wildcard_with_hundreds_of_sites(self):
        output = self.machine.trace("--bpf", compiled(source("""
            SEC("r=PyLong_* $pid")
            int report(void *ctx, int err, int pid)
            {
                static unsigned hits;

                return hits++ % 100 ? 0 : dwarftap_emit(ctx, &pid);
            }""")), command=[*harness.python(), "-c", "pass"])
        summary = output.summary["r"]
        self.assertGreater(summary["sites"], 100)
        self.assertEqual(table(output, ".bss"), [({}, {"report.hits": summary["hits"]})])
        self.assertEqual(output.column("value"),
                         [output.events[0]["pid"]] * ((summary["hits"] + 99) // 100))

    def test_exec_a_filter_formats_and_params(self):
        section = f"exec={self.jobs()};r=work job->bias:u8 job->flags if job->id == 3"
        self.assertEqual(given(self.trace(reporter(section))), [(0, 253, 3, 0)])
        self.assertEqual(given(self.trace(reporter("r=many $params"))), [(0, 1, -2, 3)])

    def test_beside_probes_at_the_same_place(self):
        output = self.trace(reporter("r=work job->id"), "work job->id", "work%return $retval")
        self.assertEqual([event["name"] for event in output.events],
                         ["work", "r", "work__return"] * 4)
        self.assertEqual(sorted(event["time"] for event in output.events),
                         [event["time"] for event in output.events])

    def test_it_chooses_what_is_aggregated(self):
        output = self.trace("""
            SEC("odd=work job->id do sum(job->id)")
            int odd(void *ctx, int err, int id) { return id & 1; }""")
        self.assertEqual(table(output, "odd"), [({}, {"sum(job->id)": 4})])

    def test_the_context_has_the_registers_of_the_point_itself(self):
        program = """
            #include <asm/ptrace.h>

            SEC("r=work &work")
            int report(struct pt_regs *ctx, int err, long work)
            {
                long given[] = { ctx->rip - work, (int)ctx->rsi };

                return dwarftap_emit(ctx, &given);
            }"""
        self.assertEqual(self.trace(program).values, [{"value": [0, 3]}] * 4)

    def test_a_program_that_reads_no_registers_slides_as_a_probe_does(self):
        def hook(*probe):
            dump = self.machine.dwarftap("trace", "--dump", *probe, "--", self.jobs()).stderr
            return dump.splitlines()[0]

        point = "r=inside"
        self.assertNotEqual(hook(point), hook(point, "--no-slide"))
        self.assertEqual(hook("--bpf", compiled(source(reporter(point)))), hook(point))

    def test_core_callbacks_and_a_map_that_forbids_sleep(self):
        output = self.trace("""
            struct task_struct { int tgid; } __attribute__((preserve_access_index));
            struct {
                __uint(type, BPF_MAP_TYPE_QUEUE);
                __uint(max_entries, 8);
                __type(value, int);
            } queue SEC(".maps");

            static long add(unsigned index, int *sum) { *sum += index; return 0; }

            SEC("r=work job->id")
            int report(void *ctx, int err, int id)
            {
                struct task_struct *task = (void *)bpf_get_current_task_btf();
                int sum = 0;

                bpf_loop(id + 1, add, &sum, 0);
                bpf_map_push_elem(&queue, &sum, 0);
                return task->tgid == bpf_get_current_pid_tgid() >> 32;
            }""")
        self.assertEqual(output.column("job->id"), [0, 1, 2, 3])
        self.assertEqual([values["value"] for _, values in table(output, "queue")], [0, 1, 3, 6])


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


class Compiling(Case):
    BODY = """
        SEC("r=many b")
        int report(void *ctx, int err, int b) { return dwarftap_emit(ctx, &b); }
        """

    def test_the_header_goes_with_any_others(self):
        ours, theirs = "#include <dwarftap.bpf.h>\n", "#include <bpf/bpf_helpers.h>\n"
        system = "#include <stdint.h>\n#include <string.h>\n#include <linux/bpf.h>\n"
        for headers in (ours, ours + system + theirs, system + theirs + ours + ours):
            output = self.machine.trace("--bpf", source(self.BODY, headers), "--clang-opt",
                                        "-Wall -Werror", command=self.jobs())
            self.assertEqual(output.values, [{"value": -2}])

    def test_a_program_written_for_perf(self):
        path = PROGRAMS / "for_perf.bpf.c"
        for program in (path, compiled(path, "-g0", "-DLINUX_VERSION_CODE=1", "-D__NR_CPUS__=1")):
            output = self.machine.trace("--bpf", program, command=self.jobs())
            self.assertEqual(output.values, [{"length": 4, "data": [2, 0, 0, 0]},
                                             {"job->id": 2, "weight": 3}])
            self.assertEqual({row["name"] for row in output.aggregates}, {"weights"})
            self.assertEqual(table(output, "weights"), [({"key": 1}, {"value": 12})])

    def test_only_source_needs_clang(self):
        harness.require_root()
        options = {"env": {**os.environ, "PATH": str(self.scratch())}}
        output = harness.trace("--bpf", compiled(source(self.BODY)), command=self.jobs(), **options)
        self.assertEqual(output.values, [{"value": -2}])
        self.assertIn("there is no clang on PATH",
                      harness.dwarftap("trace", "--bpf", source(self.BODY), "--", self.jobs(),
                                       status=1, **options).stderr)


class Errors(Case):
    def refusal(self, path, status):
        """The command must not have run."""
        harness.require_root()
        witness = self.scratch() / "ran"
        errors = harness.dwarftap("trace", "--bpf", path, "-x", self.jobs(), "--", "touch", witness,
                                  status=status).stderr
        self.assertFalse(witness.exists())
        return errors

    def test_clangs_diagnostics_pass_through(self):
        errors = self.refusal(source("int broken(void) { return missing; }", ""), 2)
        self.assertIn("program.bpf.c:1:27: error: use of undeclared identifier 'missing'", errors)
        self.assertIn("clang could not compile", errors)

    def test_sections(self):
        for section, complaint in [
            ("kprobe/work", "section 'kprobe/work': it names no event"),
            ("work job", "it names no event"),
            ("r=wrok", "work"),
            ("r=work job->idd", "idd"),
            ("r=work *job", "does not fit in a BPF function's argument"),
            ("r=work" + " weight" * 33, "at most 32 arguments"),
            ("r=work%timeout(1s)", "dwarftap_timeout_arm"),
            ("inlines=maybe;r=work", "yes or no"),
            ("exec=/nowhere;r=work", "/nowhere"),
            ("exec=a;module=b;r=work", "only one of"),
        ]:
            with self.subTest(section):
                self.assertIn(complaint, self.refusal(compiled(source(reporter(section))), 2))
        self.assertIn("has no function in a section", self.refusal(source(""), 2))

    def test_a_record_larger_than_its_data(self):
        path = source((PROGRAMS / "raw.bpf.c").read_text().replace("bytes, 3)", "bytes, 600)"), "")
        self.assertIn("bpf_perf_event_output(ctx, &channel", self.refusal(path, 2))

    def test_files_that_are_no_object_for_this_machine(self):
        self.assertIn("it is for x86", self.refusal(self.jobs(), 1))
        self.assertIn("big-endian",
                      self.refusal(compiled(source(reporter("r=work")), "-target", "bpfeb"), 1))
        self.assertIn("No such file", self.refusal(self.scratch() / "absent.o", 1))
        path, whole = self.scratch() / "cut.o", compiled(PROGRAMS / "typed.bpf.c").read_bytes()
        for size, complaint in [(0, "neither"), (20, "damaged"), (len(whole) // 2, "damaged")]:
            path.write_bytes(whole[:size])
            self.assertIn(complaint, self.refusal(path, 1))

    def test_damage_never_crashes(self):
        harness.require_root()
        path, choices = self.scratch() / "bad.o", random.Random(1)
        objects = [compiled(PROGRAMS / name, "-DLINUX_VERSION_CODE=1", "-D__NR_CPUS__=1")
                   for name in ("typed.bpf.c", "for_perf.bpf.c")]
        for _ in range(int(os.environ.get("DWARFTAP_FUZZ_RUNS", 40))):
            damaged = bytearray(choices.choice(objects).read_bytes())
            (sections,) = struct.unpack_from("<Q", damaged, 0x28)
            for _ in range(4):
                start = choices.choice([0, sections])
                damaged[choices.randrange(start, len(damaged))] = choices.randrange(256)
            path.write_bytes(damaged)
            result = harness.dwarftap("trace", "--bpf", path, "--", self.jobs(), status=None,
                                      errors="replace")
            self.assertIn(result.returncode, (0, 1, 2), result.stderr)


@machines.on(*machines.GUESTS)
class Kernel(Case):
    def test_a_section_with_no_module_falls_back_to_the_kernel(self):
        output = self.trace(reporter("r=ksys_write fd count"), "-g")
        self.assertEqual(given(output), [(0, 12345, 77, 0)])
        functions = [frame["function"] for frame in output.events[0]["stack"]]
        self.assertEqual(functions[0], "ksys_write")
        self.assertRegex(" ".join(functions[1:4]), "syscall")
        self.assertIn("main", functions)

    def test_a_return(self):
        self.assertEqual(given(self.trace(reporter("r=ksys_write%return $retval count"))),
                         [(0, -9, 77, 0)])

    def test_a_member_of_a_kernel_struct(self):
        output = self.trace("""
            SEC("seek=null_lseek file->f_mode offset orig")
            int seek(void *ctx, int err, unsigned f_mode, long offset, int orig)
            {
                return !err && (f_mode & 3) == 1 && offset == 77 && orig == 1;
            }""")
        self.assertEqual(output.column("offset"), [77])

    def test_tracepoints(self):
        output = self.trace(reporter("r=tracepoint!syscalls:sys_enter_write fd count"))
        self.assertEqual(given(output), [(0, 12345, 77, 0)])
        output = self.trace("""
            SEC("syscalls:sys_enter_lseek")
            int report(long *record) { return record[3] == 77; }""")
        self.assertEqual([event["name"] for event in output.events], ["syscalls:sys_enter_lseek"])

    def test_a_module(self):
        self.machine.load_module("brd")
        path = source(reporter("module=brd;r=brd_submit_bio bio->bi_iter.bi_sector"))
        output = self.machine.trace("--bpf", compiled(path), command=[
            "dd", "if=/dev/ram0", "of=/dev/null", "bs=4096", "skip=5", "count=1", "iflag=direct"])
        self.assertEqual(given(output), [(0, 40, 0, 0)])

    def test_a_timeout(self):
        output = self.trace("""
            SEC("slow=ksys_write fd")
            int start(void *ctx, int err, int fd) { dwarftap_timeout_arm(ctx, fd, 1); return 0; }

            SEC("stop=ksys_write%return fd")
            int stop(void *ctx, int err, int fd) { dwarftap_timeout_cancel(ctx, fd); return 0; }
            """)
        self.assertEqual(output.column("key"), [12345])

    def test_the_example_of_seeks(self):
        output = self.machine.trace("--bpf", compiled(EXAMPLES / "backward_seeks.bpf.c"),
                                    command=self.machine.build("bpf/habits.c"))
        self.assertEqual(output.values, [{"file": "notes", "from": 500, "to": 400},
                                         {"file": "notes", "from": 600, "to": 20}])


@machines.on(machines.X86_64_6_1, machines.ARM64_6_1)
class SharedStack(Case):
    """Newer kernels may allow more."""

    def test_what_is_left_for_the_program(self):
        program = """
            SEC("r=work job->id")
            int report(void *ctx, int err, int id)
            {
                struct { int id; char text[SIZE]; } large = { id };

                return dwarftap_emit(ctx, &large);
            }"""
        self.assertEqual(self.trace(program.replace("SIZE", "316")).column("id"), [0, 1, 2, 3])
        too_large = compiled(source(program.replace("SIZE", "500")))
        self.assertIn("keep large values in a map", self.machine.dwarftap(
            "trace", "--bpf", too_large, "--", self.jobs(), status=2).stderr)


@machines.on(machines.X86_64_6_1)
class KernelWithDebugFiles(Case):
    def test_a_line(self):
        output = self.trace(reporter("r=ksys_write:5 fd ret count"), "--debug-dir",
                            self.machine.mount_debug_files())
        self.assertEqual(given(output), [(0, 12345, -9, 77)])
