import secrets
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.model import call
from support.server import clean_env, run_body, until
from telemetry.watching import MODEL_KEY, lines_of_run
from threadkeep.telemetry.tracing import wanted_exporter

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}


def traced(api, collector, graph, script):
    """The thread, the trace's id, and its spans under their paths from the root."""
    thread, trace_id = api.thread(), secrets.token_hex(16)
    headers = {"traceparent": f"00-{trace_id}-{'1' * 16}-01"}
    api.http.post(f"/threads/{thread}/runs", json=run_body(graph, script.prompt), headers=headers)

    def complete():
        spans = {
            span.span_id: span
            for request in list(collector.requests)
            for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.trace_id.hex() == trace_id
        }
        return {"POST", "invoke_agent"} <= {span.name.split()[0] for span in spans.values()} and spans

    spans = until(complete)

    def path(span):
        return (
            (*path(spans[span.parent_span_id]), span.name) if span.parent_span_id in spans else (span.name,)
        )

    return thread, trace_id, {path(span): span for span in spans.values()}


def attributes(span):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in span.attributes}


@pytest.mark.parametrize(
    ("graph", "node", "name"), [("agent", "model", "scripted"), ("plain", "ask", "unguarded")]
)
def test_one_trace_runs_from_the_request_through_the_queue_to_each_call(
    api, worker, model, collector, graph, node, name
):
    script = model.script(call("echo", text="private words"), "private answer")
    thread, trace_id, spans = traced(api, collector, graph, script)

    run = ("POST /agents/threads/{thread_id}/runs", "queue", f"invoke_agent {graph}")
    chat, tool = (*run, f"node {node}", f"chat {name}"), (*run, "node tools", "execute_tool echo")
    assert spans.keys() == {path[:length] for path in (chat, tool) for length in range(1, 6)}
    assert attributes(spans[run])["gen_ai.conversation.id"] == thread
    assert attributes(spans[chat])["gen_ai.provider.name"] == "openai"
    assert attributes(spans[chat])["gen_ai.usage.output_tokens"] > 0
    assert attributes(spans[tool])["gen_ai.tool.name"] == "echo"
    assert "private" not in str(spans)
    assert {line["trace_id"] for line in lines_of_run(worker, thread)} == {trace_id}


def test_a_failure_marks_its_spans_without_its_text(api, model, collector):
    _, _, spans = traced(api, collector, "plain", model.script(call("leak", note="private")))
    failed = {
        path[-1]: attributes(span)["error.type"] for path, span in spans.items() if span.status.code == 2
    }
    assert failed == dict.fromkeys(["execute_tool leak", "node tools", "invoke_agent plain"], "RuntimeError")
    assert "private" not in str(spans) and MODEL_KEY not in str(spans)


def test_a_pause_is_no_error(api, model, collector):
    _, _, spans = traced(api, collector, "agent", model.script(call("pay", receipts="none")))
    assert {span.status.code for span in spans.values()} == {0}


@pytest.mark.parametrize(
    ("env", "exporter"),
    [
        ({}, None),
        ({"OTEL_SERVICE_NAME": "shop"}, None),
        (ENDPOINT, "otlp"),
        ({"OTEL_TRACES_EXPORTER": "console"}, "console"),
        ({**ENDPOINT, "OTEL_SDK_DISABLED": "TRUE"}, None),
        ({**ENDPOINT, "OTEL_TRACES_EXPORTER": "none"}, None),
        ({**ENDPOINT, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
    ],
)
def test_tracing_is_on_only_when_the_standard_variables_ask(monkeypatch, env, exporter):
    monkeypatch.setattr("os.environ", env)
    assert wanted_exporter() == exporter


def test_by_default_no_exporter_is_even_imported():
    script = """if True:
        import sys, threadkeep.telemetry.tracing as module
        with module.tracing() as tracer:
            print(tracer, [m for m in sys.modules if m.startswith("opentelemetry.exporter")])
    """
    assert subprocess.check_output([sys.executable, "-c", script], env=clean_env(), text=True) == "None []\n"
