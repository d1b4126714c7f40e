"""The log lines and figures of one model call or tool call."""

import time
from asyncio import CancelledError
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import structlog
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp, ParentCommand
from opentelemetry.trace import Tracer
from structlog.typing import FilteringBoundLogger

from threadkeep.secrets import described
from threadkeep.telemetry.metrics import Metrics

_TOOL_FAILURES = frozenset({"failed", "timed_out", "bad_output", "unknown"})


@dataclass
class Telemetry:
    """One per process."""

    metrics: Metrics
    tracer: Tracer | None
    log_contents: bool
    count_tool: Callable[[str, float | None, bool, str | None], None]
    """Takes a tool's label, its milliseconds (None if it was lost), whether it failed, and its error."""
    log: FilteringBoundLogger = field(default_factory=lambda: structlog.get_logger().bind())
    """Bound once: a module's lazy logger looks itself up for every line."""


def outcome_of(error: BaseException) -> str:
    if isinstance(error, ParentCommand):
        return "ok"
    if isinstance(error, GraphBubbleUp):
        return "paused"
    return "cancelled" if isinstance(error, CancelledError | GeneratorExit) else "failed"


def _about(error: BaseException | None, with_text: bool) -> dict[str, Any]:
    if error is None:
        return {}
    fields: dict[str, Any] = {"error": type(error).__name__}
    if isinstance(status := getattr(getattr(error, "response", None), "status_code", None), int):
        fields["http_status"] = status
    # An error's text often quotes the arguments or the conversation.
    return {**fields, "error_text": str(error)} if with_text else fields


@dataclass
class ModelCallReport:
    telemetry: Telemetry
    model: str
    began: float = field(default_factory=time.monotonic)
    first_token: float | None = None

    def ended(
        self, outcome: str, usage: Mapping[str, int], error: BaseException | None = None, **contents: Any
    ) -> None:
        metrics, seconds = self.telemetry.metrics, time.monotonic() - self.began
        label = metrics.model_names.label(self.model)
        metrics.model_calls.labels(label, outcome).inc()
        metrics.model_seconds.labels(label).observe(seconds)
        fields = {"model": self.model, "duration_ms": round(seconds * 1000, 1), **usage, **contents}
        if self.first_token is not None:
            metrics.first_token.labels(label).observe(self.first_token - self.began)
            fields["first_token_ms"] = round((self.first_token - self.began) * 1000, 1)
        if usage:
            metrics.tokens.labels(label, "input").inc(max(usage["input_tokens"], 0))
            metrics.tokens.labels(label, "output").inc(max(usage["output_tokens"], 0))
        if outcome == "failed":
            self.telemetry.log.warning(
                "model call failed", **fields, **_about(error, self.telemetry.log_contents)
            )
        else:
            self.telemetry.log.info("model call finished", outcome=outcome, **fields)


@dataclass
class ToolCallReport:
    telemetry: Telemetry
    tool: str | None
    """None if the model named a tool that doesn't exist."""
    call_id: str | None
    guarded: bool = False
    """Then the guard reports the outcome, once, however many tries it took."""
    began: float | None = None
    returned: float | None = None
    error: BaseException | None = None
    reported: bool = False

    def started(self, **contents: Any) -> None:
        self.began, self.returned, self.error = self.began or time.monotonic(), None, None
        self.telemetry.log.info("tool call started", tool=self.tool, call_id=self.call_id, **contents)

    def lost(self) -> None:
        """A start never reported back: its MCP server or its worker died."""
        self.telemetry.count_tool(self._label, None, True, None)
        self.telemetry.log.warning("tool call lost", tool=self.tool, call_id=self.call_id)

    @property
    def _label(self) -> str:
        return "(unknown)" if self.tool is None else self.telemetry.metrics.tool_names.label(self.tool)

    def _error_text(self, outcome: str, result: Any) -> str:
        """A timeout reaches the tool as a cancel, and some tools return their errors."""
        if outcome == "failed" and self.error is not None:
            return described(self.error)
        return (isinstance(result, str | list) and ToolMessage(result, tool_call_id="").text) or outcome

    def ended(self, outcome: str, result: Any = None) -> None:
        self.reported = True
        metrics, contents, label = self.telemetry.metrics, self.telemetry.log_contents, self._label
        fields: dict[str, Any] = {"tool": self.tool or label, "call_id": self.call_id, "outcome": outcome}
        failed = outcome in _TOOL_FAILURES
        # A tool that has paused runs again from its start, and is counted then.
        if outcome != "paused":
            metrics.tool_calls.labels(label, outcome).inc()
        if self.began is not None:
            seconds = (self.returned or time.monotonic()) - self.began
            fields["duration_ms"] = round(seconds * 1000, 1)
            if outcome not in ("paused", "cancelled"):
                metrics.tool_seconds.labels(label).observe(seconds)
                error = self._error_text(outcome, result) if failed else None
                self.telemetry.count_tool(label, seconds * 1000, failed, error)
        if contents and result is not None:
            fields["result"] = result
        if failed:
            self.telemetry.log.warning("tool call failed", **fields, **_about(self.error, contents))
        else:
            self.telemetry.log.info(
                "tool call not run" if self.began is None else "tool call finished", **fields
            )
