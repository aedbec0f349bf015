"""The other tools that make recordings for the tests, and that read what dwarftap writes."""

import subprocess

import harness


def output_of(tool, *arguments):
    harness.require_tool(tool)
    result = subprocess.run([tool, *arguments], text=True, capture_output=True,
                            timeout=harness.TIMEOUT)
    if result.returncode:
        raise AssertionError(f"{result.args} exited with {result.returncode}:\n{result.stderr}")
    return result.stdout


def perf_record(path, command, *options):
    harness.require_root()
    output_of("perf", "record", "-q", "-N", "--no-bpf-event", *options, "-o", path, "--", *command)
    return path


def player_recording(name, *options):
    """A short recording of fixtures/recording/frames.c, by perf."""
    program = harness.build("recording/frames.c", flags=("-O2", "-pthread"))
    return harness.cached((program, options), name,
                          lambda path: perf_record(path, [program, "5"], "-F", "499", *options))


def perf_script(path, *options):
    return output_of("perf", "script", "-i", path, *options)


def babeltrace(folder, *options):
    return output_of("babeltrace2", *options, folder)


def pprof(path, *options):
    return output_of("go", "tool", "pprof", *options, path)
