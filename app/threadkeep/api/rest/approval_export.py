"""Writes the record of approvals as JSON lines, or as CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from threadkeep import wire
from threadkeep.approvals.records import Approval
from threadkeep.wire import Json

Pages = AsyncIterator[Sequence[Approval]]

_OWN = (
    *("approval_id", "thread_id", "graph_id", "status", "created_at", "requested_by", "required_role"),
    *("decided_by", "decided_at"),
)
_COLUMNS = (*_OWN, "tool", "asked", "decision", "args_that_ran", "outcome", "result")
# A spreadsheet runs a cell that starts with one of these, in their full-width forms too.
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


async def as_json_lines(pages: Pages) -> AsyncIterator[bytes]:
    async for page in pages:
        yield b"".join(wire.dumps(approval.public()) + b"\n" for approval in page)


async def as_csv(pages: Pages) -> AsyncIterator[bytes]:
    # Without the byte order mark, Excel reads UTF-8 in the machine's own code page.
    yield _lines([_COLUMNS]).encode("utf-8-sig")
    async for page in pages:
        yield _lines([_cell(row[name]) for name in _COLUMNS] for row in map(_row, page)).encode()


def _row(approval: Approval) -> Json:
    is_a_call = approval.guards_a_tool and not approval.is_batch
    result: Json = dict(approval.result or {})
    return {
        **{name: getattr(approval, name) for name in _OWN},
        "tool": approval.value.get("name") if is_a_call else None,
        "asked": approval.value.get("args") if is_a_call else approval.value,
        "decision": approval.decision,
        "args_that_ran": result.get("args"),
        "outcome": result.get("outcome"),
        "result": result.get("content"),
    }


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    text = wire.dumps(value).decode() if isinstance(value, dict | list | bool) else str(value)
    text = text.replace("\0", "\ufffd")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) or text.startswith(("\t", "\r")) else text


def _lines(rows: Iterable[Sequence[str]]) -> str:
    # Every cell is quoted, or a semicolon in one would start a new cell where that is the separator.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()
