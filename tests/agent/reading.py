"""Reading what a run streamed and stored."""

ALL_MODES = ["messages-tuple", "updates", "custom"]


def note(message):
    return message["response_metadata"]["threadkeep"]


def ending(values):
    answer = values["messages"][-1]
    return answer["content"], note(answer)["stop_reason"]


def custom(events, kind):
    return [event.data for event in events if event.name == "custom" and event.data.get("type") == kind]


def error_text(events):
    assert events[-1].name == "error", events[-1]
    return events[-1].data["message"]


def shown(events):
    """The text of each AI message, by id, that a client of the messages stream is left with."""
    texts = {}
    for message in (event.data[0] for event in events if event.name == "messages"):
        if message["type"] == "remove":
            texts.pop(message["id"], None)
        elif message["type"] in ("ai", "AIMessageChunk"):
            texts[message["id"]] = texts.get(message["id"], "") + message["content"]
    return texts


def stored(server, thread):
    return {
        message["id"]: message["content"] for message in server.messages(thread) if message["type"] == "ai"
    }
