"""The format of an exported thread, and its rows out of and into the tables.

An export is one JSON object with `format`, `version`, `sha256` and `content`, which has the shape of
`Archive`. The digest detects damage, and is no signature. A server reads earlier versions too.
"""

import base64
import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import psycopg
from psycopg.rows import DictRow
from pydantic import AwareDatetime, Base64Bytes, BaseModel, ConfigDict, Field, ValidationError

from threadkeep.checkpoints import parts
from threadkeep.checkpoints.splitting import Part
from threadkeep.db import codec
from threadkeep.db.pool import Connection, fetch_all
from threadkeep.errors import Invalid
from threadkeep.secrets import Scrubber
from threadkeep.threads.records import RestStatus
from threadkeep.wire import Json

FORMAT = "threadkeep-thread"
VERSION = 4

# Not "pickle" or "json": to read either is to call what the data names.
Encoding = Literal["msgpack", "packed", "parted", "null", "bytes", "bytearray", "empty"]
Span = Annotated[list[int], Field(min_length=2, max_length=2)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class State(_Part):
    rest: Any
    spans: dict[str, list[Span]]
    parts: dict[str, str] = Field({})
    outline: Json = Field({})


class Paused(_Part):
    kwargs: Json
    at_breakpoint: bool


class ThreadPart(_Part):
    thread_id: UUID
    metadata: Json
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
    response_schema: Json | None
    place: str | None = None


class RunPart(_Part):
    run_id: UUID
    config: Json | None
    context: Json | None
    user: str | None = None
    """Left out if the name has the form of a credential."""


class CheckpointRow(_Part):
    checkpoint_ns: str
    checkpoint_id: str
    parent_checkpoint_id: str | None
    checkpoint: Json
    metadata: Json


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
    type: Literal["msgpack", "parted", "empty"]
    blob: Base64Bytes


class PartRow(_Part):
    id: str
    uses: list[str]
    offsets: list[int]
    blob: Base64Bytes


class EffectRow(_Part):
    key: UUID
    name: str
    step: str
    call_ref: UUID | None
    starts: int
    finished: bool
    fingerprints: list[UUID] = Field([])
    detail: Base64Bytes
    updated_at: AwareDatetime


class Archive(_Part):
    thread: ThreadPart
    questions: list[QuestionPart]
    checkpoints: list[CheckpointRow]
    checkpoint_blobs: list[BlobRow]
    checkpoint_writes: list[WriteRow]
    checkpoint_messages: list[MessageRow]
    checkpoint_parts: list[PartRow] = Field([])
    effects: list[EffectRow]
    # An import leaves these three out. They are for a replay, and came with version 4.
    owner: str | None = None
    runs: list[RunPart] = Field([])
    closed_questions: list[QuestionPart] = Field([])


TABLES: dict[str, type[BaseModel]] = {
    "checkpoints": CheckpointRow,
    "checkpoint_blobs": BlobRow,
    "checkpoint_writes": WriteRow,
    "checkpoint_messages": MessageRow,
    "checkpoint_parts": PartRow,
    "effects": EffectRow,
}
"""Each model's fields are its table's columns, less `thread_id` and the run that added a part."""


def sealed(content: Json, secrets: Iterable[str] = ()) -> Json:
    """The document for `content`, which has the shape of an Archive, with these secrets masked."""
    scrubber, rows = Scrubber(secrets), content["checkpoint_parts"]
    blobs = parts.masked(
        {row["id"]: Part(row["blob"], row["uses"], row["offsets"]) for row in rows}, scrubber.mask
    )
    content = _as_json(
        {**content, "checkpoint_parts": [{**row, "blob": blobs[row["id"]]} for row in rows]}, scrubber
    )
    return {"format": FORMAT, "version": VERSION, "sha256": _digest(content), "content": content}


def unsealed(document: Any) -> Archive:
    """Raises Invalid."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise Invalid("This is not an exported thread. Make one with `threadkeep export`.")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise Invalid(
            f"This export has format version {version!r:.20}, and this server reads up to version {VERSION}. "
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


async def read_rows(conn: Connection, thread_id: UUID) -> dict[str, list[DictRow]]:
    query = "SELECT {} FROM {} WHERE thread_id = %s ORDER BY 1, 2, 3"
    return {
        table: await fetch_all(conn, query.format(", ".join(model.model_fields), table), [str(thread_id)])
        for table, model in TABLES.items()
    }


async def delete_rows(conn: Connection, thread_id: UUID | str, tables: Iterable[str] = TABLES) -> None:
    """To make room for others. The thread itself stays."""
    for table in tables:
        await conn.execute(f"DELETE FROM {table} WHERE thread_id = %s", [str(thread_id)])


async def insert_rows(conn: Connection, thread_id: UUID, archive: Archive) -> None:
    for checkpoint in archive.checkpoints:
        if "thread_id" in checkpoint.metadata:
            checkpoint.metadata["thread_id"] = str(thread_id)
    for table, model in TABLES.items():
        columns = ", ".join(model.model_fields)
        try:
            async with (
                conn.cursor() as cursor,
                cursor.copy(f"COPY {table} (thread_id, {columns}) FROM STDIN") as copy,
            ):
                for row in getattr(archive, table):
                    await copy.write_row([str(thread_id), *map(_as_column, vars(row).values())])
        except psycopg.IntegrityError:
            raise Invalid(f"This export has one row twice in {table}. Export it again.") from None


def _as_column(value: Any) -> Any:
    return codec.as_jsonb(value) if isinstance(value, dict) else value


def _as_json(value: Any, scrubber: Scrubber) -> Any:
    """A failed task's error, or a tool's result, may quote a key."""
    match value:
        case dict():
            return {key: _as_json(item, scrubber) for key, item in value.items()}
        case list():
            return [_as_json(item, scrubber) for item in value]
        case str():
            return scrubber.mask(value.encode()).decode()
        case bytes():
            return base64.b64encode(scrubber.mask(value)).decode()
        case datetime():
            return value.isoformat()
        case UUID():
            return str(value)
    return value
