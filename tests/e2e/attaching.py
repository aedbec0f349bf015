"""Shell scripts that attach to a running fixture, the same on this machine and in a guest."""

import shlex

import harness

# A fixture prints "ready", then waits until the FIFO `gate` has a writer.
FUNCTIONS = """
await() { until grep -q "$1" "$2" 2>/dev/null; do kill -0 "$3" || exit 90; sleep 0.02; done; }
start() { mkfifo gate; "$@" >out & target=$!; await ready out $target; }
attach() {
    "$DWARFTAP" trace --json -o events "$@" 2>messages & tracer=$!
    until grep -q 'Ctrl-C' messages; do
        kill -0 $tracer || { cat messages >&2; kill -9 $target; exit 91; }
        sleep 0.02
    done
}
finish() { echo "$1" >gate; wait $tracer; cat messages >&2; cat events; }
"""


def quoted(*words):
    return shlex.join(map(str, words))


def run(machine, script, *files):
    """Runs a script that has those functions, and prints events."""
    result = machine.shell(FUNCTIONS + script, files)
    return harness.Output(result.stdout, result)
