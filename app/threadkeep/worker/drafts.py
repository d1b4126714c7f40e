"""The messages that a run is in the middle of streaming, so that those which break off can be taken back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import orjson
from langchain_core.messages import AIMessageChunk, BaseMessage

from threadkeep.events.envelope import MARK, envelope_of
from threadkeep.events.log import Event
from threadkeep.secrets import without_secrets
from threadkeep.wire import Json
from threadkeep.worker.content_blocks import MessageEvents, blocks_of
from threadkeep.worker.token_metadata import TokenMetadata

Namespace = tuple[str, ...]


@dataclass
class Draft:
    namespace: Namespace
    metadata: Json
    chunks: list[AIMessageChunk] = field(default_factory=list)
    """Of a message that the run's own stream modes have shown."""
    is_open: bool = False
    """Whether those modes have shown a part of it, and not its end."""
    blocks: MessageEvents | None = None
    """What the thread protocol has shown of it."""

    @cached_property
    def token_metadata(self) -> TokenMetadata:
        return TokenMetadata(self.metadata)

    @property
    def text(self) -> str:
        return "".join(chunk.text for chunk in self.chunks)

    @property
    def reasoning(self) -> str:
        return "".join(str(block.get("reasoning", "")) for chunk in self.chunks for block in blocks_of(chunk))


class Drafts:
    def __init__(self) -> None:
        self._by_id: dict[str, Draft] = {}

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._by_id

    def of(self, message_id: str, namespace: Namespace, metadata: Json) -> Draft:
        if (draft := self._by_id.get(message_id)) is None:
            draft = self._by_id[message_id] = Draft(namespace, without_secrets(metadata))
        return draft

    def recall(self, event: Event) -> None:
        """Hear of an event that an earlier attempt logged. What it showed may never have been stored."""
        mode, *namespace = event.name.split("|")
        if mode == "messages":
            message, metadata = orjson.loads(event.data)
            self.of(message["id"], tuple(namespace), metadata).is_open = True
        elif event.name.startswith(MARK) and (envelope := envelope_of(event.name)).channel == "messages":
            data = orjson.loads(event.data)
            draft = self.of(data["id"], tuple(envelope.namespace), {"langgraph_node": envelope.node})
            if data["event"] == "message-start":
                draft.blocks = MessageEvents()
            elif data["event"] == "content-block-start" and draft.blocks:
                draft.blocks.size += 1
            elif data["event"] in ("message-finish", "error"):
                draft.blocks = None

    def end_step(self, values: Any) -> list[tuple[str, Draft, bool]]:
        """Forget all drafts. Returns those left unfinished, each with its id and whether the state has it."""
        drafts, self._by_id = self._by_id, {}
        unfinished = {
            key: one for key, one in drafts.items() if one.is_open or (one.blocks and not one.blocks.finished)
        }
        kept = _stored_ids(values) if unfinished else set()
        return [(key, draft, key in kept) for key, draft in unfinished.items()]

    def last_of_task(self, task_id: str) -> tuple[str, Draft] | None:
        """The message that a task of the root graph, or a subgraph within it, streamed last, and its id."""
        for message_id, draft in reversed(self._by_id.items()):
            outermost = str(draft.metadata.get("langgraph_checkpoint_ns")).partition("|")[0]
            if draft.chunks and outermost.endswith(task_id):
                return message_id, draft
        return None


def _stored_ids(values: Any) -> set[str | None]:
    lists = values.values() if isinstance(values, dict) else [values]
    return {
        item.id
        for items in lists
        if isinstance(items, list)
        for item in items
        if isinstance(item, BaseMessage)
    }
