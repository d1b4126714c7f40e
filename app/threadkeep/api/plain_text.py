"""For protocols that speak in text: a text as a graph's input, and its replies and questions as text."""

import json
from typing import Any

from threadkeep import json_schema
from threadkeep.approvals.kinds import OUTCOME_UNKNOWN, TOOL_APPROVAL
from threadkeep.errors import Invalid
from threadkeep.wire import Json


def fields_of(schema: Json | None) -> Json:
    """The schemas of a graph's input fields, by name."""
    fields: Json = json_schema.root(schema or {}).get("properties", {})
    return fields


def takes_messages(input_schema: Json | None) -> bool:
    """A graph whose types have no schema is taken to."""
    return input_schema is None or "messages" in fields_of(input_schema)


def user_message(content: str | list[Json], message_id: str | None = None) -> Json:
    return {"role": "user", "content": content} | ({"id": message_id} if message_id else {})


def as_input(text: str, input_schema: Json | None) -> Any:
    """A user's message, or the graph's one text field, or the bare text. Raises Invalid if it takes none."""
    if input_schema is None or takes_messages(input_schema):
        return {"messages": [user_message(text)]}
    input_schema = json_schema.root(input_schema)
    if not (fields := fields_of(input_schema)):
        if input_schema.get("type") == "array":
            return [user_message(text)]
        if input_schema.get("type", "string") == "string":
            return text
    texts = [name for name, field in fields.items() if _takes_text(field)]
    required = [name for name in texts if name in input_schema.get("required", ())]
    if len(fitting := required or texts) == 1:
        return {fitting[0]: text}
    wanted = (
        f"an object with {', '.join(fields)}" if fields else f"a JSON {input_schema.get('type', 'value')}"
    )
    raise Invalid(f"This assistant takes neither messages nor a single text. Send its input as {wanted}.")


def _takes_text(field: Any) -> bool:
    return isinstance(field, dict) and (
        field.get("type") == "string" or any(map(_takes_text, field.get("anyOf", ())))
    )


def text_of(message: Json) -> str:
    """Without its reasoning, tool calls and files."""
    content = message.get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "".join(map(_text_of_block, content))


def _text_of_block(block: Any) -> str:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
    return ""


def last_reply(output: Any) -> Json | None:
    """The assistant's message, if a run's output ends with one. Outputs are plain JSON here."""
    match output.get("messages") if isinstance(output, dict) else output:
        case [*_, {"type": "ai"} | {"role": "assistant" | "ai"} as message]:
            return dict(message)
        case [*_, ["assistant" | "ai", content]]:
            return {"type": "ai", "content": content}
        # From a tool with `return_direct`.
        case [*_, {"type": "tool", "content": _} as message]:
            return dict(message)
    return None


def beside_messages(output: Any) -> Any:
    """What a run's output holds apart from its transcript and its interrupts. None if that is nothing."""
    if not isinstance(output, dict):
        return None if last_reply(output) else output
    return {key: value for key, value in output.items() if key not in ("messages", "__interrupt__")} or None


def reply_text(output: Any) -> str:
    """The text of the assistant's last message. For a graph that ends with none, the rest of its output."""
    if message := last_reply(output):
        return text_of(message)
    return "" if (rest := beside_messages(output)) is None else _as_text(rest)


def question_text(question: Any) -> str:
    """An interrupt's value in words. A call is told from its arguments, since those are what will run."""
    match question:
        case {"type": kind, "name": str(name)} if kind == TOOL_APPROVAL:
            notes = [
                f"{key.capitalize()}: {_as_text(question[key])}"
                for key in ("problem", "facts")
                if question.get(key)
            ]
            return "\n".join([_approval_needed(name, question.get("args")), *notes])
        case {"type": kind, "description": str(description)} if kind == OUTCOME_UNKNOWN:
            return f"{description} {_as_text(question.get('args', {}))}"
        case {"action_requests": [_, *_] as actions} if all(isinstance(one, dict) for one in actions):
            return "\n".join(_approval_needed(one.get("name"), one.get("args")) for one in actions)
    return _as_text(question)


def _approval_needed(name: Any, args: Any) -> str:
    return f"Approval needed: {name} {json.dumps(args, ensure_ascii=False)}"


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
