"""run.py BUILD [SECONDS]: fuzzes each target from our own seeds, briefly or for that long."""

import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import harness  # noqa: E402
import perf_data  # noqa: E402

BRIEFLY = ["-seed=1", "-runs=2000", "-use_cmp=0", "-reload=0"]
PROBES = [
    'slow=libc!handle%return req->path n=size:u32 $retval if $duration > 20ms && s ~ "a*"',
    "parser.c:212 (tok->kind + 1) buf[0:len] *(struct node *)p sizeof(int) +8(%di):b4@2/32",
    "app::Store<char*>::put(int) const@a.cc;return* $params if (a)-b ? 'x' : 1.5e3",
    "main.(*T).Get%timeout(1s) do count(), hist($entry(n)) by k=@sym, $backtrace",
    "%python:gc__start $arg1 p@user",
]
# A byte for the architecture, then: pieces; a branch; typed arithmetic on an entry value.
LOCATIONS = [
    "00 55 9304 9170 9304",
    "01 7400 06 12 280300 31 1c 96 9f",
    "00 a30155 a811 a413 04 0000803f 1e a800 9f",
]


def small_library(compiler, *flags):
    flags = (
        "-O2",
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-Wl,-z,max-page-size=16,-z,noseparate-code",
        *flags,
    )
    return harness.build(
        harness.ROOT / "examples/demo/shop.c", compiler=compiler, flags=flags
    ).read_bytes()


def seeds(target):
    if target == "probe":
        return [probe.encode() for probe in PROBES]
    if target == "location":
        return [bytes.fromhex(code) for code in LOCATIONS]
    if target == "debug_info":
        return [small_library("gcc"), small_library("gcc", "-gdwarf-4"), small_library("clang")]
    if target == "frames":
        return [
            small_library(f"{triplet}-gcc", "-g0", "-funwind-tables")
            for triplet in (
                "x86_64-linux-gnu",
                "i686-linux-gnu",
                "aarch64-linux-gnu",
                "arm-linux-gnueabihf",
            )
        ]
    kept = sorted(harness.FIXTURES.glob("*/version-*"))
    made = [perf_data.with_samples([3, 1, 2]), *map(perf_data.with_typed_fields, "<>")]
    return [
        *(path.read_bytes() for path in kept),
        *(recording.as_file() for recording in made),
        *(recording.as_pipe() for recording in made),
    ]


def fuzz(program, seconds):
    """Whether it found nothing. A brief run is the same each time; a long one keeps its corpus."""
    target = program.name.removeprefix("fuzz_")
    corpus = program.with_name(f"corpus-{target}")
    if not seconds:
        shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    length = [f"-max_total_time={seconds}"] if seconds else BRIEFLY
    result = subprocess.run(
        [
            "setarch",
            "--addr-no-randomize",
            program,
            *length,
            "-timeout=20",
            "-malloc_limit_mb=1024",
            f"-artifact_prefix={program}-",
            corpus,
        ],
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )
    lines = result.stderr.splitlines()
    print(f"{target}:", "\n".join(lines[-80:] if result.returncode else lines[-1:]), flush=True)
    return result.returncode == 0


def main():
    build, seconds = Path(sys.argv[1]).resolve(), sys.argv[2:] and int(sys.argv[2])
    results = [
        fuzz(build / "tests/fuzz" / source.stem, seconds)
        for source in sorted(Path(__file__).parent.glob("fuzz_*.c"))
    ]
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
