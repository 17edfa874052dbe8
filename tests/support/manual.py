"""The manual's pages, read as Markdown."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from tests.support.node import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]

_DIRECTIVE = re.compile(r"<!-- *(not run|file|setup): *(\S.*?) *-->", re.DOTALL)


@dataclass
class Block:
    line: int
    language: str
    text: str
    not_run: str | None = None  # the reason
    file: str | None = None


def page_id(page):
    return page.stem


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page):
    """Fenced blocks, with the comments just before each. A `setup` comment is a shell block."""
    found, directives = [], {}
    for token in tokens(page):
        if token.type == "html_block":
            for name, value in _DIRECTIVE.findall(token.content):
                if name == "setup":
                    found.append(Block(token.map[0] + 1, "sh", value))
                else:
                    directives[name.replace(" ", "_")] = value
            continue
        if token.type == "fence":
            found.append(Block(token.map[0] + 1, token.info.strip(), token.content, **directives))
        directives = {}
    return found
