"""Every variable of random programs, against what a build of them that prints it says."""

import os
import subprocess
import sys
from collections import Counter, defaultdict

import harness
from random_program import FILE, RandomProgram

SEEDS = range(int(os.environ.get("DWARFTAP_PROGRAMS", 5)))


def truth_of(source):
    """What each point shows, each time that it is passed."""
    printing = harness.build(source, flags=("-w", "-DPRINTS"))
    truth = defaultdict(list)
    for line in subprocess.check_output([printing], text=True).splitlines():
        name, *values = line.split()
        truth[name].append([int(value) for value in values])
    return truth


def trace(binary, points):
    listing = harness.Output(harness.dwarftap("lines", "--json", "-x", binary, FILE).stdout)
    with_code = {0} | {record["line"] for record in listing.records if record["has_code"]}
    probes = {name: f"{name}={point.where} " + " ".join(point.expressions)
              for name, point in points.items() if point.line in with_code}
    found = harness.by_name(harness.trace("--buffer", "64M", *probes.values(), command=binary))
    return {name: found.get(name, []) for name in probes}


def verdict(pairs):
    """Of one variable at one point, from all that was shown for it and all that it held."""
    known = [(shown - held) % 2**64 for shown, held in pairs if isinstance(shown, int)]
    return "wrong" if any(known) else "right" if known else "unavailable"


def judge(seed, compiler, level):
    program = RandomProgram(seed)
    source = harness.cached(program.source, FILE, lambda path: path.write_text(program.source))
    truth = truth_of(source)
    points = {name: program.points[name] for name in truth}
    binary = harness.build(source, compiler=compiler, flags=("-w", level))
    for name, events in trace(binary, points).items():
        if len(events) != len(truth[name]):
            yield "points", "miscounted"
            continue
        for index, expression in enumerate(points[name].expressions):
            kind = "members" if "." in expression else "scalars"
            yield kind, verdict((event[expression], held[index])
                                for event, held in zip(events, truth[name]))


class RandomPrograms(harness.TestCase):
    def tally(self, compiler, level):
        counts = Counter(pair for seed in SEEDS for pair in judge(seed, compiler, level))
        figures = (f"{count} {kind} {word}" for (kind, word), count in sorted(counts.items()))
        print(f"\n{compiler} {level}: {', '.join(figures)}", file=sys.stderr)
        self.assertGreater(counts["scalars", "right"], 50 * len(SEEDS))
        return counts

    def test_without_optimization_all_is_known_and_right(self):
        for compiler in ("gcc", "clang"):
            with self.subTest(compiler):
                self.assertEqual({word for _, word in self.tally(compiler, "-O0")}, {"right"})

    def test_with_it_few_scalars_are_wrong(self):
        """The bounds leave room for mistakes in the debug info that nothing gives away."""
        for compiler, bound in (("gcc", 0.002), ("clang", 0.01)):
            with self.subTest(compiler):
                counts = self.tally(compiler, "-O2")
                self.assertLess(counts["scalars", "wrong"], bound * counts["scalars", "right"])
