"""Streams that need more of LangGraph than its modes: `events`, `lifecycle` and the thread protocol.

They are apart from `streaming` so that other runs don't pay for them.
"""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, nullcontext
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_HIDDEN
from langgraph.errors import GraphDrained, GraphInterrupt
from langgraph.types import StreamMode

from threadkeep import wire
from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.events.writer import EventWriter
from threadkeep.runs.records import Run
from threadkeep.secrets import without_secrets
from threadkeep.upstream.node_calls import NodeEnds, invoking_nodes
from threadkeep.upstream.pregel import Graph, Transformers
from threadkeep.wire import Json
from threadkeep.worker.drafts import Draft, Namespace
from threadkeep.worker.protocol_events import ProtocolEvents
from threadkeep.worker.streaming import Streamer, shown_part
from threadkeep.worker.subgraphs import SubgraphChange, Subgraphs
from threadkeep.worker.token_metadata import TokenMetadata

_PROTOCOL_MODES: tuple[StreamMode, ...] = ("messages", "custom", "checkpoints", "tools")


def streamer_for(run: Run, events: EventWriter, saver: RunSaver) -> Streamer:
    if run.spec.thread_protocol:
        return _ProtocolStreamer(run, events, saver)
    is_detailed = {"events", "lifecycle"}.intersection(run.spec.stream_mode or ())
    return (_DetailedStreamer if is_detailed else Streamer)(run, events, saver)


def _shown_metadata(event: Json, streaming: dict[str, TokenMetadata]) -> Any:
    """`streaming` has an entry for each call whose chunks are coming."""
    call = event["run_id"]
    if not event["event"].endswith("_stream"):
        streaming.pop(call, None)
        return without_secrets(event["metadata"])
    if call not in streaming:
        streaming[call] = TokenMetadata(without_secrets(event["metadata"]))
    return streaming[call].brief


class _DetailedStreamer(Streamer):
    @property
    def graph_modes(self) -> list[StreamMode]:
        return list({*super().graph_modes, "tasks"})

    async def follow(self, graph: Graph, given: Any, config: RunnableConfig, **options: Any) -> None:
        subgraphs = Subgraphs()
        options |= {"stream_mode": self.graph_modes, "subgraphs": True}
        stream: Any = (self._traced if "events" in self._wanted else type(graph).astream)(
            graph, given, config, **options
        )
        try:
            with invoking_nodes() if "events" in self._wanted else nullcontext():
                async with aclosing(stream):
                    async for namespace, mode, data in stream:
                        if mode == "tasks":
                            await self._changed(subgraphs.see_task(namespace, data))
                        await self._take(namespace, mode, shown_part(mode, data))
                        await self._keep_up()
        except BaseException as error:
            # A drained run goes on elsewhere, and so do its subgraphs.
            if not isinstance(error, GraphDrained):
                await self._changed(subgraphs.close(error))
            raise
        await self._changed(subgraphs.close(None))

    async def _traced(
        self, graph: Graph, given: Any, config: RunnableConfig, **options: Any
    ) -> AsyncGenerator[Any]:
        """Logs the events of `astream_events`, and yields the graph's own stream from among them."""
        stream: Any = graph.astream_events(given, config, version="v2", **options)
        node_ends = NodeEnds()
        streaming: dict[str, TokenMetadata] = {}
        async with aclosing(stream):
            async for event in stream:
                ends_a_node = node_ends.sees_one(event)
                is_root = event["run_id"] == str(self._run.run_id)
                if is_root and event["event"] == "on_chain_stream":
                    yield event["data"]["chunk"]
                elif TAG_HIDDEN not in event["tags"]:
                    if is_root and event["event"] == "on_chain_end":
                        # LangChain would repeat the last part of the stream, whichever mode that is of.
                        event["data"] = {"output": self.values}
                    data = event["data"]
                    pauses = event["event"].endswith("_error") and isinstance(
                        data.get("error"), GraphInterrupt
                    )
                    shown = {**event, "metadata": _shown_metadata(event, streaming)}
                    if ends_a_node:
                        # A node that is invoked has no chunks, and clients expect its result as one.
                        chunk = {"event": "on_chain_stream", "data": {"chunk": data.get("output")}}
                        self._add("events", shown | chunk)
                    (self._hold if pauses or (is_root and self.paused) else self._add)("events", shown)
                    await self._keep_up()

    async def _take(self, namespace: Namespace, mode: str, data: Any) -> None:
        if not namespace or self._run.spec.stream_subgraphs:
            Streamer.add(self, namespace, mode, data)

    async def _changed(self, changes: Iterable[SubgraphChange]) -> None:
        for change in changes:
            await self._take_change(change)

    async def _take_change(self, change: SubgraphChange) -> None:
        if "lifecycle" in self._wanted:
            extras = {"tool_call_id": change.tool_call_id, "error": change.error}
            data = {"event": change.event, "namespace": change.namespace}
            (self._hold if change.event == "interrupted" else self._add)(
                "|".join(["lifecycle", *change.namespace]),
                data | {name: value for name, value in extras.items() if value},
            )

    async def _keep_up(self) -> None:
        if self._events.full:
            await self._sink.commit()

    def _add(self, name: str, data: Any) -> None:
        self._events.add(name, wire.dumps(data))

    def _hold(self, name: str, data: Any) -> None:
        self._held.append((name, wire.dumps(data)))


class _ProtocolStreamer(_DetailedStreamer):
    """Logs the ordinary modes as well, for whoever joins or resumes the run through `/runs`."""

    def __init__(self, run: Run, events: EventWriter, saver: RunSaver) -> None:
        super().__init__(run, events, saver)
        self._protocol = ProtocolEvents(self.drafts, self._add, self._add_packed, self._hold)

    @property
    def graph_modes(self) -> list[StreamMode]:
        return list({*super().graph_modes, *_PROTOCOL_MODES})

    async def follow(self, graph: Graph, given: Any, config: RunnableConfig, **options: Any) -> None:
        self._transformers = Transformers(graph, self._protocol.log)
        try:
            await super().follow(graph, given, config, **options)
        except BaseException as error:
            await self._transformers.close(error)
            raise
        else:
            await self._transformers.close(None)
        finally:
            self._protocol.flush()

    def add(self, namespace: Namespace, mode: str, data: Any) -> None:
        """For what the worker says itself, outside the graph's stream."""
        super().add(namespace, mode, data)
        for event in self._protocol.events(namespace, mode, data):
            self._protocol.log(event)
        self._protocol.flush()

    def _end_draft(self, message_id: str, draft: Draft, is_stored: bool) -> None:
        super()._end_draft(message_id, draft, is_stored)
        self._protocol.end_message(message_id, draft, is_stored)

    def settle_drafts_now(self, values: Any) -> None:
        super().settle_drafts_now(values)
        for event in self._protocol.take_endings():
            self._protocol.log(event)

    async def _take(self, namespace: Namespace, mode: str, data: Any) -> None:
        await super()._take(namespace, mode, data)
        if mode != "debug":
            for event in self._protocol.events(namespace, mode, data):
                await self._transformers.push(event)

    async def _take_change(self, change: SubgraphChange) -> None:
        await super()._take_change(change)
        await self._transformers.push(self._protocol.of_change(change))
