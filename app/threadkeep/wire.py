"""Graph values as JSON, in the shapes that LangGraph's clients expect."""

import base64
import dataclasses
import json
import re
from collections import deque
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

import orjson
from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.types import Interrupt, Send
from pydantic import BaseModel, ConfigDict

from threadkeep.secrets import scrubbed

Json = dict[str, Any]

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS
SURROGATE = re.compile("[\ud800-\udfff]")


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value, default=_plain, option=_OPTIONS)
    except TypeError:
        # Integers past 64 bits, lone surrogates and odd keys: rare, so they take the slow way.
        text = json.dumps(_tamed(value), ensure_ascii=False, separators=(",", ":"))
        return SURROGATE.sub("\ufffd", text).encode()


def checkpoint_of(config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The part of a config that says which checkpoint it means."""
    if not config:
        return None
    given = config["configurable"]
    shown = {"thread_id": given.get("thread_id"), "checkpoint_ns": given.get("checkpoint_ns", "")}
    return shown | {name: given[name] for name in ("checkpoint_id", "checkpoint_map") if given.get(name)}


def scrub_error(message: BaseMessage) -> None:
    """ToolNode can put an exception's text in a message. This takes the secrets out of it, in place."""
    if isinstance(message, ToolMessage) and message.status == "error" and isinstance(message.content, str):
        message.content = scrubbed(message.content)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseMessage):
        if type(value) is ToolMessage:
            scrub_error(value)
        # The same fields as model_dump(), at a tenth of its cost; this runs for every token.
        return {**value.__dict__, **value.model_extra} if value.model_extra else value.__dict__
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Interrupt):
        shown = {"value": value.value, "id": value.id}
        return shown if value.response_schema is None else {**shown, "response_schema": value.response_schema}
    if isinstance(value, Send):
        return {"node": value.node, "input": value.arg}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, set | frozenset | deque):
        return list(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, BaseException):
        return {"error": type(value).__name__, "message": scrubbed(str(value))}
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal | PurePath | UUID):
        return str(value)
    # Not its repr: clients, connections and the like print their credentials.
    return f"<{type(value).__name__}>"


def _tamed(value: Any) -> Any:
    if isinstance(value, str | int) or value is None:
        return value
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): _tamed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tamed(item) for item in value]
    try:
        return orjson.loads(orjson.dumps(value, option=_OPTIONS))
    except TypeError:
        return _tamed(_plain(value))


class Shown:
    """Base of a dataclass that lists the fields which clients see of a record. /docs describes it."""

    __pydantic_config__ = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )

    @classmethod
    def of(cls, record: "Shown") -> Json:
        fields: Json = getattr(cls, "__dataclass_fields__", {})
        return {name: getattr(record, name) for name in fields}
