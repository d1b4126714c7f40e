import re

import pytest

from console.driver import VISITOR, Console, expect
from support.model import Reply

pytestmark = pytest.mark.optin


@pytest.fixture
def spend(server):
    """A function that records a call of 1,000 tokens. No real call can be made on an earlier day."""
    server.sql("DELETE FROM model_calls")

    def record(user, usd, days_ago=0, agent="support", users=1):
        server.sql(
            """
            INSERT INTO model_calls
            SELECT gen_random_uuid(), gen_random_uuid(), 1, gen_random_uuid(), replace(%s, '#', n::text), %s,
                'small', 900, 100, 1000, 0, %s, false, now() - %s * interval '24 hours'
            FROM generate_series(1, %s) AS n
            """,
            [user, agent, usd, days_ago, users],
        )

    return record


def expect_costs(page, costs):
    expect(page.get_by_role("rowheader")).to_have_text(list(costs))
    expect(page.locator("[data-label=Cost]")).to_have_text(list(costs.values()))


def test_spend_is_shown_by_user_agent_and_day_and_narrows_to_one_user(console, spend):
    spend("ann", 2)
    spend("ann", 1.5, days_ago=2, agent="desk")
    spend("<b>bob</b>", 0.004, days_ago=10)
    page = console.open("usage")
    expect_costs(page, {"ann": "$3.50", "<b>bob</b>": "$0.004"})
    heights = [bar.bounding_box()["height"] for bar in page.locator("rect.series-0").all()]
    assert heights[0] / heights[1] == pytest.approx(1.5 / 2, abs=0.01)
    console.click("Day")
    expect(page.locator("[data-label=Cost]")).to_have_text(["$2.00", "$1.50", "$0.004"])
    console.click("User")
    console.click("ann")
    expect_costs(page, {"support": "$2.00", "desk": "$1.50"})
    page.keyboard.press("Enter")
    expect_costs(page, {"ann": "$3.50", "<b>bob</b>": "$0.004"})
    page.get_by_label("Period").select_option("7")
    expect_costs(page, {"ann": "$3.50"})


def test_an_unknown_price_is_never_shown_as_zero(console, server, model, spend):
    server.wait(server.thread(), "support", model.script(Reply("Hi.", usage=(1200, 34))).prompt)
    page = console.open("usage")
    expect_costs(page, {"admin": "unknown"})
    expect(page.get_by_role("slider", name="Tokens")).to_be_visible()
    expect(page.get_by_role("definition")).to_have_text(["unknown", "1", "1,200", "34"])
    spend("admin", 1)
    console.click("Cost")
    expect_costs(page, {"admin": "$1.00 + unknown"})
    expect(page.locator("rect.unknown")).to_have_count(1)
    expect(page.get_by_text("The price of 1 call is unknown.")).to_be_visible()


def test_the_keyboard_reads_each_day_and_a_thousand_users_stay_light(console, spend):
    spend("user #", 0.01, days_ago=1, users=1000)
    spend("ann", 5, days_ago=1)
    page = console.open("usage")
    expect(page.locator(".chart li").last).to_have_text("996 more$9.96")
    chart = page.get_by_role("slider", name="Cost for each day")
    chart.press("ArrowLeft")
    expect(chart).to_have_attribute("aria-valuetext", re.compile(r": \$15\.00, ann \$5\.00, user 1 "))
    expect(page.get_by_role("rowheader")).to_have_count(50)
    page.get_by_label("Find a user").fill("USER 999")
    expect_costs(page, {"user 999": "$0.01"})


def test_on_a_phone_a_user_sees_their_own_spend_and_taps_a_day(browser, server, spend):
    spend("visitor", 3, days_ago=29)
    spend("visitor", 1)
    spend("ann", 7)
    with browser.new_context(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True) as phone:
        console = Console(phone.new_page(), server)
        page = console.open("usage", key=VISITOR)
        expect_costs(page, {"visitor": "$4.00"})
        page.get_by_role("slider").tap(position={"x": 2, "y": 50})
        expect(page.locator(".chart li")).to_have_text(["visitor$3.00"])
        assert page.get_by_role("main").evaluate("main => main.scrollWidth <= main.clientWidth")
        assert not console.trespasses
