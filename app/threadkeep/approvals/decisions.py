"""JSON Schemas for what a person may decide about a tool call."""

from collections.abc import Callable, Iterable
from typing import get_args

from threadkeep.json_schema import Schema
from threadkeep.settings.policies import Decision

ON_AN_UNKNOWN_OUTCOME = ("retry", "skip", "respond")
KINDS = (*get_args(Decision), *ON_AN_UNKNOWN_OUTCOME)

_MESSAGE = {"message": {"type": "string"}}


def schema(
    allowed: Iterable[str],
    tool: str = "",
    args_at: Callable[[str], Schema] = lambda pointer: {"type": "object"},
) -> Schema:
    """For any of these. `args_at` gives the schema of an edit's arguments, to stand at a pointer."""
    kinds, branches = list(dict.fromkeys(allowed)), []
    for position, kind in enumerate(kinds):
        required: Schema = _MESSAGE if kind == "respond" else {}
        if kind == "edit":
            args = args_at(f"#/oneOf/{position}/properties/edited_action/properties/args")
            required = {"edited_action": _object({"name": {"const": tool}, "args": args})}
        branch = _object({"type": {"const": kind}, **required})
        if kind == "reject":
            branch["properties"]["message"] = {"type": ["string", "null"]}
        if kind == "approve":
            # An approval with edited arguments beside it would run the unedited ones.
            branch["not"] = {"required": ["edited_action"]}
        branches.append(branch)
    return {**_object({"type": {"enum": kinds}}), "oneOf": branches}


def _object(required: Schema) -> Schema:
    return {"type": "object", "properties": required, "required": [*required]}
