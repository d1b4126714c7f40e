"""Each request extends the one before, so that a provider's cache and signatures stay valid."""

from itertools import pairwise

from langchain_core.messages import AIMessage, HumanMessage

from agent.reading import ALL_MODES, ending
from support.model import call, text_of
from threadkeep.agent import additions


def test_nothing_that_was_sent_changes_later_and_the_thread_shows_no_prompt(server, thread, model):
    script = model.script(
        call("echo", text="long ", times=2000),
        [call("explode") for _ in range(3)],
        call("refund"),
        "",
        *[call("echo", text=text) for text in "abc"],
        "Enough.",
        call("echo", text="d"),
        "Done.",
    )

    events = server.stream(thread, "watchful", script.prompt, stream_mode=[*ALL_MODES, "values", "debug"])
    assert ending(server.resume(thread, {"type": "approve"}).json()) == ("Enough.", "max_steps")
    assert ending(server.wait(thread, "watchful", "Go on")) == ("Done.", "answered")

    del script.requests[3]  # Its empty reply isn't kept, so its last message is not yet fixed.
    for earlier, later in pairwise(script.requests):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
    told = [text_of(body["messages"][-1]) for body in script.requests]
    assert "+Messages so far: 3" in told[1] and "House rule 7 " not in told[1]
    assert ["explode has failed 3 times" in text for text in told[1:4]] == [False, True, False]
    assert "last reply was empty" in told[3] and "no more tools" in told[6]
    assert "confidential" not in f"{events}{server.post(f'/threads/{thread}/history')}"


def test_model_hears_once_of_each_change_and_not_of_a_dynamic_prompt_that_fails():
    transcript = [HumanMessage("Hello")]

    def step(added):
        record = {"threadkeep": {"added": added.encrypted()}}
        transcript.append(AIMessage("Hm.", id=str(len(transcript)), response_metadata=record))
        return added.note

    def told(dynamic, *outages):
        return step(additions.Earlier.of(transcript).extended(dynamic, outages, []))

    step(additions.Addition.anew(additions.Opening(dynamic="Monday"), []))

    assert told("Monday") == ""
    assert "Tuesday" in told("Tuesday") and told("Tuesday") == ""
    assert "Mail is down" in told(None, "Mail is down.") and told("Tuesday", "Mail is down.") == ""
    assert "available again" in told("Tuesday")
    assert "again as it stands" in told("Monday")


def test_thread_with_a_record_from_elsewhere_begins_anew(server, thread, model):
    script = model.script("Done.")
    foreign = {"type": "ai", "content": "Hi", "response_metadata": {"threadkeep": {"added": "gAAAAé"}}}
    messages = [{"type": "human", "content": script.prompt}, foreign, {"type": "human", "content": "More"}]

    assert ending(server.wait(thread, "watchful", {"messages": messages})) == ("Done.", "answered")
    assert text_of(script.requests[0]["messages"][0]).endswith("Messages so far: 3")


def test_read_result_does_not_take_an_agent_past_openais_limit_on_tools(server, thread, model):
    script = model.script("Done.")
    server.wait(thread, "full", script.prompt)
    assert len(script.requests[0]["tools"]) == 128
