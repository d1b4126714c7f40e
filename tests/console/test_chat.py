import re

import pytest

from console.driver import ADMIN, VISITOR, expect
from support.model import Failure, Hold, Reply, call

pytestmark = pytest.mark.optin


def test_a_wrong_key_is_explained_and_signing_out_forgets_the_right_one(console, page):
    page.goto(console.url)
    console.sign_in("wrong")
    expect(console.alert).to_contain_text("didn't accept that key")
    console.sign_in(ADMIN)
    expect(page.get_by_text("No threads yet.")).to_be_visible()
    console.click("Sign out")
    expect(page.get_by_label("API key or token")).to_be_visible()
    assert ADMIN not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_tool_call_shows_its_arguments_result_and_time(console, model):
    script = model.script(call("look_up_order", order="A-1"), "It came to **54**.")
    page = console.open()
    console.begin(script.prompt)
    expect(console.answers.locator("strong")).to_have_text("54")
    expect(page.locator(".call summary")).to_have_text(re.compile(r"look_up_order.*\d+ m?s.*ok"))
    page.locator(".call summary").click()
    expect(page.locator(".call dd")).to_have_text('"A-1"')
    expect(page.locator(".call pre")).to_contain_text("desk lamp")


def test_a_reload_in_mid_answer_loses_nothing_and_repeats_nothing(console, model):
    hold = Hold(after=2)
    script = model.script(Reply("First.", [call("echo", text="x")]), Reply("one two three four", hold=hold))
    page = console.open()
    console.begin(script.prompt)
    expect(console.answers).to_have_text(["First.", "one two"])
    page.get_by_label("Message").fill("half a thought")
    page.reload()
    expect(console.answers).to_have_text(["First.", "one two"])
    expect(page.get_by_label("Message")).to_have_value("half a thought")
    hold.release()
    expect(console.button("Stop")).to_be_hidden()
    expect(console.answers).to_have_text(["First.", "one two three four"])
    expect(page.get_by_role("article", name="User")).to_have_text([script.prompt])


def test_stop_keeps_the_text_so_far_and_a_queued_message_then_runs(console, model):
    script = model.script(Reply("one two three", hold=Hold(after=2)), "Next answer.")
    page = console.open()
    console.begin(script.prompt)
    expect(console.answers).to_have_text("one two")
    console.say("And then?")
    expect(page.get_by_role("article", name="User").last).to_contain_text("Queued")
    console.click("Stop")
    expect(console.answers).to_have_text(["one twoStopped in mid-answer", "Next answer."])


def test_a_reply_that_is_taken_back_disappears_while_the_run_goes_on(console, model):
    broken, good = Hold(after=2), Hold()
    script = model.script(
        Reply("false start", hold=broken, drop=True), call("echo", text="x"), Reply("Right answer", hold=good)
    )
    console.open()
    console.begin(script.prompt)
    expect(console.answers).to_have_text("false start")
    broken.release()
    expect(console.answers).to_have_text(["Right"])


def test_a_failed_run_says_why_and_can_be_tried_again(console, model):
    script = model.script(Failure(400, "no such model"), "Better now.")
    console.open()
    console.begin(script.prompt)
    expect(console.alert).to_contain_text("no such model")
    console.click("Try again")
    expect(console.answers).to_have_text("Better now.")
    expect(console.alert).to_have_count(0)


def test_another_clients_thread_is_listed_followed_and_deleted(console, server):
    thread = server.thread()
    server.wait(thread, "support", "Where is my lamp?")
    page = console.open()
    page.get_by_role("link", name="Where is my lamp?").click()
    expect(console.answers).to_have_text("You said: Where is my lamp?")
    server.wait(thread, "support", "Hello?")
    expect(console.answers.last).to_contain_text("You said: Hello?")
    console.click("Delete thread")
    console.click("Delete")
    expect(page.get_by_text("No threads yet.")).to_be_visible()


def test_someone_elses_thread_is_explained(console, server):
    page = console.open(f"chat/{server.thread()}", key=VISITOR)
    expect(page.get_by_text("It was deleted, or it belongs to someone else.")).to_be_visible()


def test_a_graph_without_messages_takes_json_and_shows_its_state(console):
    page = console.open()
    page.get_by_role("combobox").select_option(label="counter")
    console.say("three")
    expect(console.alert).to_contain_text("not valid JSON")
    console.say('{"total": 3}')
    expect(page.locator(".fields")).to_have_text("total-8")


def test_a_graph_without_a_schema_takes_json_too(console):
    page = console.open()
    console.begin('{"question": "Ready?"}', agent="asker")
    expect(page.get_by_role("article", name="Question")).to_contain_text("Ready?")


def test_the_demo_needs_no_key(page, serve):
    page.goto(serve().url)
    page.get_by_label("Message").fill("delete the groceries note")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("article", name="Agent")).to_contain_text("Deleted the note")


def test_an_answer_goes_on_after_the_connection_was_lost(console, model):
    hold = Hold(after=2)
    script = model.script(Reply("one two three", hold=hold))
    page = console.open()
    console.begin(script.prompt)
    expect(console.answers).to_have_text("one two")
    page.context.set_offline(True)
    expect(page.get_by_text("Trying again…")).to_be_visible()
    hold.release()
    page.context.set_offline(False)
    expect(page.get_by_text("Trying again…")).to_be_hidden()
    expect(console.answers).to_have_text("one two three")


def test_stop_keeps_text_and_reasoning_in_a_graph_of_ones_own(console, model, page):
    script = model.script(Reply("one two three", reasoning="Hmm", hold=Hold(after=2)), "Whole.")
    console.open()
    console.begin(script.prompt, "plain")
    expect(console.answers).to_have_text("one two")
    console.click("Stop")
    expect(console.answers).to_have_text("one twoStopped in mid-answer")
    page.reload()
    expect(page.locator(".thought p")).to_have_text("Hmm")
    console.button("Continue").press("Enter")
    expect(console.answers).to_have_text(["Whole."])
    expect(page.get_by_role("region", name="Conversation")).to_be_focused()


def test_a_graph_that_takes_messages_and_more_is_started_with_both(console):
    page = console.open()
    page.get_by_role("combobox").select_option(label="ticket")
    page.get_by_label("customer").fill("Ann")
    page.get_by_label("priority").fill("high")
    console.say("Hi")
    expect(console.alert).to_contain_text("priority takes a value of type integer")
    page.get_by_label("priority").fill("2")
    console.click("Send")
    expect(console.answers).to_have_text("Hello Ann, priority 2.")
    console.say('{"messages": [["user", "Again"]], "customer": "Bob"}')
    expect(console.answers.last).to_have_text("Hello Bob, priority 2.")


def test_replies_stored_as_pairs_show_once(console, model, page):
    hold = Hold()
    console.open()
    console.begin(model.script(Reply("one two", hold=hold)).prompt, "pairs")
    expect(console.answers).to_have_text("one")
    streamed = console.answers.element_handle()
    hold.release()
    expect(console.answers).to_have_text(["one two", "Published."])
    assert streamed.evaluate("node => node.isConnected")
    page.reload()
    expect(console.answers).to_have_text(["one two", "Published."])


def test_a_model_in_a_subgraph_streams_with_its_calls(console, model, page):
    hold = Hold()
    script = model.script(call("count_stock", item="lamp"), Reply("Seven left", hold=hold))
    console.open()
    console.begin(script.prompt, "nested")
    expect(console.answers).to_have_text("Seven")
    expect(page.locator(".call summary")).to_have_text(re.compile("count_stock.*lamp.*ok"))
    hold.release()
    expect(console.button("Stop")).to_be_hidden()
    expect(console.answers).to_have_text(["Seven left"])


def test_json_that_the_graph_rejects_comes_back_to_the_box(console):
    page = console.open()
    console.begin('{"total": "three"}', "counter")
    expect(console.alert).to_contain_text("valid integer")
    expect(page.get_by_label("Message")).to_have_value('{"total": "three"}')
    console.say('{"total": 3}')
    expect(page.locator(".fields")).to_have_text("total-8")
    expect(page.get_by_label("Message")).to_have_value("")


def test_a_step_whose_reply_was_lost_runs_once_and_step_keeps_the_focus(console, server, page):
    thread = server.thread()
    server.wait(thread, "counter", {"total": 3}, interrupt_before="*")
    console.open(f"chat/{thread}")
    expect(console.button("Step")).to_be_visible()
    page.route("**/threads/search", lambda route: route.abort())
    page.route("**/runs", lambda route: (route.fetch(), route.abort()), times=1)
    console.button("Step").press("Enter")
    expect(console.alert).to_contain_text("can't be reached")
    with page.expect_response("**/runs"):
        page.keyboard.press("Enter")
    page.unroute("**/threads/search")
    expect(page.get_by_text("Paused before double.")).to_be_visible()
    expect(console.button("Step")).to_be_focused()
    assert len(server.get(f"/threads/{thread}/runs")) == 2
