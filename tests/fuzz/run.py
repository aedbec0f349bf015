"""run.py BUILD [SECONDS]: fuzzes each target from our own seeds, briefly or for that long."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import seeds  # noqa: E402

BRIEFLY = ["-seed=1", "-runs=2000", "-use_cmp=0", "-reload=0"]
FINDS = Path(__file__).with_name("finds")


def fuzz(program, seconds):
    """Whether it found nothing. A brief run is the same each time; a long one keeps its corpus."""
    target = program.name.removeprefix("fuzz_")
    corpus = program.with_name(f"corpus-{target}")
    if not seconds:
        shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(exist_ok=True)
    finds = [path.read_bytes() for path in sorted(FINDS.glob(f"{target}-*"))]
    for number, seed in enumerate(getattr(seeds, target)() + finds):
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
        env={**os.environ, "FUZZ_PROGRAM": seeds.probed_program()},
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
