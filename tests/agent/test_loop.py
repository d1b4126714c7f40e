"""How a turn ends."""

import time

import pytest

from agent.reading import ALL_MODES, custom, ending, note, shown, stored
from support.model import Call, Failure, Reply, call, may_call, text_of


def counting(body):
    return call("echo", text=str(len(body["messages"]))) if may_call(body) else "This is what I have."


def test_at_max_steps_the_model_must_answer_and_the_next_turn_may_call_again(server, thread, model):
    script = model.script(then=counting)

    events = server.stream(thread, "plain", script.prompt, stream_mode=ALL_MODES)

    assert ending({"messages": server.messages(thread)}) == ("This is what I have.", "max_steps")
    assert custom(events, "agent_stopped") == [{"type": "agent_stopped", "reason": "max_steps"}]
    assert [may_call(body) for body in script.requests] == [True] * 15 + [False]
    assert "limit on steps" in text_of(script.requests[-1]["messages"][-1])

    script.add(call("echo", text="again"), "Done.")
    assert ending(server.wait(thread, "plain", "Go on")) == ("Done.", "answered")


@pytest.mark.parametrize(
    "last", [call("touch", name="too-late"), "", Failure(400)], ids=["call", "empty", "error"]
)
def test_turn_ends_with_an_answer_even_if_the_model_gives_no_closing_one(server, thread, model, last):
    script = model.script(counting, counting, last)

    events = server.stream(thread, "brief", script.prompt, stream_mode=ALL_MODES)

    text, reason = ending({"messages": server.messages(thread)})
    assert (text, reason) == (
        "I stopped before finishing, because the limit on steps was reached.",
        "max_steps",
    )
    assert shown(events) == stored(server, thread)
    assert not (server.folder / "too-late").exists()


def test_token_budget_ends_the_turn(server, thread, model):
    script = model.script(Reply(calls=[call("echo", text="a")], usage=(4900, 100)), then=counting)

    assert ending(server.wait(thread, "brief", script.prompt)) == ("This is what I have.", "token_budget")
    assert len(script.requests) == 2


def test_time_budget_ends_the_turn(server, thread, model):
    script = model.script(then=counting)

    assert ending(server.wait(thread, "hasty", script.prompt)) == ("This is what I have.", "time_budget")


def test_waiting_for_an_approval_is_not_counted_as_time_spent(server, thread, model):
    script = model.script(call("refund"), "Refunded.")
    server.wait(thread, "patient", script.prompt)
    before = note(server.messages(thread)[-1])["turn_seconds"]

    resumed = time.monotonic()
    answer = server.resume(thread, {"type": "approve"}).json()["messages"][-1]

    assert 0 < note(answer)["turn_seconds"] - before < time.monotonic() - resumed
    assert "last_reply_at" not in server.get(f"/threads/{thread}/state")["values"]


@pytest.mark.parametrize(
    ("texts", "steps", "reason"),
    [("aaa", 3, "repeated_call"), ("ababab", 6, "repeated_call"), ("abacad", 6, "answered")],
)
def test_repeating_a_call_ends_the_turn_unless_something_new_happens(
    server, thread, model, texts, steps, reason
):
    script = model.script(*[call("echo", text=text, times=9000) for text in texts], "Done.")

    assert ending(server.wait(thread, "plain", script.prompt)) == ("Done.", reason)
    assert len(script.requests) == steps + 1


def test_three_empty_replies_in_a_row_give_the_fallback_answer(server, thread, model):
    script = model.script("", " \n", call("echo", text="a"), "", Reply(reasoning="Hmm."), " ")

    events = server.stream(thread, "plain", script.prompt, stream_mode=ALL_MODES)

    assert ending({"messages": server.messages(thread)}) == ("Nothing came to mind.", "empty_replies")
    assert [message["type"] for message in server.messages(thread)] == ["human", "ai", "tool", "ai"]
    assert shown(events) == stored(server, thread)


def test_answer_cut_off_by_the_providers_limit_says_so(server, thread, model):
    script = model.script(Reply("It began", finish_reason="length"))

    assert ending(server.wait(thread, "plain", script.prompt)) == ("It began", "max_tokens")


def test_final_answer_is_checked_against_its_schema_and_asked_for_again(server, thread, model):
    script = model.script("Five stars!", '{"score": 9}', '```json\n{"score": 4}\n```')

    assert server.wait(thread, "judge", script.prompt)["structured_response"] == {"score": 4}
    assert '"maximum": 5' in text_of(script.requests[0]["messages"][0])
    assert "score: 9 is greater than the maximum of 5" in text_of(script.requests[2]["messages"][-1])

    script.add(Call("echo", "{"), "no", "no", "no")
    values = server.wait(thread, "judge", "And this one?")
    assert (ending(values)[1], values.get("structured_response")) == ("invalid_output", None)


@pytest.mark.parametrize("mode", ["messages-tuple", "updates"])
def test_tokens_are_counted_per_step_run_and_thread(server, thread, model, mode):
    first = Reply(calls=[call("echo", text="a")], usage=(100, 10))
    script = model.script(first, Reply("Done.", usage=(200, 20)), Reply("Again.", usage=(300, 30)))

    runs = []
    for message in (script.prompt, "More"):
        runs.append(server.create_run(thread, "plain", message, stream_mode=[mode]))
        server.get(f"{runs[-1]}/join")

    replies = [message for message in server.messages(thread) if message["type"] == "ai"]
    assert [reply["usage_metadata"]["total_tokens"] for reply in replies] == [110, 220, 330]
    assert [server.get(run)["usage"]["input_tokens"] for run in runs] == [300, 300]
    assert server.get(f"/threads/{thread}")["usage"]["total_tokens"] == 660
