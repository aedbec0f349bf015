"""Detached debug info is found wherever it is kept, and that of another build is never used."""

import os
import re
import shutil
import subprocess
import time

import harness
from harness import dwarftap

SOURCES = ["points/points.c", "points/other.c"]
WITHOUT_SERVERS = {k: v for k, v in os.environ.items() if not k.startswith("DEBUGINFOD")}


def run(*command):
    subprocess.run(command, check=True)


def build_id(path):
    return re.search(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", path],
                                                                 text=True))[1]


def place(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


class DebugFilesTest(harness.TestCase):
    def strip(self, *flags, link=False):
        """Sets `program`, which has no debug info, and `debug`, which is somewhere else."""
        self.program, self.debug = self.scratch() / "points", self.scratch() / "points.dbg"
        whole = harness.build(*SOURCES, flags=flags or ["-O2"])
        run("objcopy", "--only-keep-debug", whole, self.debug)
        run("objcopy", "--strip-all", *[f"--add-gnu-debuglink={self.debug}"] * link, whole,
            self.program)

    def by_build_id(self, folder, suffix=".debug"):
        digits = build_id(self.program)
        return folder / ".build-id" / digits[:2] / (digits[2:] + suffix)

    def look(self, *options, **environment):
        """Only debug info knows a function that is always inlined."""
        return dwarftap("funcs", "-x", self.program, *options, "in_header",
                        env={**WITHOUT_SERVERS, **environment})

    def assertFound(self, *options, **environment):
        self.assertEqual(self.look(*options, **environment).stdout, "in_header\n")

    def assertMissing(self, message, *options):
        result = self.look(*options)
        self.assertEqual(result.stdout, "")
        self.assertIn(message, result.stderr)

    def test_the_message_says_where_it_was_sought_and_what_to_do(self):
        self.strip()
        for part in (f"/usr/lib/debug/.build-id/{build_id(self.program)[:2]}/", "-g",
                     "--debug-dir", "DEBUGINFOD_URLS"):
            self.assertMissing(part)
        result = dwarftap("lines", "-x", "/usr/bin/cat", "main", status=2, env=WITHOUT_SERVERS)
        self.assertIn("coreutils-dbgsym", result.stderr)

    def test_by_build_id(self):
        self.strip()
        folder, home = self.scratch(), self.scratch()
        place(self.debug, self.by_build_id(folder))
        self.assertFound("--debug-dir", folder)
        place(self.debug, self.by_build_id(home / ".debug", "/debug"))
        self.assertFound(HOME=home)
        output = harness.trace("--debug-dir", folder, "plain value", command=self.program)
        self.assertEqual(output.column("value"), [10, 11])

    def test_by_debug_link(self):
        for flags in (["-O2"], ["-O2", "-Wl,--build-id=none"]):
            self.strip(*flags, link=True)
            self.assertFound("--debug-dir", self.debug.parent)
            place(self.debug, self.program.parent / ".debug" / self.debug.name)
            self.assertFound()

    def test_another_build_is_rejected(self):
        for flags, reason in (([], "build id"), (["-Wl,--build-id=none"], "checksum")):
            self.strip("-O2", *flags, link=True)
            place(harness.build(*SOURCES, flags=["-O0", *flags]),
                  self.program.parent / self.debug.name)
            self.assertMissing(f"is from another build: its {reason}")

    def test_symfs_never_falls_back_to_the_host(self):
        self.strip(link=True)
        root = self.scratch()
        place(self.debug, self.program.parent / self.debug.name)
        self.assertMissing(str(root), "--symfs", root)
        link = self.by_build_id(root / "usr/lib/debug")
        link.parent.mkdir(parents=True)
        link.symlink_to(self.debug)
        self.assertMissing(str(root), "--symfs", root)
        place(self.debug, root / self.debug.relative_to("/"))
        self.assertFound("--symfs", root)

    def test_a_missing_dwz_file_is_named(self):
        self.strip()
        shared = self.scratch() / "shared.debug"
        run("dwz", "-m", shared, "-M", "/usr/lib/debug/.dwz/shared.debug", self.debug,
            shutil.copy(self.debug, self.scratch()))
        place(self.debug, self.program.parent / "points.debug")
        self.assertMissing(".dwz/shared.debug, which is missing")
        self.assertFound("--debug-dir", shared.parent)

    def test_symbols_without_debug_info(self):
        self.strip()
        run("objcopy", "--strip-debug", self.debug)
        run("xz", self.debug)
        run("objcopy", f"--add-section=.gnu_debugdata={self.debug}.xz", self.program)
        output = harness.trace("twin value=%rdi:s64", "has_cold_part%return", command=self.program)
        self.assertEqual(output.values, [{"value": 20}, {"value": 21}, {}, {}])

    def serve(self, folder):
        """Gives a client's runner. The server binds every interface, so it gets only a loopback."""
        harness.require_root()
        harness.require_tool("debuginfod")
        server = self.enterContext(subprocess.Popen(
            ["unshare", "--net", "sh", "-c",
             'ip link set lo up && echo && exec debuginfod -p 8002 -d :memory: -F "$0"', folder],
            env=WITHOUT_SERVERS, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        self.addCleanup(server.kill)
        self.assertEqual(server.stdout.readline(), b"\n")

        def client(*arguments):
            return subprocess.run(
                ["nsenter", f"--target={server.pid}", "--net", harness.DWARFTAP, *arguments],
                env={**WITHOUT_SERVERS, "DEBUGINFOD_URLS": "http://127.0.0.1:8002",
                     "no_proxy": "127.0.0.1", "DEBUGINFOD_CACHE_PATH": self.scratch()},
                capture_output=True, text=True, check=True).stdout

        return client

    def test_debuginfod(self):
        self.strip()
        client, deadline = self.serve(self.debug.parent), time.monotonic() + harness.TIMEOUT
        while client("funcs", "-x", self.program, "in_header") != "in_header\n":
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)
        # Under an empty root, the source too can only come from the server.
        self.assertIn("long doubled = value * 2;",
                      client("lines", "-x", self.program, "--symfs", self.scratch(), "plain"))
