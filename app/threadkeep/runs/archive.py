"""The format of an exported thread. docs/observability.md describes it."""

import hashlib
import json
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AwareDatetime, Base64Bytes, BaseModel, ConfigDict, Field, ValidationError

from threadkeep.errors import Invalid
from threadkeep.threads.records import RestStatus

FORMAT = "threadkeep-thread"
VERSION = 1

# Not "pickle" or "json": to read either is to call what the data names.
Encoding = Literal["msgpack", "packed", "null", "bytes", "bytearray", "empty"]
Span = Annotated[list[int], Field(min_length=2, max_length=2)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class State(_Part):
    rest: Any
    spans: dict[str, list[Span]]


class Paused(_Part):
    kwargs: dict[str, Any]
    at_breakpoint: bool


class ThreadPart(_Part):
    thread_id: UUID
    metadata: dict[str, Any]
    graph_id: str | None
    graph_version: str | None
    checkpoint_id: str | None
    rest_status: RestStatus
    cut_short: bool
    state: State | None
    paused_with: Paused | None


class QuestionPart(_Part):
    interrupt_id: str
    task_id: str
    run_id: UUID
    graph_id: str
    checkpoint_id: str | None
    value: Any
    response_schema: dict[str, Any] | None
    place: str | None = None


class CheckpointRow(_Part):
    checkpoint_ns: str
    checkpoint_id: str
    parent_checkpoint_id: str | None
    checkpoint: dict[str, Any]
    metadata: dict[str, Any]


class BlobRow(_Part):
    checkpoint_ns: str
    channel: str
    version: str
    type: Encoding
    blob: Base64Bytes | None


class WriteRow(_Part):
    checkpoint_ns: str
    checkpoint_id: str
    task_id: str
    idx: int
    task_path: str
    channel: str
    run_id: UUID | None
    type: Encoding
    blob: Base64Bytes


class MessageRow(_Part):
    number: int
    type: Literal["msgpack"]
    blob: Base64Bytes


class EffectRow(_Part):
    key: UUID
    name: str
    step: str
    call_ref: UUID | None
    starts: int
    finished: bool
    detail: Base64Bytes
    updated_at: AwareDatetime


class Archive(_Part):
    thread: ThreadPart
    questions: list[QuestionPart]
    checkpoints: list[CheckpointRow]
    checkpoint_blobs: list[BlobRow]
    checkpoint_writes: list[WriteRow]
    checkpoint_messages: list[MessageRow]
    effects: list[EffectRow]


TABLES: dict[str, type[BaseModel]] = {
    "checkpoints": CheckpointRow,
    "checkpoint_blobs": BlobRow,
    "checkpoint_writes": WriteRow,
    "checkpoint_messages": MessageRow,
    "effects": EffectRow,
}
"""Each model's fields are its table's columns, less `thread_id`."""


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """`content` is plain JSON in the shape of an Archive."""
    return {"format": FORMAT, "version": VERSION, "sha256": _digest(content), "content": content}


def unsealed(document: Any) -> Archive:
    """Raises Invalid."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise Invalid("This is not an exported thread. Make one with `threadkeep export`.")
    if (version := document.get("version")) != VERSION:
        raise Invalid(
            f"This export has format version {version!r:.20}, and this server reads version {VERSION}. "
            "Import it with the release of Threadkeep that wrote it."
        )
    if document.get("sha256") != _digest(document.get("content")):
        raise Invalid("This export doesn't match its checksum: it is damaged or edited. Export it again.")
    try:
        return Archive.model_validate(document.get("content"))
    except ValidationError as error:
        mistake = error.errors()[0]
        place = ".".join(map(str, ("content", *mistake["loc"])))
        raise Invalid(f"This export is malformed at {place}: {mistake['msg']}. Export it again.") from None


def _digest(content: Any) -> str:
    """Of the values, not the bytes, so that an editor may change the encoding, indent or line ends."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
