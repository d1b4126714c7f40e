"""An approval as a form for elicitation, and the filled form as its answer.

A form has only flat fields, so whatever is nested is typed as JSON. No decision has a default: a client
that accepts a form unread approves nothing.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from threadkeep import json_schema
from threadkeep.api import plain_text
from threadkeep.api.json_parsing import parse
from threadkeep.api.mcp_server.incoming import Params
from threadkeep.api.sizes import MAX_ITEMS
from threadkeep.approvals.records import Approval
from threadkeep.errors import Invalid, RequestError
from threadkeep.wire import Json

_FLAT_TYPES = ("string", "number", "integer", "boolean")
_FLAT_KEYWORDS = ("type", "title", "description", "enum", "minimum", "maximum", "minLength", "maxLength")
_MOST_VALUES = 50 * MAX_ITEMS


class FormReply(Params):
    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None


@dataclass(frozen=True)
class Form:
    text: str
    fields: Json
    required: list[str]
    read: Callable[[Json], Any]
    declined: Any = None
    """The answer that declining stands for. Without one, the question stays open."""

    def request(self, *prefaces: str | None) -> Json:
        schema = {"type": "object", "properties": self.fields, "required": self.required}
        message = "\n\n".join(filter(None, [*prefaces, self.text]))
        params = {"mode": "form", "message": message, "requestedSchema": schema}
        return {"method": "elicitation/create", "params": params}

    def answer(self, content: Json) -> Any:
        """Raises Invalid. Whether it is a valid answer is for the service to say."""
        if missing := [name for name in self.required if content.get(name) is None]:
            raise Invalid(f"Fill in: {', '.join(missing)}.")
        return self.read({name: content[name] for name in self.fields if content.get(name) is not None})


def form_for(approval: Approval) -> Form:
    text, schema = plain_text.question_text(approval.value), approval.response_schema or {}
    if approval.guards_a_tool:
        return _decisions_form(approval, text)
    if approval.live and approval.kind == "mcp_elicitation":
        return _passed_on(approval.value, schema)
    if "properties" in schema:
        fields = {name: _flat(one, schema) for name, one in schema["properties"].items()}
        if fields and all(fields.values()):
            return Form(text, fields, schema.get("required", []), dict)
    elif field := _flat(schema, schema):
        return Form(text, {"answer": field}, ["answer"], lambda content: content["answer"])
    hint = f"JSON that fits {json.dumps(schema)}" if schema else "Text, or JSON such as true or false."
    fields = {"answer": {"type": "string", "title": "Answer", "description": hint}}
    return Form(text, fields, ["answer"], lambda content: _json_or_text(content["answer"]))


def _passed_on(question: Json, schema: Json) -> Form:
    """The question of an MCP server that one of the assistant's tools has called."""
    asked = schema.get("anyOf", [{}])[0]
    text = f"{question['server']} asks: {question.get('message', '')} {question.get('url', '')}".strip()

    def read(content: Json) -> Json:
        return {"action": "accept"} | ({"content": content} if asked else {})

    return Form(text, asked.get("properties", {}), asked.get("required", []), read, {"action": "decline"})


def _decisions_form(approval: Approval, text: str) -> Form:
    question = approval.value
    if approval.is_batch:
        calls = [
            (action.get("name"), review.get("allowed_decisions") or ["approve", "reject"])
            for action, review in zip(question["action_requests"], question["review_configs"], strict=True)
        ]
    else:
        allowed = [*dict.fromkeys(_decision_types(approval.response_schema))]
        calls = [(question.get("name"), allowed or ["approve", "reject"])]
    endings = [""] if len(calls) == 1 else [f"_{place + 1}" for place in range(len(calls))]
    fields: Json = {}
    for ending, (name, allowed) in zip(endings, calls, strict=True):
        fields[f"decision{ending}"] = {"type": "string", "title": f"Decision on {name}", "enum": allowed}
        if {"reject", "respond"} & {*allowed}:
            fields[f"message{ending}"] = _text("Message", "Why you reject it, or your response in its place.")
        if "edit" in allowed:
            fields[f"arguments{ending}"] = _text("Arguments", "To edit: all the new arguments, as JSON.")

    def together(decisions: list[Json]) -> Json:
        return {"decisions": decisions} if approval.is_batch else decisions[0]

    def read(content: Json) -> Json:
        return together(
            [_decision(content, end, name) for end, (name, _) in zip(endings, calls, strict=True)]
        )

    may_reject = all("reject" in allowed for _, allowed in calls)
    declined = together([{"type": "reject"}] * len(calls)) if may_reject else None
    return Form(text, fields, [f"decision{ending}" for ending in endings], read, declined)


def _decision(content: Json, ending: str, tool: Any) -> Json:
    kind, message, arguments = (content.get(name + ending) for name in ("decision", "message", "arguments"))
    if kind == "edit":
        return {"type": kind, "edited_action": {"name": tool, "args": _json_or_text(arguments)}}
    if kind == "approve" and arguments:
        raise Invalid('"approve" would run the call as it was asked. Choose "edit", or clear the arguments.')
    return {"type": kind} | ({"message": message} if message and kind in ("reject", "respond") else {})


def _decision_types(schema: Any) -> Iterator[str]:
    """The values of `type` that a schema allows: ours, or that of HumanInTheLoopMiddleware."""
    match schema:
        case {"properties": {"type": {"enum": [*kinds]}}}:
            yield from kinds
        case {"properties": {"type": {"const": kind}}}:
            yield kind
        case {"oneOf": [*branches]} | {"anyOf": [*branches]}:
            for branch in branches:
                yield from _decision_types(_resolved(branch, schema))


def _flat(field: Any, whole: Json) -> Json | None:
    """The schema as a form's field, if it can be one."""
    match field:
        case {"anyOf": [dict(one), {"type": "null"}]}:
            field = one | {key: value for key, value in field.items() if key != "anyOf"}
    field = _resolved(field, whole)
    if "enum" in field and all(isinstance(one, str) for one in field["enum"]):
        field = {**field, "type": "string"}
    if field.get("type") not in _FLAT_TYPES:
        return None
    return {key: field[key] for key in _FLAT_KEYWORDS if key in field and (key != "enum" or _is_text(field))}


def _is_text(field: Json) -> bool:
    return bool(field["type"] == "string")


def _resolved(schema: Any, whole: Json) -> Json:
    return (json_schema.definition(schema, whole) or {}) | schema if isinstance(schema, dict) else {}


def _text(title: str, description: str) -> Json:
    return {"type": "string", "title": title, "description": description}


def _json_or_text(given: Any) -> Any:
    if isinstance(given, str):
        with suppress(RequestError):
            return parse(given, _MOST_VALUES)
    return given
