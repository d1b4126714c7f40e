"""A message is sent once, and an answer is for the approval that was read."""

import re

import pytest

from console.driver import expect
from support.model import Failure, Hold, Reply, call
from support.server import until

pytestmark = pytest.mark.optin


def lose_the_reply(route):
    route.fetch()
    route.abort()


@pytest.mark.parametrize("reload", [False, True], ids=["at once", "after a reload"])
def test_a_message_whose_reply_was_lost_is_sent_again_and_runs_once(console, server, model, reload):
    script = model.script("One", "Two", "Three")
    page = console.open()
    page.get_by_role("combobox").select_option(label="support")
    page.route("**/runs", lose_the_reply, times=1)
    console.say(script.prompt)
    expect(console.alert).to_contain_text("may have arrived")
    if reload:
        page.reload()
    page.get_by_label("Step through").check()
    page.get_by_label("Message").press("End")
    page.keyboard.type(" \n")
    expect(console.answers).to_have_text(["One"])

    # In an open thread, the page sees for itself.
    page.route("**/runs", lose_the_reply, times=1)
    console.say("More")
    expect(page.get_by_text("The message did arrive.")).to_be_visible()
    expect(page.get_by_label("Message")).to_have_value("")
    expect(console.answers).to_have_text(["One", "Two"])

    console.say("More")
    expect(console.answers).to_have_text(["One", "Two", "Three"])
    [thread] = server.post("/threads/search")
    assert len(server.get(f"/threads/{thread['thread_id']}/runs")) == 3


def test_an_answer_from_a_stale_card_is_refused(console, server, model):
    page = console.open()
    console.begin(model.script(call("refund", order="A-1", amount=6)).prompt)

    thread = console.thread

    def ask_again_first(route):
        # A new entry for the same interrupt, as when an answer's run is cancelled before it starts.
        server.sql("UPDATE approvals SET approval_id = DEFAULT WHERE thread_id = %s", [thread])
        route.continue_()

    page.route("**/resume", ask_again_first)
    with page.expect_response("**/resume") as sent:
        console.click("Approve")
    assert (sent.value.status, len(server.get("/approvals"))) == (409, 1)


def test_a_queued_message_warns_that_it_cancels_a_coming_approval_and_can_be_taken_back(console, model):
    hold = Hold()
    page = console.open()
    console.begin(
        model.script(Reply("One moment", [call("refund", order="A-1", amount=6)], hold=hold)).prompt
    )
    expect(console.answers).to_have_text("One")
    page.get_by_label("Message").fill("Any news?")
    expect(page.locator(".composer")).to_contain_text("can cancel that request")
    console.click("Send")
    expect(page.locator(".queued")).to_contain_text("can cancel that request")
    expect(page.get_by_label("Message")).to_have_value("")
    console.click("Take back")
    expect(page.get_by_label("Message")).to_have_value("Any news?")
    hold.release()
    expect(console.button("Approve")).to_be_visible()
    expect(page.get_by_text("A new message cancels the open request.")).to_be_visible()


def test_a_message_that_began_before_it_was_taken_back_is_not_offered_again(console, model):
    hold = Hold()
    script = model.script(Reply("One moment", hold=hold), Reply("No news", hold=Hold(after=0)))
    page = console.open()
    console.begin(script.prompt)
    expect(console.answers).to_have_text("One")
    console.say("Any news?")
    expect(page.get_by_label("Message")).to_have_value("")

    def let_it_begin_first(route):
        hold.release()
        until(lambda: script.requests[1:])
        route.continue_()

    page.route("**/cancel*", let_it_begin_first)
    console.click("Take back")
    expect(page.get_by_label("Message")).to_be_focused()
    expect(console.button("Continue")).to_be_visible()
    expect(page.get_by_role("article", name="User")).to_have_text([script.prompt, "Any news?"])
    assert page.get_by_label("Message").input_value() == ""


def held(console, model, *then):
    """Has "Any news?" wait behind a refund."""
    script = model.script()
    script.add(call("refund", order=script.prompt, amount=6), *then)
    page = console.open()
    console.begin(script.prompt, "desk")
    expect(page.get_by_text("A new message waits for the decision.")).to_be_visible()
    console.say("Any news?")
    expect(page.get_by_role("article", name="User").last).to_have_text("Any news?Queued")
    expect(page.get_by_label("Message")).to_have_value("")
    return page


def test_a_message_waits_behind_an_approval_and_both_answers_stream(console, model):
    first, second = Hold(), Hold()
    page = held(console, model, Reply("Paid out", hold=first), Reply("No news", hold=second))
    page.reload()
    expect(page.get_by_role("article", name="Approval")).to_have_count(1)
    console.click("Approve")
    expect(console.answers).to_have_text(["Paid"])
    first.release()
    expect(console.answers).to_have_text(["Paid out", "No"])
    second.release()
    expect(console.answers).to_have_text(["Paid out", "No news"])
    expect(page.get_by_role("article", name="User").last).to_have_text("Any news?")


def test_a_waiting_message_is_taken_back_and_the_approval_stays(console, model):
    page = held(console, model, "Paid")
    console.click("Take back")
    expect(page.get_by_label("Message")).to_have_value("Any news?")
    expect(page.get_by_role("article", name="User")).to_have_count(1)
    expect(page.get_by_text("Stopped.")).to_have_count(0)
    console.click("Approve")
    expect(console.answers).to_have_text(["Paid"])


def test_the_failure_of_a_message_that_waited_is_shown(console, model):
    page = held(console, model, "Paid", Failure(401))
    console.click("Approve")
    expect(page.get_by_text("The run failed.")).to_be_visible()


def test_a_repeat_is_warned_of_once_and_the_history_shows_what_ran(console, server, model):
    order = model.script().prompt
    first, second = server.thread(), server.thread()
    server.wait(first, "desk", model.script(call("refund", order=order, amount=6), "Done.").prompt)
    edited = {"name": "refund", "args": {"order": order, "amount": 5}}
    server.resume(first, {"type": "edit", "edited_action": edited}).raise_for_status()
    server.wait(second, "desk", model.script(call("refund", order=order, amount=6)).prompt)

    page = console.open("inbox")
    expect(page.get_by_role("article").get_by_text("has already run with the same order")).to_have_count(1)
    expect(page.get_by_role("article").get_by_role("button")).to_have_text(
        ["Approve", "Edit", "Reject", "Respond"]
    )
    page.get_by_role("link", name="History").click()
    decided = page.locator("details", has_text="edited")
    decided.locator("summary").click()
    expect(decided).to_contain_text(
        re.compile(f"Arguments that ran.*amount5What the call returned.*Refunded 5 of {order}", re.S)
    )
