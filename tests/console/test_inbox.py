import re

import pytest

from console.driver import APPROVER, expect
from support.model import call
from support.server import until

pytestmark = pytest.mark.optin


@pytest.fixture
def start(server, model):
    """Starts a thread that makes this call. Returns a function that waits for what the model is told."""

    def starting(made):
        script = model.script(made, "Done.")
        server.create_run(server.thread(), "support", script.prompt)

        def result():
            told = until(lambda: script.requests[1:])[0]["messages"][-1]["content"]
            # The agent's prompt changes at each step, and a note of that follows.
            return told.partition("\n\n[System note")[0]

        return result

    return starting


@pytest.fixture
def ask(server):
    """Has a graph ask. Returns a function that waits for the answer that it got."""

    def asking(question, **more):
        thread = server.thread()
        server.wait(thread, "asker", {"question": question, **more})

        def answer():
            until(lambda: server.get(f"/threads/{thread}")["status"] == "idle")
            return server.get(f"/threads/{thread}")["values"]["answer"]

        return answer

    return asking


def test_an_approval_appears_by_itself_is_approved_by_keyboard_and_goes_on_record(console, start):
    page = console.open("inbox", key=APPROVER)
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    result = start(call("refund", order="A-1", amount=6))
    expect(page.get_by_role("article")).to_contain_text(re.compile(r"\d+ min \d+ s left"))
    expect(page).to_have_title("(1) Inbox · Threadkeep")
    page.get_by_role("link", name="Details").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text("approvedby approver")
    expect(page.get_by_role("article")).to_be_focused()
    assert result() == "Refunded 6 of A-1."
    page.get_by_role("link", name="History").click()
    expect(page.locator(".record summary")).to_have_text(
        re.compile(r"Run refund\? A-1 · 6approver · .*approved")
    )


def test_a_refused_edit_stays_open_and_a_good_one_runs(console, start):
    result = start(call("refund", order="A-1", amount=54))
    page = console.open("inbox")
    console.click("Edit")
    page.get_by_label("Arguments").fill('{"order": "A-1", "amount": 900}')
    console.click("Run with these arguments")
    expect(console.alert).to_have_text(
        "That wasn't accepted, so nothing was decided. amount: 900 is greater than the maximum of 500"
    )
    page.get_by_label("Arguments").fill('{"order": "A-1", "amount": 48}')
    console.click("Run with these arguments")
    assert "Refunded 48 of A-1." in result()
    expect(page.locator(".approval ins")).to_have_text("48")
    expect(page.locator(".approval del")).to_have_text("54")
    expect(page.locator(".verdict")).to_have_text("editedby adminRefunded 48 of A-1.")


def test_a_rejection_in_the_chat_tells_the_model_why(console, model):
    script = model.script(call("refund", order="A-1", amount=6), "Understood.")
    page = console.open()
    console.begin(script.prompt)
    console.click("Reject")
    page.get_by_label("Reason").fill("Refunded already")
    console.click("Reject the call")
    expect(console.answers).to_have_text("Understood.")
    expect(page.locator(".call summary")).to_contain_text("rejected")
    assert "Refunded already" in script.requests[1]["messages"][-1]["content"]


def test_whoever_comes_second_is_told_who_decided(console, server, start):
    start(call("refund", order="A-1", amount=6))
    page = console.open("inbox", key=APPROVER)
    expect(console.button("Approve")).to_be_visible()
    [approval] = server.get("/approvals")

    def decide_first(route):
        server.resume(approval["thread_id"], {"type": "reject"})
        route.continue_()

    page.route("**/resume", decide_first)
    console.click("Approve")
    expect(console.alert).to_contain_text("already decided by admin")


def test_an_unknown_outcome_is_settled_with_its_result(console, start):
    result = start(call("shop__die"))
    page = console.open("inbox")
    expect(page.get_by_role("article", name="Outcome unknown")).to_contain_text("Did shop__die happen?")
    console.click("It happened")
    page.get_by_label("The result").fill("It went through.")
    console.click("Send as the result")
    assert "It went through." in result()


def test_a_running_tools_question_gets_a_form(console, start):
    result = start(call("shop__wrap"))
    page = console.open("inbox")
    expect(page.get_by_role("article")).to_contain_text("How should it be wrapped?")
    console.click("Answer")
    page.get_by_label("Colour").fill("green")
    page.get_by_label("Sheets").fill("2")
    page.get_by_label("Ribbon").select_option(label="No")
    console.click("Send the answer")
    assert result() == "colour='green' sheets=2 ribbon=False"


@pytest.mark.parametrize(("as_json", "expected"), [(False, "42"), (True, 42)])
def test_a_question_without_a_schema_takes_text_or_json(console, ask, as_json, expected):
    answer = ask("How many?")
    page = console.open("inbox")
    console.click("Answer")
    page.get_by_label("Answer").fill("42")
    page.get_by_label("Send as JSON").set_checked(as_json)
    console.click("Send the answer")
    assert answer() == expected


def test_a_yes_or_no_question_takes_one_click(console, ask):
    answer = ask({"publish": "draft 3"}, schema={"type": "boolean"})
    console.open("inbox")
    console.click("No")
    assert answer() is False


def test_each_call_of_a_batch_gets_its_own_decision(console, ask):
    actions = [{"name": "send", "args": {"to": 1}}, {"name": "wipe", "args": {}}]
    reviews = [{"allowed_decisions": ["approve", "reject"]}] * 2
    answer = ask({"action_requests": actions, "review_configs": reviews})
    page = console.open("inbox")
    console.click("Decide each")
    page.get_by_label("wipe").select_option(label="Reject")
    console.click("Send the decisions")
    assert answer() == {"decisions": [{"type": "approve"}, {"type": "reject"}]}


def test_a_held_enter_opens_a_form_and_does_not_send_it(console, ask):
    answer = ask("Pay?", schema={"properties": {"amount": {"type": "integer", "default": 900}}})
    page = console.open("inbox")
    console.button("Answer").focus()
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    page.keyboard.press("Control+A")
    page.keyboard.type("5\n")
    assert answer() == {"amount": 5}


def test_words_that_are_decided_on_cannot_be_reordered_or_hidden(console, server, model, ask):
    said, shown = "Pay \u202e001\u202c\U000e0041 👩\u200d💻", "Pay \\u202e001\\u202c\\udb40\\udc41 👩\u200d💻"
    ask(said)
    ask({"type": "mcp_elicitation", "server": "shop", "message": said})
    script = model.script(call("refund", order="A-1", amount=6), prompt=said)
    server.wait(server.thread(), "support", script.prompt)
    page = console.open("inbox")
    expect(page.locator(".asked, .lead-up dd")).to_have_text([shown] * 3)
    page.get_by_role("link", name="Details").last.click()
    expect(page.locator(".conversation .asked")).to_have_text(shown)
