"""Watches one attempt at a run through LangChain's callbacks, and so works in any graph."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

import structlog
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult

from threadkeep.secrets import without_secrets
from threadkeep.telemetry.calls import ModelCallReport, Telemetry, ToolCallReport, outcome_of
from threadkeep.telemetry.metrics import GUARDS
from threadkeep.telemetry.origin import Origin
from threadkeep.telemetry.providers import ModelName
from threadkeep.telemetry.spans import RunSpans

_TOKENS = ("input_tokens", "output_tokens", "total_tokens")
_LONG_WAIT_SECONDS = 1

_telemetry: ContextVar[Telemetry | None] = ContextVar("threadkeep_telemetry", default=None)
_guarded: ContextVar[ToolCallReport | None] = ContextVar("threadkeep_guarded_call", default=None)


def guard_tripped(guard: str | None) -> None:
    """Does nothing outside a server, or for an outcome that is no guard's doing."""
    if (telemetry := _telemetry.get()) and guard in GUARDS:
        telemetry.metrics.guard_trips.labels(guard).inc()


def call_was_lost() -> None:
    """Counts a start of the guarded call that never reported back. Does nothing outside a server."""
    if call := _guarded.get():
        call.lost()


@contextmanager
def waiting_for_tool(tool: str, concurrency: int) -> Iterator[None]:
    """Logs and counts a call's wait for a place, however it ends. Does nothing outside a server."""
    began = time.monotonic()
    try:
        yield
    finally:
        if telemetry := _telemetry.get():
            metrics, seconds = telemetry.metrics, time.monotonic() - began
            metrics.tool_wait.labels(metrics.tool_names.label(tool)).observe(seconds)
            (telemetry.log.warning if seconds >= _LONG_WAIT_SECONDS else telemetry.log.info)(
                "tool call waited for other calls; its policy's `concurrency` sets how many run at once",
                tool=tool,
                concurrency=concurrency,
                waited_ms=round(seconds * 1000, 1),
            )


@contextmanager
def guarded_call(tool: str | None, call_id: str | None) -> Iterator[ToolCallReport | None]:
    """The guard calls `ended` on this, as callbacks see no refusal or timeout. None outside a server."""
    telemetry = _telemetry.get()
    call = ToolCallReport(telemetry, tool, call_id, guarded=True) if telemetry else None
    token = _guarded.set(call)
    try:
        yield call
    except BaseException as error:
        if call and call.began is not None and not call.reported:
            call.error = error
            call.ended(outcome_of(error))
        raise
    finally:
        _guarded.reset(token)


class RunObserver(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True
    ignore_retriever = True
    ignore_custom_event = True

    def __init__(self, telemetry: Telemetry, graph: str) -> None:
        self.cancelled = False
        self._telemetry = telemetry
        self._graph = graph
        self._began = time.monotonic()
        self._spans: RunSpans | None = None
        self._models: dict[UUID, ModelCallReport] = {}
        self._silent: dict[UUID, ModelCallReport] = {}
        self._tools: dict[UUID, ToolCallReport] = {}

    def begin(self, thread_id: UUID, run_id: UUID, origin: Origin | None, age: float | None) -> None:
        """Call it in the run's own context. `age` is in seconds, and None after the first attempt."""
        telemetry = self._telemetry
        _telemetry.set(telemetry)
        ids = {"thread_id": str(thread_id), "run_id": str(run_id)}
        if origin and origin["request_id"]:
            ids["request_id"] = origin["request_id"]
        waited = None if age is None else max(age - (origin["delay"] if origin else 0), 0)
        if waited is not None:
            telemetry.metrics.queue_wait.observe(waited)
        if telemetry.tracer:
            carrier = origin["trace"] if origin else {}
            self._spans = RunSpans(telemetry.tracer, carrier, self._graph, ids, waited)
            self.ignore_chain = False
            ids["trace_id"] = self._spans.trace_id
        structlog.contextvars.bind_contextvars(**ids)
        telemetry.metrics.active_runs.inc()

    def end(self, status: str | None, error: str | None = None, paused: bool = False) -> None:
        """`status` is None if the run goes on elsewhere."""
        # LangChain doesn't report a call whose task was cancelled or left behind.
        for key in list(self._models):
            if model_call := self._models.pop(key, None):
                model_call.ended("cancelled", {})
        for key in list(self._tools):
            if (tool_call := self._tools.pop(key, None)) and not tool_call.guarded:
                tool_call.ended("cancelled")
        metrics, seconds = self._telemetry.metrics, time.monotonic() - self._began
        metrics.active_runs.dec()
        if status is not None:
            metrics.runs.labels(self._graph, status).inc()
            metrics.run_seconds.labels(self._graph).observe(seconds)
            ms = round(seconds * 1000, 1)
            self._telemetry.log.info(
                "run finished", graph=self._graph, status=status, paused=paused, duration_ms=ms
            )
        if self._spans:
            self._spans.close(status or "handed_over", error)

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **more: Any) -> None:
        if self._spans:
            tags, metadata = more.get("tags") or [], more.get("metadata") or {}
            self._spans.chain(run_id, more.get("parent_run_id"), more.get("name"), tags, metadata)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._end_span(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end_span(run_id, error)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **more: Any
    ) -> None:
        # Only the newest: the whole transcript on every line would grow with its square.
        newest = messages[0][-1].text if self._telemetry.log_contents and messages[0] else None
        self._model_started(run_id, "chat", serialized, newest, more)

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **more: Any) -> None:
        prompt = prompts[0] if self._telemetry.log_contents else None
        self._model_started(run_id, "text_completion", serialized, prompt, more)

    def _model_started(
        self, key: UUID, operation: str, serialized: Any, prompt: str | None, more: Mapping[str, Any]
    ) -> None:
        metadata = more.get("metadata") or {}
        model = ModelName.of(serialized, metadata)
        self._models[key] = self._silent[key] = ModelCallReport(self._telemetry, model.name)
        contents = {} if prompt is None else {"last_message": prompt}
        self._telemetry.log.info(
            "model call started", model=model.name, node=metadata.get("langgraph_node"), **contents
        )
        if self._spans:
            self._spans.model(key, more.get("parent_run_id"), operation, model, metadata)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **_: Any) -> None:
        if self.cancelled:
            # No cancel reaches a sync node's stream, and on Python 3.11 ChatOpenAI's can lose one.
            raise asyncio.CancelledError
        if self._silent and (call := self._silent.pop(run_id, None)):
            call.first_token = time.monotonic()

    # What a model sends instead of tokens when a client of the thread protocol started the run.
    on_stream_event = on_llm_new_token  # type: ignore[assignment]

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        # Each choice of one reply repeats the usage of all.
        choice = response.generations[0][0] if response.generations and response.generations[0] else None
        reply = getattr(choice, "message", None)
        reported = getattr(reply, "usage_metadata", None)
        usage = {name: reported.get(name, 0) for name in _TOKENS} if reported else {}
        self._silent.pop(run_id, None)
        if call := self._models.pop(run_id, None):
            contents = {"reply": choice.text} if choice and self._telemetry.log_contents else {}
            call.ended("ok", usage, None, **contents)
        if self._spans:
            self._spans.replied(run_id, reply, usage)
            self._spans.end(run_id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._silent.pop(run_id, None)
        if call := self._models.pop(run_id, None):
            call.ended(outcome_of(error), {}, error)
        self._end_span(run_id, error)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **more: Any) -> None:
        name, call_id, call = serialized["name"], more.get("tool_call_id"), _guarded.get()
        # A tool that a guarded tool calls is a call of its own.
        if call is None or (call.tool, call.call_id) != (name, call_id):
            call = ToolCallReport(self._telemetry, name, call_id)
        self._tools[run_id] = call
        if self._telemetry.log_contents:
            call.started(args=input_str if more.get("inputs") is None else without_secrets(more["inputs"]))
        else:
            call.started()
        if self._spans:
            self._spans.tool(run_id, more.get("parent_run_id"), name, call_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        failed = isinstance(output, ToolMessage) and output.status == "error"
        if call := self._tools.pop(run_id, None):
            call.returned = time.monotonic()
            if not call.guarded:
                call.ended("failed" if failed else "ok", getattr(output, "content", output))
        if self._spans:
            self._spans.end(run_id, "tool_error" if failed else None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if call := self._tools.pop(run_id, None):
            call.returned, call.error = time.monotonic(), error
            if not call.guarded:
                call.ended(outcome_of(error))
        self._end_span(run_id, error, cancel_fails=True)

    def _end_span(self, key: UUID, error: BaseException | None = None, *, cancel_fails: bool = False) -> None:
        """A timeout reaches a tool as a cancel."""
        if self._spans:
            failures = ("failed", "cancelled") if cancel_fails else ("failed",)
            self._spans.end(key, type(error).__name__ if error and outcome_of(error) in failures else None)
