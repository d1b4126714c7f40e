"""Every relative link in the repository's Markdown leads to a file, and to a heading if it names one."""

import os
import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
MARKDOWN = MarkdownIt().enable("table")


def pages_under(root):
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "node_modules"]
        yield from (Path(folder, name) for name in names if name.endswith(".md"))


@cache
def tokens_of(page):
    return MARKDOWN.parse(page.read_text(encoding="utf-8"))


def links_in(page):
    for block in tokens_of(page):
        for token in block.children or []:
            if token.type in ("link_open", "image"):
                yield token.attrGet("href") or token.attrGet("src") or ""


def anchors_in(page):
    """As GitHub makes them: a repeated heading gets a number."""
    tokens, seen = tokens_of(page), Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children if part.type in ("text", "code_inline"))
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def broken_links(root):
    for page in pages_under(root):
        for link in links_in(page):
            url = urlsplit(link)
            if url.scheme or url.netloc:
                continue
            target = (page.parent / unquote(url.path)).resolve() if url.path else page
            names_a_heading = url.fragment and target.suffix == ".md"
            if not target.exists() or (names_a_heading and unquote(url.fragment) not in anchors_in(target)):
                yield f"{page.relative_to(root)}: {link}"


def test_every_relative_link_and_anchor_leads_somewhere():
    broken = sorted(broken_links(ROOT))
    assert not broken, "\n".join(broken)


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    (tmp_path / "a.md").write_text(
        "# A graph's `tools`\n\n[ok](#a-graphs-tools) [gone](b.md) ![gone](c.png) `[code](d.md)`\n\n"
        "| table |\n|---|\n| [gone](a.md#tools) |\n\n```sh\n# tools\n```\n"
    )
    assert list(broken_links(tmp_path)) == ["a.md: b.md", "a.md: c.png", "a.md: a.md#tools"]
