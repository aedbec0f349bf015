"""Making definitions from Debian's vmlinux, beside perf probe."""

from collections.abc import Iterator

from frame import DWARFTAP, Row, measure

import machines  # isort: skip (frame makes it importable)

PERF = ["unshare", "--mount", "perf"]  # it mounts tracefs where that is missing


def rows() -> Iterator[Row]:
    vmlinux = machines.X86_64_6_1.kernel.vmlinux()
    for function, target in (("vfs_read", 0.2), ("kmalloc", 0.5)):
        arguments = ["probe", "-k", vmlinux, "--max-probes", "4000", "-D", function]
        ours, theirs = measure([DWARFTAP, *arguments]), measure([*PERF, *arguments])
        name = f"probe -D {function} on vmlinux"
        yield Row(name, "CPU s", ours.cpu, "perf probe", theirs.cpu, target)
        yield Row(f"{name}, memory", "MB", ours.megabytes, "perf probe", theirs.megabytes, 1)
