"""Past each limit of docs/limits.md comes a clear refusal or a marked cut, in little memory."""

import lzma
import os
import struct
import subprocess
import zlib

import bpf_programs
import capped
import elf
import harness
import machines
import perf_data
import scenes

DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
GIB = 1 << 30
TOO_FAR = "inflates to more than the limit of 200 times its size"


def program():
    return harness.build("values/types.c")


def built(source):
    return harness.build(harness.cached(source, "many.c", lambda path: path.write_text(source)))


class Case(harness.TestCase):
    def save(self, data):
        path = self.scratch() / "input"
        path.write_bytes(data)
        return path

    def assertSays(self, words, *arguments, status=2, **options):
        result = capped.dwarftap(*arguments, status=status, **options)
        self.assertIn(words, result.stderr)
        return result


class Probes(Case):
    def test_length(self):
        longest = "twice" + " " * (16384 - 6) + "n"
        capped.dwarftap("probe", "-x", program(), "-D", longest)
        self.assertSays("limit of 16384 bytes", "probe", "-x", program(), "-D", longest + "n")

    def test_depth(self):
        def nested(levels):
            return "probe", "-x", program(), "-D", f"twice a={'(' * levels}n{')' * levels}"

        capped.dwarftap(*nested(199))
        self.assertSays("limit of 200 levels", *nested(201))
        self.assertSays("limit of 200 levels", "probe", "-x", program(), "-F", "(" * 10000)

    def test_names_that_could_be_casts(self):
        self.assertSays("too many names could be either casts or variables", "probe", "-x",
                        program(), "-D", "twice a=" + "".join(f"(n{i})-" for i in range(7)) + "n")

    def test_a_file_of_them(self):
        self.assertSays("limit of 4.0 MiB", "trace", "--probes", "/dev/zero", "--", program(),
                        status=1)


class Tracing(Case):
    def assertRefused(self, words, *arguments, command=None, status=2):
        harness.require_root()
        self.assertSays(words, "trace", *arguments, "--", command or program(), status=status)

    def trace(self, *arguments, command=None):
        harness.require_root()
        events = self.scratch() / "events"
        process = capped.dwarftap("trace", "--json", "-o", events, *arguments, "--",
                                  *command or [program()])
        return harness.Output(events.read_text(), process)

    def test_the_most_that_an_option_takes(self):
        for option, most in (("--max-string", 1 << 16), ("--max-array", 1 << 16),
                             ("--max-stack", 4 << 20), ("--max-keys", 1 << 24),
                             ("--max-calls", 1 << 24), ("--buffer", GIB)):
            self.assertRefused("too large", option, most + 1, "twice")

    def test_sites(self):
        source = "int main(void) { return 0; }\n" + r'''
            asm(".macro one; .type f\\@, @function; f\\@: ret; .size f\\@, 1; .endm;"
                ".text; .rept 50001; one; .endr");'''
        many = built(source)
        self.assertRefused("has 50001 sites, and the limit is 50000", "f[0-9]*", command=many)
        self.assertSays("the limit is 128", "probe", "-x", many, "-D", "f[0-9]*")

    def test_the_size_of_an_event(self):
        def strings(count):
            return "--max-string", "16K", "inspect " + " ".join(f"s{i}=essay" for i in range(count))

        self.assertEqual(self.trace(*strings(15)).column("s14"), ["e" * 4999])
        self.assertRefused("limit of 256 KiB", *strings(17))

    def test_the_size_of_a_program(self):
        values = " ".join(f"v{i}=list[{i}].name" for i in range(700))
        self.assertRefused("too many for one BPF program", f"inspect {values}")

    def test_the_depth_of_a_stack(self):
        output = self.trace("-g", "--max-stack", "16K", "landing",
                            command=scenes.command(machines.HOST, 0, "deep", "inline"))
        self.assertEqual([event["stack_end"] for event in output.events],
                         ["copy_exhausted", "complete"])
        self.assertRegex(output.process.stderr, r"1 of 2 stacks \(50.0%\).*--max-stack")

    def test_tail_calls(self):
        chain = built("".join(f"__attribute__((noipa)) int f{i}(void) {{ return {body}; }}\n"
                              for i, body in enumerate(["7", *(f"f{n}()" for n in range(64))]))
                      + "int main(void) { return f64() - 7; }")
        self.assertEqual(self.trace("f63%return $retval", command=[chain]).column("$retval"), [7])
        (value,) = self.trace("f64%return $retval", command=[chain]).column("$retval")
        self.assertUnavailable(value)

    def test_aggregates(self):
        self.assertRefused("limit of 48", *(f"p{i}=twice do count()" for i in range(49)))

    def test_what_a_glob_matches(self):
        output = self.trace('text=inspect if essay ~ "*x"',
                            f'glob=inspect if essay ~ "{"e" * 63}*"',
                            f'within=inspect if essay ~ "{"e" * 62}*"')
        self.assertEqual({name: counts["undecided"] for name, counts in output.summary.items()},
                         {"text": 1, "glob": 1, "within": 0})

    def test_a_bpf_program(self):
        self.assertRefused("limit of 256 MiB", "--bpf", "/dev/zero", status=1)
        section = "r=twice " + " ".join(f"a{i}=n" for i in range(33))
        self.assertRefused("at most 32 arguments", "--bpf",
                           bpf_programs.source(bpf_programs.reporter(section)))


def zstd_of(unit, size):
    """Frames follow each other, so this takes no time at any size."""
    harness.require_tool("zstd")
    frame = unit * ((16 << 20) // len(unit))
    return perf_data.zstd(frame) * (size // len(frame))


def zlib_zeros(size):
    packer = zlib.compressobj(9, wbits=-15)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return b"\x78\xda" + block * (size >> 20) + packer.flush() + struct.pack(">HH", size % 65521, 1)


def xz_zeros():
    def make(path):
        packer = lzma.LZMACompressor(preset=0)
        path.write_bytes(packer.compress(bytes(64 << 20)) + packer.flush())

    return harness.cached("64 MiB", "zeros.xz", make)


def piece(kind, is_continued, contents=bytes(60000)):
    header = b"DTAP" + struct.pack("<B?HQ", kind, is_continued, len(contents), 0)
    return perf_data.Recording().record(65, perf_data.padded(header + contents))


def note(kind, *numbers, tail=b""):
    contents = b"".join(bytes([n >> shift & 127 | 128 for shift in (0, 7, 14, 21)] + [0])
                        for n in numbers) + tail
    return b"".join(piece(kind, start + 60000 < len(contents), contents[start:start + 60000])
                    for start in range(0, len(contents), 60000))


class Bombs(Case):
    def test_in_a_debug_section(self):
        whole = program().read_bytes()
        for method, data in ((elf.ZLIB, zlib_zeros(GIB)), (elf.ZSTD, zstd_of(b"\0", GIB))):
            path = self.save(elf.with_compressed(whole, ".debug_info", method, GIB, data))
            self.assertSays(TOO_FAR, "vars", "-x", path, "twice")

    def test_in_several_sections_together(self):
        image, size = program().read_bytes() + bytes(100000), 16 << 20
        for name in (".debug_abbrev", ".debug_str"):
            image = elf.with_compressed(image, name, elf.ZSTD, size, zstd_of(b"\0", size))
        self.assertSays("cannot read .debug_str", "vars", "-x", self.save(image), "twice",
                        status=None)

    def test_in_a_section_that_claims_to_be_small(self):
        image = elf.with_compressed(program().read_bytes(), ".debug_info", elf.ZSTD, 1000,
                                    zstd_of(b"\0", GIB))
        self.assertSays("cannot inflate .debug_info", "vars", "-x", self.save(image), "twice")

    def test_in_a_table_of_names(self):
        size = 400 << 20
        image = elf.with_compressed(program().read_bytes(), ".strtab", elf.ZLIB, size,
                                    zlib_zeros(size))
        with subprocess.Popen([harness.DWARFTAP, "funcs", "-x", self.save(image)],
                              stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
        self.assertEqual(status, 0)
        self.assertLess(usage.ru_maxrss << 10, size)

    def test_in_mini_debug_info_and_a_kernel_module(self):
        path, module = self.scratch() / "program", self.scratch() / "driver.ko.xz"
        subprocess.run(["objcopy", "-S", f"--add-section=.gnu_debugdata={xz_zeros()}", program(),
                        path], check=True)
        self.assertSays(f".gnu_debugdata {TOO_FAR}", "funcs", "-x", path, status=0)
        module.write_bytes(xz_zeros().read_bytes())
        self.assertSays(TOO_FAR, "probe", "-m", module, "-D", "work", status=1)

    def compressed(self, stream):
        recording = perf_data.with_samples([])
        return recording.add(*(recording.record(81, stream[start:start + 60000])
                               for start in range(0, len(stream), 60000))).as_pipe()

    def test_in_a_recording(self):
        made = perf_data.Recording()
        for name, unit in {
            "rounds": made.end_of_round(), "attributes": made.record(64, bytes(64)),
            "names": made.comm(0, b"x" * 60000), "an endless definition": piece(2, True),
            "definitions": piece(2, False),
        }.items():
            with self.subTest(name):
                path = self.save(self.compressed(zstd_of(unit, 16 * GIB)))
                self.assertSays(TOO_FAR, "script", "-i", path, status=1)

    def test_in_what_is_kept_or_made_of_notes(self):
        names = b"".join(note(2, tail=b"%d" % i) for i in range(5000))
        start = note(1, 1) + names + note(4, 0, 1, 0, 0) + note(5, *[0] * 8)
        frames, too_much = b"\1" * (1 << 20), "limit of 1000 times its size"
        for name, notes, words in (
            ("stacks", (note(6, 1, 0, 0, 1, tid, 0, 0, len(frames), tail=frames)
                        for tid in range(80)), too_much),
            ("checkpoints", (note(10, i, tail=bytes(3 << 20)) for i in range(1, 180)), too_much),
            ("small checkpoints", (note(10, i, 0, 0, 0) for i in range(1, 5000)), "damaged"),
            ("a list", [note(8, 4 << 20, tail=bytes(4 << 20))], too_much),
            ("no end", [piece(7, True)] * 3000, too_much),
            ("a definition in disguise", [piece(7, True), piece(2, False)], "damaged"),
        ):
            with self.subTest(name):
                stream = perf_data.zstd(start + b"".join(notes))
                self.assertSays(words, "script", "-i", self.save(self.compressed(stream)), status=0)

    def test_but_the_samples_of_a_spinning_thread_are_none(self):
        made = perf_data.Recording()
        stream = perf_data.zstd(b"".join(made.sample(time, tail=bytes(60000))
                                         for time in range(1, 1001)))
        self.assertLess(len(stream), 60000)
        result = capped.dwarftap("script", "--json", "-i", self.save(self.compressed(stream)))
        self.assertEqual(len(harness.Output(result.stdout).events), 1000)

    def test_in_a_bundle(self):
        recording, binary = perf_data.bundle_members(harness.FIXTURES / "stacks/version-1.bundle")
        bomb = self.compressed(zstd_of(perf_data.Recording().end_of_round(), GIB))
        path = self.save(perf_data.bundle([recording._replace(contents=bomb), binary]))
        self.assertSays(TOO_FAR, "script", "-i", path, status=1)

        bomb = elf.with_compressed(binary.contents, ".debug_info", elf.ZLIB, GIB, zlib_zeros(GIB))
        path = self.save(perf_data.bundle([recording, binary._replace(contents=bomb)]))
        self.assertIn("outer", self.assertSays(TOO_FAR, "script", "-i", path, status=0).stdout)


class Tracepoints(Case):
    def test_thousands_of_fields_over_the_same_bytes(self):
        made = perf_data.Recording()
        made.tracepoint("wide", [(f"u8 a{i}[60000]", 8, 60000, False) for i in range(2000)], '""')
        path = self.save(made.add(made.sample(1, fields=bytes(60000))).as_file())
        (values,) = harness.Output(capped.dwarftap("script", "--json", "-i", path).stdout).values
        self.assertEqual(values["a0"], [0] * 60000)
        self.assertUnavailable(values["a1999"], "overlap")

    def test_formats_that_cannot_be_parsed(self):
        def last_name(failures):
            made = perf_data.Recording()
            for _ in range(failures + 1):
                made.add(made.sample(1, event=made.tracepoint("last", [], '""'), fields=b""))
            made.formats[:failures] = [text.replace(b"name:", b"????:")
                                       for text in made.formats[:failures]]
            path = self.save(made.as_file())
            return harness.script(path).events[-1]["name"]

        self.assertEqual(last_name(4), "test:last")
        self.assertNotEqual(last_name(5), "test:last")


class DebugInfo(Case):
    def functions_with(self, name):
        path = self.scratch() / "program"
        subprocess.run(["objcopy", "-g", f"--redefine-sym=twice={name}", program(), path],
                       check=True)
        return capped.dwarftap("funcs", "-x", path).stdout

    def test_a_name_that_doubles_at_each_step(self):
        """It is that of f<B<X, X>>, where X is again such a B, 50 times over."""
        vast = "1AIiiE"
        for earlier in range(51, 101):
            vast = f"1BI{vast}S{DIGITS[earlier // 36]}{DIGITS[earlier % 36]}_E"
        self.assertRegex(self.functions_with(f"_Z1fI{vast}Evv"), r"f<B<B<.*\.\.\.")
        self.assertIn(vast, self.functions_with(f"_Z1fIDp{vast}Evv"))

    def test_a_long_mangled_name(self):
        self.assertIn(f"\n{'z' * 4089}\n", self.functions_with(f"_Z4089{'z' * 4089}v"))
        self.assertIn("_Z4090zz", self.functions_with(f"_Z4090{'z' * 4090}v"))
        for nested in ("P" * 4000 + "i", "PF" * 1300 + "v" + "vE" * 700, "Dp" * 2000 + "i"):
            self.assertIn("main", self.functions_with(f"_Z1fI{nested}Evv"))

    def test_a_type_with_a_vast_name_is_cut(self):
        listed = capped.dwarftap("vars", "-x", harness.build("vast/type_name.c"), "take").stdout
        self.assertRegex(listed, r"(?s)void \(\*\)\(void \(\*\)\(.*, \.\.\.\).*after")
        self.assertLess(len(listed), 20000)

    def test_paths_too_long_for_any_file_are_passed_over(self):
        self.assertSays("did you mean 'short.c'?", "lines", "-x",
                        harness.build("vast/file_names.s", flags=["-g0"]), "shorts.c")

    def test_a_source_file(self):
        folder = self.scratch()
        with open(folder / "types.c", "wb") as source:
            source.truncate(GIB)
        self.assertSays("limit of 64.0 MiB", "lines", "-x", program(), "-s", folder, "twice",
                        status=0)
