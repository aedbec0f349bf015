"""Every variable of random programs, against what a build of them that prints it says."""

import os
import sys
from collections import Counter, defaultdict

import harness
import machines
from random_program import FILE, RandomProgram

SEEDS = range(int(os.environ.get("DWARFTAP_PROGRAMS", 5)))


def truth_of(machine, source):
    """What each point shows, each time that it is passed."""
    truth = defaultdict(list)
    for line in machine.run(machine.build(source, flags=("-w", "-DPRINTS"))).stdout.splitlines():
        name, *values = line.split()
        truth[name].append([int(value) for value in values])
    return truth


def trace(machine, binary, points):
    listing = harness.Output(harness.dwarftap("lines", "--json", "-x", binary, FILE).stdout)
    with_code = {0} | {record["line"] for record in listing.records if record["has_code"]}
    probes = {name: f"{name}={point.where} " + " ".join(point.expressions)
              for name, point in points.items() if point.line in with_code}
    found = harness.by_name(machine.trace("--buffer", "64M", *probes.values(), command=binary))
    return {name: found.get(name, []) for name in probes}


def verdict(pairs):
    """Of one variable at one point, from all that was shown for it and all that it held."""
    known = [(shown - held) % 2**64 for shown, held in pairs if isinstance(shown, int)]
    return "wrong" if any(known) else "right" if known else "unavailable"


def judge(machine, seed, compiler, level):
    program = RandomProgram(seed)
    source = harness.cached(program.source, FILE, lambda path: path.write_text(program.source))
    truth = truth_of(machine, source)
    points = {name: program.points[name] for name in truth}
    binary = machine.build(source, compiler=compiler, flags=("-w", level))
    for name, events in trace(machine, binary, points).items():
        if len(events) != len(truth[name]):
            yield "points", "miscounted"
            continue
        for index, expression in enumerate(points[name].expressions):
            kind = "members" if "." in expression else "scalars"
            yield kind, verdict((event[expression], held[index])
                                for event, held in zip(events, truth[name]))


def tally(machine, compiler, level):
    counts = Counter(pair for seed in SEEDS for pair in judge(machine, seed, compiler, level))
    figures = (f"{count} {kind} {word}" for (kind, word), count in sorted(counts.items()))
    print(f"\n{machine.name}, {compiler} {level}: {', '.join(figures)}", file=sys.stderr)
    return counts


@machines.on(machines.HOST, machines.HOST_I386)
class Unoptimized(harness.TestCase):
    def test_all_is_known_and_right(self):
        for compiler in ("gcc", "clang"):
            with self.subTest(compiler):
                self.assertEqual(set(tally(self.machine, compiler, "-O0")),
                                 {("scalars", "right"), ("members", "right")})


class Optimized(harness.TestCase):
    def test_few_scalars_are_wrong(self):
        """The bounds leave room for mistakes in the debug info that nothing gives away."""
        for compiler, bound in (("gcc", 0.005), ("clang", 0.01)):
            with self.subTest(compiler):
                counts = tally(machines.HOST, compiler, "-O2")
                self.assertGreater(counts["scalars", "right"], counts["scalars", "unavailable"])
                self.assertLess(counts["scalars", "wrong"], bound * counts["scalars", "right"])
