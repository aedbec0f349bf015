"""
Runs existing tests once more with --jump. They are given a dwarftap that adds the option, and the
harness takes the engines out of each summary, and tallies them here.
"""

import collections
import os
import re
import shlex
from pathlib import Path
from typing import Any

# What they check is the same under either engine...
MODULES = ("aggregates callees calls containers copied_stacks counted_stacks exits expressions "
           "leaks lines live_stacks point_counts rankings signatures statistics thread_locals "
           "timeouts values")
# ...but for these, which are about traps.
OF_TRAPS = re.compile("|".join([
    "_i386",
    "a_running_call_with_its_stack|timeouts_fire_while_nobody_reads",
    "while_dwarftap_is_stopped",
]))

WRAPPER = """#!/bin/sh
case $1 in
trace | record) command=$1; shift; exec {program} "$command" --jump --always-jump "$@" ;;
esac
exec {program} "$@"
"""


def runs_again(test: str) -> bool:
    module = test.partition(".")[0].removeprefix("test_")
    return module in MODULES.split() and not OF_TRAPS.search(test)


def wrap(folder: Path) -> None:
    """Sets the environment up for such a run, before the harness is imported."""
    program = Path(os.environ.get("DWARFTAP", Path(__file__).parents[2] / "build" / "dwarftap"))
    wrapper, tally = folder / "dwarftap", folder / "engines"
    wrapper.write_text(WRAPPER.format(program=shlex.quote(str(program.resolve()))))
    wrapper.chmod(0o755)
    tally.touch()
    (folder / "tests").symlink_to(program.resolve().parent / "tests")  # the drivers beside it
    os.environ.update(DWARFTAP=str(wrapper), DWARFTAP_ENGINES=str(tally))


def take_out(records: list[dict[str, Any]], tally: str) -> None:
    probes = [probe for record in records if record["type"] == "summary"
              for probe in record["probes"].values() if "engine" in probe]
    with open(tally, "a") as lines:
        for probe in probes:
            print(probe.pop("engine_reason", probe.pop("engine")), file=lines, flush=True)


def mostly_jumped() -> bool:
    """Prints the tally. Had every probe fallen back to a trap, the run would prove nothing."""
    counts = collections.Counter(Path(os.environ["DWARFTAP_ENGINES"]).read_text().splitlines())
    for reason, count in counts.most_common(8):
        print(f"{count:6} probes", "jumped" if reason == "jump" else f"trapped: {reason}")
    return 2 * counts["jump"] > counts.total()
