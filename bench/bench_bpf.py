"""What a hit that a user's BPF program drops costs, beside one that an `if` drops."""

import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench_trace import HITS, Command, hot, ours
from frame import Row, harness, measure, measure_once

PROGRAM = Path(__file__).with_name("dropping.bpf.c")
ROUNDS = 5


def microseconds_in_turn(commands: list[Command]) -> list[float]:
    """The commands take turns, since a machine's speed drifts by more than they differ."""
    rounds = [[measure_once(command(HITS)).cpu for command in commands] for _ in range(ROUNDS)]
    return [
        (statistics.median(times) - measure(command(0)).cpu) / HITS * 1e6
        for command, times in zip(commands, zip(*rounds))
    ]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        plain, emitting = Path(folder, "plain.o"), Path(folder, "emitting.o")
        clang = ["clang", "-target", "bpf", "-O2", "-g", "-I", harness.ROOT / "include", "-c"]
        subprocess.run([*clang, PROGRAM, "-o", plain], check=True)
        subprocess.run([*clang, PROGRAM, "-DEMITS", "-o", emitting], check=True)
        with_if, *with_programs = microseconds_in_turn([
            ours(hot(), "handle id size flags if size < 0"),
            ours(hot(), "--bpf", plain),
            ours(hot(), "--bpf", emitting),
        ])
    for name, cost in zip(("a BPF program", "a BPF program that can emit"), with_programs):
        yield Row(f"hit dropped by {name}", "µs", cost, "dropped by `if`", with_if, 1.25)
