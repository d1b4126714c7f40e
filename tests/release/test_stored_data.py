"""What a release stored reads the same in this code, and what it left unfinished gets finished, once."""

import base64
import copy
import hmac
import json

import pytest
from websockets.sync.client import connect

from release import reading
from release.client import (
    APPROVE,
    CHANNELS,
    answer,
    as_user,
    command,
    events_until,
    pending,
    replay_protocol,
    run_as_admin,
)
from release.compare import data_breaks
from release.storing import AGENTS, SECRET, TURNS
from support.core import marks, texts
from support.server import run_body, until

pytestmark = [pytest.mark.optin, pytest.mark.timeout(300), pytest.mark.xdist_group("upgrade")]

# What the node `report` logs in a run of ann's that has storing.SETTINGS.
REPORT = {"user": "ann", "tone": "warm", "region": "north", "key": SECRET[::-1], "motto": "ann's motto"}
CHAT = [TURNS[0], "edited", TURNS[1], f"re: {TURNS[1]}", TURNS[2], f"re: {TURNS[2]}"]
RECEIPT = {"receipt": "emailed"}


def tool_results(values):
    return [message["content"] for message in values["messages"] if message["type"] == "tool"]


def webhook_about(receiver, thread, kind):
    def arrived():
        # The kill can leave a request without its body.
        sent = [(request, json.loads(request.body)) for request in receiver.requests if request.body]
        return [
            (request, body) for request, body in sent if (body["thread_id"], body["type"]) == (thread, kind)
        ]

    [(request, body)] = until(arrived, what=f"the webhook {kind}")
    return request, body


def corrected_histories(before):
    """The first release's latest entry still offered answered questions, which its own state did not."""
    histories = copy.deepcopy(before[reading.histories])
    for thread, history in histories.items():
        waiting = {one["id"] for one in before[reading.states][thread]["interrupts"]}
        for part in [*history[:1], *(history[0]["tasks"] if history else [])]:
            part["interrupts"] = [one for one in part["interrupts"] if one["id"] in waiting]
    return histories


@pytest.mark.parametrize("read", reading.READS, ids=lambda read: read.__name__)
def test_a_read_gives_all_that_it_gave_in_the_release(upgrade, read):
    assert upgrade.before[read]
    expected = corrected_histories(upgrade.before) if read is reading.histories else upgrade.before[read]
    assert data_breaks(expected, upgrade.after[read]) == []


def test_a_secret_setting_stays_out_of_every_read(upgrade):
    assert [read.__name__ for read, reply in upgrade.after.items() if SECRET in json.dumps(reply)] == []


def test_a_conversation_goes_on(server, stored):
    assert texts(server.wait(stored.chat, "chat", "Again")) == [*CHAT, "Again", "re: Again"]


def test_a_copied_conversation_forks_from_an_old_checkpoint(server, stored):
    history = server.post(f"/threads/{stored.copy}/history", {"limit": 100})
    [first_turn] = [state for state in history if not state["next"] and len(state["values"]["messages"]) == 2]
    forked = server.wait(stored.copy, "chat", "Instead", checkpoint=first_turn["checkpoint"])
    assert texts(forked) == ["Hello", "re: Hello", "Instead", "re: Instead"]


def test_a_thread_whose_run_failed_takes_a_new_message(server, stored):
    assert texts(server.wait(stored.failed, "chat", "Again")) == ["fail", "Again", "re: Again"]


def test_a_pydantic_state_comes_back_as_its_classes(server, stored):
    assert server.wait(stored.order, "shop", {"price": "0.40"})["total"] == "0.70"


def test_a_thread_stays_hidden_from_other_users(server, stored):
    assert server.http.get(f"/threads/{stored.chat}", headers=as_user("bob")).status_code == 404


def test_a_resumed_node_has_its_runs_settings_and_does_not_repeat_its_effect(server, stored):
    assert answer(server, stored.question, "yes")["log"] == [RECEIPT, "yes", REPORT]
    assert marks(server, stored.question) == ["emailed", "reported"]


def test_a_subgraphs_question_is_answered(server, stored):
    assert answer(server, stored.nested_question, "yes")["log"] == [RECEIPT, "yes"]
    assert marks(server, stored.nested_question) == ["emailed"]


def test_a_run_goes_on_from_a_breakpoint(server, stored):
    assert marks(server, stored.breakpoint) == ["first"]
    assert server.wait(stored.breakpoint, "steps")["log"] == ["first", "second"]
    assert marks(server, stored.breakpoint) == ["first", "second"]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_waiting_tool_call_runs_once_when_approved(server, stored, agent):
    thread = stored.approval[agent]
    [asked] = pending(server, thread)
    assert marks(server, thread) == ["refunded 5"]

    values = answer(server, thread, APPROVE, interrupt_id=asked["id"])
    assert texts(values)[-1] == "It is done."
    assert server.resume(thread, APPROVE, interrupt_id=asked["id"]).status_code == 409
    assert marks(server, thread) == tool_results(values) == ["refunded 5", "refunded 500"]


@pytest.mark.parametrize("agent", AGENTS)
def test_of_two_parallel_approvals_only_the_unanswered_one_is_left(server, stored, agent):
    thread = stored.half_answered[agent]
    [decided] = server.get("/approvals", thread_id=thread, status="decided")
    late = server.resume(thread, APPROVE, interrupt_id=decided["interrupt_id"])
    assert (late.status_code, late.json()["decided_by"]) == (409, "ann")

    values = answer(server, thread, APPROVE)
    assert texts(values)[-1] == "Both are done."
    assert marks(server, thread) == tool_results(values) == ["refunded 200", "refunded 300"]


def test_an_approval_still_needs_its_role_and_runs_as_its_requester(server, stored):
    assert server.resume(stored.for_finance, APPROVE).status_code == 403
    path = f"/threads/{stored.for_finance}/resume"
    server.http.post(path, json={"resume": APPROVE}, headers=as_user("bob")).raise_for_status()
    assert marks(server, stored.for_finance) == ["written off for ann"]


def test_a_question_about_an_unknown_outcome_is_answered(server, stored):
    values = answer(server, stored.unknown_outcome, {"type": "respond", "message": "It arrived."})
    assert tool_results(values) == ["It arrived."]
    assert marks(server, stored.unknown_outcome) == ["sent", "at crash"]


@pytest.mark.parametrize("name", ["declared", "chat"])
def test_an_unchanged_agent_or_graph_keeps_its_version(upgrade, server, name):
    """Under `versions`, that is what keeps a thread on the graph that it began with."""
    runs = [run for runs in upgrade.before[reading.runs].values() for run in runs]
    run = server.get(server.create_run(server.thread(), name, "Hello"))
    assert {one["graph_version"] for one in runs if one["graph_id"] == name} == {run["graph_version"]}


def test_a_run_of_the_thread_protocol_goes_on_from_the_last_event_seen(upgrade, server, stored):
    seen = upgrade.before[reading.protocol_stream][-1]["seq"]
    [asked] = pending(server, stored.protocol)
    command(server, stored.protocol, "input.respond", {"interrupt_id": asked["id"], "response": APPROVE})

    events = replay_protocol(server, stored.protocol, "completed", since=seen)
    deltas = [event["params"]["data"].get("delta", {}) for event in events if event["method"] == "messages"]
    assert "".join(delta.get("text", "") for delta in deltas) == "It is done."
    assert marks(server, stored.protocol) == ["refunded 5", "refunded 500"]


def test_a_websocket_replays_the_thread_protocol(upgrade, server, stored):
    url = f"ws://127.0.0.1:{server.port}/threads/{stored.protocol}/stream/events"
    subscribe = {"id": 1, "method": "subscription.subscribe", "params": {"channels": CHANNELS, "since": 0}}
    with connect(url, additional_headers=as_user("ann"), proxy=None) as socket:
        socket.send(json.dumps(subscribe))
        frames = (json.loads(frame) for frame in socket)
        events = events_until((frame for frame in frames if frame["type"] != "success"), "interrupted")
    assert data_breaks(upgrade.before[reading.protocol_stream], events) == []


@pytest.mark.parametrize("kind", ["run", "stateless run", "resume"])
def test_a_repeat_with_the_same_idempotency_key_gets_the_releases_run(upgrade, server, stored, kind):
    first = stored.keyed[kind]
    repeat = server.http.post(first.path, json=first.body, headers=first.headers)
    assert (repeat.status_code, repeat.headers.get("Content-Location")) == (200, first.run), repeat.text
    assert data_breaks(upgrade.before[reading.results][first.run], repeat.json()) == []
    assert marks(server, first.run.split("/")[2]).count("reported") == 1

    other = {**first.body, "metadata": {"try": 2}}
    assert server.http.post(first.path, json=other, headers=first.headers).status_code == 422


def test_each_version_of_an_assistant_runs_with_its_secret(server, stored):
    assert server.wait(server.thread(), stored.assistant, {"log": []})["log"] == [{**REPORT, "tone": "dry"}]
    server.post(f"/assistants/{stored.assistant}/latest", {"version": 1})
    assert server.wait(server.thread(), stored.assistant, {"log": []})["log"] == [REPORT]


def test_a_graph_reaches_the_store_items_of_its_own_user(server):
    reply = server.http.post("/runs/wait", json=run_body("mirror", {"log": []}), headers=as_user("bob"))
    assert reply.json()["log"][0]["motto"] == "bob's motto"


def test_an_exported_conversation_is_imported_with_its_history(upgrade, server, stored):
    thread = run_as_admin(server, "import", stored.exports[stored.chat]).strip()
    root = as_user("root")
    history = server.http.post(f"/threads/{thread}/history", json={"limit": 100}, headers=root).json()
    exported = upgrade.before[reading.histories][stored.chat]
    assert data_breaks([state["values"] for state in exported], [state["values"] for state in history]) == []

    reply = server.http.post(f"/threads/{thread}/runs/wait", json=run_body("chat", "Again"), headers=root)
    assert texts(reply.json()) == [*CHAT, "Again", "re: Again"]


def test_an_exported_approval_is_imported_and_repeats_no_effect(server, stored):
    thread = run_as_admin(server, "import", stored.exports[stored.half_answered_to_export]).strip()
    reply = server.http.post(f"/threads/{thread}/resume", json={"resume": APPROVE}, headers=as_user("root"))
    assert tool_results(reply.raise_for_status().json()) == ["refunded 200", "refunded 300"]
    assert marks(server, thread) == ["refunded 300"]


def test_a_project_still_finds_the_offline_model_that_init_names(server):
    assert tool_results(server.wait(server.thread(), "offline", "List my notes")) == ["groceries"]


def test_a_queued_run_runs_once_and_calls_its_webhook(server, stored, receiver):
    assert server.get(f"{stored.queued.run}/join")["log"] == [REPORT]
    _, body = webhook_about(receiver, stored.queued.thread, "run.finished")
    assert (body["status"], body["values"]["log"]) == ("success", [REPORT])
    assert marks(server, stored.queued.thread) == ["reported"]


def test_a_queued_answer_reaches_its_question(server, stored):
    assert server.get(f"{stored.queued_answer}/join")["log"] == [RECEIPT, "yes", REPORT]
    assert marks(server, stored.question_to_queue) == ["emailed", "reported"]


def test_a_queued_webhook_is_delivered_and_signed(server, stored, receiver):
    request, body = webhook_about(receiver, stored.question_to_queue, "approval.decided")
    signed = (
        f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    )
    signature = hmac.digest(server.env["TEST_WEBHOOK_SECRET"].encode(), signed, "sha256")
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"
    assert (body["decision"], body["decided_by"]) == ("yes", "ann")


def test_a_delayed_run_starts_only_once_it_is_due(server, stored):
    assert server.get(f"{stored.delayed.run}/join")["log"] == [REPORT]
    assert marks(server, stored.delayed.thread) == ["reported"]
    assert server.get(stored.delayed_for_a_week.run)["status"] == "pending"


def test_a_cron_fires_with_its_settings_as_its_user(upgrade, server, stored):
    assert upgrade.before[reading.runs][stored.cron_thread] == []
    runs = f"/threads/{stored.cron_thread}/runs"
    run = until(lambda: server.get(runs), what="the cron's run")[-1]
    server.http.delete(f"/runs/crons/{stored.cron}").raise_for_status()
    assert run["metadata"]["cron_id"] == stored.cron
    assert server.get(f"{runs}/{run['run_id']}/join")["log"][-1] == REPORT


def test_a_killed_run_goes_on_from_its_last_step_and_then_the_next_run_starts(server, stored):
    thread, run = stored.killed
    assert server.get(f"{run}/join")["log"] == ["prepared", "charged", "finished"]
    server.get(f"{stored.behind_killed}/join")
    assert marks(server, thread) == ["prepared", "charged", "at crash", "finished", "reported"]

    rest = server.replay(run, after=stored.seen_before_kill[-1].id)
    updates = [event.data for event in [*stored.seen_before_kill, *rest] if event.name == "updates"]
    assert [node for update in updates for node in update] == ["prepare", "pay", "finish"]


def test_a_tool_that_was_killed_half_way_is_not_repeated_unasked(server, stored):
    thread, run = stored.killed_in_once
    [asked] = server.get(f"{run}/join")["__interrupt__"]
    assert (asked["value"]["type"], asked["value"]["starts"]) == ("outcome_unknown", 1)
    assert texts(answer(server, thread, {"type": "skip"}))[-1] == "It is done."
    assert marks(server, thread) == ["sent", "at crash"]


def test_an_idempotent_tool_that_was_killed_half_way_runs_again_with_the_same_key(server, stored):
    thread, run = stored.killed_in_idempotent
    assert tool_results(server.get(f"{run}/join")) == ["It is written."]
    first_key, _, second_key = marks(server, thread)
    assert first_key == second_key
