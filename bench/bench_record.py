"""Recording against printing and against perf record, and converting against script."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench_trace import HITS, Command, hot, microseconds_a_hit
from frame import DWARFTAP, Row, harness, measure

PROBE = "handle id size flags"
SECONDS = 4
FREQUENCY = 2000


def event_rows(folder: Path) -> Iterator[Row]:
    def writing(verb: str) -> Command:
        return lambda count: [DWARFTAP, verb, "-o", folder / verb, PROBE, "--", hot(), count]

    recorded, printed = microseconds_a_hit(writing("record"), writing("trace"), runs=7)
    yield Row("recorded event", "µs", recorded, "printed event", printed, 1)
    reading = ["-i", folder / "record"]
    script = measure([DWARFTAP, "script", *reading], output=folder / "text")
    ctf = measure([DWARFTAP, "convert", *reading, "--to-ctf", folder / "ctf"])
    yield Row(f"convert --to-ctf, {HITS:,} events", "s", ctf.cpu, "script", script.cpu, 2)

    measure([DWARFTAP, "record", "-o", folder / "few", PROBE, "--", hot(), HITS // 10], runs=1)
    # The reader holds a fifth of a second of events, so its memory varies with their rate.
    for option in ("--to-ctf", "--to-perfetto", "--to-pprof"):
        many, few = (measure([DWARFTAP, "convert", "-i", folder / name, option, option[5:]], runs=1,
                             cwd=folder) for name in ("record", "few"))
        yield Row(f"memory of {option}", "MB", many.megabytes, "a tenth of the events",
                  few.megabytes, 1.1)


def incomplete_percent(path: Path) -> float:
    with tempfile.TemporaryFile("w+") as lines:
        harness.dwarftap("script", "--json", "--no-inline", "-i", path, stdout=lines)
        lines.seek(0)
        ends = [record["stack_end"] for record in map(json.loads, lines) if "stack_end" in record]
    return 100 * (1 - ends.count("complete") / len(ends))


def sampling_rows(folder: Path) -> Iterator[Row]:
    """The workload stops at a set CPU time, so all beyond that is the recorder's own."""
    workload = ["--", *harness.python(), Path(__file__).with_name("deep.py"), SECONDS]
    ours, usual, deep = folder / "ours", folder / "usual", folder / "deep"

    def perf(path: Path, call_graph: str) -> list[Any]:
        return ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", FREQUENCY, "--call-graph",
                call_graph, "-o", path, *workload]

    cost = measure([DWARFTAP, "record", "-F", FREQUENCY, "-o", ours, *workload])
    yield Row(f"record -F {FREQUENCY} of python3.11, beyond the workload's {SECONDS} s", "s",
              cost.cpu - SECONDS, "perf record --call-graph dwarf,65528",
              measure(perf(deep, "dwarf,65528")).cpu - SECONDS, 1)
    measure(perf(usual, "dwarf"), runs=1)
    yield Row("its file", "MB", ours.stat().st_size / 1e6, "perf record --call-graph dwarf",
              usual.stat().st_size / 1e6, 0.1)
    yield Row("its incomplete stacks", "%", incomplete_percent(ours), target=1)
    yield Row("those of perf record --call-graph dwarf", "%", incomplete_percent(usual))


def rows() -> Iterator[Row]:
    harness.require_tool("perf")
    with tempfile.TemporaryDirectory() as folder:
        yield from sampling_rows(Path(folder))
        yield from event_rows(Path(folder))
