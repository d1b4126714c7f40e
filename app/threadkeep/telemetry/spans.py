"""The spans of one attempt at a run, in OpenTelemetry's GenAI conventions. They never hold contents.

The thread is `gen_ai.conversation.id`. Spans that the project's code starts go under `invoke_agent`, not
under their node. A resume is a new request, and so a new trace.
"""

import time
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from threadkeep.telemetry.providers import ModelName


class RunSpans:
    """Keyed by the ids that LangChain gives to its callbacks."""

    def __init__(
        self,
        tracer: Tracer,
        carrier: Mapping[str, str],
        graph: str,
        ids: Mapping[str, Any],
        waited: float | None,
    ) -> None:
        self._tracer = tracer
        self._open: dict[UUID, Span] = {}
        # Chains that get no span of their own, with the span that their children go under.
        self._within: dict[UUID, Span] = {}
        request = TraceContextTextMapPropagator().extract(carrier)
        known = {f"threadkeep.{name}": value for name, value in ids.items()}
        if waited is not None:
            since = time.time_ns() - int(waited * 1e9)
            queue = tracer.start_span("queue", request, SpanKind.CONSUMER, known, start_time=since)
            queue.end()
            request = trace.set_span_in_context(queue)
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": graph,
            "gen_ai.conversation.id": ids["thread_id"],
        }
        self._run = tracer.start_span(f"invoke_agent {graph}", request, attributes=attributes | known)
        # For the project's own spans. The run has a context to itself, so this needs no undoing.
        context.attach(trace.set_span_in_context(self._run))
        self.trace_id = trace.format_trace_id(self._run.get_span_context().trace_id)

    def _parent(self, key: UUID | None) -> Span:
        return (key and (self._open.get(key) or self._within.get(key))) or self._run

    def _start(
        self, key: UUID, parent: UUID | None, name: str, kind: SpanKind, attributes: Mapping[str, Any]
    ) -> None:
        given = {name: value for name, value in attributes.items() if value is not None}
        under = trace.set_span_in_context(self._parent(parent))
        self._open[key] = self._tracer.start_span(name, under, kind, given)

    def chain(
        self, key: UUID, parent: UUID | None, name: str | None, tags: list[str], metadata: Mapping[str, Any]
    ) -> None:
        is_node = name == metadata.get("langgraph_node") and any(t.startswith("graph:step:") for t in tags)
        if is_node and "langsmith:hidden" not in tags:
            attributes = {"langgraph.node": name, "langgraph.step": metadata.get("langgraph_step")}
            self._start(key, parent, f"node {name}", SpanKind.INTERNAL, attributes)
        else:
            self._within[key] = self._parent(parent)

    def model(
        self, key: UUID, parent: UUID | None, operation: str, model: ModelName, metadata: Mapping[str, Any]
    ) -> None:
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": model.conventional_provider,
            "gen_ai.request.model": model.name,
            "gen_ai.request.temperature": metadata.get("ls_temperature"),
            "gen_ai.request.max_tokens": metadata.get("ls_max_tokens"),
        }
        self._start(key, parent, f"{operation} {model.name}", SpanKind.CLIENT, attributes)

    def replied(self, key: UUID, reply: BaseMessage | None, usage: Mapping[str, int]) -> None:
        metadata = reply.response_metadata if reply else {}
        reason = metadata.get("finish_reason") or metadata.get("stop_reason")
        attributes = {
            "gen_ai.response.model": metadata.get("model_name"),
            "gen_ai.response.finish_reasons": [reason] if reason else None,
            "gen_ai.usage.input_tokens": usage.get("input_tokens"),
            "gen_ai.usage.output_tokens": usage.get("output_tokens"),
        }
        if span := self._open.get(key):
            span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def tool(self, key: UUID, parent: UUID | None, name: str, call_id: str | None) -> None:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call_id,
        }
        self._start(key, parent, f"execute_tool {name}", SpanKind.INTERNAL, attributes)

    def end(self, key: UUID, error: str | None = None) -> None:
        self._within.pop(key, None)
        if span := self._open.pop(key, None):
            _end(span, error)

    def close(self, status: str, error: str | None) -> None:
        for key in list(self._open):
            self.end(key)
        self._run.set_attribute("threadkeep.status", status)
        _end(self._run, error)


def _end(span: Span, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end()
