import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.manual import PAGES, REPOSITORY, page_id, tokens

OTHER_PAGES = [
    REPOSITORY / name for name in ("CHANGELOG.md", "CONTRIBUTING.md", "benchmarks/README.md")
]


def links(page):
    for token in tokens(page):
        for part in [token, *(token.children or [])]:
            if part.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src|srcset)="([^"]+)"', part.content)
            elif target := part.attrGet("href") or part.attrGet("src"):
                yield target


def anchors(page):
    parts = tokens(page)
    headings = [parts[at + 1] for at, token in enumerate(parts) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", line.content.lower()).replace(" ", "-") for line in headings}


def target_of(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def is_broken(page, link):
    parts, target = urlsplit(link), target_of(page, link)
    if parts.scheme:
        return False
    if not target.exists():
        return True
    return target.suffix == ".md" and unquote(parts.fragment) not in {"", *anchors(target)}


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=page_id)
def test_links_lead_to_files_and_headings_that_exist(page):
    assert [link for link in links(page) if is_broken(page, link)] == []


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    linked = {target_of(readme, link) for link in links(readme)}
    assert [page.name for page in pages if page not in linked] == []
