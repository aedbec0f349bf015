"""Calls that are hard to pair: through IFUNCs, and on Go's moving stacks."""

import harness
import machines

SIZES = [1, 7, 33, 100, 999, 4321]


class Indirect(harness.TestCase):
    def trace(self, *probes, flags=()):
        program = self.machine.build("processes/indirect.c", flags=("-O2", "-fno-builtin", *flags))
        return self.machine.trace(*probes, command=program)


@machines.on(machines.HOST, machines.ARM64_6_1)
class Calls(Indirect):
    def test_once_a_call(self):
        output = self.trace("libc!strlen text=$arg1:string", "libc!memcpy size=$arg3")
        self.assertEqual([event["name"] for event in output.events],
                         ["strlen", "strlen", "memcpy"] * len(SIZES))
        self.assertEqual([values["size"] for values in output.values[2::3]], SIZES)
        self.assertEqual(output.values[1::3], [{"text": "not measured"}] * len(SIZES))


@machines.on(machines.HOST)
class TailCalls(Indirect):
    def test_return_is_followed_into_the_implementation(self):
        for flags in ((), ("-fno-plt",), ("-fno-plt", "-no-pie", "-fno-pie"), ("-static",)):
            with self.subTest(flags):
                output = self.trace("measure%return $retval", "copy%return size ok=($retval == to)",
                                    flags=flags)
                self.assertEqual(output.values, [values for size in SIZES for values in (
                    {"$retval": size}, {"size": size, "ok": True})])

    def test_the_vdso_is_out_of_reach(self):
        (values,) = self.trace("now%return $retval").values
        self.assertUnavailable(values["$retval"], "tail call")


class Goroutines(harness.TestCase):
    def test_returns_pair_while_stacks_grow_and_threads_change(self):
        for flags in ((), ("-gcflags=-N -l",)):
            with self.subTest(flags):
                program = harness.go_build("processes/growing.go", *flags)
                output = harness.trace("main.descend worker depth",
                                       "main.descend%return worker depth $retval", command=program)
                self.assertEqual(output.process.stdout,
                                 f"[{' '.join(str(1000 * n + 200) for n in range(8))}]\n")
                for worker in range(8):
                    self.assertEqual(
                        [(values["depth"], values.get("$retval")) for values in output.values
                         if values["worker"] == worker],
                        [(depth, None) for depth in range(200, -1, -1)]
                        + [(depth, 1000 * worker + depth) for depth in range(201)])
