"""Parses the Markdown that models write into tokens, from which the console builds its page."""

import re
import time
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline.state_inline import Delimiter, StateInline
from markdown_it.token import Token

from threadkeep.wire import Json

PageToken = str | Json | None
"""Text; an element's start, as its `tag` and attributes; or None for its end."""

_CPU_SECONDS = 0.25
_DEEPEST = 32
_MOST_CHARACTERS_OUT = 2_000_000
_CHARACTERS_PER_TOKEN = 20
_LONGEST_RUN = 1000
_RUN_OF_MARKS = re.compile(f"[*_~]{{{_LONGEST_RUN}}}")

_CJK = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef"
_CJK_PUNCTUATION = "\u2013-\u2026\u3000-\u303f\u30fb\uff00-\uff65"
_HAS_CJK = re.compile(f"[{_CJK}]")
_SCHEME = re.compile(r"(?<![a-z])https?\Z", re.IGNORECASE | re.ASCII)
# These scripts have no spaces. Their letters belong to an address only where they begin a part of it.
_AFTER_SCHEME = re.compile(rf'://(?:(?!(?<=[a-zA-Z0-9.,)])[{_CJK}])[^\s<>"`*\\{_CJK_PUNCTUATION}]){{1,2000}}')
_BRACKETS = {")": "(", "]": "["}


class _TooComplex(Exception):
    pass


def parse(texts: Sequence[str]) -> list[list[Json] | None]:
    """Each text's top-level blocks, as `{line, tokens}`; or None for a text that is too costly to parse.

    The texts share one budget of time. Those that it didn't reach are left off the end.
    """
    deadline = time.thread_time() + _CPU_SECONDS
    parsed: list[list[Json] | None] = []
    for text in texts:
        try:
            parsed.append(_blocks(_PARSER.parse(text, {"deadline": deadline})))
        except _TooComplex:
            # With the whole budget to itself, it may yet succeed.
            return parsed or [None]
    return parsed


def _blocks(tokens: list[Token]) -> list[Json]:
    blocks: list[Json] = []
    depth = size = 0
    for token in tokens:
        if depth == 0 and token.map:
            blocks.append({"line": token.map[0], "tokens": []})
        for one in _for_the_page(token):
            depth += isinstance(one, dict) - (one is None)
            # A reference repeats its address at each use, so a short text can have a huge result.
            size += _CHARACTERS_PER_TOKEN + len(one.get("href", "") if isinstance(one, dict) else one or "")
            if depth > _DEEPEST or size > _MOST_CHARACTERS_OUT:
                raise _TooComplex
            blocks[-1]["tokens"].append(one)
    return blocks


def _for_the_page(token: Token) -> Iterator[PageToken]:
    if token.type == "inline":
        for child in token.children or ():
            yield from _for_the_page(child)
    elif token.type == "image":
        address = token.attrs["src"]
        yield from ({"tag": "a", "href": address}, f"[image: {token.content or address}]", None)
    elif token.type in ("fence", "code_block"):
        yield from ({"tag": "pre"}, token.content.removesuffix("\n"), None)
    elif token.type == "code_inline":
        yield from ({"tag": "code"}, token.content, None)
    elif token.type == "hr":
        yield from ({"tag": "hr"}, None)
    elif token.type in ("softbreak", "hardbreak"):
        yield "\n"
    elif token.nesting == 1:
        start = {"tag": token.tag} | {
            key: token.attrs[key] for key in ("href", "start") if key in token.attrs
        }
        side = str(token.attrs.get("style", "")).removeprefix("text-align:")
        yield start | ({"align": side} if side else {})
    elif token.nesting == -1:
        yield None
    elif token.content:
        yield token.content


# These two rules match nothing. They are tried first at every position, so they can end a costly parse.
# They also refuse what the next rule would turn into a great many tokens without coming back here.
def _block_bounds(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    is_wide = state.src.count("|", state.bMarks[line], state.eMarks[line]) > _LONGEST_RUN
    # Past its own limit of nesting, markdown-it would drop the rest of the text.
    if is_wide or state.level > _DEEPEST or time.thread_time() > state.env["deadline"]:
        raise _TooComplex
    return False


def _inline_bounds(state: StateInline, _silent: bool) -> bool:
    if _RUN_OF_MARKS.match(state.src, state.pos) or time.thread_time() > state.env["deadline"]:
        raise _TooComplex
    return False


def _bare_address(state: StateInline, silent: bool) -> bool:
    """Links an address that has no markup. linkify-it would take a Chinese sentence for its path."""
    if silent or state.linkLevel or not (rest := _AFTER_SCHEME.match(state.src, state.pos, state.posMax)):
        return False
    if not (scheme := _SCHEME.search(state.pending[-6:])):
        return False
    tail = _without_closing_punctuation(rest[0])
    if len(tail) <= len("://"):
        return False
    state.pending = state.pending.removesuffix(scheme[0])
    state.push("link_open", "a", 1).attrs = {"href": scheme[0] + tail}
    state.push("text", "", 0).content = scheme[0] + tail
    state.push("link_close", "a", -1)
    state.pos += len(tail)
    return True


def _without_closing_punctuation(address: str) -> str:
    while True:
        address = address.rstrip(".,;:!?'_~")
        opener = _BRACKETS.get(address[-1:])
        if opener is None or address.count(opener) >= address.count(address[-1]):
            return address
        address = address[:-1]


def _bold_beside_cjk(state: StateInline, silent: bool) -> bool:
    """CommonMark wants a space outside `**` that has punctuation inside it, and these scripts have none."""
    start = state.pos
    if silent or not state.src.startswith("**", start, state.posMax):
        return False
    before, after = state.src[start - 1 : start], state.src[start + 2 : start + 3]
    if "*" in (before, after) or not _HAS_CJK.search(before + after):
        return False
    for _ in range(2):
        state.push("text", "", 0).content = "*"
        place = len(state.tokens) - 1
        state.delimiters.append(Delimiter(ord("*"), 2, place, -1, bool(after.strip()), bool(before.strip())))
    state.pos += 2
    return True


# This preset has tables and strikethrough, and leaves HTML as text.
_PARSER = MarkdownIt("js-default")
# With `alt`, the rule is also tried at each line inside those blocks, and inside tables.
_PARSER.block.ruler.before(
    "table", "bounds", _block_bounds, {"alt": ["paragraph", "reference", "blockquote", "list"]}
)
_PARSER.inline.ruler.before("text", "bounds", _inline_bounds)
_PARSER.inline.ruler.after("text", "bare_address", _bare_address)
_PARSER.inline.ruler.before("emphasis", "bold_beside_cjk", _bold_beside_cjk)
