"""Reads the manual: its pages, their code blocks, links and anchors."""

import re
from dataclasses import dataclass

from helpers import SOURCE

PAGES = {path.stem: path for path in [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]}

_FENCE = re.compile(r"^( *)```(\w*) *(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of the opening fence
    section: int  # how many ## headings come before it
    language: str
    mark: str  # what follows the language
    text: str

    def __str__(self):
        return f"{PAGES[self.page].name}:{self.line}"

    def compile(self):
        """So that a traceback shows the page's own lines."""
        return compile("\n" * self.line + self.text, str(PAGES[self.page]), "exec")


def blocks(language, pages=PAGES):
    found = []
    for page in pages:
        text = PAGES[page].read_text()
        for match in _FENCE.finditer(text):
            indent, name, mark, body = match.groups()
            body = re.sub(f"^{indent}", "", body, flags=re.MULTILINE)
            above = text[: match.start()]
            line, section = above.count("\n") + 1, above.count("\n## ")
            found.append(Block(page, line, section, name, mark, body))
    return [block for block in found if language in (None, block.language)]


def prose(path):
    return _FENCE.sub("", path.read_text())


def quoted(path):
    """What stands between backticks."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(path))]


def links(path):
    """The relative ones."""
    targets = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(path)))
    return [target for target in targets if "://" not in target]


def anchors(path):
    """As GitHub makes them from the headings."""
    found = []
    for heading in re.findall(r"^#+ (.+)", prose(path), re.MULTILINE):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        found.append(f"{name}-{found.count(name)}" if name in found else name)
    return found
