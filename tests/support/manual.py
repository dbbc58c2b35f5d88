"""The code blocks of the manual. One that begins with a file's name in a comment is that file; `sh` is commands."""

import re
from dataclasses import dataclass

from support.project import ROOT

PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


@dataclass
class Block:
    language: str
    text: str

    @property
    def file(self):
        found = re.match(r"# (Snakefile|\S+\.(?:yaml|py))\n", self.text)
        return found and found[1]


def blocks(page):
    return [Block(*found) for found in re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S)]


def script(page):
    """All that a reader of the page saves and types."""
    lines = ["set -e"]
    for block in blocks(page):
        if block.file:
            lines.append(f"mkdir -p \"$(dirname {block.file})\"\ncat > {block.file} <<'END'\n{block.text}END")
        elif block.language == "sh":
            lines.append(block.text)
    return "\n".join(lines)
