"""What a cancel leaves of an answer, whatever the graph's shape. No browser is needed."""

import pytest

from support.model import Hold, Reply, call
from support.server import read_events


def stopped(server, graph, script, at=" two"):
    thread = server.thread()
    run = server.create_run(
        thread, graph, script.prompt, stream_mode=["messages-tuple"], stream_subgraphs=True
    )
    with server.http.stream("GET", f"{run}/stream", headers={"Last-Event-ID": "-1"}) as response:
        next(one for one in read_events(response) if f"'{at}'" in str(one.data))
    server.post(f"{run}/cancel?wait=true")
    return thread


@pytest.fixture(autouse=True)
def no_threads_left(server):
    yield
    for thread in server.post("/threads/search", {"limit": 1000, "select": ["thread_id"]}):
        server.http.delete(f"/threads/{thread['thread_id']}")


@pytest.mark.parametrize("graph", ["support", "plain", "nested", "pairs", "unreduced"])
def test_text_and_reasoning_are_kept_and_the_next_message_builds_on_them(server, model, graph):
    script = model.script(Reply("One two three", reasoning="Let me see", hold=Hold(after=2)), "Next.")
    thread = stopped(server, graph, script)

    [_, kept] = server.messages(thread)
    assert (kept["content"], kept["response_metadata"]["finish_reason"]) == ("One two", "cancelled")
    assert kept["additional_kwargs"]["reasoning_content"] == "Let me see"
    assert server.get(f"/threads/{thread}")["values"]["messages"][1] == kept
    if graph != "unreduced":
        server.wait(thread, graph, "Go on")
        assert [one["content"] for one in script.requests[-1]["messages"][-2:]] == ["One two", "Go on"]
        assert server.messages(thread)[1] == kept


def test_half_an_answer_is_not_passed_on_and_continuing_writes_it_afresh(server, model):
    script = model.script(Reply("One two three", hold=Hold(after=2)), then="Whole.")
    thread = stopped(server, "pipeline", script)
    assert server.get(f"/threads/{thread}/state")["next"] == ["draft"]

    assert server.wait(thread, "pipeline")["__interrupt__"][0]["value"] == "Publish it?"
    done = server.resume(thread, True).json()["messages"]
    assert [one["content"] for one in done] == [script.prompt, "Whole.", "Published."]


@pytest.mark.parametrize("then", [None, "Go on"], ids=["continue", "new message"])
def test_a_subgraphs_calls_are_kept_and_not_made_again(server, model, then):
    script = model.script(
        call("count_stock", item="lamp"), Reply("One two three", hold=Hold(after=2)), "End."
    )
    thread = stopped(server, "nested", script)
    assert [one["content"] for one in server.messages(thread)[1:]] == ["", "7", "One two"]

    after = [one["content"] for one in server.wait(thread, "nested", then)["messages"][1:]]
    assert after == ["", "7", *(["One two", then] if then else []), "End."]


def test_reasoning_alone_is_kept_in_a_message_that_providers_accept(server, model):
    script = model.script(Reply(reasoning="Think two", hold=Hold()), "Next.")
    thread = stopped(server, "plain", script)
    assert server.messages(thread)[1]["additional_kwargs"]["reasoning_content"] == "Think two"
    assert server.wait(thread, "plain", "Go on")["messages"][-1]["content"] == "Next."
