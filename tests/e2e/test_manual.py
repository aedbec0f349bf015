"""The manual's links lead somewhere. test_examples.py runs its commands."""

import re

import harness
from manual import PAGES


class Manual(harness.TestCase):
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
