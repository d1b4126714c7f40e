"""What a provider refuses: a reply, an attachment, or anything else in a transcript."""

import pytest

from agent.reading import ALL_MODES, custom, ending, error_text, shown, stored
from support.model import Failure, Reply, call

OURS = "I can't answer that: the model or its provider refused."


def refusing(word, refusal):
    return lambda body: refusal if word in str(body["messages"]) else "Fine."


def picture(text, data):
    image = {"type": "image", "mimeType": "image/png", "data": data}
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": text}, image]}]}


@pytest.mark.parametrize(
    ("agent", "step", "words"),
    [
        ("plain", Reply("Half of", [call("touch", name="refused")], finish_reason="content_filter"), OURS),
        ("plain", Reply(calls=[call("touch", name="refused")], refusal="I won't."), "I won't."),
        ("unstreamed", Reply(calls=[call("touch", name="refused")], refusal="I won't."), "I won't."),
        ("backed", Failure(400, "The response was filtered", code="content_filter"), OURS),
    ],
)
def test_refused_reply_ends_the_turn_and_its_calls_do_not_run(server, thread, model, agent, step, words):
    script = model.script(step)

    events = server.stream(thread, agent, script.prompt, stream_mode=ALL_MODES)

    assert ending({"messages": server.messages(thread)}) == (words, "refused")
    assert custom(events, "agent_stopped") == [{"type": "agent_stopped", "reason": "refused"}]
    assert shown(events) == stored(server, thread)
    assert len(script.requests) == 1 and not (server.folder / "refused").exists()


def test_refused_attachment_is_left_out_from_then_on_and_others_stay(server, thread, model):
    script = model.script(then=refusing("QkFE", Failure(400, "You uploaded an unsupported image.")))
    server.wait(thread, "plain", picture(script.prompt, "R09PRA=="))

    events = server.stream(thread, "plain", picture("And this?", "QkFE"), stream_mode=ALL_MODES)
    assert ending(server.wait(thread, "plain", "Well?")) == ("Fine.", "answered")

    assert [event["what"] for event in custom(events, "content_left_out")] == ["attachments"]
    assert len(script.requests) == 5
    first, second = script.requests[-1]["messages"][1:4:2]
    assert first["content"][1]["image_url"] == {"url": "data:image/png;base64,R09PRA=="}
    assert second["content"].startswith("And this?\n[An attachment is left out")
    assert server.messages(thread)[2]["content"][1]["data"] == "QkFE"


def test_fallback_model_gets_its_chance_at_an_attachment(server, thread, model):
    blind = Failure(500, "image input is not supported")
    script = model.script(then=lambda body: blind if body["model"] == "main" else "A cat.")

    assert ending(server.wait(thread, "backed", picture(script.prompt, "Q0FU"))) == ("A cat.", "answered")
    assert "Q0FU" in str(script.requests[-1])


@pytest.mark.parametrize("refusal", [Failure(400, "No."), Reply(finish_reason="content_filter")])
def test_message_after_one_that_is_always_refused_works(server, thread, model, refusal):
    script = model.script(then=refusing("poison", refusal))
    server.wait(thread, "plain", script.prompt)
    server.stream(thread, "plain", "Some poison")

    assert ending(server.wait(thread, "plain", "Something else")) == ("Fine.", "answered")
    assert script.prompt in str(script.requests[-1])


def test_thread_whose_accepted_past_is_now_refused_goes_on_without_it(server, thread, model):
    script = model.script("Some poison.", then=refusing("poison", Failure(400, "No.")))
    server.wait(thread, "plain", script.prompt)
    assert "No." in error_text(server.stream(thread, "plain", "Well?"))

    events = server.stream(thread, "plain", f"{script.prompt} again", stream_mode=ALL_MODES)

    assert [event["what"] for event in custom(events, "content_left_out")] == ["earlier_turns"]
    assert [message["content"] for message in server.messages(thread)][1::3] == ["Some poison.", "Fine."]


def test_refused_reasoning_is_dropped_once_and_for_good(server, thread, model):
    invalid = Failure(400, "Invalid `signature` in `thinking` block.")
    script = model.script(Reply("Hello.", reasoning="Stale."), then=refusing("Stale.", invalid))

    answers = [ending(server.wait(thread, "plain", text))[0] for text in (script.prompt, "And?", "More?")]

    assert answers == ["Hello.", "Fine.", "Fine."] and len(script.requests) == 4


@pytest.mark.parametrize("rejections", [2, 3])
def test_rejections_that_pass_by_themselves_leave_nothing_out(server, thread, model, rejections):
    passing = [Failure(400, "Something went wrong.")] * rejections
    script = model.script(call("refund"), *passing, then="Fine.")
    server.wait(thread, "plain", script.prompt)
    server.resume(thread, {"type": "approve"})
    result = server.messages(thread)[-1]["content"]

    events = server.stream(thread, "plain", f"{script.prompt} again", stream_mode=ALL_MODES)

    assert custom(events, "content_left_out") == []
    assert [m["content"] for m in script.requests[-1]["messages"] if m["role"] == "tool"] == [result]
    assert shown(events) == {server.messages(thread)[-1]["id"]: "Fine."}
    server.wait(thread, "plain", "And now?")
    assert result in str(script.requests[-1])


def test_model_knows_that_a_call_ran_though_its_result_is_left_out(server, thread, model):
    def strict(body):
        is_bad = any(m["role"] == "tool" and "poison" in m["content"] for m in body["messages"])
        return Failure(400, "No.") if is_bad else "Fine."

    script = model.script(call("echo", text="poison"), then=strict)
    server.stream(thread, "plain", script.prompt)

    assert ending(server.wait(thread, "plain", "Well?")) == ("Fine.", "answered")
    assert "This call ran and succeeded" in str(script.requests[-2])  # The last is the whole request again.


def test_earlier_turns_come_back_once_they_are_accepted_and_their_calls_are_named(server, thread, model):
    mended = []

    def no_results(body):
        return Failure(400, "No.") if not mended and "tool_call_id" in str(body) else "Fine."

    script = model.script(call("echo", text="receipt"), then=no_results)
    server.stream(thread, "plain", script.prompt)
    for _ in range(2):
        assert ending(server.wait(thread, "plain", script.prompt)) == ("Fine.", "answered")
    assert "echo (1 succeeded)" in str(script.requests[-1]) and "receipt" not in str(script.requests[-1])

    mended.append(True)
    for _ in range(2):
        server.wait(thread, "plain", script.prompt)
        assert "receipt" in str(script.requests[-1]) and "left out" not in str(script.requests[-1])


@pytest.mark.parametrize("agent", ["plain", "distilled"])
def test_server_that_takes_no_reasoning_back_needs_no_setting(server, thread, model, agent):
    refusal = Failure(400, "property 'reasoning_content' is unsupported")
    script = model.script(
        Reply(calls=[call("echo", text="a")], reasoning="Hm."), then=refusing("reasoning_content", refusal)
    )

    assert ending(server.wait(thread, agent, script.prompt)) == ("Fine.", "answered")
