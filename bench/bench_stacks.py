"""Reading a profile of a deep workload, against samply and perf, and at ten times its size."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from frame import DWARFTAP, Row, harness, measure, measure_in_turns

SAMPLES = 20_000
FREQUENCY = 10_000


def record(path: Path, samples: int) -> int:
    """Gives how many samples there are in the end."""
    subprocess.run(["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-F", str(FREQUENCY),
                    "-m", "32M", "--call-graph", "dwarf", "-o", path, "--", *harness.python(),
                    Path(__file__).with_name("deep.py"), str(samples / FREQUENCY)], check=True)
    report = harness.dwarftap("report", "-i", path, "--no-inline", "--json", "--top", "1")
    return int(json.loads(report.stdout.splitlines()[0])["samples"])


def folded(path: Path) -> list[object]:
    return [DWARFTAP, "report", "-i", path, "--folded", "--no-inline"]


def cpu_with_orphans(command: list[object]) -> float:
    """perf script never waits for its addr2line processes, so only a counter sees their time."""
    with tempfile.NamedTemporaryFile("r") as counts:
        subprocess.run(["perf", "stat", "-x", ",", "-e", "task-clock", "-o", counts.name, "--",
                        *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                       check=True)
        return float(counts.read().splitlines()[-1].split(",")[0]) / 1000


def find_samply() -> str | Path | None:
    """Debian has none, so it comes from conda-forge where micromamba is at hand."""
    if shutil.which("samply") or not shutil.which("micromamba"):
        return shutil.which("samply")
    prefix = harness.CACHE.parent / "samply"
    if not prefix.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "samply"],
                       stdout=subprocess.DEVNULL, check=True)
    return prefix / "bin/samply"


def rows() -> Iterator[Row]:
    harness.require_tool("perf")
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch) / "small.data", Path(scratch) / "large.data"
        count = record(small, SAMPLES)
        name = f"report --folded --no-inline, {count:,} samples"
        peers: list[list[object]] = [["cat", small]]
        if program := find_samply():
            peers.append([program, "import", "--save-only", "-o", Path(scratch) / "json", small])
        else:
            print("Neither samply nor micromamba is on PATH, so samply's row is missing.\n")
        ours, cat, *samply = measure_in_turns([folded(small), *peers], runs=7)
        if samply:
            yield Row(name, "s", ours.cpu, "samply import", samply[0].cpu, 1 / 3)
        yield Row(name, "s", ours.cpu, "cat", cat.cpu)
        yield Row("its memory", "MB", ours.megabytes, target=64)

        script = measure([DWARFTAP, "script", "-i", small], runs=5)
        yield Row("script, with inlined frames", "s", script.cpu, "perf script",
                  cpu_with_orphans(["perf", "script", "-i", small]), 1 / 20)
        yield Row("its memory", "MB", script.megabytes)

        scale = record(large, 10 * SAMPLES) / count
        larger = measure(folded(large))
        yield Row(f"report, on {scale:.1f} times the samples", "s", larger.cpu,
                  "on the first", ours.cpu, scale)
        yield Row("its memory", "MB", larger.megabytes, "on the first", ours.megabytes, 1.1)
