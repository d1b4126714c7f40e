"""Which Cypher a model may send.

A read-only transaction isn't enough. In LadybugDB, LOAD FROM reads any file, COPY TO and EXPORT overwrite
files, CALL lifts the timeout, and `COMMIT; ...` leaves the transaction.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MAX_LENGTH = 4000
MAX_NESTING = 12

# Whatever a database might split differently has no token, and so is refused: comments, \u escapes,
# letters straight after a number, and anything but ASCII outside quotes.
_TOKEN = re.compile(
    r"""\s+
    | '(?:[^'\\]|\\['"\\nrt])*' | "(?:[^"\\]|\\['"\\nrt])*" | `[^`\\]*`
    | [A-Za-z_]\w* | \d+(?:[eE][-+]?\d+)?(?!\w)
    | /(?![/*]) | [-+*%^=<>!~|:.,;$(){}\[\]]""",
    re.VERBOSE | re.ASCII,
)

_READS = {"MATCH", "OPTIONAL", "UNWIND", "WITH", "RETURN"}
_WRITES = {"CREATE", "MERGE", "SET", "DELETE", "REMOVE"}
# COPY, EXPORT, ATTACH and the like can only begin a statement. These two can follow another clause.
_ESCAPES = {"CALL", "LOAD"}

# Not range, repeat or lpad: what they allocate lies outside the buffer pool.
_FUNCTIONS = """
    abs all any avg cast ceil coalesce collect concat count date date_part datetime epoch_ms exists floor
    head id keys label labels last left length levenshtein list_contains list_sort ln log lower max min
    nodes none properties regexp_matches relationships right round shortestpath size split sqrt stdev
    string_split substring sum timestamp to_timestamp tofloat tointeger tolower tostring toupper trim type
    upper
"""
_OPERATORS = "AND BY CASE CONTAINS DISTINCT ELSE IN LIMIT NOT OR SKIP THEN WHEN WHERE XOR"
_BEFORE_BRACKET = {*_FUNCTIONS.upper().split(), *_OPERATORS.split(), *_READS, *_WRITES}


def check_read(args: Mapping[str, Any]) -> str | None:
    """A policy's `check`: why the call's `query` may not run as a read, or None."""
    return next(_objections(args["query"], writing=False), None)


def check_write(args: Mapping[str, Any]) -> str | None:
    """A policy's `check`: why the call's `query` may not run as a write, or None."""
    return next(_objections(args["query"], writing=True), None)


def _objections(query: str, *, writing: bool) -> Iterator[str]:
    if len(query) > MAX_LENGTH:
        yield f"The query is longer than {MAX_LENGTH} characters. Pass long values as $parameters"
    # Ladybug's client pastes the parameter of to_json($x) into the query's text, even inside quotes.
    if "to_json" in query.casefold():
        yield "to_json is not allowed"

    tokens, rest = _tokenize(query)
    if rest:
        yield f"Can't read the query from {rest[:20]!r} on. Leave out comments, and pass text as $parameters"
    if tokens[-1:] == [";"]:
        tokens.pop()
    if ";" in tokens:
        yield "Send one statement at a time"
    starts = _READS | {"CREATE", "MERGE"} if writing else _READS
    if not tokens or tokens[0] not in starts:
        yield f"The statement must begin with one of {', '.join(sorted(starts))}"
    if writing and _WRITES.isdisjoint(tokens):
        yield "The statement changes nothing. Send it as a read query"
    yield from _token_objections(tokens, writing=writing)


def _token_objections(tokens: list[str], *, writing: bool) -> Iterator[str]:
    padded = ["", *tokens, "", ""]
    depth = 0
    for before, token, after, second in zip(padded, tokens, padded[2:], padded[3:], strict=False):
        if token in _ESCAPES:
            yield f"{token} is not allowed. If it is a name, put it in backticks"
        if token in _WRITES and not writing:
            yield f"{token} is not allowed in a read query. If it is a name, put it in backticks"
        if token == "CREATE" and before != "ON" and after != "(" and second != "=":
            yield "CREATE may add nodes and relationships, but not change the schema"
        is_call = after == "(" and (token.isidentifier() or token.startswith("`"))
        if is_call and (before == "." or token not in _BEFORE_BRACKET):
            yield f"The function {token.lower()} is not allowed. These are: {', '.join(_FUNCTIONS.split())}"
        # The parser recurses, and the query timeout doesn't cover it.
        depth += (token in ("(", "[", "{", "CASE")) - (token in (")", "]", "}", "END") and depth > 0)
        if depth > MAX_NESTING:
            yield f"The query is nested more than {MAX_NESTING} deep"


def _tokenize(query: str) -> tuple[list[str], str]:
    """The tokens in upper case, and the rest of the query from the first place where there is none."""
    tokens, position = [], 0
    while found := _TOKEN.match(query, position):
        position = found.end()
        if not found[0].isspace():
            tokens.append(found[0].upper())
    return tokens, query[position:]
