"""The manual's transcripts are what the commands print, and its links lead somewhere."""

import os
import re
import shutil
import subprocess

import harness

PAGES = [harness.ROOT / "README.md", *sorted((harness.ROOT / "docs").glob("*.md"))]


def transcripts(page):
    """Each command after a `$ `, with the lines shown under it."""
    for block in re.findall(r"(?ms)^```\n(\$ .*?)^```", page.read_text().replace("\\\n", "")):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
            yield command.removeprefix("sudo "), shown


def steady_lines(text):
    """Without what differs from run to run: times, pids and folders."""
    return re.sub(r"\d\.\d{6}  (\S+) \d+| /\S*/", r"\1", text).splitlines()


class Manual(harness.TestCase):
    def check_transcripts(self, page, folder):
        harness.require_root()
        path = f"{harness.python()[0].parent}:{harness.DWARFTAP.parent}:{os.environ['PATH']}"
        commands = list(transcripts(page))
        self.assertTrue(commands)
        for command, shown in commands:
            printed = subprocess.check_output(
                command,
                shell=True,
                cwd=folder,
                text=True,
                stderr=subprocess.STDOUT,
                env={**os.environ, "PATH": path},
            )
            remaining = iter(steady_lines(printed))
            for line in steady_lines(shown):
                self.assertIn(line, remaining, f"{command}\n{printed}")

    def test_the_readme(self):
        self.check_transcripts(harness.ROOT / "README.md", self.scratch())

    def test_the_tutorial(self):
        folder = shutil.copytree(harness.ROOT / "examples/demo", self.scratch() / "demo")
        self.check_transcripts(harness.ROOT / "docs/tutorial.md", folder)

    def test_links_lead_to_files_and_headings(self):
        for page in PAGES:
            for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
                target = page.parent / name if name else page
                self.assertTrue(target.exists(), f"{page.name}: {name}")
                if anchor:
                    headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                    self.assertIn(
                        anchor, [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
                    )

    def test_the_readme_lists_every_page(self):
        listed = set(re.findall(r"docs/([\w-]+\.md)", PAGES[0].read_text()))
        self.assertEqual(listed, {page.name for page in PAGES[1:]})
