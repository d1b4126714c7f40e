"""What a reader has scrolled, selected or opened stays so while an answer streams."""

import json
import random

import pytest

from console.driver import expect
from support.model import Hold, Reply

pytestmark = pytest.mark.optin

LONG = "\n\n".join(f"Paragraph {number}." for number in range(40))
GAP = "node => node.scrollHeight - node.scrollTop - node.clientHeight"
MARKDOWN = """# Plan

1. Call `a*b*c` or files__read_file
   - *nested*

2. Run:
   ```sh
   make
     # kept **as is**
   ```

* * *

见https://example.com/a。然后 __bold__ [this](https://example.com/a_(b))

| item | price |
|---|--:|
| a \\| b | 48 |

> quoted
"""


def streaming(console, model, start, rest, reasoning=""):
    """Shows `start`. Returns a function that streams the rest, and waits until it is stored."""
    hold = Hold(after=len(start.split()))
    script = model.script(Reply(f"{start}{rest}\n\nThe end.", reasoning=reasoning, hold=hold))
    console.open()
    console.begin(script.prompt, "plain")
    expect(console.page.locator(".markdown:not(.unparsed)")).to_contain_text(start.split()[-1])

    def finish():
        hold.release()
        expect(console.answers).to_contain_text("The end.")
        expect(console.button("Stop")).to_be_hidden()

    return finish


def frames(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def test_a_small_scroll_stays_and_the_end_is_one_click_away(console, model, page):
    finish = streaming(console, model, LONG, f"\n\n{LONG}")
    area = page.get_by_role("region", name="Conversation")
    expect(page.get_by_text("Paragraph 39.")).to_be_in_viewport()
    area.hover()
    page.mouse.wheel(0, -15)
    page.wait_for_function(f"({GAP})(document.querySelector('.scroller')) >= 14")
    top = area.evaluate("node => node.scrollTop")
    finish()
    assert area.evaluate("node => node.scrollTop") == pytest.approx(top, abs=1)
    console.click("Jump to the end")
    expect(page.get_by_text("The end.", exact=True)).to_be_in_viewport()


def test_the_end_is_followed_while_nobody_scrolls(console, model, page):
    streaming(console, model, LONG, f"\n\n{LONG}")()
    expect(page.get_by_text("The end.", exact=True)).to_be_in_viewport()
    expect(console.button("Jump to the end")).to_be_hidden()


def test_a_selection_an_open_reasoning_and_a_scrolled_table_stay(console, model, page):
    table = f"|a|b|\n|-|-|\n|{'w' * 200}|1|\n\nPick these words and"
    finish = streaming(console, model, table, " **more** of them.", reasoning="Let me think")
    console.answers.locator(".scroll").evaluate("node => node.scrollLeft = 90")
    # Pressed before the words come and let go after, as a slow click is.
    page.get_by_text("Reasoning").hover()
    page.mouse.down()
    page.get_by_text("Pick these").evaluate(
        "({ firstChild: text }) => getSelection().setBaseAndExtent(text, 5, text, 16)"
    )
    finish()
    assert page.evaluate("getSelection().toString()") == "these words"
    assert console.answers.locator(".scroll").evaluate("node => node.scrollLeft") == 90
    page.mouse.up()
    expect(page.get_by_text("Let me think")).to_be_visible()


def test_back_and_a_reload_return_to_the_place_that_was_being_read(console, server, model, page):
    thread = server.thread()
    script = model.script(LONG, LONG.replace("Paragraph", "**Line**"))
    for text in (script.prompt, "More"):
        server.wait(thread, "plain", text)
    console.open(f"chat/{thread}")
    expect(page.locator(".unparsed")).to_have_count(0)
    expect(page.get_by_text("Line 39.")).to_be_in_viewport()
    line = page.get_by_text("Line 7.", exact=True)
    line.evaluate("node => node.scrollIntoView()")
    frames(page)
    before = line.bounding_box()["y"]
    console.go("Inbox")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(line).to_be_in_viewport()
        frames(page)
        assert line.bounding_box()["y"] == pytest.approx(before, abs=1)


def test_markdown_has_lists_tables_and_code(console, model):
    console.open()
    console.begin(model.script(MARKDOWN).prompt)
    answer = console.answers
    expect(answer.locator("blockquote")).to_have_text("quoted")
    assert answer.locator("ol pre").text_content() == "make\n  # kept **as is**"
    expect(answer.get_by_role("heading")).to_have_text("Plan")
    expect(answer.locator("ol > li > p")).to_have_text(["Call a*b*c or files__read_file", "Run:"])
    expect(answer.locator("ol ul em")).to_have_text("nested")
    expect(answer.locator("hr")).to_have_count(1)
    expect(answer.locator("strong")).to_have_text("bold")
    targets = [link.get_attribute("href") for link in answer.get_by_role("link").all()]
    assert targets == ["https://example.com/a", "https://example.com/a_(b)"]
    expect(answer.locator("td")).to_have_text(["a | b", "48"])


def test_a_text_parsed_as_it_grows_is_the_same_as_parsed_whole_and_its_start_is_not_sent_again(console):
    page, dice = console.open(), random.Random(1)
    # The first piece ends among the blocks, and the listing is longer than two. Both the words and the
    # listing are cheap to parse, since the server gives up on a text that takes it long.
    long = (
        "word " * 3900 + f"\n\n{MARKDOWN * 5}".replace("\n", "\r\n") + "```\n" + f"{'x' * 99}\n" * 450 + "```"
    )
    cases = [(MARKDOWN * 2, sorted(dice.sample(range(len(MARKDOWN) * 2), 60))), (long, [])]
    cases.append(("[a][1]\n\nb\n\nc\n\nd\n\n[1]: https://example.com", [14, 30]))
    grow = """async ([text, cuts]) => {
        const { MarkdownText } = await import("./console/lib/markdown-text.js");
        const { post } = await import("./console/lib/api.js");
        const parse = async (text) => (await post("markdown", { texts: [text] }))[0];
        const source = new MarkdownText();
        let piece;
        for (const cut of [...cuts, text.length]) {
            source.text = text.slice(0, cut);
            while (!source.isParsed) source.take((piece = source.nextPiece()), await parse(piece.text));
        }
        return JSON.stringify([source.blocks, (await parse(text)).map(({ tokens }) => tokens), piece.from]);
    }"""
    for text, cuts in cases:
        grown, whole, last_sent_from = json.loads(page.evaluate(grow, [text, cuts]))
        assert grown == whole
        assert last_sent_from > len(MARKDOWN) or "[1]:" in text


def test_an_answer_is_plain_text_until_the_server_can_parse_it(console, model, page):
    page.route("**/markdown", lambda route: route.fulfill(status=429), times=1)
    console.open()
    console.begin(model.script("**Bold**").prompt)
    expect(console.answers).to_have_text("**Bold**")
    expect(console.answers.locator("strong")).to_have_text("Bold")
