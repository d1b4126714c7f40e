"""Each provider in docs/reference/models.md, through its real package, against a strict mock of its API."""

import base64
import os
import re
from itertools import pairwise
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from agent.reading import ALL_MODES, custom, error_text
from providers import scenario
from providers.mocks import anthropic, bedrock, chat_completions, gemini, ollama, responses
from providers.mocks.base import KEY, OVERLOADED_IN_STREAM, SILENT, Say
from providers.scenario import answer, look_up, run

pytestmark = pytest.mark.optin

MOCKS = {
    "OpenAI": responses.Responses,
    "OpenAI, Chat Completions": chat_completions.OpenAI,
    "Azure OpenAI": chat_completions.Azure,
    "Anthropic": anthropic.Anthropic,
    "Gemini": gemini.Gemini,
    "Gemini, no package": chat_completions.GeminiCompatible,
    "Bedrock": bedrock.Bedrock,
    "OpenRouter": chat_completions.OpenRouter,
    "OpenRouter, no package": chat_completions.OpenRouter,
    "DeepSeek": chat_completions.DeepSeek,
    "DeepSeek, no package": chat_completions.DeepSeek,
    "Mistral": chat_completions.Mistral,
    "Ollama": ollama.Ollama,
    "vLLM": chat_completions.VLLM,
}
PAGE = (Path(__file__).parents[2] / "docs/reference/models.md").read_text()
ROWS = {name: row for name, *row in re.findall(r"^\| ([^|]+) \| `(\{.*\})` \|[^|]*\|([^|]*)\|$", PAGE, re.M)}

# With these, no SDK looks for credentials anywhere else.
ENV = {
    "AWS_ACCESS_KEY_ID": bedrock.ACCESS_KEY_ID,
    "AWS_SECRET_ACCESS_KEY": KEY,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "GOOGLE_GENAI_USE_VERTEXAI": "false",
    "NO_PROXY": "127.0.0.1",
}
ADVICE = {
    "bad_key": "rejected the API key",
    "denied": "denied access",
    "not_found": "was not found",
    "no_credit": "has no credit left",
}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n and so on").decode()


def test_every_documented_provider_has_a_mock():
    assert list(ROWS) == list(MOCKS)


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, id=re.sub(r"\W+", "_", n), marks=pytest.mark.xdist_group(n)) for n in MOCKS],
)
def hosted(request, serve_module):
    entry, key_cell = ROWS[request.param]
    variable = re.search(r"[A-Z_]{8,}", key_cell)[0]
    with MOCKS[request.param]() as mock, pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith(("AWS_", "ANTHROPIC_", "AZURE_", "GEMINI_"))
        ]:
            patch.delenv(name)
        model, here = YAML(typ="safe").load(entry), mock.settings()
        model |= here | {"options": model.get("options", {}) | here.get("options", {})}
        model |= {"max_tokens": 2000, "headers": {"X-Team": "ops"}}
        files = scenario.project(
            model,
            quick={"retry_delay": "1ms", "model_retries": 1},
            impatient={"model": model | {"timeout": "1s"}, "model_retries": 0},
        )
        server = serve_module(files, env={variable: KEY} | ENV)
        yield server, mock, variable if "api_key" not in model else "api_key"
        server.kill()


@pytest.fixture
def server(hosted):
    return hosted[0]


@pytest.fixture
def mock(hosted):
    mock = hosted[1]
    for record in (mock.steps, mock.asked, mock.summaries, mock.violations, mock.issued):
        record.clear()
    yield mock
    assert (mock.violations, list(mock.steps)) == ([], [])


def test_scenario_passes_and_each_request_extends_the_one_before(server, mock):
    thread = server.thread()

    scenario.refund_with_a_restart(server, thread, mock.add)
    scenario.read_a_cut_result(server, thread, mock.add)
    scenario.reach_a_limit(server, thread, mock.add)
    assert mock.asked[-1].may_call != mock.can_forbid_calls
    scenario.go_on_past_a_summary(server, thread, mock.add)

    breaks = [a for a, b in pairwise(mock.asked) if b.parts[: len(a.parts)] != a.parts]
    assert 1 <= len(breaks) <= len(mock.summaries) and mock.asked.index(breaks[0]) >= 9
    assert all(asked.is_cached and asked.max_tokens == 2000 for asked in mock.asked)
    assert mock.asked[0].headers["x-team"] == "ops"
    replies = [message for message in server.messages(thread) if message["type"] == "ai"]
    assert {reply["usage_metadata"]["total_tokens"] for reply in replies} == {110}
    assert ("Let me" in str(mock.asked[-1].parts)) == mock.reasons_in_words


def test_model_that_calls_a_tool_in_spite_of_the_limit_still_ends_the_turn(server, mock):
    thread = server.thread()
    mock.add(look_up("A1"), lambda asked: look_up("B2") if asked.may_call else Say("Enough."))
    mock.add(*[] if mock.can_forbid_calls else [Say("Enough.")], Say("Hello."))

    run(server, thread, "brief", "Look up everything.")
    assert answer(server, thread) == ("Enough.", "max_steps")
    run(server, thread, "brief", "Hello?")


def test_refused_reply_runs_no_call_and_the_next_message_works(server, mock):
    thread, call = server.thread(), [("report", {})]
    steps = [Say("I will not.", call, end) for end in mock.endings]
    steps += ["prompt_filtered"] if "prompt_filtered" in dict(mock.errors) else []
    for step in steps:
        for send in (lambda *given: run(server, *given), server.wait):
            mock.add(step, Say("Hello."))
            send(thread, "quick", "Something wicked.")
            assert answer(server, thread)[1] == "refused", step
            send(thread, "quick", "Hello?")
            assert answer(server, thread) == ("Hello.", "answered")

    mock.add(Say("It began", end="length"))
    run(server, thread, "quick", "Tell me everything.")
    assert answer(server, thread) == ("It began", "max_tokens")
    assert "tool" not in [message["type"] for message in server.messages(thread)]


def test_lasting_errors_fail_at_once_with_their_cause(server, mock, hosted):
    thread = server.thread()
    for name in ADVICE.keys() & dict(mock.errors):
        mock.add(name)
        said = error_text(server.stream(thread, "quick", "Hello?", stream_mode=ALL_MODES))
        assert ADVICE[name] in said and (name != "bad_key" or hosted[2] in said)
        assert KEY not in said + server.log

    mock.add(SILENT, Say("Hello."))
    assert "did not answer in time" in error_text(
        server.stream(thread, "impatient", "Hi", stream_mode=ALL_MODES)
    )
    run(server, thread, "quick", "Hello?")


def test_passing_errors_are_retried_by_us_alone_and_as_late_as_asked(server, mock):
    thread = server.thread()
    for name in [
        *({"rate_limit", "throttled", "overloaded"} & dict(mock.errors).keys()),
        OVERLOADED_IN_STREAM,
    ]:
        mock.add(name, Say("Hello."))
        [retry] = custom(run(server, thread, "quick", "Hello?"), "model_retry")
        assert (retry["delay"] == 1) == (name == "rate_limit"), name
        assert answer(server, thread) == ("Hello.", "answered")

    mock.add(Say("Yes."), "overflow", Say("Shorter."))
    run(server, thread, "quick", "Ready? " * 600)
    assert len(custom(run(server, thread, "quick", "Hello?"), "context_overflow")) == 1


def test_browsers_image_arrives_and_one_that_is_refused_is_left_out(server, mock):
    thread = server.thread()
    for data in (PNG, base64.b64encode(b"no image").decode()):
        mock.add(Say("I see."))
        content = [
            {"type": "text", "text": "Look."},
            {"type": "image", "mimeType": "image/png", "data": data},
        ]
        events = run(server, thread, "quick", {"messages": [{"role": "user", "content": content}]})
        assert len(custom(events, "content_left_out")) == (data != PNG)

    mock.add(Say("Hello."))
    run(server, thread, "quick", "Hello?")
    assert [len(asked.images) for asked in mock.asked] == [1, 1, 1]


def test_turn_that_another_provider_began_is_taken_over(server, mock):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "theirs"}
    call = {"id": "functions.look_up:0", "name": "look_up", "args": {"order": "A1"}}
    record = {"model_provider": "anthropic", "threadkeep": {"sent": {"model": "another"}}}
    messages = [
        {"type": "human", "content": "Look up A1."},
        {"type": "ai", "content": [thinking], "tool_calls": [call], "response_metadata": record},
        {"type": "tool", "content": "30 euros", "tool_call_id": call["id"], "name": "look_up"},
    ]
    mock.add(Say("30 euros."))

    run(server, server.thread(), "quick", {"messages": messages})

    assert "theirs" not in str(mock.asked[0].parts)


@pytest.mark.parametrize("hosted", ["Anthropic"], indirect=True)
def test_signature_that_the_release_left_stale_costs_one_request(server, mock):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "stale"}, {"type": "text", "text": "Hi."}]
    old = {"type": "ai", "content": content, "response_metadata": {"model_provider": "anthropic"}}
    thread = server.thread()
    mock.add(look_up("A1"), Say("30 euros."), Say("Hello."))

    run(server, thread, "quick", {"messages": [{"type": "human", "content": "Hi"}, old, "Look up A1."]})
    run(server, thread, "quick", "Hello?")

    assert mock.violations == [anthropic.BOUND_ELSEWHERE]
    assert str(mock.asked[-1].parts).count("Let me think.") == 2
    mock.violations.clear()
