"""make_static.py FOLDER [ARCHITECTURE...]: single binaries, each with its libraries' notices."""

import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "e2e"))

import cross  # noqa: E402
import debian  # noqa: E402

# The packages whose code ends up in the binary.
LINKED = [
    "libc6",
    "libdw1",
    "libelf1",
    "libbpf1",
    "libtraceevent1",
    "libzydis4.0",
    "libdeflate0",
    "libzstd1",
    "liblzma5",
    "libbz2-1.0",
    "zlib1g",
    "libiberty-dev",
    "gcc-12-base",
]
COMMON_LICENCES = ["LGPL-2.1", "LGPL-3", "GPL-2", "GPL-3"]

INTRODUCTION = """\
This build of dwarftap is statically linked with the libraries below, as Debian packages them.
`apt-get source PACKAGE` gives the source of each. To relink with a changed one, install it, or for
another architecture put it in the root under .cache/debian, and run dwarftap's `make static`.
"""


def notices(root: Path) -> str:
    texts = {"dwarftap": ROOT / "LICENSE"}
    texts |= {name: root / "usr/share/doc" / name / "copyright" for name in LINKED}
    texts |= {name: Path("/usr/share/common-licenses") / name for name in COMMON_LICENCES}
    return INTRODUCTION + "".join(
        f"\n\n======== {name}\n\n{path.read_text()}" for name, path in texts.items()
    )


def make(architecture: str, output: Path) -> None:
    root = cross.root(architecture)
    binary = cross.build(
        architecture,
        f"build-static-{architecture}",
        link_flags=["-static"],
        options=["-Dprefer_static=true", f"-Dzydis_source={debian.source_of('zydis')}"],
    )
    folder = output / f"dwarftap-{architecture}"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(binary, folder)
    debian.run(f"{cross.PROCESSORS[architecture]}-linux-gnu-strip", folder / "dwarftap")
    (folder / "NOTICES").write_text(notices(root))
    print(folder / "dwarftap")


def main() -> None:
    output, *architectures = sys.argv[1:]
    if unknown := set(architectures) - set(cross.PROCESSORS):
        sys.exit(f"cannot build for {', '.join(unknown)}; there are {', '.join(cross.PROCESSORS)}")
    for architecture in architectures or cross.PROCESSORS:
        make(architecture, Path(output))


if __name__ == "__main__":
    main()
