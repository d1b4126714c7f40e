"""Replies that a model gets wrong, and reasoning."""

import pytest

from agent.reading import ending, shown
from support.model import Call, Reply, call


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def agent(request):
    return "plain" if request.param else "unstreamed"


def results(server, thread):
    return [message for message in server.messages(thread) if message["type"] == "tool"]


def run(server, thread, agent, script):
    server.stream(thread, agent, script.prompt, stream_mode=["messages-tuple"])
    assert script.requests[0]["stream"] == (agent == "plain")
    assert ending({"messages": server.messages(thread)}) == ("Done.", "answered")


def test_calls_with_missing_or_repeated_ids_each_run_and_get_their_own_result(server, thread, model, agent):
    calls = [
        Call("echo", f'{{"text": "{n}"}}', id) for n, id in enumerate([None, "", "same", "same", "same"])
    ]
    script = model.script(calls[:4], calls[4], "Done.")

    run(server, thread, agent, script)

    asked = {c["id"]: c["args"]["text"] for m in server.messages(thread) for c in m.get("tool_calls", [])}
    assert {result["tool_call_id"]: result["content"] for result in results(server, thread)} == asked
    assert list(asked.values()) == ["0", "1", "2", "3", "4"]


def test_malformed_calls_never_run_and_the_model_is_told_while_their_sibling_runs(
    server, thread, model, agent
):
    bad = [
        '{"name": "cut',
        '{"name": "cut"',
        "{name: cut}",
        '["cut"]',
        '{"name": "cut"} more',
        '{"name": NaN}',
    ]
    calls = [*(Call("touch", arguments) for arguments in bad), Call(""), call("echo", text="fine")]
    script = model.script(calls, "Done.")

    run(server, thread, agent, script)

    seen = [message["content"] for message in script.requests[1]["messages"] if message["role"] == "tool"]
    assert sum("not one complete JSON object" in text for text in seen) == len(bad)
    assert sum("names no tool" in text for text in seen) == 1
    assert any(text.startswith("fine") for text in seen)
    assert not {"cut", "touched"} & {path.name for path in server.folder.iterdir()}


def test_call_cut_off_before_its_arguments_does_not_run_on_their_defaults(server, thread, model, agent):
    script = model.script(Reply(calls=[Call("touch", "")], finish_reason="length"), "Done.")

    run(server, thread, agent, script)

    [result] = results(server, thread)
    assert result["status"] == "error" and "length limit" in result["content"]
    assert not (server.folder / "touched").exists()


def test_reasoning_reaches_clients_apart_from_the_answer_and_goes_back_as_it_came(
    server, thread, model, agent
):
    script = model.script(Reply(calls=[call("echo", text="a")], reasoning="Let me see."), "Done.")

    events = server.stream(thread, agent, script.prompt, stream_mode=["messages-tuple"])

    extras = [event.data[0]["additional_kwargs"] for event in events if event.name == "messages"]
    assert "".join(extra.get("reasoning_content", "") for extra in extras) == "Let me see."
    assert list(shown(events).values()) == ["", "Done."]
    assert server.messages(thread)[1]["additional_kwargs"]["reasoning_content"] == "Let me see."
    assert script.requests[1]["messages"][-2]["reasoning_content"] == "Let me see."


def test_reasoning_of_the_current_turn_goes_back_to_a_provider_that_needs_it(server, thread, model):
    script = model.script(Reply(calls=[call("echo", text="a")], reasoning="Let me see."), "Done.", "Yes.")

    server.wait(thread, "thinker", script.prompt)
    server.wait(thread, "thinker", "Sure?")

    assert script.requests[1]["messages"][1]["reasoning_content"] == "Let me see."
    assert "Let me see." not in str(script.requests[2])
    assert (script.requests[0]["max_tokens"], script.headers[0]["x-team"]) == (50, "ops")
