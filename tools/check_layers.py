"""Checks that each module of src/ includes only lower layers, and that only `cli` prints."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"

# Lowest first. The modules of one layer do not know each other.
LAYERS = [
    ["base"],
    ["arch"],
    ["types", "spec"],
    ["ir", "event", "object"],
    ["dwarf", "btf", "unwind", "code", "handler"],
    ["module"],
    ["resolve", "stack"],
    ["bpfgen", "tracefs"],
    ["perfdata", "output"],
    ["live", "replay"],
    ["cli"],
]
LEVELS = {module: level for level, layer in enumerate(LAYERS) for module in layer}

# What only some modules may do. `base` aborts when memory runs out.
PRIVILEGES = [
    ("prints", r"\b(printf|puts|putchar|perror)\(|\b(stdout|stderr)\b", {"cli", "base"}),
    ("exits", r"(?<![\w.>])exit\(", {"cli"}),
    ("talks to the kernel", r"\b(SYS|__NR)_(bpf|perf_event_open)\b|<bpf/bpf\.h>", {"live"}),
]


def violations(path: Path) -> Iterator[str]:
    module = path.relative_to(SOURCES).parts[0]
    if module not in LEVELS:
        yield f"{path}: {module} is in no layer"
        return
    code = re.sub(r"/\*.*?\*/", lambda comment: "\n" * comment[0].count("\n"), path.read_text(),
                  flags=re.DOTALL)
    for number, line in enumerate(code.splitlines(), 1):
        included = re.match(r'#\s*include "([^/"]+)/', line)
        if included and included[1] != module:
            if LEVELS.get(included[1], len(LAYERS)) >= LEVELS[module]:
                yield f"{path}:{number}: {module} may not include {included[1]}"
        without_strings = re.sub(r'"(\\.|[^"\\])*"', '""', line)
        for deed, pattern, allowed in PRIVILEGES:
            if module not in allowed and re.search(pattern, without_strings):
                yield f"{path}:{number}: {module} {deed}"


def main() -> int:
    found = [line for path in sorted(SOURCES.rglob("*.[ch]")) for line in violations(path)]
    print("\n".join(found) or "The layering holds.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
