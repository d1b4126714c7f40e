"""The `console` fixture also fails each of these if the page requests an address from the text."""

import re

import pytest

from console.driver import expect
from support.model import Reply, call

pytestmark = pytest.mark.optin

MARKUP = "<img src=/stolen onerror=document.title=1><script>document.title=1</script><iframe src=/stolen>"
LINKS = (
    "[a](javascript:alert(1)) [b](JaVaScRiPt:alert(1)) [c](data:text/html,x) [d](/stolen) [e](//127.0.0.1/x) "
    "![f](http://127.0.0.1/pixel.png) [g](mailto:desk@example.com)"
)


def test_markup_stays_text_in_every_view(console, model):
    reply = Reply(f"{MARKUP}\n\n{LINKS}", [call("echo", text=MARKUP)], reasoning=MARKUP)
    script = model.script(reply, call("refund", order=MARKUP, amount=1), prompt=f"Hostile {MARKUP}")
    page = console.open()
    console.begin(script.prompt)

    def stays_text(place):
        expect(page.locator(place).first).to_contain_text(MARKUP)
        expect(page.locator("main").locator("img, script, iframe, [onerror]")).to_have_count(0)

    # The links come when the server has parsed the whole answer.
    expect(console.answers.get_by_role("link")).to_have_text(["[image: f]", "g"])
    for place in (".approval", ".message.human", ".message.ai", ".thought", ".call pre"):
        stays_text(place)
    targets = [link.get_attribute("href") for link in console.answers.get_by_role("link").all()]
    assert targets == ["http://127.0.0.1/pixel.png", "mailto:desk@example.com"]
    console.go("Inspector")
    stays_text(".timeline")
    stays_text(".change")
    console.click("Sent to the model")
    stays_text(".detail")
    console.go("Inbox")
    stays_text(".approval")
    page.get_by_role("link", name="History").click()
    stays_text(".call")


def test_the_browser_itself_refuses_to_make_markup_from_a_string(console):
    page = console.open()
    attempt = "() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.message; } }"
    assert "TrustedHTML" in page.evaluate(attempt)


def test_a_reviewer_sees_invisible_characters_and_every_digit(console, server, model):
    script = model.script(call("refund", order="A\u202e21\u200b", amount=-(2**53) - 1))
    server.wait(server.thread(), "support", script.prompt)
    page = console.open("inbox")
    expect(page.locator(".approval .fields dd")).to_have_text([r'"A\u202e21\u200b"', "-9007199254740993"])


@pytest.mark.parametrize(
    "question",
    [
        {"type": "tool_approval"},
        {"type": "mcp_elicitation", "url": "javascript:alert(1)", "message": {"toString": 1}},
        {"action_requests": [None], "review_configs": [{"allowed_decisions": 1}]},
    ],
)
def test_a_malformed_question_does_not_hide_the_others(console, server, question):
    for value in (question, "A plain one?"):
        server.wait(server.thread(), "asker", {"question": value})
    page = console.open("inbox")
    expect(page.get_by_role("article")).to_have_count(2)
    expect(page.locator("a[href^=javascript]")).to_have_count(0)


def test_pathological_markdown_neither_hangs_nor_overflows(console, server):
    runs = [
        ">" * 20_000,
        "- " * 10_000,
        *(f"x{bit * 20_000}" for bit in ("[", "**a ", "`", "[a](", " _a", " ")),
    ]
    text = "\n\n".join([*runs, "The end."])
    thread = server.thread(metadata={"graph_id": "support"})
    update = {"values": {"messages": [{"role": "assistant", "content": text}]}, "as_node": "model"}
    server.post(f"/threads/{thread}/state", update)
    with console.page.expect_response(
        lambda reply: reply.url.endswith("/markdown") and "The end." in reply.request.post_data
    ) as last_piece:
        console.open(f"chat/{thread}")
    assert last_piece.value.ok and last_piece.value.json()
    # The machine's speed decides whether that piece is parsed or stays plain text.
    expect(console.answers.locator(".markdown p").last).to_contain_text(re.compile(r"The end\.$"))


def test_no_view_scrolls_sideways_on_a_phone(console, server, model, page):
    wide = "w" * 400
    reply = Reply(f"{wide}\n\n|a|b|\n|-|-|\n|{wide}|1|", [call("echo", text=wide)])
    script = model.script(reply, call("refund", order=wide, amount=1))
    thread = server.thread()
    server.wait(thread, "support", f"{script.prompt} {wide}")
    page.set_viewport_size({"width": 360, "height": 700})
    console.open(f"chat/{thread}")
    too_wide = """[...document.querySelectorAll("html, main, .pane, .scroller")]
        .filter((one) => one.scrollWidth > one.clientWidth).length"""
    for view, loaded in {
        "Chat": ".call",
        "Inspector": ".change",
        "Inbox": ".page dd",
        "Tools": ".heat",
    }.items():
        console.go(view)
        expect(page.locator(loaded).first).to_be_visible()
        assert page.evaluate(too_wide) == 0, view
