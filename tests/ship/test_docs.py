"""The manual's links."""
import re

from support.base import SOURCE, TestCase


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


class Links(TestCase):
    def test_each_leads_to_a_file_and_a_heading(self):
        links = [(page, name, anchor) for page in (*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md"))
                 for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S))]
        self.assertTrue(links)
        for page, name, anchor in links:
            target = page.parent / name if name else page
            with self.subTest(page=page.name, link=f"{name}#{anchor}"):
                self.assertTrue(target.exists())
                if anchor:
                    self.assertIn(anchor, anchors(target))
