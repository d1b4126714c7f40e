"""What a line may hold: contents when asked for, secrets never."""

import json
import re
from contextvars import Context
from uuid import uuid4

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from structlog.testing import capture_logs

from threadkeep import secrets
from threadkeep.secrets import Scrubber, configured_secrets
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.telemetry.calls import Telemetry
from threadkeep.telemetry.logs import json_line, terminal_line
from threadkeep.telemetry.metrics import Metrics
from threadkeep.telemetry.observer import RunObserver


@tool
def sign_in(user: str, password: str) -> str:
    """Sign in."""
    return f"Welcome, {user}"


def test_contents_are_logged_when_asked_for_but_not_a_secret_argument():
    def run():
        observer = RunObserver(Telemetry(Metrics(), None, True, lambda *_: None), "graph")
        observer.begin(uuid4(), uuid4(), None, 0)
        FakeListChatModel(responses=["Hello"]).invoke("Hi", {"callbacks": [observer]})
        sign_in.invoke({"user": "ann", "password": "hunter2"}, {"callbacks": [observer]})

    with capture_logs() as lines:
        Context().run(run)
    shown = [
        line[name] for line, name in zip(lines, ("last_message", "reply", "args", "result"), strict=True)
    ]
    assert shown == ["Hi", "Hello", {"user": "ann"}, "Welcome, ann"]


def test_secrets_are_gathered_from_the_settings_the_project_and_the_environment(monkeypatch):
    monkeypatch.setattr("os.environ", {"CRM_TOKEN": "from-env", "HOME": "/home/ann"})
    remote = {
        "url": "http://127.0.0.1/mcp?api_key=in-query",
        "headers": {"Authorization": "Bearer in-header-1"},
    }
    project = Project.model_validate(
        {
            "mcpServers": {"remote": remote, "local": {"command": "x", "env": {"MODE": "verbose"}}},
            "auth": {"api_keys": [{"key": "of-a-user", "user": "ann"}]},
        }
    )
    found = configured_secrets(Settings(DATABASE_URL="postgresql://ann:p%40ssword@db/shop"), project)
    assert found >= {"from-env", "in-query", "in-header-1", "of-a-user", "p@ssword", "p%40ssword"}
    assert not found & {"/home/ann", "verbose", "ann"}


@pytest.mark.parametrize("render", [json_line, terminal_line])
@pytest.mark.parametrize(
    "text",
    [
        "plain s3cret-one",
        'quoted s3cret"two',
        repr("s3cret\\three"),
        "redis://:s3cret@cache",
        "postgresql://ann:p@s3cret@db/shop",
        "host=db password=s3cret user=ann",
        "Authorization: Bearer s3cret.jwt.value",
        "GET /v1?access_token=s3cret&page=2",
        f"{'x' * 3995}s3cret-one{'x' * 5000}",
    ],
    ids=lambda text: text[:24],
)
def test_a_secret_is_hidden_wherever_it_is_in_a_line(render, text, monkeypatch):
    monkeypatch.setattr(secrets, "_of_the_process", Scrubber(["s3cret-one", 's3cret"two', "s3cret\\three"]))
    for event in ({"event": text}, {"event": "e", "args": {"a": [text]}}, {"event": "e", "exception": text}):
        assert "s3cr" not in render(None, "info", event)


def test_any_value_makes_one_line_of_json():
    event = {"event": "a\r\n\x85\u2028\ud800", "big": 2**70, "odd": {1: b"\xff"}}
    [line] = json_line(None, "info", event).splitlines()
    assert json.loads(line)["event"] == event["event"]


def test_on_a_terminal_text_can_neither_start_a_line_nor_move_the_cursor():
    hostile = "\n12:00:00 [info] forged\r\x1b[2J"
    text = terminal_line(None, "info", {"event": hostile, "tool": hostile, "exception": hostile})
    _, *traceback = re.sub(r"\x1b\[\d+m", "", text).splitlines()
    assert traceback and all(line.startswith("  | ") for line in traceback)
    assert "\x1b[2J" not in text


@pytest.mark.parametrize(
    ("package", "url", "name"),
    [
        ("openai", "http://127.0.0.1:1/v1", "openai"),
        ("openai", "https://generativelanguage.googleapis.com/v1beta/openai/", "gcp.gemini"),
        ("openai", "https://api.deepseek.com", "deepseek"),
        ("azure", None, "azure.ai.openai"),
        ("amazon_bedrock", None, "aws.bedrock"),
        ("google_genai", None, "gcp.gemini"),
        ("mistral", None, "mistral_ai"),
        ("ollama", None, "ollama"),
    ],
)
def test_a_span_has_opentelemetrys_name_for_the_provider(package, url, name):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def run():
        observer = RunObserver(
            Telemetry(Metrics(), provider.get_tracer("t"), False, lambda *_: None), "graph"
        )
        observer.begin(uuid4(), uuid4(), None, None)
        serialized, metadata = {"kwargs": {"openai_api_base": url}}, {"ls_provider": package}
        observer.on_chat_model_start(serialized, [[]], run_id=uuid4(), metadata=metadata)
        observer.end("success")

    Context().run(run)
    assert exporter.get_finished_spans()[0].attributes["gen_ai.provider.name"] == name
