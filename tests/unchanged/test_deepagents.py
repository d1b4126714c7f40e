"""`deepagents`, which is downloaded for the run, under policies."""

import pytest

from desk.driver import APPROVE, Case, clerk, new_order
from support.model import ScriptedModel, call, text_of
from support.server import until
from unchanged.hosting import FINANCE, files, guarded, paid_for

pytestmark = [pytest.mark.optin, pytest.mark.timeout(900)]

DEEP = """
    from deepagents import create_deep_agent
    from shapes import model
    from till import TOOLS

    helper = {"name": "cashier", "description": "Pays.", "system_prompt": "Pay.", "tools": TOOLS}
    graph = create_deep_agent(model, TOOLS, system_prompt="Be brief.", subagents=[helper])
"""


def manager(body):
    """Hands each part after "delegate:" to a subagent of its own."""
    last = body["messages"][-1]
    _, is_delegated, parts = text_of(last).partition("delegate:")
    if last["role"] == "user" and is_delegated:
        return [call("task", description=part, subagent_type="cashier") for part in parts.split(";")]
    return clerk(body)


@pytest.fixture(scope="module")
def server(serve_module, with_deepagents):
    with ScriptedModel(manager) as model:
        env = {**with_deepagents, "TEST_MODEL_URL": model.url, "THREADKEEP_LEASE": "1s"}
        yield serve_module({**files({"deep": guarded("./deep.py:graph", FINANCE)}), "deep.py": DEEP}, env=env)


@pytest.mark.parametrize("first", [500, 600])
@pytest.mark.parametrize(("start", "between"), [("", ", "), ("delegate:", ", "), ("delegate:", ";")])
def test_of_three_calls_one_is_free_one_approved_and_one_rejected(server, start, between, first):
    case, decisions = Case(server, "deep"), {500: APPROVE, 600: {"type": "reject"}}
    case.run(start + between.join(f"refund A {amount}" for amount in (10, 500, 600)))
    for amount in (first, 1100 - first):
        [question] = [one for one in case.questions if one["value"]["args"]["amount"] == amount]
        case.answer(decisions[amount], question=question)
    assert (case.paid, case.messages[-1]["content"], case.questions) == ([10, 500], "Done.", [])


def test_after_a_crash_a_subagent_goes_on_and_only_its_lost_call_is_in_doubt(server):
    cases = {start: (Case(server, "deep"), new_order(), f"stuck{new_order()}") for start in ("", "delegate:")}
    runs = []
    for start, (case, done, stuck) in cases.items():
        case.run(f"{start}refund {done} 1, refund {stuck} 500")
        body = {"assistant_id": "deep", "command": {"resume": APPROVE}}
        runs.append(case.post("/runs", body, "fay").json()["run_id"])
        until(lambda stuck=stuck: paid_for(server, stuck), what="the payment")
    server.kill()
    server.start()

    for run, (case, done, stuck) in zip(runs, cases.values(), strict=True):
        case.get(f"/runs/{run}/join")
        assert (case.question["value"]["type"], case.question["value"]["name"]) == (
            "outcome_unknown",
            "refund",
        )
        assert case.answer({"type": "skip"})["messages"][-1]["content"] == "Done."
        assert paid_for(server, done, stuck) == [1, 500]
