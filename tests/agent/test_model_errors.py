"""A provider that fails."""

import time

import pytest

from agent.reading import ALL_MODES, custom, ending, error_text, shown, stored
from support.model import Failure, Hold, Reply, call


def test_errors_are_retried_with_backoff_and_no_sooner_than_retry_after(server, thread, model):
    times = []

    def timed(step):
        return lambda _: times.append(time.monotonic()) or step

    limited = Failure(429, headers={"Retry-After": "0.3"})
    script = model.script(Failure(500), Failure(503), timed(limited), timed("Done."))

    events = server.stream(thread, "plain", script.prompt, stream_mode=ALL_MODES)

    first, second, third = (retry["delay"] for retry in custom(events, "model_retry"))
    assert first < second < third == 0.3
    assert times[1] - times[0] >= 0.3
    assert list(stored(server, thread).values()) == ["Done."]


@pytest.mark.parametrize("how", ["drop", "cut"])
def test_text_streamed_before_a_retry_is_taken_back(server, thread, model, how):
    script = model.script(Reply("A false start", **{how: True}), "The real answer.")

    events = server.stream(thread, "plain", script.prompt, stream_mode=ALL_MODES)

    assert " false" in [event.data[0]["content"] for event in events if event.name == "messages"]
    assert shown(events) == stored(server, thread)
    assert list(shown(events).values()) == ["The real answer."]


@pytest.mark.parametrize(
    ("failure", "tries"), [(Failure(500), 2), (Failure(429, headers={"Retry-After": "3600"}), 1)]
)
def test_fallback_model_takes_over_for_the_rest_of_the_turn(server, thread, model, failure, tries):
    script = model.script(*[failure] * tries, call("echo", text="a"), "Done.", "Back again.")

    events = server.stream(thread, "backed", script.prompt, stream_mode=ALL_MODES)
    server.wait(thread, "backed", "And now?")

    assert [body["model"] for body in script.requests] == ["main"] * tries + ["spare", "spare", "main"]
    assert [event["model"] for event in custom(events, "model_fallback")] == ["spare"]


def test_run_fails_once_retries_are_spent_and_the_next_message_works(server, thread, model):
    script = model.script(*[Failure(500, "out of memory")] * 4, "Better now.")

    assert "out of memory" in error_text(server.stream(thread, "plain", script.prompt))
    assert ending(server.wait(thread, "plain", "Again?")) == ("Better now.", "answered")


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (401, "Incorrect API key: {key}", "rejected the API key. Check api_key"),
        (400, "Your credit balance is too low to access the API", "has no credit left"),
        (402, "Insufficient Balance", "has no credit left"),
        (404, "The model `main` does not exist", "Check the model's name and base_url"),
        (400, "Invalid model: main", "Check the model's name and base_url"),
        (400, "Bad header: Bearer {key}", "Bad header: Bearer ***"),
    ],
)
def test_wrong_key_or_name_fails_at_once_says_so_and_never_shows_the_key(
    server, thread, model, status, said, advice
):
    key = server.env["MODEL_KEY"]
    script = model.script(then=Failure(status, said.format(key=key)))

    events = server.stream(thread, "plain", script.prompt, stream_mode=[*ALL_MODES, "debug"])

    assert 'Model "main"' in error_text(events) and advice in error_text(events)
    assert len(script.requests) == 1
    kept = [server.get(f"/threads/{thread}{part}") for part in ("", "/state", "/runs")]
    assert key not in f"{events}{kept}{server.log}"


@pytest.mark.parametrize("words_sent", [0, 1])
def test_model_that_falls_silent_times_out(server, thread, model, words_sent):
    script = model.script(Reply("One two", hold=Hold(after=words_sent)))

    events = server.stream(thread, "impatient", script.prompt, stream_mode=ALL_MODES)

    assert "did not answer in time" in error_text(events)
    assert shown(events) == {}


def test_caller_cannot_change_the_model_its_key_or_the_policies(server, thread, model):
    script = model.script(call("refund"))
    wishes = {
        "model": "other",
        "base_url": f"{model.url}/elsewhere",
        "api_key": "theirs",
        "policies": {"refund": {"approval": "never"}},
    }

    server.wait(thread, "plain", script.prompt, config={"configurable": wishes})

    assert script.requests[0]["model"] == "main"
    assert script.headers[0]["authorization"] == f"Bearer {server.env['MODEL_KEY']}"
    assert server.get(f"/threads/{thread}")["status"] == "interrupted"
