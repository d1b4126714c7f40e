"""What the inbox tells each caller: who they are, what they may decide, and what led to it."""

import pytest

from desk.driver import APPROVE, USERS, Case, as_user, new_order


def get(server, user, path="/approvals", **params):
    return server.http.get(path, params=params, headers=as_user(user)).raise_for_status().json()


@pytest.mark.parametrize(
    ("graph", "given", "able"),
    [("desk", "refund A 500", {"fay", "gus"}), ("asks_twice", {}, {"ann", "root"})],
)
def test_the_entry_the_filter_and_the_answer_agree_on_who_may_decide(server, graph, given, able):
    case = Case(server, graph)
    case.run(given)

    for user in USERS:
        seen = get(server, user, thread_id=case.id, include="access")
        assert any(one["may_decide"] for one in seen) == (user in able), user
        assert get(server, user, "/approvals/count", thread_id=case.id, decidable=True) == (user in able)
        if user not in able:
            assert case.try_answer(APPROVE, user).status_code in (403, 404)


def test_an_approver_reads_what_led_to_a_request_only_while_it_waits(server, case):
    case.run("Hello.")
    case.run("refund A 500")
    [entry] = get(server, "fay", thread_id=case.id, include="lead_up")
    said = [(one["role"], one["text"]) for one in entry["lead_up"]]
    assert said == [("user", "Hello."), ("assistant", "Done."), ("user", "refund A 500")]
    assert (entry["deciders"], entry["owns_thread"]) == (
        'Anyone with the role "finance" can decide this.',
        False,
    )

    case.answer(APPROVE)

    after = get(server, "fay", f"/approvals/{entry['approval_id']}", include="lead_up")
    assert (after["lead_up"], after["may_decide"], after["result"]["outcome"]) == (None, False, "ok")
    assert server.http.get(f"{case.path}/state", headers=as_user("fay")).status_code == 404


def test_what_led_to_a_request_is_looked_for_only_near_the_end_of_a_long_thread(server, case):
    filler = [["system", "Hm."]] * 200
    case.run({"messages": [["user", "Long ago."], *filler, ["user", "refund A 500, refund B 600"]]})
    entries = get(server, "fay", thread_id=case.id, include="lead_up")
    said = [[one["text"] for one in entry["lead_up"]] for entry in entries]
    assert said == [["refund A 500, refund B 600"]] * 2


def test_a_page_by_id_skips_nothing_when_earlier_entries_are_decided(server, case):
    case.run("refund A 500, refund B 600, refund C 700")
    first, second, third = sorted(one["approval_id"] for one in case.questions)

    def ids(**params):
        return [one["approval_id"] for one in get(server, "fay", thread_id=case.id, order="oldest", **params)]

    case.answer(APPROVE, question=get(server, "fay", f"/approvals/{first}"))
    assert ids(after_id=first) == [second, third]
    assert ids(before_id=third) == [second]
    assert ids(ids=[first, third], status="all") == [first, third]
    assert server.http.get(f"/approvals?after_id={2**63}", headers=as_user("fay")).status_code == 422


def test_threads_are_found_by_title_id_and_what_was_sent_but_only_ones_own(server, case):
    word, title = new_order(), new_order()
    case.run(f'Say "{word}" \\ \0 100%')
    server.http.patch(case.path, json={"metadata": {"title": title}}, headers=as_user("ann"))

    def found(q, user="ann"):
        reply = server.http.post("/threads/search", json={"q": q, "ids": [case.id]}, headers=as_user(user))
        return len(reply.raise_for_status().json())

    assert [found(q) for q in (f'"{word.upper()}" \\', title, case.id[:8], "100%")] == [1, 1, 1, 1]
    assert [found("content"), found("1%0"), found(word, "bea")] == [0, 0, 0]


def test_a_search_of_threads_looks_at_what_messages_say_and_not_at_their_roles_or_ids(server, case):
    messages = [["user", "A pair."], {"role": "user", "id": "m-4711", "content": "Hello."}]
    case.run({"messages": messages})

    def found(q):
        body = {"q": q, "ids": [case.id]}
        return server.http.post("/threads/count", json=body, headers=as_user("ann")).json()

    assert [found(q) for q in ("a pair", "hello", "user", "m-4711")] == [1, 1, 0, 0]


def test_a_refused_edit_is_on_the_record_as_having_run_nothing(server):
    case = Case(server, "strict")
    case.run(f"personal ann-{case.id} 500")
    action = {"name": "personal", "args": {"order": "another", "amount": 5}}

    case.answer({"type": "edit", "edited_action": action}, "ann")

    edited, again = case.entries()
    assert (edited["result"]["outcome"], edited["result"]["args"]) == ("asked_again", None)
    assert "no order of ann" in edited["result"]["content"]
    assert (again["status"], again["result"]) == ("pending", None)
