"""Runs the benchmarks named, or all, and prints a Markdown table for each."""

import importlib
import sys
import unittest
from pathlib import Path

from frame import Row


def figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def cells(row: Row) -> list[str]:
    target = figure(row.target, row.unit if row.ratio is None else "")
    return [row.name, figure(row.ours, row.unit), row.peer, figure(row.theirs, row.unit),
            figure(row.ratio), target and f"≤ {target}: {'met' if row.is_met else 'MISSED'}"]


def print_table(rows: list[Row]) -> None:
    table = [["Measure", "dwarftap", "Peer", "Its figure", "Ratio", "Target"], *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


def main() -> int:
    known = sorted(path.stem.removeprefix("bench_")
                   for path in Path(__file__).parent.glob("bench_*.py"))
    topics = sys.argv[1:] or known
    if unknown := set(topics) - set(known):
        sys.exit(f"no benchmark is called {', '.join(unknown)}; there are {', '.join(known)}")
    missed = 0
    for topic in topics:
        print(f"\n## {topic}\n", flush=True)
        try:
            rows = list(importlib.import_module(f"bench_{topic}").rows())
        except unittest.SkipTest as reason:
            print(f"Skipped: {reason}.")
            continue
        print_table(rows)
        missed += sum(not row.is_met for row in rows)
    print(f"\nTargets missed: {missed}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
