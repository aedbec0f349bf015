"""Keeps the interpreter busy, deep in its own C code, for argv[1] seconds of CPU time."""

import json
import re
import sys
import time
from collections.abc import Callable

RECORDS = [{"id": n, "name": f"item {n}", "tags": [str(n % k) for k in range(1, 6)]}
           for n in range(40)]
SOURCE = "def f(x):\n    return " + "(" * 6 + "[y * x for y in range(9)]" + ")" * 6

JOBS: list[Callable[[], object]] = [
    lambda: json.loads(json.dumps(RECORDS)),
    lambda: re.findall(r"(\w+) (\d+)", repr(RECORDS)),
    lambda: compile(SOURCE, "source", "exec"),
    lambda: sorted(str(n * n) for n in range(500)),
    lambda: sum(pow(n, 65537, 2 ** 127 - 1) for n in range(30)),
]


def descend(depth: int) -> int:
    """Goes through C at each level: a call from Python to Python would add no native frame."""
    if depth == 0:
        return len([job() for job in JOBS])
    if depth % 2:
        return max([depth - 1], key=descend)
    return sum(map(descend, [depth - 1]))


if __name__ == "__main__":
    while time.process_time() < float(sys.argv[1]):
        for levels in range(4, 48, 3):
            descend(levels)
