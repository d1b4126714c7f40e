"""The inbox as an approvals desk uses it: for other people's threads, many at a time, and on a phone."""

import csv
import re
import time
import uuid
from pathlib import Path

import jwt
import pytest

from console.driver import ADMIN, APPROVER, FINANCE, VISITOR, expect
from support.model import Reply, call
from support.server import run_body, until

pytestmark = pytest.mark.optin

PLACES = """() => [...document.querySelectorAll(".approval")].map((one) => one.getBoundingClientRect().top)"""


@pytest.fixture
def refund(server, model, console):
    """The visitor asks for refunds, one after the other. Returns the pending approval."""

    def asking(*amounts, order=None):
        calls = [call("refund", order=order or uuid.uuid4().hex, amount=amount) for amount in amounts]
        steps = [Reply("I will refund the lamp.", [one]) for one in calls]
        script = model.script(*steps, "Done.", prompt=f"My lamp is broken {uuid.uuid4().hex}")
        headers = {"x-api-key": VISITOR}
        thread = server.http.post("/threads", json={}, headers=headers).json()["thread_id"]
        server.http.post(
            f"/threads/{thread}/runs/wait", json=run_body("till", script.prompt), headers=headers
        )
        [approval] = server.get("/approvals", thread_id=thread)
        return approval

    return asking


def decide(server, approval, decision):
    path, body = f"/threads/{approval['thread_id']}/resume", {"resume": decision}
    server.http.post(path, json=body, headers={"x-api-key": FINANCE}).raise_for_status()


def status_of(server, approval):
    return server.get(f"/approvals/{approval['approval_id']}")["status"]


def centre_of(control):
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_no_card_moves_when_others_are_decided_or_arrive_or_the_connection_drops(phone, server, refund):
    first, second = refund(200), refund(300)
    page = phone.open("inbox", key=FINANCE)
    cards = page.get_by_role("article")
    expect(cards).to_have_count(2)
    before = page.evaluate(PLACES)

    args = {"order": "a long new name " * 20, "amount": 150}
    decide(server, first, {"type": "edit", "edited_action": {"name": "refund", "args": args}})
    refund(400)
    expect(cards.first).to_contain_text("Refunded 150")
    expect(cards).to_have_count(3)
    page.context.set_offline(True)
    expect(page.get_by_text("Trying again")).to_be_visible()

    assert page.evaluate(PLACES)[:2] == before
    page.context.set_offline(False)
    cards.nth(1).get_by_role("button", name="Approve").tap()
    until(lambda: status_of(server, second) == "decided")


def test_a_card_that_moved_under_a_finger_takes_no_decision(phone, server, refund):
    approval = refund(200)
    page = phone.open("inbox", key=FINANCE)
    approve = phone.button("Approve")
    expect(approve).to_be_enabled()
    x, y = centre_of(approve)
    screen = page.context.new_cdp_session(page)

    screen.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    page.locator(".approval").evaluate("(card) => (card.style.marginTop = '8px')")
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    expect(phone.alert).to_contain_text("nothing was decided")
    assert status_of(server, approval) == "pending"
    approve.tap()
    until(lambda: status_of(server, approval) == "decided")


def test_an_approver_sees_what_led_to_a_request_and_then_what_came_of_it(console, refund):
    approval = refund(200, order="L-7")
    page = console.open("inbox", key=FINANCE)
    expect(page.get_by_label("What led to this")).to_contain_text(re.compile("visitorMy lamp.*AgentI will"))
    expect(page.get_by_label("Why this asks")).to_have_text(
        "Approval is needed when amount is above 100. The agent gave 200."
    )

    page.goto(f"{console.url}#/chat/{approval['thread_id']}")
    expect(page.get_by_role("region", name="Conversation")).to_contain_text("Agent calls refund")
    console.click("Approve")

    expect(page.locator("pre")).to_have_text("Refunded 200 of L-7.")
    page.reload()
    expect(page.locator("pre")).to_have_text("Refunded 200 of L-7.")
    expect(page.get_by_text("only while this waited")).to_be_visible()


def test_a_link_opens_one_approval_after_sign_in_and_decides_nothing(phone, server, refund):
    approval, _ = refund(200), refund(300)
    page = phone.page
    page.goto(f"{phone.url}/#/approvals/{approval['approval_id']}")
    phone.sign_in(FINANCE)
    expect(page.get_by_role("article")).to_contain_text("200")
    expect(phone.button("Approve")).to_be_enabled()
    page.keyboard.press("Enter")
    assert status_of(server, approval) == "pending"

    decide(server, approval, {"type": "reject", "message": "Too late."})
    page.reload()
    expect(page.locator(".verdict")).to_have_text("rejectedby fayToo late.")
    page.goto(f"{phone.url}#/approvals/{approval['approval_id'] + 1000}")
    expect(page.get_by_text("isn't open to fay")).to_be_visible()


@pytest.mark.parametrize(("key", "who"), [(VISITOR, "visitorno role"), (ADMIN, "adminadmin")])
def test_whoever_may_not_decide_gets_no_buttons_and_is_told_who_can(console, refund, key, who):
    approval = refund(200)
    page = console.open("inbox", key=key)
    expect(page.locator(".caller")).to_have_text(who)
    for place in ("inbox", f"chat/{approval['thread_id']}"):
        page.goto(f"{console.url}#/{place}")
        card = page.get_by_role("article", name="Approval")
        expect(card).to_contain_text('Anyone with the role "finance" can decide this, except visitor')
        expect(card.get_by_role("button")).to_have_count(0)


def test_a_total_and_an_earlier_call_are_given_as_reasons(console, server, refund):
    decide(server, refund(600, 500, order="T-1"), {"type": "approve"})
    page = console.open("inbox", key=FINANCE)
    expect(page.get_by_label("Why this asks").get_by_role("listitem")).to_have_text(
        [
            re.compile(r"refund has already run with the same order, on .*\d"),
            re.compile(r"to 1100, above the limit of 900\. The total so far is 600\."),
            re.compile("The agent gave 500"),
        ]
    )


def test_an_edit_that_the_check_refuses_is_red_and_leads_to_the_new_request(console, refund):
    refund(200)
    page = console.open("inbox", key=FINANCE)
    console.click("Edit")
    page.get_by_label("Arguments").fill('{"order": "A-1", "amount": 13}')
    console.click("Run with these arguments")
    expect(page.locator(".verdict .badge.bad")).to_have_text("edit refused")
    expect(page.locator(".good")).to_have_count(0)
    page.get_by_role("link", name="Details").first.click()
    page.get_by_role("link", name="took its place").click()
    expect(page.get_by_label("Why this asks")).to_contain_text("13 is unlucky")
    expect(console.button("Approve")).to_be_visible()


def test_waiting_and_history_are_paged_searched_filtered_and_exported(console, server):
    threads = [server.thread() for _ in range(27)]
    for number, thread in enumerate(threads):
        server.wait(thread, "asker", {"question": f"Parcel {number}?"})
    page = console.open("inbox", key=APPROVER)
    asked = page.locator(".approval .asked")
    expect(asked).to_have_text([f"Parcel {number}?" for number in range(25)])
    console.click("Next page")
    expect(asked).to_have_text(["Parcel 25?", "Parcel 26?"])
    server.resume(threads[0], "Sent.")
    page.reload()
    expect(asked).to_have_text(["Parcel 25?", "Parcel 26?"])
    expect(page.get_by_text("26 waiting")).to_be_visible()
    console.click("Previous page")
    expect(asked.first).to_have_text("Parcel 1?")
    page.get_by_role("searchbox").fill("parcel 26")
    expect(asked).to_have_text(["Parcel 26?"])

    page.get_by_role("link", name="History").click()
    expect(page.get_by_text("27 records")).to_be_visible()
    server.wait(server.thread(), "asker", {"question": "Late?"})
    console.click("Show 1 new")
    expect(page.locator(".record").first).to_contain_text("Late?")
    page.get_by_text("Filters").click()
    page.get_by_label("Decided by").fill("admin")
    expect(page.locator(".record")).to_have_count(1)
    with page.expect_download() as saved:
        console.click("Export as CSV")
    [row] = csv.DictReader(Path(saved.value.path()).read_text("utf-8-sig").splitlines())
    assert (row["asked"], row["decision"]) == ("Parcel 0?", "Sent.")


def test_the_thread_list_is_paged_searched_and_filtered_and_keeps_its_place(console, server):
    server.wait(server.thread(), "asker", {"question": "Where is the zebra?"})
    for number in range(55):
        server.thread(metadata={"title": f"Case {number}"})
    page = console.open()
    threads = page.get_by_role("navigation", name="Threads")
    titles = threads.locator(".title")
    titles.get_by_text("Case 10", exact=True).click()
    expect(page.get_by_role("heading", name="Case 10")).to_be_visible()
    expect(titles.get_by_text("Case 10", exact=True)).to_be_in_viewport()
    console.click("Older threads")
    expect(titles).to_have_count(6)
    threads.get_by_role("searchbox").fill("ZEBRA")
    expect(titles).to_have_count(1)
    threads.get_by_text("Filters").click()
    threads.get_by_label("Filter by status").select_option(label="failed")
    expect(threads).to_contain_text("No threads match")


def test_the_next_user_gets_no_drafts(console):
    page = console.open()
    page.get_by_label("Message").fill("Between us")
    console.click("Sign out")
    console.sign_in(VISITOR)
    expect(page.get_by_label("Message")).to_have_value("")
    assert "Between us" not in page.evaluate("JSON.stringify(sessionStorage)")


def token(seconds):
    claims = {"sub": "fay", "roles": ["finance"], "exp": time.time() + seconds}
    return jwt.encode(claims, "secret-of-the-tokens-for-these-tests")


def expire(page):
    """In place of waiting for a token's last second."""
    name = "threadkeep.key /agents/"
    page.evaluate("([name, token]) => sessionStorage.setItem(name, token)", [name, token(-3600)])


def test_an_expired_token_leads_to_sign_in_and_back_to_a_half_written_answer(console, server, refund):
    approval = refund(200)
    page = console.open("inbox?q=refund", key=token(3600))
    console.click("Reject")
    page.get_by_label("Reason").fill("No receipt")
    expect(console.button("Reject the call")).to_be_enabled()

    def with_an_expired_token(route):
        old = token(-3600)
        route.continue_(headers={**route.request.headers, "x-api-key": old, "authorization": f"Bearer {old}"})

    page.route("**/resume", with_an_expired_token, times=1)
    console.click("Reject the call")
    expect(page.get_by_text("Your sign-in has expired")).to_be_visible()
    expect(page.get_by_label("Reason")).to_be_hidden()
    console.sign_in("mistyped")
    expect(page.get_by_text("didn't accept that key")).to_be_visible()
    console.sign_in(token(3600))

    expect(page.get_by_label("Reason")).to_have_value("No receipt")
    expect(console.alert).to_contain_text("nothing was decided")
    assert status_of(server, approval) == "pending"
    console.click("Reject the call")
    expect(page.locator(".verdict")).to_contain_text("No receipt")


def test_someone_else_who_signs_in_after_an_expiry_gets_a_fresh_page(console):
    page = console.open(key=token(3600))
    page.get_by_label("Message").fill("Between us")
    expire(page)
    console.sign_in(VISITOR)
    expect(page.locator(".caller")).to_contain_text("visitor")
    expect(page.get_by_label("Message")).to_have_value("")


def test_patch_keeps_focus_selection_scroll_and_open_state_through_any_order(console):
    trial = """async () => {
        const { h, patch } = await import("./console/lib/dom.js");
        const list = document.body.appendChild(h("div"));
        const create = (id) => h("details", { id, open: 1 }, h("input"), h("pre", null, "x\\n".repeat(99)));
        patch(list, [..."abc"], String, create);
        const [box, long] = [list.querySelector("#b input"), list.querySelector("#a pre")];
        box.value = "typed", box.focus(), box.setSelectionRange(1, 3), (long.scrollTop = 40);
        return ["cba", "bdac", "acb", "ba"].map((order) => {
            patch(list, [...order], String, create);
            const ids = [...list.children].map((one) => one.id).join("");
            return [ids === order, document.activeElement === box, box.selectionEnd, long.scrollTop];
        });
    }"""
    assert console.open("inbox").evaluate(trial) == [[True, True, 3, 40]] * 4
