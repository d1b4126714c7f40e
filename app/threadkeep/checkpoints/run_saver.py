"""The saver that a run uses. It commits less often, and holds back what a repeat of the run must not find."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT
from langgraph.constants import START
from langgraph.types import Interrupt

from threadkeep.checkpoints import tables
from threadkeep.checkpoints.messages import MessageTable
from threadkeep.checkpoints.saver import Saver
from threadkeep.db import codec
from threadkeep.db.pool import Connect, until_available
from threadkeep.db.rows import Rows, Sink
from threadkeep.secrets import scrubbed
from threadkeep.upstream.pregel import NULL_TASK_ID, is_sent_task


@dataclass(frozen=True)
class _Held:
    checkpoint_id: str
    task_path: str
    rows: Rows
    interrupts: Sequence[Interrupt]


class RunSaver(Saver):
    """Holds back a Command's own writes, and those of tasks that paused or failed, until the graph moves
    past them or the run's outcome is stored.

    A repeat of the run sends the same Command again. Had they been stored, LangGraph would apply its update
    twice, and give its answer to the node's next question.
    """

    def __init__(
        self,
        connect: Connect,
        serde: codec.Serializer,
        sink: Sink,
        run_id: UUID,
        messages: MessageTable,
        thread_is_new: bool,
    ) -> None:
        super().__init__(connect, serde, sink)
        self._run_id = run_id
        self._held: dict[tuple[str, str], _Held] = {}
        self._has_written = False
        self._after_input = False
        self._thread_is_new = thread_is_new
        self._messages[messages.thread_id] = messages
        self.checkpoint_id: str | None = None
        """Of the root graph: the last one that this run read or wrote."""
        self.namespaces: set[str] = set()
        """Of the graphs that have used it. A subgraph without a checkpointer never does."""
        self.added: set[str] = set()
        """The ids of the checkpoints that it has written."""
        self.on_subgraph_checkpoint: Callable[[], None] = lambda: None
        """Called in the subgraph's context. Rows that it adds to the sink are stored with the checkpoint."""
        self.is_last: Callable[[Checkpoint], bool] = lambda checkpoint: False
        """Whether no node of the root graph will run after it."""

    async def _settle(self) -> None:
        if self._has_written:
            await super()._settle()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self.namespaces.add(config["configurable"].get("checkpoint_ns", ""))
        if self._thread_is_new and not self._has_written:
            return None
        saved = await until_available(partial(super().aget_tuple, config))
        if saved and self.checkpoint_id is None and not saved.config["configurable"]["checkpoint_ns"]:
            self.checkpoint_id = saved.checkpoint["id"]
        return saved

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await until_available(
            partial(super().aget_delta_channel_history, config=config, channels=channels)
        )

    async def _checkpoint_added(
        self, namespace: str, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> None:
        self._has_written = True
        for key, held in list(self._held.items()):
            if key[0] == namespace and held.checkpoint_id < checkpoint["id"]:
                self.sink.rows.extend(self._held.pop(key).rows)
        self.added.add(checkpoint["id"])
        if namespace:
            self.on_subgraph_checkpoint()
        else:
            self.checkpoint_id = checkpoint["id"]
        is_input = metadata.get("source") == "input"
        follows_input, self._after_input = self._after_input, is_input and not namespace
        if is_input or (follows_input and START in checkpoint["versions_seen"] and not namespace):
            # No node has run yet, and the run's own row keeps the input. The ledger commits these first.
            self.sink.commit_soon()
        elif not namespace and self.is_last(checkpoint):
            self.sink.commit_soon()  # The run's outcome takes it along.
        else:
            await self.sink.commit()

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        # The serializer would keep an exception's repr, which may quote a key.
        writes = [
            (name, scrubbed(repr(value)) if name == ERROR and isinstance(value, BaseException) else value)
            for name, value in writes
        ]
        rows = self._write_rows(config, writes, task_id, task_path)
        self._has_written = True
        key = config["configurable"].get("checkpoint_ns", ""), task_id
        self._held.pop(key, None)
        if task_id == NULL_TASK_ID or any(channel in (INTERRUPT, ERROR) for channel, _ in writes):
            raised: list[Any] = [value for channel, value in writes if channel == INTERRUPT]
            interrupts = [
                one for value in raised for one in (value if isinstance(value, Sequence) else [value])
            ]
            self._held[key] = _Held(config["configurable"]["checkpoint_id"], task_path, rows, interrupts)
        else:
            self.sink.rows.extend(rows)
        # LangGraph doesn't wait for a task's writes either. The step's checkpoint takes them along.
        self.sink.commit_soon()

    def add_stopped_text(self, config: RunnableConfig, messages: list[Any]) -> None:
        """As a write of no task, which LangGraph applies to the checkpoint whenever it loads it."""
        writes = [("messages", messages)]
        self.sink.rows.extend(self._write_rows(config, writes, NULL_TASK_ID, "", tables.STOPPED_TEXT_INDEX))
        self._has_written = True

    def drop_held(self) -> None:
        self._held.clear()

    def held_rows(self) -> Rows:
        """For the transaction that stores the run's outcome."""
        rows = Rows()
        for held in self._held.values():
            rows.extend(held.rows)
        return rows

    def interrupts(self) -> list[tuple[str, Interrupt, str | None]]:
        """What the root graph's tasks are asking, each with its task's id and its place among calls."""
        return in_order((*key, held.task_path, held.interrupts) for key, held in self._held.items())


def in_order(
    raised: Iterable[tuple[str, str, str, Sequence[Interrupt]]],
) -> list[tuple[str, Interrupt, str | None]]:
    """As `RunSaver.interrupts`, given each paused task's namespace, id, path and interrupts."""
    asked: dict[str, tuple[str, Interrupt]] = {}
    places: dict[str, str | None] = {}
    # Outermost first, so that a place is that of the task which raised the interrupt.
    for namespace, task_id, path, interrupts in sorted(raised, key=lambda task: task[0]):
        is_in_order = is_sent_task(path) or len(interrupts) > 1
        for number, interrupt in enumerate(interrupts):
            places[interrupt.id] = f"{namespace}\t{path} {number:06}" if is_in_order else None
            if not namespace:
                asked[interrupt.id] = task_id, interrupt
    return [(*asked[one], places[one]) for one in sorted(asked, key=lambda one: places[one] or "")]
