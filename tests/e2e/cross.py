"""Builds the working tree for an architecture. Another's libraries are unpacked in the cache."""

import platform
import shutil
from pathlib import Path

import debian
import harness

# By Debian's name for each architecture.
PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}

CROSS_FILE = """
[binaries]
c = {compiler}
ar = '{triplet}-ar'
strip = '{triplet}-strip'
pkgconfig = 'pkgconf'

[built-in options]
c_args = ['--sysroot={root}']
c_link_args = {link_flags}

[properties]
needs_exe_wrapper = true
sys_root = '{root}'
pkg_config_libdir = '{root}/usr/lib/{triplet}/pkgconfig:{root}/usr/share/pkgconfig'

[host_machine]
system = 'linux'
cpu_family = '{processor}'
cpu = '{processor}'
endian = 'little'
"""


def root(architecture):
    if PROCESSORS[architecture] == platform.machine():
        return Path("/")
    return debian.root_with(architecture, *debian.build_libraries(), "libstdc++6")


def build(architecture, name, link_flags=(), options=()):
    """Builds in the folder `name`, and gives the binary."""
    processor, libraries, folder = PROCESSORS[architecture], root(architecture), harness.ROOT / name
    triplet = f"{processor}-linux-gnu"
    harness.require_tool(f"{triplet}-gcc")
    text = CROSS_FILE.format(
        root=libraries,
        triplet=triplet,
        processor=processor,
        compiler=[*(["ccache"] if shutil.which("ccache") else []), f"{triplet}-gcc"],
        link_flags=[
            f"--sysroot={libraries}",
            f"-Wl,-rpath-link={libraries}/lib/{triplet}",
            *link_flags,
        ],
    )
    cross_file = harness.cached((text, options), "cross.ini", lambda path: path.write_text(text))
    stamp = folder / cross_file.parent.name
    if not stamp.exists():
        shutil.rmtree(folder, ignore_errors=True)
        debian.run(
            "meson", "setup", "--werror", "--cross-file", cross_file, *options, folder, harness.ROOT
        )
        stamp.touch()
    debian.run("ninja", "-C", folder, "dwarftap")
    return folder / "dwarftap"
