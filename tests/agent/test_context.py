"""What the model is sent, and what the thread keeps."""

import json
import random

import pytest

from agent.reading import ALL_MODES, custom, ending, error_text, note, shown, stored
from support.model import Call, Failure, Hold, Reply, call, count_tokens, text_of, tool_names
from support.server import read_events, until


def history(script, turns, words=60):
    messages = [{"role": "user", "content": script.prompt}]
    for turn in range(turns):
        messages += [
            {"role": "assistant", "content": f"Answer {turn}. " + "word " * words},
            {"role": "user", "content": f"Question {turn}?"},
        ]
    return {"messages": messages}


def test_long_thread_is_summarized_for_the_model_and_kept_whole(server, thread, model):
    script = model.script(then="word " * 150)
    script.summarize = lambda _: f"Summary number {len(script.summaries)}."

    events = []
    for question in [script.prompt, *(f"Question {turn}?" for turn in range(9))]:
        events += server.stream(thread, "small", question, stream_mode=ALL_MODES)

    assert max(map(count_tokens, script.requests + script.summaries)) <= 1500
    sent = [text_of(message) for message in script.requests[-1]["messages"]]
    assert (sent[0], sent[1], sent[-1]) == ("Be careful.", script.prompt, "Question 8?")
    assert sent[2].endswith(f"Summary number {len(script.summaries)}.")
    assert 2 <= len(script.summaries) <= 4
    assert "Summary number 1." in str(script.summaries[1])
    assert all(f"Question {turn}?" in f"{script.summaries}{sent}" for turn in range(9))
    assert [message["type"] for message in server.messages(thread)] == ["human", "ai"] * 10
    assert all("messages" in event.data["model"] for event in events if event.name == "updates")
    assert shown(events) == stored(server, thread)


def test_long_turn_keeps_its_question_and_its_newest_results(server, thread, model):
    steps = [[call("echo", text=f"{n}{side} ", times=200) for side in "ab"] for n in range(5)]
    script = model.script("Hello.", *steps, call("echo", text="huge ", times=1500), "Done.")
    server.wait(thread, "small", script.prompt)

    values = server.wait(thread, "small", "The real question")

    assert max(map(count_tokens, script.requests + script.summaries)) <= 1500
    assert all("The real question" in str(body) for body in script.requests[1:])
    newest = script.requests[-1]["messages"][-1]
    assert newest["role"] == "tool" and "cut to fit" in newest["content"]
    assert values["messages"][-2]["content"] == "huge " * 1500


def test_huge_imported_thread_costs_few_summaries_and_survives_their_failure(server, thread, model):
    script = model.script("Done.")
    script.summarize = Failure(500)

    values = server.wait(thread, "small", history(script, 300))

    assert ending(values) == ("Done.", "answered") and len(values["messages"]) == 602
    assert len(script.summaries) == 4
    assert max(map(count_tokens, script.requests + script.summaries)) <= 1500


def test_overflow_leads_to_a_shorter_request_and_the_thread_remembers(server, thread, model):
    script = model.script("Done.", "Done again.", window=1200)

    events = server.stream(thread, "plain", history(script, 30), stream_mode=ALL_MODES)
    server.wait(thread, "plain", "More?")

    assert list(stored(server, thread).values())[-2:] == ["Done.", "Done again."]
    assert len(script.overflows) == len(custom(events, "context_overflow")) == 1


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "Your input is too large.", code="context_length_exceeded"),
        Failure(400, "This model's maximum context length is 4096 tokens."),
        Failure(400, "prompt is too long: 9000 tokens > 4096 maximum"),
        Failure(500, "the request exceeds the available context size"),
        Failure(413, "Request Entity Too Large"),
    ],
    ids=lambda failure: failure.message[:20],
)
def test_other_wordings_of_an_overflow_shorten_the_request_too(server, thread, model, failure):
    script = model.script(failure, "Done.")

    assert ending(server.wait(thread, "plain", history(script, 20))) == ("Done.", "answered")
    assert count_tokens(script.requests[1]) < count_tokens(script.requests[0]) * 0.7


def test_request_that_can_never_fit_fails_with_what_to_change(server, model):
    tiny_window = model.script(window=50)

    assert "list fewer tools" in error_text(server.stream(server.thread(), "plain", tiny_window.prompt))
    assert "context_tokens is 256" in error_text(server.stream(server.thread(), "cramped", "Hello"))


def test_the_estimate_allows_for_what_a_chat_template_says_about_tools(server, thread, model):
    script = model.script("Done.")

    answer = server.wait(thread, "plain", script.prompt)["messages"][-1]

    schemas = len(json.dumps(script.requests[0]["tools"])) // 3
    assert note(answer)["sent"]["tokens"] > schemas + 150


def test_dynamic_prompt_is_cut_before_the_conversation_is(server, thread, model):
    script = model.script(then="Done.")

    server.wait(thread, "analyst", history(script, 5))

    [request] = script.requests
    system = text_of(request["messages"][0])
    assert system.startswith("Be careful.\n\nAs of message 11: table_0(id)") and "cut to fit" in system
    assert (len(request["messages"]), script.summaries) == (12, [])
    assert count_tokens(request) <= 1500


def test_agent_goes_on_without_a_dynamic_prompt_that_fails(server, thread, model):
    script = model.script("Done.")

    events = server.stream(thread, "analyst", f"{script.prompt}: break", stream_mode=ALL_MODES)

    assert [event["error"] for event in custom(events, "dynamic_prompt_failed")] == ["ConnectionError"]
    assert text_of(script.requests[0]["messages"][0]) == "Be careful."


def test_agent_gets_only_the_mcp_tools_that_it_lists_and_says_which_it_has_lost(server, thread, model):
    calls = [call("notes__read_note", title="welcome"), call("notes__delete_note", title="welcome")]
    script = model.script(calls, "Done.")

    events = server.stream(thread, "librarian", script.prompt, stream_mode=ALL_MODES)

    assert tool_names(script.requests[0]) == ["notes__read_note", "read_result"]
    assert [m["status"] for m in server.messages(thread) if m["type"] == "tool"] == ["success", "error"]
    system = text_of(script.requests[0]["messages"][0])
    assert "- groceries" in system and "Tools of mail are unavailable" in system
    assert "disabled" in custom(events, "tools_unavailable")[0]["reason"]
    assert server.log.count("an agent has lost tools") == 1


def test_disordered_transcript_from_a_client_becomes_a_request_that_strict_templates_take(
    server, thread, model
):
    messages = [
        {"type": "ai", "content": "Welcome!", "response_metadata": {"threadkeep": {"sent": 7}}},
        {"type": "tool", "content": "answers nothing", "tool_call_id": "gone"},
        {"type": "human", "content": "Hello", "name": "Ann Lee"},
        {"type": "ai", "content": "", "tool_calls": [{"id": "open", "name": "touch", "args": {}}]},
        {"type": "system", "content": "Speak French."},
        {"type": "human", "content": "One"},
        {"type": "human", "content": "Two"},
    ]

    values = server.wait(thread, "plain", {"messages": messages})

    sent = model.requests[-1]["messages"]
    assert ending(values) == ("You said: One\n\nTwo", "answered")
    assert (sent[0]["content"], sent[-1]["content"]) == ("Be careful.\n\nSpeak French.", "One\n\nTwo")
    assert len(values["messages"]) > len(messages) and values["messages"][1]["content"] == "answers nothing"


def test_note_on_each_reply_is_small_and_enough_to_rebuild_the_request(server, thread, model):
    script = model.script(then="word " * 100)
    for turn in range(10):
        server.wait(thread, "analyst", f"{script.prompt}, {turn}")
    messages = server.messages(thread)
    ids = [message["id"] for message in messages]

    def resolved(value, key):
        if not isinstance(value, dict):
            return value
        earlier = note(messages[ids.index(value["same_as"])])["sent"][key]
        if "parts" not in value:
            return earlier
        return "".join(part if isinstance(part, str) else earlier[slice(*part)] for part in value["parts"])

    assert script.summaries
    for position, request in zip(range(1, len(messages), 2), script.requests, strict=True):
        sent = note(messages[position])["sent"]
        kept = [ids.index(id) for id in sent.get("pinned", [])] + list(
            range(ids.index(sent["from"]), position)
        )
        texts = [text_of(message) for message in request["messages"]]
        if "summary" in sent:
            assert texts.pop(2).endswith(resolved(sent["summary"], "summary"))
        assert texts == [resolved(sent["system"], "system"), *(messages[index]["content"] for index in kept)]
    assert max(len(json.dumps(note(message)["sent"])) for message in messages[3::2]) < 600


def test_text_streamed_before_a_cancel_is_kept_and_marked(server, thread, model):
    hold = Hold(after=2)
    script = model.script(Reply("A false start", drop=True), Reply("One two three", hold=hold), "Next.")
    run = server.create_run(thread, "plain", script.prompt, stream_mode=["messages-tuple"])
    with server.http.stream("GET", f"{run}/stream", headers={"Last-Event-ID": "-1"}) as response:
        next(e for e in read_events(response) if e.name == "messages" and e.data[0]["content"] == " two")

    server.post(f"{run}/cancel?wait=true")

    [_, kept] = server.messages(thread)
    assert (kept["content"], kept["response_metadata"]["finish_reason"]) == ("One two", "cancelled")
    assert ending(server.wait(thread, "plain", "Go on")) == ("Next.", "answered")
    assert script.requests[-1]["messages"][2] == {"role": "assistant", "content": "One two"}


@pytest.mark.parametrize("seed", range(2))
def test_after_any_mix_of_cancels_failures_and_pauses_every_stored_call_has_one_result(
    server, thread, model, seed
):
    dice = random.Random(seed)
    script = model.script()
    mishaps = ["cancel in a tool", "cancel in the model", "provider fails", "approval ignored"] * 2
    dice.shuffle(mishaps)

    for turn, mishap in enumerate(mishaps):
        hold, mark = Hold(), server.folder / f"{thread}-{turn}"
        choices = [call("echo", text="long ", times=300), call("explode"), Call("echo", '{"text": "cu', None)]
        calls = dice.sample(choices, dice.randint(1, 3))
        script.add(*{
            "cancel in a tool": [[*calls, call("hang", name=mark.name)]],
            "cancel in the model": [calls, Reply("One two", hold=hold)],
            "provider fails": [calls, Failure(400)],
            "approval ignored": [[call("refund"), *calls]],
        }[mishap])  # fmt: skip
        run = server.create_run(thread, "small", f"{script.prompt}, {turn}", stream_mode=ALL_MODES)
        if mishap.startswith("cancel"):
            until(lambda hold=hold, mark=mark: hold.arrived.is_set() or mark.exists())
            server.post(f"{run}/cancel?wait=true")
        until(lambda run=run: server.get(run)["status"] not in ("pending", "running"))

    script.add("Still here.")
    values = server.wait(thread, "small", "Are you there?")

    assert ending(values) == ("Still here.", "answered")
    made = [made["id"] for message in values["messages"] for made in message.get("tool_calls", [])]
    assert sorted(made) == sorted(m["tool_call_id"] for m in values["messages"] if m["type"] == "tool")
    assert script.summaries
