import re

import pytest

from console.driver import expect
from support.model import Reply, call

pytestmark = pytest.mark.optin


def test_the_timeline_shows_time_tokens_changes_and_what_the_model_was_sent(console, server, model):
    script = model.script(call("look_up_order", order="A-1"), Reply("It came to 54.", usage=(1200, 34)))
    thread = server.thread()
    server.wait(thread, "support", script.prompt)
    page = console.open(f"inspector/{thread}")
    expect(console.steps.locator("strong")).to_have_text(["input", "model", "tools", "model"])
    expect(console.steps.last).to_contain_text(re.compile(r"1,234 tokens · [\d.]+ m?s"))
    expect(page.locator(".change")).to_have_text(["messages[3] addedaiIt came to 54."])

    console.click("Sent to the model")
    sent = script.requests[1]["messages"]
    expect(page.locator(".turn .badge")).to_have_text(["system", "human", "ai", "tool", "note", "may call"])
    shown = page.locator(".turn p").all_text_contents()
    assert shown[:2] == [sent[0]["content"], sent[1]["content"]]
    assert shown[3] in sent[3]["content"] and shown[4] in sent[-1]["content"]
    assert shown[5].split(", ") == [tool["function"]["name"] for tool in script.requests[1]["tools"]]

    console.steps.last.press("ArrowUp")
    expect(page.get_by_role("heading", name="Step 2: tools")).to_be_visible()


def test_a_run_can_be_stepped_through_with_the_current_node_marked(console):
    page = console.open()
    page.get_by_label("Step through").check()
    console.begin('{"total": 3}', agent="counter")
    expect(page.locator(".node.current")).to_have_text("add_one")
    console.click("Step")
    expect(page.locator(".node.current")).to_have_text("double")
    expect(page.locator(".change .side")).to_have_text(["3", "4"])
    expect(page.get_by_text("Paused before double.")).to_be_visible()
    console.click("Continue")
    expect(page.locator(".node.current")).to_have_text("end")
    expect(page.locator(".change .side")).to_have_text(["8", "-8"])


@pytest.mark.parametrize(
    ("update", "how", "node", "total"),
    [('{"total": 50}', "Run to the end", "end", -100), ("", "Run one step", "negate", 8)],
)
def test_a_fork_goes_on_in_a_copy_and_leaves_the_thread_alone(console, server, update, how, node, total):
    thread = server.thread()
    server.wait(thread, "counter", {"total": 3})
    page = console.open(f"inspector/{thread}")
    console.steps.filter(has_text="add_one").click()
    console.click("Fork from here")
    page.get_by_label("Update to the state").fill(update)
    console.click(how)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Fork of")
    expect(page.locator(".change .side.after")).to_have_text(str(total))
    expect(page.locator(".node.current")).to_have_text(node)
    assert console.thread != thread
    assert server.get(f"/threads/{thread}")["values"] == {"total": -8}


def test_an_agent_goes_on_from_an_edited_tool_result(console, server, model):
    thread, script = server.thread(), model.script(call("look_up_order", order="A-1"), "A lamp.", "A sofa.")
    server.wait(thread, "support", script.prompt)
    page = console.open(f"inspector/{thread}")
    console.steps.nth(2).click()
    console.click("Fork from here")
    editor = page.get_by_label("Update to the state")
    editor.fill(editor.input_value().replace("desk lamp", "sofa"))
    console.click("Run to the end")
    expect(console.steps.locator("strong")).to_have_text(["input", "model", "tools", "state edited", "model"])
    assert [one["type"] for one in server.messages(console.thread)] == ["human", "ai", "tool", "ai"]
    assert "sofa" in script.requests[-1]["messages"][3]["content"]


def test_the_keyboard_keeps_its_place_from_step_to_step(console, server):
    thread = server.thread()
    server.wait(thread, "counter", {"total": 3}, interrupt_before="*")
    page = console.open(f"inspector/{thread}")
    expect(page.get_by_text("Paused before add_one.")).to_be_visible()
    console.button("Step").focus()
    for standing in ("Paused before double.", "Paused before negate.", "No steps are left to run."):
        page.keyboard.press("Enter")
        expect(page.get_by_text(standing)).to_be_visible()
        expect(console.button("Step")).to_be_focused()
        expect(console.button("Step")).not_to_have_attribute("aria-busy", "true")
    expect(console.button("Step")).to_be_disabled()


def test_new_steps_leave_the_chosen_one_and_its_selection_alone(console, server):
    thread = server.thread()
    server.wait(thread, "counter", {"total": 3})
    page = console.open(f"inspector/{thread}")
    console.steps.nth(1).click()
    expect(page.locator(".change .side")).to_have_text(["3", "4"])
    page.locator(".side.after p").select_text()
    console.steps.nth(1).evaluate("row => (window.row = row)")
    server.wait(thread, "counter", {"total": 5})
    expect(console.steps).to_have_count(8)
    assert page.evaluate("[getSelection().toString().trim(), row.isConnected]") == ["4", True]


def test_a_long_history_comes_in_light_pages_with_no_step_missing(console, server):
    thread, large = server.thread(), "x" * 100_000
    server.wait(thread, "pairs", {"messages": [["user", large]]}, interrupt_before="*")
    for number in range(29):
        server.post(f"/threads/{thread}/state", {"values": {"messages": [["user", f"note {number}"]]}})
    replies = []
    console.page.on("response", lambda reply: f"threads/{thread}" in reply.url and replies.append(reply))
    page = console.open(f"inspector/{thread}")
    expect(console.steps).to_have_count(25)
    expect(page.locator(".change")).to_contain_text("note 28")
    console.button("Show earlier steps").press("Enter")
    expect(console.steps).to_contain_text(["input", *(f"note {number}" for number in range(29))])
    expect(console.button("Show earlier steps")).to_be_hidden()
    expect(console.steps.first).to_be_focused()
    # The run's input, the state and the state before it. Each step's state would make thirty.
    assert sum(len(reply.body()) for reply in replies) < 3.5 * len(large)
