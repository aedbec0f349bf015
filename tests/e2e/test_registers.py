"""Each architecture's table of registers, against its own headers, assembler and kernel."""

import re
import subprocess
from collections import namedtuple

import harness
import machines

Register = namedtuple("Register", "number name tracefs_name perf_index offset")
TRIPLETS = {"x86_64": "x86_64-linux-gnu", "i386": "i686-linux-gnu", "arm64": "aarch64-linux-gnu",
            "arm": "arm-linux-gnueabihf"}
NEVER_SAMPLED = 63


def table(architecture):
    text = subprocess.check_output([harness.DWARFTAP.parent / "tests/tools/show_registers",
                                    architecture], text=True)
    return [Register(int(number), name, tracefs_name, int(index), int(offset))
            for number, name, tracefs_name, index, offset in map(str.split, text.splitlines())]


def offset_in_headers(architecture, register):
    if architecture == "arm":
        name = register.tracefs_name
        return f"__builtin_offsetof(struct pt_regs, ARM_{name})"
    if architecture == "arm64":
        member = re.sub(r"^x(\d+)", r"regs[\1]", register.name)
        return f"__builtin_offsetof(struct user_pt_regs, {member})"
    return f"__builtin_offsetof(struct pt_regs, {register.name.replace('rflags', 'eflags')})"


def perf_index_in_headers(architecture, register):
    family = architecture.upper() if architecture.startswith("arm") else "X86"
    return f"PERF_REG_{family}_{register.tracefs_name.replace('x30', 'lr').upper()}"


class Tables(harness.TestCase):
    def clang(self, architecture, language, source, *flags):
        harness.require_tool("clang")
        triplet = TRIPLETS[architecture]
        result = subprocess.run(["clang", f"--target={triplet}", f"-I/usr/{triplet}/include",
                                 "-x", language, "-", *flags], input=source, text=True,
                                capture_output=True)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_offsets_and_perf_indexes_are_those_of_the_headers(self):
        for architecture in TRIPLETS:
            claims = []
            for register in table(architecture):
                claims.append(f"{offset_in_headers(architecture, register)} == {register.offset}")
                if register.perf_index != NEVER_SAMPLED:
                    claims.append(f"{perf_index_in_headers(architecture, register)} == "
                                  f"{register.perf_index}")
            self.assertGreaterEqual(len(claims), 20)
            self.clang(architecture, "c", "#include <asm/ptrace.h>\n#include <asm/perf_regs.h>\n" +
                       "".join(f'_Static_assert({claim}, "");\n' for claim in claims),
                       "-fsyntax-only")

    def test_dwarf_numbers_are_those_of_the_assembler(self):
        unnumbered = {"rflags", "eflags", "pc", "pstate", "cpsr"}
        for architecture in TRIPLETS:
            registers = [r for r in table(architecture) if r.name not in unnumbered]
            sigil = "" if architecture.startswith("arm") else "%"
            path = self.scratch() / "frames.o"
            self.clang(architecture, "assembler", ".cfi_startproc\nnop\n" +
                       "".join(f".cfi_undefined {sigil}{r.name}\n" for r in registers) +
                       ".cfi_endproc\n", "-c", "-o", path)
            frames = subprocess.check_output(["readelf", "-wf", path], text=True)
            self.assertEqual(list(map(int, re.findall(r"DW_CFA_undefined: r(\d+)", frames))),
                             [register.number for register in registers], architecture)


@machines.on(*machines.GUESTS)
class Kernel(harness.TestCase):
    def test_tracefs_accepts_every_name(self):
        names = [register.tracefs_name for register in table(self.machine.architecture)]
        fetches = " ".join(f"{name}=%{name}" for name in names)
        events = "/sys/kernel/tracing/kprobe_events"
        listed = self.machine.shell(f"echo 'p:registers/all vfs_read {fetches}' >> {events} && "
                                    f"cat {events} && echo -:registers/all >> {events}").stdout
        self.assertIn(fetches, listed)
