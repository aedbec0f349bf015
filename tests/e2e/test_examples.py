"""Every example in the manual, the help and the man pages works, and prints what it shows."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import bpf_programs
import harness
import machines
import manual
import stage

SUMMARY_ROW = re.compile(r"(?m)^\S+ +[\d,]+ +([\d,]+) +([\d,]+)(?: +[\d,]+){3}")


class Examples(harness.TestCase):
    """Has a test for each page. Its commands run in order, in a fresh copy of the stage."""

    @classmethod
    def setUpClass(cls):
        cls.stage = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        stage.build(cls.stage)

    def check(self, example, result):
        printed = result.stdout
        is_mistake = "error:" in example.shown
        self.assertEqual((result.returncode != 0, "error:" in printed), (is_mistake, is_mistake),
                         printed + result.stderr)
        self.assertTrue(manual.shows(example, printed), f"shown:\n{example.shown}\n{printed}")
        if not example.shown:
            self.assertNotRegex(printed, r"\S=<[a-z ]{4}|warning: cannot", "something is missing")
        if rows := SUMMARY_ROW.findall(printed):
            hits, emitted = zip(*rows)
            self.assertTrue("0" not in hits and set(emitted) != {"0"}, f"in vain:\n{printed}")

    def run_page(self, examples):
        folder = shutil.copytree(self.stage, self.scratch() / "server", symlinks=True)
        for example in examples:
            with self.subTest(example.command):
                self.check(example, self.run_command(folder, example.command))


class Here(Examples):
    def run_command(self, folder, command):
        return machines.HOST.shell(stage.script(folder, command), status=None)


class InAGuest(Examples):
    machine = machines.X86_64_6_1

    def setUp(self):
        self.machine.load_module("brd")
        self.addCleanup(self.machine.shell, "cd /sys/kernel/tracing; : >kprobe_events")

    def run_command(self, folder, command):
        """A guest has no compiler."""
        for name in re.findall(r"(\w+\.bpf)\.c", command):
            shutil.copy(bpf_programs.compiled(self.stage / f"{name}.c"), folder / f"{name}.o")
        return self.machine.shell(stage.script(folder, command.replace(".bpf.c", ".bpf.o")),
                                  stage.files_for_a_guest(folder), status=None)


def add_tests():
    for name, blocks in manual.sources().items():
        examples = {Here: [], InAGuest: []}
        for block in blocks:
            needs_guest = any(stage.NEEDS_A_GUEST.search(each.command) for each in block)
            examples[InAGuest if needs_guest else Here] += block
        for case, chosen in examples.items():
            if chosen:
                setattr(case, "test_" + re.sub(r"\W", "_", name),
                        lambda self, chosen=chosen: self.run_page(chosen))


add_tests()


class Coverage(harness.TestCase):
    def test_the_man_pages_have_the_examples_of_the_help(self):
        harness.require_tool("man")
        for command in [[], *([name] for name in manual.commands())]:
            page = subprocess.check_output(
                ["env", "MANWIDTH=200", "man", "-l", "-"], text=True,
                input=harness.dwarftap("help", "--man", *command).stdout)
            section = re.search(r"(?ms)^EXAMPLES\n(.*?)^\S", page)[1]
            self.assertEqual(re.findall(r"(?m)^ +(dwarftap .*)", section),
                             manual.help_examples(*command))

    def test_a_block_that_would_not_be_run_is_refused(self):
        for block in ("```\ndwarftap script\n```", "```text\nboard$ ls\n```", "```bash\nls\n```"):
            with self.assertRaisesRegex(AssertionError, "not marked"):
                list(manual.blocks_of(block))
            self.assertEqual(list(manual.blocks_of(f"<!-- not run: a reason -->\n{block}")), [])

    def test_only_what_varies_may_differ(self):
        example = manual.Example("", "  0.000000  a 1  f n=1 t=2ms\n...\nlast\nend\n")
        self.assertTrue(manual.shows(example, "  1.500000  a 77  f n=1 t=9us\nmore\nlast\nend\n"))
        for printed in ("  0.000000  a 1  f n=12 t=2ms\nlast\nend\n",
                        "  0.000000  a 1  f n=1 t=2ms\nlast\nmore\nend\n"):
            self.assertFalse(manual.shows(example, printed))
