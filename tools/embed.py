"""Prints a C file that defines `const char NAME[]`: a file's bytes, terminated.

NAME is the file's own name, with an underscore for each dot. Usage: embed.py FILE
"""

import sys
from pathlib import Path


def definition(path: Path) -> str:
    lines = ("".join(f"\\{byte:03o}" for byte in line)
             for line in path.read_bytes().splitlines(keepends=True))
    literals = "".join(f'\n"{line}"' for line in lines)
    return f"const char {path.name.replace('.', '_')}[] ={literals};"


if __name__ == "__main__":
    print(definition(Path(sys.argv[1])))
