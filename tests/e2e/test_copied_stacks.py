"""Calls that share a frame, because their stacks are copied: none gets another's entry values."""

import os
import re
import signal

import harness
import machines
import session

COUNT = 40
REASON = "stack that is copied"
CAN_LEAVE = ("-O0", "-Wl,-u,longjmp")
BY_HAND = ("-O0", "-DBY_SETCONTEXT", "-pthread")


def relay_library():
    return harness.build("calls/relay.c", flags=("-O2", "-shared", "-fPIC"), name="relay.so")


class Returns(harness.TestCase):
    def assertAllReturned(self, output):
        counts = output.summary["serve__return"]
        self.assertEqual((counts["unreturned"], counts["unmatched"]), (0, 0))

    def assertOwnOrUnavailable(self, values):
        for shown in values:
            if shown["id"] != shown["$retval"] // 100:
                self.assertUnavailable(shown["id"], REASON)
                self.assertUnavailable(shown["$duration"], REASON)


@machines.on(machines.HOST, machines.HOST_I386, machines.X86_64_6_1, machines.ARM64_6_1)
class CopiedStacks(Returns):
    def trace(self, *arguments, flags=("-O2",), scene="unlike", place="global"):
        program = self.machine.build("calls/turns.c", flags=flags)
        return self.machine.trace(*arguments, command=[program, scene, place])

    def check_alike(self, flags, place="global"):
        with self.subTest(flags=flags, place=place):
            output = self.trace("serve%return id $retval $duration", flags=flags, scene="alike",
                                place=place)
            self.assertEqual(sorted(output.column("$retval")), list(range(0, 100 * COUNT, 100)))
            self.assertOwnOrUnavailable(output.values)
            self.assertAllReturned(output)

    def test_each_return_has_its_own_entry(self):
        for flags in (("-O2",), ("-O2", "-DBY_LONGJMP"), (*BY_HAND, "-O2")):
            with self.subTest(flags):
                output = self.trace("serve%return id $retval", flags=flags)
                order = [int(line) for line in output.process.stdout.split()]
                self.assertEqual(sorted(order), list(range(COUNT)))
                self.assertEqual(output.values, [{"id": n, "$retval": 100 * n} for n in order])
                self.assertAllReturned(output)

    def test_calls_that_are_alike_have_no_entry(self):
        for flags in (("-O2",), CAN_LEAVE, BY_HAND, (*BY_HAND, "-O2"), ("-O0", "-static")):
            self.check_alike(flags)

    def test_wherever_the_shared_stack_is(self):
        for place in ("mapped", "under-thread", "old-layout", "unpreempted"):
            self.check_alike(BY_HAND, place)
        self.check_alike(CAN_LEAVE, "unpreempted")

    def test_a_call_that_was_left_on_a_threads_own_stack_confuses_none(self):
        program = self.machine.build("calls/left.c", flags=("-O0", "-pthread"))
        output = self.machine.trace("serve%return id $retval", command=program)
        self.assertEqual(output.values, [{"id": n, "$retval": 100 * n} for n in range(2, 17, 2)])

    def test_no_coroutine_is_within_anothers_call(self):
        for place in ("global", "under-thread", "unpreempted"):
            with self.subTest(place):
                output = self.trace("pause_task running of=$within(serve,id)", flags=BY_HAND,
                                    place=place)
                self.assertEqual(len(output.values), COUNT)
                for shown in output.values:
                    self.assertUnavailable(shown["of"], "coroutine")


@machines.on(machines.X86_64_6_1)
class Everyone(Returns):
    def test_a_copier_in_a_file_that_is_not_probed(self):
        library = self.machine.build("calls/relay.c", name="libco.so",
                                     flags=("-shared", "-fPIC", "-Drelay=coctx_swap"))
        program = self.machine.build("calls/turns.c", flags=("-O0", "-DBY_LONGJMP"))
        output = session.run_script(self.machine, f"""
            attach -a '{program}!serve%return id $retval $duration'
            LD_PRELOAD={library} {program} alike >/dev/null
            kill -INT $tracer; wait $tracer; cat events""", program, library)
        self.assertEqual(len(output.values), COUNT)
        self.assertOwnOrUnavailable(output.values)


class OnTheHost(Returns):
    def test_a_line_gets_no_other_entry(self):
        line = harness.line_of("calls/turns.c", "waited")
        for flags in (("-O2",), ("-O2", "-static"), ("-O2", "-DBY_SETCONTEXT")):
            with self.subTest(flags):
                output = harness.trace(f"turns.c:{line} running $entry(id)", command=[
                    harness.build("calls/turns.c", flags=flags), "alike"])
                self.assertEqual(sorted(output.column("running")), list(range(0, COUNT, 2)))
                for shown in output.values:
                    if shown["$entry(id)"] != shown["running"]:
                        self.assertUnavailable(shown["$entry(id)"], REASON)

    def test_a_main_stack_beyond_the_usual_limit(self):
        program = harness.build("calls/left.c", flags=("-O0", "-DMAIN_GAP_SIZE=(20 << 20)"))
        output = harness.trace("-x", program, "serve%return id own=$within(serve,id)",
                               command=["prlimit", f"--stack={64 << 20}", program])
        self.assertEqual(output.values, [{"id": n, "own": n} for n in range(2, 17, 2)])

    def test_a_tree_closes_no_other_call(self):
        text = harness.dwarftap("trace", "--flow", "serve id", "--",
                                harness.build("calls/turns.c")).stdout
        self.assertEqual(len(re.findall(r" = \d+$", text, re.M)), COUNT)
        for line in text.splitlines():
            if entry := re.search(r"serve\(id=(\d+)\)", line):
                last = int(entry[1])
            if (result := re.search(r" = (\d+)$", line)) and "..." not in line:
                self.assertEqual(int(result[1]), 100 * last)


class Python(Returns):
    def start(self, script, library):
        python = session.start(self, harness.python()[0], "-I", harness.FIXTURES / script, library,
                               "wait")
        self.assertEqual(python.stdout.readline(), "ready\n")
        return python

    def test_greenlet_is_loaded_while_dwarftap_is_stopped(self):
        library = relay_library()
        python = self.start("calls/greenlets.py", library)
        tracer = session.attach(self, f"{library}!relay%return id $retval $duration",
                                pids=[python.pid])
        tracer.send_signal(signal.SIGSTOP)
        os.waitpid(tracer.pid, os.WUNTRACED)
        python.communicate("\n", harness.TIMEOUT)
        tracer.send_signal(signal.SIGCONT)
        output = session.finish(tracer)
        self.assertEqual(output.column("$retval"), list(range(0, 2000, 100)))
        self.assertOwnOrUnavailable(output.values)

    def test_without_greenlet_a_call_that_was_left_confuses_none(self):
        library = harness.build("calls/left.c", flags=("-O0", "-shared", "-fPIC"), name="left.so")
        python = self.start("calls/leaving.py", library)
        tracer = session.attach(self, f"{library}!serve%return id", pids=[python.pid])
        python.communicate("\n", harness.TIMEOUT)
        self.assertEqual(session.finish(tracer).column("id"), list(range(2, 17, 2)))

    def test_greenlets(self):
        library = relay_library()
        output = harness.trace(f"{library}!relay%return id $retval $duration", command=[
            harness.python()[0], "-I", harness.FIXTURES / "calls/greenlets.py", library])
        self.assertEqual(output.column("$retval"), list(range(0, 2000, 100)))
        self.assertOwnOrUnavailable(output.values)
