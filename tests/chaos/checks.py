"""The promises, checked against what clients saw and what is stored."""

from collections import Counter

from support.server import until


def breaches(conversations, replicas, faults):
    server = replicas[0]
    file = server.folder / "refunds.txt"
    refunds = Counter(file.read_text().split() if file.exists() else [])
    for conversation in conversations:
        for breach in _of_conversation(conversation, server, refunds[conversation.order]):
            yield f"{breach} (thread {conversation.thread})"
    forks = "SELECT thread_id FROM checkpoints GROUP BY thread_id, parent_checkpoint_id HAVING count(*) > 1"
    for (thread,) in server.sql(forks):
        yield f"promise 1: two writers forked the history (thread {thread})"
    for fault in faults.slow_recoveries:
        yield f"promise 8: a replica wasn't ready again in time after {fault}"
    for process in faults.orphans:
        yield f"promise 6: process {process.pid} outlived its server"
    for replica in replicas:
        try:
            until(lambda replica=replica: replica.get("/mcp-servers")[0]["state"] == "ready")
        except AssertionError:
            yield "promise 6: an MCP server didn't come back"


def _of_conversation(conversation, server, refunds):
    messages = server.messages(conversation.thread)
    if [one["content"] for one in messages if one["type"] == "human"] != conversation.sent:
        yield "promise 1: the transcript doesn't hold each accepted message once, in order"
    answers = [one["content"] for one in messages if one["type"] == "ai" and not one["tool_calls"]]
    if [answer.partition(":")[0] for answer in answers] != conversation.sent:
        yield "promise 5: not every message has its one answer"
    confirmed = sum(one["type"] == "tool" and one["content"] == "refunded" for one in messages)
    if not confirmed <= refunds <= conversation.starts_allowed:
        yield f"promise 3: {refunds} refunds, {conversation.starts_allowed} allowed, {confirmed} confirmed"

    seen = [event for events in conversation.streams.values() for event in events[:-1]]
    if [int(event.id) for event in seen] != list(range(1, len(seen) + 1)):
        yield "promise 4: the ids that the client saw have a gap or a repeat"
    if any(server.replay(run) != events for run, events in conversation.streams.items()):
        yield "promise 4: a replay differs from what the client saw"
    if _as_a_client_shows(seen) != [(one["id"], one["content"]) for one in messages if one["type"] == "ai"]:
        yield "promise 4: the streamed messages are not the stored ones"


def _as_a_client_shows(events):
    """From `messages` and `values` events, as useStream does."""
    shown = {}
    for event in events:
        if event.name == "values":
            shown |= {one["id"]: one["content"] for one in event.data["messages"] if one["type"] == "ai"}
        elif event.name == "messages" and (message := event.data[0])["type"] == "remove":
            shown.pop(message["id"], None)
        elif event.name == "messages" and message["type"] != "tool":
            shown[message["id"]] = shown.get(message["id"], "") + message["content"]
    return list(shown.items())
