"""One approval behind every protocol: asked through any, answered through any other, once."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product
from threading import Barrier
from types import SimpleNamespace

import pytest

from desk.driver import APPROVE, Case, as_user, clerk, files, new_order, settings, with_unchanged_graphs
from doors import ag_ui_door, mcp_door
from support.model import ScriptedModel
from support.server import until

pytestmark = pytest.mark.optin
a2a_door = pytest.importorskip("doors.a2a_door")


def ask_over_rest(server, key, assistant, text):
    case = Case(server, assistant)
    case.run(text)
    return case.id, case.question["interrupt_id"]


def answer_over_rest(server, key, assistant, thread_id, interrupt_id, decision):
    body = {"resume": decision, "interrupt_id": interrupt_id}
    reply = server.http.post(f"/threads/{thread_id}/resume", json=body, headers={"x-api-key": key})
    assert reply.status_code in (200, 403, 404, 409), reply.text
    return reply.is_success


DOORS = {
    "rest": SimpleNamespace(ask=ask_over_rest, answer=answer_over_rest),
    "ag-ui": ag_ui_door,
    "mcp": mcp_door,
    "a2a": a2a_door,
}


@pytest.fixture(scope="module")
def replicas(serve_module):
    with ScriptedModel(clerk) as model:
        first = serve_module(files(with_unchanged_graphs(settings())), env={"TEST_MODEL_URL": model.url})
        yield first, serve_module(like=first)


class Refund:
    def __init__(self, replicas, door, assistant):
        self.replicas, self.assistant = replicas, assistant
        text = f"refund {new_order()} 500"
        thread, self.interrupt_id = DOORS[door].ask(replicas[0], as_user("ann")["x-api-key"], assistant, text)
        self.case = Case(replicas[0], assistant, thread=str(thread))

    def answer(self, door, user, decision, replica=1):
        key, thread = as_user(user)["x-api-key"], self.case.id
        return DOORS[door].answer(
            self.replicas[replica], key, self.assistant, thread, self.interrupt_id, decision
        )

    def outcome(self):
        """Who decided, and how often it was paid."""
        until(lambda: self.case.get()["status"] == "idle")
        [entry] = self.case.entries()
        return entry["decided_by"], len(self.case.paid)


@pytest.mark.parametrize(("asked", "answered"), list(product(DOORS, DOORS)))
def test_only_an_approver_can_answer_and_only_once(replicas, asked, answered):
    refund = Refund(replicas, asked, "desk")
    assert not refund.answer(answered, "ann", APPROVE)
    assert not refund.answer(answered, "bea", APPROVE)
    assert refund.answer(answered, "fay", APPROVE)
    assert not refund.answer(asked, "gus", APPROVE)
    assert refund.outcome() == ("fay", 1)


@pytest.mark.parametrize(("asked", "doors"), list(product(DOORS, combinations(DOORS, 2))), ids=str)
def test_of_two_answers_that_race_through_two_doors_one_is_taken(replicas, asked, doors):
    refund, start = Refund(replicas, asked, "tool_node"), Barrier(2)

    def answer(door, user, decision, replica):
        start.wait()
        return refund.answer(door, user, decision, replica)

    with ThreadPoolExecutor(2) as pool:
        taken = list(pool.map(answer, doors, ("fay", "gus"), (APPROVE, {"type": "reject"}), (0, 1)))
    assert (taken, refund.outcome()) in [([True, False], ("fay", 1)), ([False, True], ("gus", 0))]
