"""Has a release store one of everything, and leave work unfinished in every way that it can."""

from collections import namedtuple
from itertools import islice
from types import SimpleNamespace

from release.client import APPROVE, answer, as_user, command, pending, run_as_admin
from support.core import open_gate, reach
from support.model import call
from support.server import read_events, run_body

AGENTS = ["declared", "with_guards", "with_tool_node"]
SECRET = "a-secret-setting-0123456789"
SETTINGS = {"config": {"configurable": {"region": "north", "api_key": SECRET}}, "context": {"tone": "warm"}}
# With U+0000, which PostgreSQL's jsonb can't hold.
TURNS = ["Hello", "Grüße, 世界 \0", "Goodbye"]
_MODES = ["values", "updates", "messages-tuple", "custom", "tasks", "checkpoints", "debug", "lifecycle"]

Started = namedtuple("Started", "thread run")
KeyedRequest = namedtuple("KeyedRequest", "path body headers run")


def store_everything(server, api_only, model):
    """Returns the ids of what it stored. It kills `server`, so that only `api_only` is left."""
    stored = SimpleNamespace()
    _store_items(server)
    _store_conversations(server, stored)
    _store_assistant(server, stored)
    _store_pauses(server, stored)
    _store_approvals(server, model, stored)
    _store_keyed_requests(server, stored)
    _store_exports(server, stored)
    # Reading the tools' figures stores those that are still in memory.
    server.http.get("/tool-stats", headers=as_user("root")).raise_for_status()
    _crash(server, model, stored)
    _queue_work(api_only, stored)
    return stored


def _start(server, assistant, given, **more):
    thread = server.thread()
    return Started(thread, server.create_run(thread, assistant, given, **more))


def _finish(server, assistant, given, **more):
    """Returns the thread, once its run has ended or paused."""
    started = _start(server, assistant, given, **more)
    values = server.get(f"{started.run}/join")
    assert "__error__" not in values, values
    return started.thread


def _store_items(server):
    for user, namespace in [("ann", ["notes"]), ("bob", ["notes"]), ("root", ["shared", "faq"])]:
        item = {"namespace": namespace, "key": "motto", "value": {"text": f"{user}'s motto"}, "ttl": 10080}
        server.http.put("/store/items", json=item, headers=as_user(user)).raise_for_status()


def _store_conversations(server, stored):
    stored.chat = server.thread(metadata={"topic": "greetings"}, ttl={"ttl": 10080, "strategy": "delete"})
    for turn in TURNS:
        server.wait(stored.chat, "chat", turn, stream_mode=_MODES, stream_subgraphs=True)
    # An edited message is stored apart from its neighbours.
    edited = {**server.messages(stored.chat)[1], "content": "edited"}
    server.post(f"/threads/{stored.chat}/state", {"values": {"messages": [edited]}})
    stored.copy = server.post(f"/threads/{stored.chat}/copy")["thread_id"]

    stored.failed = server.thread()
    assert "__error__" in server.wait(stored.failed, "chat", "fail")
    stored.order = _finish(server, "shop", {"price": "0.10"})
    server.wait(stored.order, "shop", {"price": "0.20"})


def _store_assistant(server, stored):
    body = {"graph_id": "mirror", "name": "Northern", "metadata": {"team": "ops"}, **SETTINGS}
    stored.assistant = server.post("/assistants", body)["assistant_id"]
    server.http.patch(f"/assistants/{stored.assistant}", json={"context": {"tone": "dry"}}).raise_for_status()


def _store_pauses(server, stored):
    stored.question = _finish(server, "asker", {"log": []}, **SETTINGS)
    stored.question_to_queue = _finish(server, "asker", {"log": []}, **SETTINGS)
    stored.nested_question = _finish(server, "nested_asker", {"log": []})
    stored.breakpoint = _finish(server, "steps", {"log": []}, interrupt_before=["second"])


def _store_approvals(server, model, stored):
    def half_answered(agent):
        script = model.script([call("refund", amount=200), call("refund", amount=300)], then="Both are done.")
        thread = _finish(server, agent, script.prompt)
        [first] = [one for one in pending(server, thread) if one["value"]["args"] == {"amount": 200}]
        answer(server, thread, APPROVE, interrupt_id=first["id"])
        return thread

    def refund():
        return model.script(call("refund", amount=5), call("refund", amount=500), "It is done.").prompt

    stored.approval = {agent: _finish(server, agent, refund()) for agent in AGENTS}
    stored.half_answered = {agent: half_answered(agent) for agent in AGENTS}
    stored.half_answered_to_export = half_answered("declared")
    stored.for_finance = _finish(server, "declared", model.script(call("write_off"), "It is done.").prompt)

    stored.protocol = server.thread()
    run = command(server, stored.protocol, "run.start", run_body("declared", refund()))["run_id"]
    server.get(f"/threads/{stored.protocol}/runs/{run}/join")

    # A call that is cancelled half-way and then continued asks whether it happened.
    cancelled = _start(server, "declared", model.script(call("send"), "It is done.").prompt)
    reach(server, cancelled.thread, "crash")
    server.post(f"{cancelled.run}/cancel?wait=true")
    server.wait(cancelled.thread, "declared")
    # So that a call that is wrongly repeated fails its test instead of hanging it.
    open_gate(server, cancelled.thread, "crash")
    stored.unknown_outcome = cancelled.thread


def _store_keyed_requests(server, stored):
    def send(path, body):
        headers = {"Idempotency-Key": f"key for {path}"}
        reply = server.http.post(path, json=body, headers=headers).raise_for_status()
        return KeyedRequest(path, body, headers, reply.headers["Content-Location"])

    run = run_body("mirror", {"log": []}, metadata={"try": 1}, stream_mode="updates", **SETTINGS)
    paused = _finish(server, "asker", {"log": []})
    [asked] = pending(server, paused)
    stored.keyed = {
        "run": send(f"/threads/{server.thread()}/runs/wait", run),
        "stateless run": send("/runs/wait", {**run, "on_completion": "keep"}),
        "resume": send(f"/threads/{paused}/resume", {"resume": "yes", "interrupt_id": asked["id"]}),
    }


def _store_exports(server, stored):
    stored.exports = {}
    for thread in (stored.chat, stored.half_answered_to_export):
        stored.exports[thread] = server.folder / f"{thread}.json"
        run_as_admin(server, "export", thread, stored.exports[thread])


def _crash(server, model, stored):
    stored.killed = _start(server, "payer", {"log": []}, stream_mode="updates")
    stored.killed_in_once = _start(server, "declared", model.script(call("send"), "It is done.").prompt)
    stored.killed_in_idempotent = _start(
        server, "declared", model.script(call("upsert"), "It is done.").prompt
    )
    threads = [stored.killed.thread, stored.killed_in_once.thread, stored.killed_in_idempotent.thread]
    for thread in threads:
        reach(server, thread, "crash")
    stored.behind_killed = server.create_run(stored.killed.thread, "mirror", {"log": []})
    with server.http.stream(
        "GET", f"{stored.killed.run}/stream", headers={"Last-Event-ID": "-1"}
    ) as response:
        # The attempt's start, and the update of the step that finished.
        stored.seen_before_kill = list(islice(read_events(response), 2))
    server.kill()
    for thread in threads:
        open_gate(server, thread, "crash")


def _queue_work(api_only, stored):
    """No worker is left, so only a later one can do any of this."""
    webhook = f"{api_only.env['TEST_RECEIVER_URL']}/runs"
    stored.queued = _start(api_only, "mirror", {"log": []}, webhook=webhook, **SETTINGS)
    stored.delayed = _start(api_only, "mirror", {"log": []}, after_seconds=1, **SETTINGS)
    stored.delayed_for_a_week = _start(api_only, "mirror", {"log": []}, after_seconds=7 * 86400)
    # This also queues the webhook that tells of the decision.
    stored.queued_answer = api_only.create_run(stored.question_to_queue, "asker", command={"resume": "yes"})

    stored.cron_thread = api_only.thread()
    cron = run_body("mirror", {"log": []}, schedule="* * * * * *", timezone="Europe/Oslo", **SETTINGS)
    stored.cron = api_only.post(f"/threads/{stored.cron_thread}/runs/crons", cron)["cron_id"]
