import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from support.core import marks, open_gate, paused, reach
from support.server import read_events, run_body, until


def statuses(server, thread):
    return [one["status"] for one in server.get("/approvals", thread_id=thread, status="all")][::-1]


@pytest.mark.parametrize("mode", ["updates", "values", "tasks"])
def test_a_client_that_has_seen_an_interrupt_can_answer_it_at_once(server, other, mode):
    for _ in range(5):
        thread, body = server.thread(), run_body("asker", {"log": []}, stream_mode=mode)
        with server.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as reply:
            next(event for event in read_events(reply) if "go on?" in str(event.data))
            assert other.resume(thread, "yes").json() == {"log": [{"answer": "yes"}]}


def test_a_paused_thread_shows_its_interrupt_everywhere(server):
    thread, interrupt_id = paused(server, question={"amount": 5})
    shown = {"id": interrupt_id, "value": {"amount": 5}}

    assert server.get(f"/threads/{thread}")["status"] == "interrupted"
    assert list(server.get(f"/threads/{thread}")["interrupts"].values()) == [[shown]]
    assert server.get(f"/threads/{thread}/state")["interrupts"] == [shown]
    [approval] = server.get("/approvals", thread_id=thread)
    assert (approval["interrupt_id"], approval["value"], approval["status"]) == (
        interrupt_id,
        {"amount": 5},
        "pending",
    )


def test_resume_streams_when_accept_asks_for_it_in_the_modes_of_the_paused_run(server):
    thread = server.thread()
    server.stream(thread, "asker", {"log": []}, stream_mode="updates")
    accept = {"Accept": "text/event-stream"}
    with server.http.stream("POST", f"/threads/{thread}/resume", json={"resume": 1}, headers=accept) as reply:
        assert [event.name for event in read_events(reply)] == ["metadata", "updates", "end"]


def test_twenty_answers_at_once_over_two_replicas_have_one_winner_fifty_times(replicas, server):
    def answer(thread, index):
        http = replicas[index % 2].http
        if index % 4 < 2:
            return http.post(f"/threads/{thread}/resume", json={"resume": index})
        return http.post(f"/threads/{thread}/runs/wait", json=run_body("asker", command={"resume": index}))

    with ThreadPoolExecutor(20) as pool:
        for _ in range(50):
            thread, _ = paused(server)
            replies = list(pool.map(answer, [thread] * 20, range(20)))
            [winner] = [index for index, reply in enumerate(replies) if reply.status_code == 200]
            losers = [
                (reply.status_code, reply.json()["decision"])
                for reply in replies
                if reply is not replies[winner]
            ]
            assert losers == [(409, winner)] * 19
            assert replies[winner].json()["log"] == [{"answer": winner}]
            assert marks(server, thread) == ["answered"]


@pytest.mark.parametrize("value", [None, False, 0, "", [], {}, 1.5, "a\0b", {"a": [None]}, 2**63], ids=repr)
def test_every_json_value_is_an_answer_and_arrives_exactly(server, value):
    for send in (
        server.resume,
        lambda thread, value: server.http.post(
            f"/threads/{thread}/runs/wait", json=run_body("asker", command={"resume": value})
        ),
    ):
        [entry] = send(paused(server)[0], value).json()["log"]
        assert (entry["answer"], type(entry["answer"])) == (value, type(value))


def test_an_answer_to_nothing_is_refused_and_not_kept_for_later(server):
    thread = server.thread()
    assert server.resume(thread, "yes").status_code == 409
    server.create_run(thread, "echo", "wait")
    later = server.create_run(thread, "asker", {"log": []})
    assert server.resume(thread, "yes").status_code == 409
    open_gate(server, thread, "think")
    assert "__interrupt__" in server.get(f"{later}/join")


def test_an_answer_for_an_earlier_question_or_checkpoint_changes_nothing(server):
    thread, first = paused(server, "twice")
    [second] = server.resume(thread, "one", interrupt_id=first).json()["__interrupt__"]
    old_checkpoint = server.get(f"/threads/{thread}/state")["parent_checkpoint_id"]

    late = server.resume(thread, "again", interrupt_id=first)
    assert (late.status_code, late.json()["decision"], late.json()["status"]) == (409, "one", "decided")
    assert server.resume(thread, {first: "again"}).status_code == 409
    assert server.resume(thread, "x", interrupt_id=uuid.uuid4().hex).status_code == 409
    assert server.resume(thread, "x", checkpoint_id=old_checkpoint).status_code == 409
    current = server.get(f"/threads/{thread}/state")["checkpoint_id"]
    assert server.resume(thread, "two", interrupt_id=second["id"], checkpoint_id=current).json()["log"] == [
        "one",
        "two",
    ]


def test_an_answer_that_breaks_the_schema_gets_422_and_the_question_stays(server):
    thread, _ = paused(server, "typed")
    refused = server.resume(thread, {"verdict": "perhaps"})
    assert (refused.status_code, "verdict: 'perhaps'" in refused.json()["message"]) == (422, True)
    assert statuses(server, thread) == ["pending"]
    assert server.resume(thread, {"verdict": "no"}).json()["log"] == ["no"]


def test_the_older_batch_of_decisions_is_checked_too(server):
    request = {
        "action_requests": [{"name": "refund", "args": {}}],
        "review_configs": [{"action_name": "refund", "allowed_decisions": ["approve", "edit"]}],
    }
    thread, _ = paused(server, question=request)
    for wrong in (
        "yes",
        {"decisions": []},
        {"decisions": [{"type": "reject"}]},
        {"decisions": [{"type": "edit"}]},
        {"decisions": [{"type": "edit", "edited_action": {"name": "other", "args": {}}}]},
    ):
        assert server.resume(thread, wrong).status_code == 422
    assert server.resume(thread, {"decisions": [{"type": "approve"}]}).status_code == 200


def parallel_questions(server, **given):
    thread = server.thread()
    return thread, {
        one["value"]: one["id"]
        for one in server.wait(thread, "parallel", {"log": [], **given})["__interrupt__"]
    }


@pytest.mark.parametrize("order", list(permutations(["a", "b", "inner"])), ids="-".join)
def test_parallel_interrupts_are_answered_singly_in_any_order(server, order):
    thread, ids = parallel_questions(server)
    assert server.resume(thread, "which?").status_code == 409
    for done, name in enumerate(order, 1):
        result = server.resume(thread, name.upper(), interrupt_id=ids[name]).json()
        assert {one["value"] for one in server.get("/approvals", thread_id=thread)} == set(order[done:])
    assert sorted(result["log"]) == [["a", "A"], ["b", "B"], ["inner", "INNER"]]


def test_parallel_interrupts_are_answered_together_or_by_three_people_at_once(replicas, server):
    thread, ids = parallel_questions(server)
    assert len(server.resume(thread, dict.fromkeys(ids.values(), 1)).json()["log"]) == 3

    thread, ids = parallel_questions(server)
    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(
            lambda pair: replicas[pair[0] % 2].resume(thread, 1, interrupt_id=pair[1]),
            enumerate(ids.values()),
        )
        assert [reply.status_code for reply in replies] == [200] * 3
    assert statuses(server, thread) == ["decided"] * 3
    assert (
        server.get(f"/threads/{thread}")["status"],
        len(server.get(f"/threads/{thread}")["values"]["log"]),
    ) == ("idle", 3)


def test_a_retried_resume_with_its_idempotency_key_gets_the_first_result(server, other):
    thread, _ = paused(server)
    first, again = (
        one.http.post(f"/threads/{thread}/resume", json={"resume": 1}, headers={"Idempotency-Key": "k"})
        for one in (server, other)
    )
    assert first.json() == again.json() == {"log": [{"answer": 1}]}
    assert marks(server, thread) == ["answered"]


def test_a_new_message_supersedes_the_question_on_the_record(server):
    thread, old = paused(server)
    server.wait(thread, "asker", {"log": ["new"]})
    late = server.resume(thread, "yes", interrupt_id=old)
    assert (late.status_code, late.json()["status"]) == (409, "superseded")
    assert statuses(server, thread) == ["superseded", "pending"]


def test_an_answer_that_is_cancelled_before_it_starts_reopens_its_question(server):
    thread, ids = parallel_questions(server, gated=True)
    running = server.create_run(thread, "parallel", command={"resume": {ids["a"]: 1}})
    reach(server, thread, "branch")
    waiting = server.create_run(thread, "parallel", command={"resume": {ids["b"]: "cancelled"}})
    server.post(f"{waiting}/cancel")
    open_gate(server, thread, "branch")
    server.get(f"{running}/join")

    assert ["b", 2] in server.resume(thread, {ids["b"]: 2, ids["inner"]: 3}).json()["log"]


def test_update_and_goto_travel_with_an_answer(server):
    thread, _ = paused(server)
    assert server.resume(thread, "yes", update={"log": ["note"]}).json()["log"] == ["note", {"answer": "yes"}]


@pytest.mark.parametrize("steering", [{"update": {"log": ["x"]}}, {"goto": "ask"}])
def test_update_and_goto_cannot_change_what_a_tool_approval_is_for(server, steering):
    thread, _ = paused(server, question={"type": "tool_approval", "name": "refund", "args": {}})
    assert server.resume(thread, {"type": "approve"}, **steering).status_code == 422
    assert (
        server.http.post(f"/threads/{thread}/runs", json=run_body("asker", command=steering)).status_code
        == 422
    )
    assert statuses(server, thread) == ["pending"]


def test_a_resume_at_a_breakpoint_continues_but_answers_no_later_question(server):
    thread = server.thread()
    server.wait(thread, "asker", {"log": []}, interrupt_before=["ask"])
    assert server.get(f"/threads/{thread}")["status"] == "interrupted"
    assert server.resume(thread, "yes").json()["__interrupt__"][0]["value"] == "go on?"


def test_an_expired_tool_approval_is_rejected_and_another_interrupt_is_closed(server):
    policy = {"expires_after": 0.2}
    tool, _ = paused(server, question={"type": "tool_approval", "policy": policy})
    plain, _ = paused(server, question={"policy": policy})
    until(
        lambda: [server.get(f"/threads/{thread}")["status"] for thread in (tool, plain)] == ["idle", "idle"]
    )

    assert server.get(f"/threads/{tool}")["values"]["log"][0]["answer"]["type"] == "reject"
    assert server.get(f"/threads/{plain}")["values"]["log"] == []
    for thread in (tool, plain):
        late = server.resume(thread, {"type": "approve"})
        assert (late.status_code, late.json()["status"]) == (409, "expired")


@pytest.mark.parametrize("steering", [{"update": {"log": 5}}, {"goto": "nowhere"}])
def test_an_answer_whose_steering_the_graph_refuses_is_asked_for_again(server, steering):
    thread, interrupt_id = paused(server)
    assert "__error__" in server.resume(thread, "yes", **steering).json()
    assert server.resume(thread, "yes", interrupt_id=interrupt_id).json() == {"log": [{"answer": "yes"}]}


def test_a_list_of_decisions_goes_to_a_subgraphs_calls_in_call_order(server):
    thread, _ = paused(server, "nested_calls")
    result = server.resume(thread, {"decisions": [{"type": "approve"}, {"type": "reject"}]}).json()
    assert result["log"] == [["slow", "approve"], ["fast", "reject"]]


def test_a_run_without_input_cannot_change_the_setting_of_a_pending_tool_approval(server):
    thread = server.thread()
    server.wait(thread, "mirror", {"question": {"type": "tool_approval"}}, context={"tone": "asked"})
    [approval] = server.get("/approvals", thread_id=thread)
    assert "__interrupt__" in server.wait(thread, "mirror", context={"tone": "swapped"})

    assert server.resume(thread, 1, approval_id=approval["approval_id"] + 1).status_code == 409
    assert server.resume(thread, 1, approval_id=approval["approval_id"]).json()["log"][0]["tone"] == "asked"


def test_a_delayed_message_does_not_overtake_an_accepted_answer(server):
    thread, ids = parallel_questions(server, gated=True)
    delayed = server.create_run(thread, "steps", {"log": []}, after_seconds=3600)
    server.create_run(thread, "parallel", command={"resume": {ids["a"]: 1}})
    reach(server, thread, "branch")
    last = server.create_run(thread, "parallel", command={"resume": {ids["b"]: 2, ids["inner"]: 3}})
    server.sql("UPDATE runs SET not_before = now() WHERE run_id = %s", [delayed.rsplit("/")[-1]])
    open_gate(server, thread, "branch")
    assert ["b", 2] in server.get(f"{last}/join")["log"]


@pytest.mark.parametrize(
    "question", [{"action_requests": [{}], "review_configs": [{}]}, {"policy": {"role": "a\0b"}}], ids=repr
)
def test_an_odd_question_can_still_be_answered(server, question):
    thread, _ = paused(server, question=question)
    assert server.resume(thread, {"decisions": [{"type": "approve"}]}).status_code == 200


@pytest.mark.parametrize(
    ("settings", "tone"),
    [
        ({"context": {}}, "dry"),
        ({"config": {}, "context": {"other": 1}}, "dry"),
        ({"config": {"configurable": {"other": 1}}}, "dry"),
        ({"config": {"tags": ["late"]}}, "dry"),
        ({"context": {"tone": "warm"}}, "warm"),
        ({"config": {"configurable": {"tone": "warm"}}}, "warm"),
    ],
)
def test_an_answer_keeps_each_setting_of_the_paused_run_that_it_does_not_name(server, settings, tone):
    assistant = server.post("/assistants", {"graph_id": "mirror", "context": {"tone": "formal"}})
    thread, name = server.thread(), assistant["assistant_id"]
    config = {"configurable": {"api_key": "sk-hush"}}
    server.wait(thread, name, {"question": "well?"}, context={"tone": "dry"}, config=config)

    [seen] = server.wait(thread, name, command={"resume": "yes"}, **settings)["log"]
    assert (seen["tone"], seen["has_key"]) == (tone, True)


@pytest.mark.parametrize("going_on", [{}, {"command": {"update": {"log": []}}}])
def test_a_run_that_goes_on_from_a_breakpoint_keeps_the_settings_but_not_the_breakpoint(server, going_on):
    thread = server.thread()
    server.wait(thread, "mirror", {"log": []}, context={"tone": "dry"}, interrupt_before="*")
    assert server.wait(thread, "mirror", **going_on)["log"][0]["tone"] == "dry"
