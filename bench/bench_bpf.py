"""What a hit that a user's BPF program drops costs, beside one that an `if` drops."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench_trace import hot, microseconds_a_hit, ours
from frame import Row, harness

PROGRAM = Path(__file__).with_name("dropping.bpf.c")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        plain, emitting = Path(folder, "plain.o"), Path(folder, "emitting.o")
        clang = ["clang", "-target", "bpf", "-O2", "-g", f"-I{harness.ROOT}/include", "-c"]
        subprocess.run([*clang, PROGRAM, "-o", plain], check=True)
        subprocess.run([*clang, PROGRAM, "-DEMITS", "-o", emitting], check=True)
        with_if, *with_programs = microseconds_a_hit(
            ours(hot(), "handle id size flags if size < 0"),
            ours(hot(), "--bpf", plain),
            ours(hot(), "--bpf", emitting),
            runs=5,
        )
    for name, cost in zip(("a BPF program", "a BPF program that can emit"), with_programs):
        yield Row(f"hit dropped by {name}", "µs", cost, "dropped by `if`", with_if, 1.25)
