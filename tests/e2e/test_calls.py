"""%return, entry values and --flow: each return is paired with its own entry, and no harm done."""

import re

import harness
import machines
import session

SOURCE = "calls/calls.c"


def pairs(output, *keys, name=None):
    return [
        tuple(event["values"][key] for key in keys)
        for event in output.events
        if name in (None, event["name"])
    ]


class Scenarios:
    """What must hold for any build. run_scenario() traces one, and checks what it prints."""

    def test_recursion(self):
        output = self.run_scenario("recursion", 15, "triangle%return n $retval $duration")
        self.assertEqual(pairs(output, "n", "$retval"), [(n, n * (n + 1) // 2) for n in range(6)])
        durations = output.column("$duration")
        self.assertEqual(durations, sorted(set(durations)))
        self.assertEqual({event["name"] for event in output.events}, {"triangle__return"})

    def test_abandoned_calls_are_counted_and_never_paired(self):
        output = self.run_scenario(
            "jumps", 160, "relay%return n $retval calls_so_far", "leap%return n $retval"
        )
        self.assertEqual(
            pairs(output, "n", "$retval", "calls_so_far", name="relay__return"),
            [(0, 30, 1001), (3, 60, 1003)],
        )
        self.assertEqual(
            pairs(output, "n", "$retval", name="leap__return"), [(3, 30), (2, 20), (6, 60), (5, 50)]
        )
        self.assertEqual(
            [event["name"] for event in output.events[:2]], ["leap__return", "relay__return"]
        )
        self.assertEqual(
            [(row["unreturned"], row["unmatched"]) for row in output.summary.values()],
            [(1, 0), (2, 0)],
        )

    def test_coroutines(self):
        output = self.run_scenario("coroutines", 4964, "pause_task%return task n $retval")
        self.assertEqual(pairs(output, "task", "n", "$retval"), [(0, 7, 49), (1, 8, 64)])

    def test_a_tail_call_into_a_library_is_followed(self):
        output = self.run_scenario("tail-calls", 4020, "parse%return text $retval calls_so_far")
        self.assertEqual(output.values, [{"text": "4000", "$retval": 4000, "calls_so_far": 1000}])

    def test_parameters_are_those_of_the_entry_and_memory_is_read_now(self):
        output = self.run_scenario(
            "out",
            6,
            "shout%return word $entry(word) *length $entry(*length) ($retval + 1) "
            'if $entry(word == "quiet") && word ~ "Q*"',
        )
        self.assertEqual(list(output.values[0].values()), ["QUIET", "quiet", 5, -1, 2])

    def test_a_loop_at_the_entry_is_one_call(self):
        for function in ("count_down", "count_down_slowly"):
            output = self.run_scenario(
                "loops", 0, f"{function} *counter",
                f"{function}%return before=$entry(*counter) *counter"
            )
            self.assertEqual(
                [list(values.values()) for values in output.values],
                [[4], [4, 0], [8], [8, 0], [12], [12, 0]],
            )

    def test_a_jump_table_is_no_exit(self):
        output = self.run_scenario("jump-table", 471, "choose%return n $retval")
        self.assertEqual(pairs(output, "n", "$retval"), list(enumerate([3, 1, -9, 77, 400, -1])))

    def test_a_value_that_is_gone_comes_from_the_entry(self):
        line = harness.line_of(SOURCE, "seed is gone")
        output = self.run_scenario("entry-values", 0, f"calls.c:{line} seed")
        self.assertEqual(output.column("seed"), [11, 22, 33])

    def test_a_strict_seccomp_filter(self):
        output = self.run_scenario("sandboxed", 15, "triangle%return $retval")
        self.assertEqual(output.column("$retval"), [0, 1, 3, 6, 10, 15])


@machines.on(*machines.EVERY)
class Calls(Scenarios, harness.TestCase):
    def run_scenario(self, scenario, printed, *arguments):
        output = self.machine.trace(*arguments, command=[self.machine.build(SOURCE), scenario])
        self.assertEqual(output.process.stdout, f"{printed}\n")
        return output

    def test_the_kernel_trampoline_gives_the_same_pairs(self):
        output = self.run_scenario(
            "recursion", 15, "--uretprobe", "triangle%return n $retval calls_so_far"
        )
        self.assertEqual(
            pairs(output, "n", "$retval", "calls_so_far"),
            [(n, n * (n + 1) // 2, 1000) for n in range(6)],
        )


def scenarios_for(compiler, level):
    class Build(Scenarios, harness.TestCase):
        def run_scenario(self, scenario, printed, *arguments):
            program = harness.build(SOURCE, compiler=compiler, flags=(level,))
            output = harness.trace(*arguments, command=[program, scenario])
            self.assertEqual(output.process.stdout, f"{printed}\n")
            return output

    Build.__name__ = Build.__qualname__ = f"Calls_{compiler}_{level[1:]}"
    return Build


globals().update(
    {
        build.__name__: build
        for build in (
            scenarios_for(*choice)
            for choice in [*harness.BUILDS, ("clang", "-Os")]
            if choice != ("gcc", "-O2")
        )
    }
)


class Returns(harness.TestCase):
    def test_exceptions_pass_through(self):
        for compiler in ("g++", "clang++"):
            with self.subTest(compiler):
                output = harness.trace(
                    "withdraw%return amount $retval",
                    "transfer%return amount $retval",
                    command=harness.build("calls/unwinds.cc", compiler=compiler),
                )
                self.assertEqual(output.process.stdout, "2 failed, total 8\n")
                self.assertEqual(
                    pairs(output, "amount", "$retval"), [(1, 2), (1, 3), (3, 4), (3, 5)]
                )
                self.assertEqual([row["unreturned"] for row in output.summary.values()], [2, 2])

    def test_an_indirect_tail_call_fires_where_it_jumps(self):
        output = harness.trace(
            "dispatch%return n $retval $duration", command=[harness.build(SOURCE), "tail-calls"]
        )
        (values,) = output.values
        self.assertEqual(values["n"], 2)
        self.assertUnavailable(values["$retval"], "tail call")
        self.assertUnavailable(values["$duration"], "tail call")

    def test_a_return_whose_entry_came_before_attaching(self):
        target = session.start(self, harness.build("calls/stalls.c"))
        print("block", file=target.stdin, flush=True)
        self.assertEqual([target.stdout.readline() for _ in range(2)], ["ready\n", "waiting\n"])
        tracer = session.attach(self, "serve%return number $retval $duration", pids=[target.pid])
        target.communicate("\nquick\n")
        output = session.finish(tracer)
        self.assertEqual(output.column("$retval"), [1, 2])
        self.assertUnavailable(output.values[0]["number"], "before tracing")
        self.assertUnavailable(output.values[0]["$duration"], "before tracing")
        self.assertEqual(output.values[1]["number"], 2)
        self.assertEqual(output.summary["serve__return"]["unmatched"], 1)

    def test_an_inlined_function_has_no_return(self):
        result = harness.dwarftap(
            "trace", "atol%return", "--", session.ticks_program(), 1, 1, status=2
        )
        self.assertRegex(result.stderr, re.compile("inlined everywhere.*lines", re.S))

    def test_the_programs_that_the_kernel_trampoline_kills(self):
        throws = harness.build(harness.shared_file("cases/throws.cc"), compiler="g++")
        output = harness.trace("may_throw%return $retval", command=throws)
        self.assertEqual(
            (output.process.stdout, output.column("$retval")), ("caught 1\n", [0, 10, 30])
        )
        output = harness.trace(
            "step%return n $retval",
            command=harness.build(harness.shared_file("cases/coroutines.c")),
        )
        self.assertEqual(output.process.stdout, "b 3\na 2\ndone\n")
        self.assertEqual(pairs(output, "n", "$retval"), [(2, 3), (1, 2)])

    def test_many_threads_keep_their_calls_apart(self):
        output = harness.trace(
            "tick%return if $retval == 4 * n + thread do count()",
            command=[session.ticks_program(), 16, 2000],
        )
        self.assertEqual(output.summary["tick__return"]["emitted"], 32000)


class Flow(harness.TestCase):
    def test_calls_nest_with_their_durations(self):
        harness.require_root()
        result = harness.dwarftap(
            "trace", "--flow", "triangle n if n < 3", "--", harness.build(SOURCE), "recursion"
        )
        lines = [line for line in result.stdout.splitlines() if "triangle" in line]
        columns = [line.index("triangle") for line in lines]
        self.assertEqual([re.search(r"n=(\d)", line)[1] for line in lines[:3]], ["2", "1", "0"])
        self.assertLess(columns[0], columns[1])
        self.assertLess(columns[1], columns[2])
        self.assertRegex(lines[-1], r"\d[nuµm]?s\b")

    def test_each_entry_gets_a_return(self):
        output = harness.trace(
            "--flow", "triangle n if n < 2", command=[harness.build(SOURCE), "recursion"]
        )
        self.assertEqual(
            [(event["name"], event["values"]) for event in output.events],
            [
                ("triangle", {"n": 1}),
                ("triangle", {"n": 0}),
                ("triangle__return", {"$retval": 0}),
                ("triangle__return", {"$retval": 1}),
            ],
        )
