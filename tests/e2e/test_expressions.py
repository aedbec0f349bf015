"""Random expressions give the same result from the interpreter, the kernel and the C compiler."""

import json
import os
import random
import subprocess

import harness
import machines

SEED = int(os.environ.get("DWARFTAP_SEED", 20240607))
PER_PROBE = 20
INTERPRETER = harness.DWARFTAP.parent / "tests/unit/interpret_probe"

INTEGERS = ["char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned",
            "long", "unsigned long", "long long", "unsigned long long", "_Bool"]
EDGES = [0, 1, 2, 7, 127, 128, 255, 32767, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63 - 1]
REALS = ["0.0", "0.1", "1.5", "3.0", "1e-3", "12345.678", "1e10", "16777217.0"]
FIELDS = ["int a : 1", "int b : 7", "unsigned c : 5", "unsigned d : 31", "unsigned e : 32",
          "int f : 32", "long long g : 20"]


class Generator:
    """Expressions that C defines, given -fwrapv, over variables that it also declares."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = [f"v{n}" for n in range(2 * len(INTEGERS))]
        self.variables += [f"bits.{field.split()[-3]}" for field in FIELDS] + ["sign", "NEGATIVE"]

    def number(self):
        return self.random.choice([*EDGES, *(self.random.getrandbits(63) for _ in range(5))])

    def initializer(self):
        return f"{self.random.choice(['', '-'])}{self.number()}LL"

    def declarations(self):
        def values(count):
            return ", ".join(self.initializer() for _ in range(count))

        lines = [f"{kind} v{n} = {self.initializer()};" for n, kind in enumerate(2 * INTEGERS)]
        lines += [f"{kind} r{n} = {self.random.choice('+-')}{self.random.choice(REALS)};"
                  for n, kind in enumerate(3 * ["float", "double"])]
        lines += [f"struct {{ {'; '.join(FIELDS)}; }} bits = {{ {values(len(FIELDS))} }};",
                  f"short table[8] = {{ {values(8)} }};",
                  "enum { NEGATIVE = -2, POSITIVE = 3 } sign = POSITIVE;"]
        return [line if line.startswith("enum") else f'__attribute__((section(".data"))) {line}'
                for line in lines]

    def literal(self):
        number = self.number()
        return (self.random.choice([str(number), hex(number)])
                + self.random.choice(["", "", "u", "l", "ul", "ll"]))

    def integer(self, depth):
        choose = self.random.choice
        if depth == 0:
            return choose(self.variables) if self.random.random() < 0.75 else self.literal()
        a, b, c = (self.integer(self.random.randrange(depth)) for _ in range(3))
        real = self.real(0)
        return "(" + choose([
            f"{a} {choose('+-*&|^')} {b}",
            f"{a} {choose('+-*')} {b} {choose(['*', '&', '==', '<', '^', '||', '-'])} {c}",
            f"{a} {choose(['<', '<=', '>', '>=', '==', '!=', '&&', '||'])} {b}",
            f"{a} {choose('/%')} ({choose('+-')}(({b} & 1023) + 2))",
            f"{a} {choose(['<<', '>>'])} ({b} & 31)",
            f"{choose('-~!+')}{a}",
            f"({choose(INTEGERS)}){a}",
            f"{a} ? {b} : {c}",
            choose([f"table[{a} & 7]", f"*(table + ({a} & 7))", f"sizeof({a} + {b})"]),
            choose([f"{self.real(1)} {choose(['<', '>=', '=='])} {choose([a, real])}",
                    f"(long long){real}", f"!{real}"]),
        ]) + ")"

    def real(self, depth):
        choose = self.random.choice
        if depth == 0:
            return choose([f"r{self.random.randrange(6)}", choose(REALS) + choose(["", "f"])])
        a, b = self.real(depth - 1), choose([self.real(0), self.integer(0)])
        return "(" + choose([f"{a} {choose('+-*')} {b}", f"{b} / ({a} + 0.25f)", f"-{a}",
                             f"({choose(['float', 'double'])}){b}"]) + ")"

    def argument(self):
        """An expression, and the format that shows a float's exact bits."""
        return (self.real(2), ":x") if self.random.random() < 0.2 else (self.integer(3), "")


PRINTER = r"""
#include <stdio.h>
#include <string.h>
static void real(const void *value, size_t size)
{
        unsigned long long bits = 0;
        memcpy(&bits, value, size);
        printf("%llu\n", bits);
}
#define REAL(e) ({ __typeof__(e) value = (e); real(&value, sizeof(value)); })
#define INTEGER(e) ((e) < 0 ? printf("%lld\n", (long long)(e)) \
                            : printf("%llu\n", (unsigned long long)(e)))
"""


@machines.on(machines.HOST, machines.HOST_I386, machines.X86_64_6_1)
class Property(harness.TestCase):
    def test_three_evaluators_agree(self):
        harness.require(INTERPRETER.exists(), "`make test` builds the interpreter's driver")
        # Linux 6.1's verifier gives up on a program with hundreds of such expressions.
        count = 60 if self.machine.guest else 400
        generator = Generator(SEED)
        arguments = [generator.argument() for _ in range(count)]
        source = self.scratch() / "expressions.c"
        source.write_text("\n".join([
            PRINTER, *generator.declarations(), "int main(void) {",
            *(f"{'REAL' if form else 'INTEGER'}({text});" for text, form in arguments), "}"]))
        # On i386, only SSE rounds each step to its type.
        flags = ("-w", "-fwrapv", "-msse2", "-mfpmath=sse")
        program = self.machine.build(source, flags=flags)
        probes = [f"p{first}=main " + " ".join(f"e{n}={''.join(arguments[n])}"
                                               for n in range(first, first + PER_PROBE))
                  for first in range(0, count, PER_PROBE)]

        output = self.machine.trace(*probes, command=program)
        kernel = {key: value for values in output.values for key, value in values.items()}
        compiled = [int(line) for line in output.process.stdout.splitlines()]
        interpreted = subprocess.run([INTERPRETER, program, *probes], check=True, text=True,
                                     stdout=subprocess.PIPE).stdout.splitlines()
        self.assertEqual((len(kernel), len(compiled), len(interpreted)), (count,) * 3)
        self.assertEqual([(text, compiled[n], kernel[f"e{n}"], interpreted[n])
                          for n, (text, _) in enumerate(arguments)
                          if not compiled[n] == kernel[f"e{n}"] == json.loads(interpreted[n])], [])
