"""The scenario that every provider passes. It asks only what any able model does, so it needs no mock."""

import json
from pathlib import Path

from agent.reading import ALL_MODES, note
from providers.mocks.base import Say


def project(model, **more_agents):
    """The files of a project whose agents all have this model, unless they say otherwise."""
    shop = {
        "model": model,
        "prompt": "You run a shop. Do exactly what the user asks, and answer briefly.",
        "dynamic_prompt": {"function": "./shop.py:clock"},
        "tools": ["./shop.py:tools"],
        "policies": {"refund": {"approval": "always"}, "report": {"max_result_chars": 400}},
        "context_tokens": 8000,
    }
    agents = {"shop": shop, "brief": shop | {"max_steps": 1}}
    agents |= {name: shop | changes for name, changes in more_agents.items()}
    return {
        "threadkeep.yaml": json.dumps({"agents": agents}),
        "shop.py": Path(__file__).with_name("project") / "shop.py",
    }


def run(server, thread, agent, given=None, **more):
    """Returns the events of a run that didn't fail."""
    events = server.stream(thread, agent, given, stream_mode=ALL_MODES, **more)
    assert events[-1].name != "error", events[-1].data
    return events


def answer(server, thread):
    last = server.messages(thread)[-1]
    blocks = [last["content"]] if isinstance(last["content"], str) else last["content"]
    text = "".join(block if isinstance(block, str) else block.get("text", "") for block in blocks)
    return text, note(last)["stop_reason"]


def look_up(*orders):
    return Say(calls=[("look_up", {"order": order}) for order in orders])


def refund_with_a_restart(server, thread, expect):
    """`expect` is told what a model would reply."""
    expect(look_up("A1", "B2"), Say("Refunding.", [("refund", {"order": "A1"})]), Say("Refunded."))
    events = run(server, thread, "shop", "Look up the orders A1 and B2, both at once. Then refund A1.")

    assert any(event.name == "messages" and event.data[0].get("tool_call_chunks") for event in events)
    assert sorted(call["args"]["order"] for call in server.messages(thread)[1]["tool_calls"]) == ["A1", "B2"]
    assert server.get(f"/threads/{thread}")["status"] == "interrupted"
    assert not (server.folder / "refunds").exists()

    server.kill()
    server.start()
    run(server, thread, "shop", command={"resume": {"type": "approve"}})

    assert answer(server, thread)[1] == "answered"
    assert (server.folder / "refunds").read_text() == "A1\n"


def read_a_cut_result(server, thread, expect):
    def read_on(asked):
        result_id = str(asked.parts).rpartition('result_id="')[2].partition('"')[0]
        return Say(calls=[("read_result", {"result_id": result_id, "offset": 400})])

    expect(Say(calls=[("report", {})]), read_on, Say("It is HERON."))
    server.wait(thread, "shop", "Read the report to its end, and tell me the code word.")

    assert "HERON" in answer(server, thread)[0]
    assert any("HERON" in m["content"] for m in server.messages(thread) if m.get("name") == "read_result")


def reach_a_limit(server, thread, expect):
    expect(look_up("C3"), Say("C3 cost 30 euros."))
    run(server, thread, "brief", "Look up the order C3.")

    text, reason = answer(server, thread)
    assert "30" in text and reason == "max_steps"


def go_on_past_a_summary(server, thread, expect):
    for order in ("D4", "E5", "F6"):
        expect(look_up(order), Say("It cost 30 euros."))
        run(server, thread, "shop", f"Look up the order {order}. Ignore the rest: {'la ' * 2800}")
        assert answer(server, thread)[1] == "answered"

    assert "summary" in note(server.messages(thread)[-1])["sent"]
