"""An assistant as a tool: its graph's schemas in the shape that MCP wants, and arguments as its input."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from pydantic import TypeAdapter, ValidationError

from threadkeep import json_schema, wire
from threadkeep.api import plain_text
from threadkeep.api.sizes import StateValues
from threadkeep.assistants.records import Assistant
from threadkeep.errors import Invalid, did_you_mean
from threadkeep.wire import Json

_BLOCK_TYPES = ("text", "image", "image_url", "audio", "file")
# In place of LangChain's 20 KB, which would also let a model speak as the assistant or as a tool.
_MESSAGES = {
    "type": "array",
    "description": "New messages to the assistant. It remembers the thread's earlier ones.",
    "items": {
        "type": "object",
        "properties": {"role": {"type": "string", "enum": ["user"]}, "content": {"type": "string"}},
        "required": ["role", "content"],
    },
}
_THREAD = {
    "type": "string",
    "description": "From an earlier result, to continue that conversation. Leave it out to start one. "
    "Given alone, it starts nothing, and gets the outcome of a call that was waiting.",
}
_RESULT = {
    "status": {"type": "string", "enum": ["done", "waiting", "running", "cancelled", "failed"]},
    "thread_id": {"type": "string"},
    "reply": {"type": "string", "description": "The assistant's last message."},
    "note": {"type": "string", "description": "Why it isn't done, and what to do next."},
    "questions": {"type": "array", "items": {"type": "object"}, "description": "What waits for a person."},
    "refused_answer": {"type": "string", "description": "Why the person's answer was not taken."},
}
_BARE = "input"
_OVERWRITE = "__overwrite__"
_BOUNDED = TypeAdapter[Any](StateValues)


@dataclass(frozen=True)
class AssistantTool:
    assistant: Assistant
    schemas: Json
    """As `introspection.schemas` gives them."""

    @cached_property
    def _input(self) -> Json:
        return json_schema.root(
            self.schemas["input_schema"] or {"type": "object", "properties": {"messages": {}}}
        )

    @property
    def _is_bare(self) -> bool:
        """Whether the graph's input is no object, and so has to be put in an argument."""
        return self._input.get("type") != "object"

    @property
    def _is_open(self) -> bool:
        """Whether it takes arguments that it doesn't list."""
        if self._is_bare:
            return False
        has_more = self._input.get("additionalProperties", "properties" not in self._input)
        return self.schemas["input_schema"] is None or has_more is not False

    @cached_property
    def _fields(self) -> Json:
        fields = {_BARE: self._input} if self._is_bare else self._input.get("properties", {})
        return {name: _MESSAGES if _is_transcript(name, one) else one for name, one in fields.items()}

    @property
    def _needed(self) -> list[str]:
        return [_BARE] if self._is_bare else self._input.get("required", [])

    @property
    def thread_argument(self) -> str:
        return "threadkeep_thread_id" if "thread_id" in self._fields else "thread_id"

    def listed(self, name: str) -> Json:
        description = self.assistant.description or f'Asks the assistant "{self.assistant.name}".'
        # A state's type calls all its keys required, also those that the graph fills in.
        if self._needed and self._input.get("title") != (self.schemas["state_schema"] or {}).get("title"):
            description += f"\n\nTo start, give: {', '.join(self._needed)}."
        # Nothing is `required`, since the thread's id may come alone.
        arguments = {
            "type": "object",
            "properties": {**self._fields, self.thread_argument: _THREAD},
            "additionalProperties": self._is_open,
        }
        return {
            "name": name,
            "title": self.assistant.name,
            "description": description,
            "inputSchema": _with_definitions(arguments, self.schemas["input_schema"]),
            "outputSchema": self._result_schema,
        }

    @cached_property
    def _result_schema(self) -> Json:
        output = json_schema.root(self.schemas["output_schema"] or {})
        if "properties" in output:
            fields = {name: one for name, one in output["properties"].items() if name != "messages"}
            output = {"type": "object", "properties": fields}
        elif _is_transcript("", output):
            output = {}
        result = {"type": "object", "properties": {**_RESULT, "output": output}, "required": ["status"]}
        return _with_definitions(result, self.schemas["output_schema"])

    def fits(self, result: Json) -> bool:
        return json_schema.validator(self._result_schema).is_valid(result)

    def input_from(self, arguments: Json) -> Any:
        """Never None, which would continue a paused graph. Raises Invalid."""
        if not arguments and self._needed:
            raise Invalid(f"The call has no input. This tool takes: {', '.join(self._fields)}.")
        given = {}
        for name, value in _bounded(arguments).items():
            if name not in self._fields and not self._is_open:
                hint = did_you_mean(name, self._fields, f"It takes: {', '.join(self._fields) or 'none'}.")
                raise Invalid(f'This tool has no argument "{name[:200]}".{hint}')
            if isinstance(value, dict) and _OVERWRITE in (*value, value.get("type")):
                raise Invalid(f"{name[:200]}: a call can add to the thread's state, but not overwrite it.")
            given[name] = _user_messages(name, value) if self._fields.get(name) is _MESSAGES else value
        typed = {name: one for name, one in self._fields.items() if one is not _MESSAGES}
        checker = json_schema.validator(
            _with_definitions({"properties": typed}, self.schemas["input_schema"])
        )
        if errors := [*islice(checker.iter_errors(given), 5)]:
            raise Invalid("; ".join(json_schema.located(one.absolute_path, one.message) for one in errors))
        if self._is_bare and given[_BARE] is None:
            raise Invalid(f"{_BARE}: it can't be null.")
        return given[_BARE] if self._is_bare else given


def _bounded(arguments: Json) -> Json:
    try:
        _BOUNDED.validate_python(arguments)
    except ValidationError as error:
        raise Invalid(f"The input is too large: {error.errors()[0]['ctx']['error']}.") from None
    return arguments


def _user_messages(name: str, given: Any) -> list[Json]:
    """Only their content is kept. With an id, a message would replace a stored one."""
    contents = [*map(_users_content, given if isinstance(given, list) else [given])]
    if not contents:
        raise Invalid(f"{name}: it is empty. To get a thread's outcome, give only its id.")
    if None in contents:
        shape = '{"role": "user", "content": "…"}'
        raise Invalid(f"{name}.{contents.index(None)}: send only a user's messages, as {shape}.")
    return [*map(plain_text.user_message, contents)]


def _users_content(message: Any) -> Any:
    """None if the message is anyone else's, or has a block that may be, such as a tool's result."""
    match message:
        case str(content) | ["user" | "human", content]:
            pass
        case {"content": content} if message.get("role", message.get("type", "user")) in ("user", "human"):
            pass
        case _:
            return None
    is_blocks = isinstance(content, list) and all(
        isinstance(block, dict) and block.get("type") in _BLOCK_TYPES for block in content
    )
    return content if isinstance(content, str) or is_blocks else None


def _is_transcript(name: str, field: Json) -> bool:
    if field.get("type") == "array" and {"HumanMessage", "BaseMessage"} & {*_references(field)}:
        return True
    items = field.get("items", {})
    is_of_another_type = field.get("type", "array") != "array" or items.get("type", "object") != "object"
    return name == "messages" and not is_of_another_type and "$ref" not in items


def _references(schema: Json) -> Iterator[str]:
    return (found[1] for found in re.finditer(r'"#/\$defs/([^"]+)"', wire.dumps(schema).decode()))


def _with_definitions(schema: Json, source: Json | None) -> Json:
    """With those of the source's definitions that it uses."""
    known, used, wanted = (source or {}).get("$defs", {}), {}, [*_references(schema)]
    for name in wanted:
        if name in known and name not in used:
            used[name] = known[name]
            wanted += _references(known[name])
    return {**schema, "$defs": used} if used else schema
