"""The record of who approved what: its results, its life after the thread, and its export."""

import csv
import io
import json

import pytest

from desk.driver import APPROVE, Case, as_user, new_order
from support.server import until


def edit(order, amount):
    return {"type": "edit", "edited_action": {"name": "refund", "args": {"order": order, "amount": amount}}}


def test_the_approver_sees_what_came_of_each_call_that_she_decided(server, case):
    case.run("refund A 500, refund B 600, refund crash 700")
    asked = {one["value"]["args"]["order"]: one for one in case.questions}
    for order, decision in [("A", edit("A", 200)), ("B", {"type": "reject"}), ("crash", APPROVE)]:
        case.answer(decision, question=asked[order])

    def result(order, user="fay"):
        return server.http.get(f"/approvals/{asked[order]['approval_id']}", headers=as_user(user))

    paid, rejected, failed = (result(order).json()["result"] for order in asked_in_order(asked))
    assert (paid["outcome"], paid["args"]) == ("ok", {"order": "A", "amount": 200})
    assert paid["content"].endswith("paid 200.0 for A")
    assert (rejected["outcome"], rejected["args"], failed["outcome"]) == ("rejected", None, "failed")
    assert result("A", "bea").status_code == 404


def asked_in_order(asked):
    return sorted(asked, key=lambda order: asked[order]["value"]["args"]["amount"])


def test_decisions_outlive_their_thread_until_their_time_or_an_admin_erases_them(server, case):
    case.run("refund A 500")
    case.answer(APPROVE)
    case.run("refund B 600")
    [decided, _] = case.entries()
    path = f"/approvals/{decided['approval_id']}"
    assert server.http.delete(path, headers=as_user("root")).status_code == 409

    case.delete()

    [kept] = case.entries(user="fay")
    assert (
        kept == {**decided, "kept_until": kept["kept_until"]} and kept["kept_until"] > decided["decided_at"]
    )
    assert (kept["decided_by"], kept["result"]["args"]["amount"]) == ("fay", 500)
    server.http.post("/threads", json={"thread_id": case.id}, headers=as_user("bea")).raise_for_status()
    assert case.entries(user="bea") == []
    for user, status in [("ann", 404), ("fay", 403)]:
        assert server.http.delete(path, headers=as_user(user)).status_code == status
        assert server.http.delete(f"/approvals?thread_id={case.id}", headers=as_user(user)).status_code == 403
    assert server.http.delete("/approvals", headers=as_user("root")).status_code == 422
    assert server.http.delete(path, headers=as_user("root")).status_code == 204
    assert case.entries() == []


def test_an_admin_erases_what_is_kept_of_one_user_and_the_rest_expires(server):
    cases = [Case(server, owner=owner) for owner in ("gus", "gus", "bea")]
    for case in cases:
        case.run("refund A 500")
        case.answer(APPROVE)
    for case in cases[1:]:
        case.delete()

    erased = server.http.delete("/approvals?requested_by=gus", headers=as_user("root")).json()

    assert (erased, [len(case.entries()) for case in cases]) == ({"erased": 1}, [1, 0, 1])
    server.sql("UPDATE approvals SET kept_until = now() WHERE deleted_thread_id = %s", [cases[2].id])
    until(lambda: not cases[2].entries())


def test_a_thread_that_is_deleted_under_a_call_leaves_its_start_on_the_record(server, case):
    order = f"stuck{new_order()}"
    case.run(f"refund {order} 500")
    case.post("/runs", {"assistant_id": "desk", "command": {"resume": APPROVE}}, "fay").raise_for_status()
    case.wait_for_payment()
    case.delete()
    (server.folder / f"{order}.open").touch()
    assert case.entries()[0]["result"]["outcome"] == "started"


@pytest.mark.parametrize("text", ["=cmd|' /C calc'!A0", " @SUM(A1)", '-1;=2,"3"\r\n见\0'])
def test_in_an_export_a_users_text_stays_text(server, case, text):
    case.run("refund A 500")
    case.answer({"type": "respond", "message": text})

    def export(form, user="fay"):
        params = {"thread_id": case.id, "format": form}
        return server.http.get("/approvals/export", params=params, headers=as_user(user)).content

    [row] = csv.DictReader(io.StringIO(export("csv").decode("utf-8-sig"), newline=""))
    assert row["result"] == "'" + text.replace("\0", "\ufffd")
    assert (row["tool"], json.loads(row["asked"])["amount"], row["decided_by"]) == ("refund", 500, "fay")
    assert [json.loads(line) for line in export("jsonl").splitlines()] == case.entries()
    assert export("jsonl", "bea") == b""


def test_an_export_has_every_entry_however_many(server, case):
    case.run("refund A 500")
    case.answer({"type": "reject"})
    server.sql(
        """
        INSERT INTO approvals
            (thread_id, interrupt_id, run_id, graph_id, task_id, value, live, not_requester, status)
        SELECT %s, n::text, gen_random_uuid(), 'desk', '', to_json(n), false, false, 'withdrawn'
        FROM generate_series(1, 1200) AS n
        """,
        [case.id],
    )
    export = server.http.get(f"/approvals/export?thread_id={case.id}", headers=as_user("ann"))
    assert [row[10] for row in csv.reader(io.StringIO(export.text))][2:] == [str(n) for n in range(1, 1201)]


def test_the_inbox_is_searched_by_text_and_time_in_either_order(server):
    order, cases = f'Größe"{new_order()}%', [Case(server) for _ in range(2)]
    for case in cases:
        case.run(f"refund {order} 500")

    def found(**params):
        reply = server.http.get("/approvals", params=params, headers=as_user("fay"))
        return [entry["thread_id"] for entry in reply.json()]

    assert found(q=order.replace("G", "g"), order="oldest") == [case.id for case in cases]
    assert found(q=order) == [case.id for case in cases[::-1]]
    assert found(q=order, since=cases[1].question["created_at"]) == [cases[1].id]
    assert found(q=order, until=cases[1].question["created_at"]) == [cases[0].id]
    assert found(q=order.replace("o", "_")) == []
