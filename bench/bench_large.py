"""The first event in a large C++ program, Debian's ceph-mds, beside gdb's first breakpoint."""

from collections.abc import Iterator
from pathlib import Path

from frame import DWARFTAP, Row, measure

import debian  # isort: skip (frame makes it importable)


def unpack(folder: Path) -> None:
    """The program's own debug package only: those of its libraries are gigabytes more."""
    with debian.Archive("amd64", folder) as archive:
        packages = archive.download_with_dependencies(["ceph-mds"])
        for package in [*packages, archive.download("ceph-mds-dbg")]:
            debian.run("dpkg-deb", "-x", package, folder)
    debian.make_links_relative(folder)


def rows() -> Iterator[Row]:
    """It has 260 MB of DWARF. `main` is the one function that runs without a cluster."""
    root = debian.made_once("ceph-mds", unpack).resolve()
    libraries, debug = root / "usr/lib/x86_64-linux-gnu", root / "usr/lib/debug"
    path = f"LD_LIBRARY_PATH={libraries}:{libraries}/ceph"
    command = [root / "usr/bin/ceph-mds", "--version"]
    ours = measure(["env", path, DWARFTAP, "trace", "--debug-dir", debug, "main argc argv[1]",
                    "--", *command])
    theirs = measure(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                      "-iex", f"set debug-file-directory {debug}", "-ex", f"set environment {path}",
                      "-ex", "break main", "-ex", "run", "-ex", "kill", "--args", *command], runs=1)
    name = "first event in ceph-mds"
    yield Row(name, "CPU s", ours.cpu, "gdb", theirs.cpu, 0.25)
    yield Row(f"{name}, memory", "MB", ours.megabytes, "gdb", theirs.megabytes, 0.25)
