"""Users' BPF programs for the tests, and the program that they trace, fixtures/bpf/jobs.c."""

import subprocess
import textwrap

import harness
import machines

PROGRAMS = harness.FIXTURES / "bpf"
EXAMPLES = harness.ROOT / "examples"
HEADERS = """
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <dwarftap.bpf.h>
char LICENSE[] SEC("license") = "GPL";
"""


def source(text, headers=HEADERS):
    text = headers + textwrap.dedent(text)
    return harness.cached(text, "program.bpf.c", lambda path: path.write_text(text))


def compiled(path, *flags):
    """An object, as a user would make it for a machine with no compiler."""
    def make(output):
        harness.require_tool("clang")
        subprocess.run(["clang", "-target", "bpf", "-O2", "-g", "-c", "-o", output, path,
                        "-I", harness.ROOT / "include", "-idirafter/usr/include/x86_64-linux-gnu",
                        *flags], check=True)

    header = (harness.ROOT / "include" / "dwarftap.bpf.h").read_bytes()
    return harness.cached((str(path), path.read_bytes(), header, flags), "program.o", make)


def reporter(section):
    """A program that emits what it was given."""
    return f"""
        SEC("{section}")
        int report(void *ctx, int err, long a, long b, long c)
        {{
            struct {{ int err; long a, b, c; }} given = {{ err, a, b, c }};

            return dwarftap_emit(ctx, &given);
        }}"""


def timeouts(length):
    return f"""
        SEC("stop=end key")
        int stop(void *ctx, int err, int key) {{ dwarftap_timeout_cancel(ctx, key); return 0; }}

        SEC("slow=begin key")
        int start(void *ctx, int err, int key)
        {{
            dwarftap_timeout_arm(ctx, key, {length});
            return 0;
        }}"""


def given(output):
    return [tuple(values.values()) for values in output.values]


def table(output, name):
    return [(row["key"], row["values"]) for row in output.aggregates if row["name"] == name]


def counts(output, name):
    return [output.summary[name][key] for key in ("hits", "emitted", "lost")]


def report_of(job):
    """What typed.bpf.c sends for a job of jobs.c."""
    return {"id": job, "bias": -job, "low": job, "high": -job, "parity": ["EVEN", "ODD"][job % 2],
            "is_first": job == 0, "name": ["even", "odd"][job % 2],
            "inner": {"bytes": [1, 255], "large": 2**64 - 1}, "pointer": None}


def records_of(job):
    """What raw.bpf.c sends for one."""
    records = [[job % 256, 1, 2], [job % 256, 1, 2, 3, 4, 5, 6, 7][:job % 8]]
    records += [] if job % 2 else [[9] * 32 + [job % 256]]
    return [{"length": len(data), "data": data} for data in records] + [{"job->id": job}]


class Case(harness.TestCase):
    machine = machines.HOST

    def jobs(self, level="-O2"):
        return self.machine.build("bpf/jobs.c", flags=(level,))

    def trace(self, program, *options, arguments=(), level="-O2"):
        path = source(program) if isinstance(program, str) else program
        return self.machine.trace("--bpf", compiled(path), *options,
                                  command=[self.jobs(level), *arguments])
