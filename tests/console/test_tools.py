import re

import pytest

from console.driver import VISITOR, expect
from support.model import call

pytestmark = pytest.mark.optin


def tool(page, name):
    return page.get_by_role("rowgroup").filter(has=page.get_by_role("rowheader", name=name, exact=True))


def test_a_failing_tool_stands_out_in_the_heat_map(console, server, model):
    script = model.script([call("track_parcel", order="A-1"), call("echo", text="x")], "Done.")
    server.wait(server.thread(), "support", script.prompt)
    page = console.open("tools")
    failing, sound = (page.get_by_role("row").filter(has_text=name) for name in ("track_parcel", "echo"))
    expect(failing.get_by_role("img", name=": 0% of")).to_have_class("cell level-3")
    expect(sound.locator("[data-label=Success]")).to_have_text("100%")
    expect(sound.get_by_role("img", name="Mean latency")).to_be_visible()
    expect(tool(page, "track_parcel")).to_contain_text(
        "Last error, just now: ValueError: The carrier doesn't know A-1."
    )
    expect(tool(page, "echo")).not_to_contain_text("Last error")


def test_a_call_that_was_lost_counts_as_one_failure(console, server, model):
    def counted():
        found = [one for one in server.get("/tool-stats") if one["tool"] == "shop__die"]
        return sum(one["calls"] for one in found)

    thread, before = server.thread(), counted()
    paused = server.wait(thread, "support", model.script(call("shop__die"), "Sorry.").prompt)
    assert paused["__interrupt__"][0]["value"]["type"] == "outcome_unknown"
    lost = tool(console.open("tools"), "shop__die")
    expect(lost.locator("[data-label=Success]")).to_have_text("0%")
    expect(lost.locator("[data-label=Mean]")).to_have_text("unknown")
    expect(lost).to_contain_text(re.compile(r"calls? lost.*never reported back"))
    assert server.resume(thread, {"type": "skip"}).is_success
    assert counted() == before + 1


def test_an_mcp_server_shows_its_stderr_and_can_be_restarted(console, server):
    card = console.open("tools").get_by_role("article", name="shop")
    expect(card.locator(".badge")).to_have_text("ready")
    [before] = server.get("/mcp-servers")
    card.get_by_text("stderr, the last").click()
    card.get_by_role("button", name="Restart").click()
    console.page.get_by_role("dialog").get_by_role("button", name="Restart").click()
    expect(card).to_contain_text(f"{before['restarts'] + 1} restart")
    expect(card.get_by_role("button", name="Restart")).to_be_focused()
    expect(card.locator("details[open] pre")).to_contain_text("<b>open</b> for business")


def test_without_the_role_the_view_says_what_is_missing(console):
    page = console.open("tools", key=VISITOR)
    expect(page.get_by_role("heading", name="For admins")).to_have_count(2)
