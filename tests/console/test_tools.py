import pytest

from console.driver import VISITOR, expect
from support.model import call

pytestmark = pytest.mark.optin


def test_a_failing_tool_stands_out_in_the_heat_map(console, server, model):
    script = model.script([call("track_parcel", order="A-1"), call("echo", text="x")], "Done.")
    server.wait(server.thread(), "support", script.prompt)
    page = console.open("tools")
    failing, sound = (page.get_by_role("row").filter(has_text=name) for name in ("track_parcel", "echo"))
    expect(failing.get_by_role("img", name=": 0% of")).to_have_class("cell level-3")
    expect(sound.locator("[data-label=Success]")).to_have_text("100%")
    expect(sound.get_by_role("img", name="Mean latency")).to_be_visible()


def test_an_mcp_server_shows_its_stderr_and_can_be_restarted(console, server):
    card = console.open("tools").get_by_role("article", name="shop")
    expect(card.locator(".badge")).to_have_text("ready")
    [before] = server.get("/mcp-servers")
    card.get_by_text("stderr, the last").click()
    card.get_by_role("button", name="Restart").click()
    console.page.get_by_role("dialog").get_by_role("button", name="Restart").click()
    expect(card).to_contain_text(f"{before['restarts'] + 1} restart")
    expect(card.locator("details[open] pre")).to_contain_text("<b>open</b> for business")


def test_without_the_role_the_view_says_what_is_missing(console):
    page = console.open("tools", key=VISITOR)
    expect(page.get_by_role("heading", name="For admins")).to_have_count(2)
