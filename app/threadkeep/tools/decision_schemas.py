"""JSON Schemas for the decisions that a guard asks of a person."""

from threadkeep.json_schema import Schema

MESSAGE = {"message": {"type": "string"}}


def decision(kind: str, *, required: Schema | None = None, optional: Schema | None = None) -> Schema:
    return {
        "type": "object",
        "properties": {"type": {"const": kind}, **(required or {}), **(optional or {})},
        "required": ["type", *(required or {})],
        # An approval with edited arguments beside it would run the unedited ones.
        **({"not": {"required": ["edited_action"]}} if kind == "approve" else {}),
    }


def one_of(decisions: list[Schema]) -> Schema:
    kinds = [branch["properties"]["type"]["const"] for branch in decisions]
    return {
        "type": "object",
        "properties": {"type": {"enum": kinds}},
        "required": ["type"],
        "oneOf": decisions,
    }
