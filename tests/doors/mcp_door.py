"""Asking and answering through /mcp, with the official client of mcp 2."""

import atexit
import json
import subprocess
from pathlib import Path
from queue import Empty, SimpleQueue
from uuid import UUID

PYTHON = Path(__file__).parents[2] / ".venv/doors-mcp2/bin/python"

_idle = SimpleQueue()


def sdk2(do, server, key, **request):
    """Has a child do it. Each takes a second to start, so they are kept. Threads may call this at once."""
    try:
        child = _idle.get_nowait()
    except Empty:
        assert PYTHON.exists(), "scripts/test-doors installs mcp 2"
        command = [PYTHON, "-P", Path(__file__).with_name("mcp_client.py")]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        atexit.register(child.kill)
    print(
        json.dumps({"do": do, "url": f"{server.url}/mcp", "key": key, **request}),
        file=child.stdin,
        flush=True,
    )
    line = child.stdout.readline()
    assert line, "the client failed, and has printed why"
    _idle.put(child)
    return json.loads(line)


def ask(server, key, assistant, text):
    """Returns the thread's UUID and the id of the interrupt that it waits on."""
    arguments = {"messages": [{"role": "user", "content": text}]}
    result = sdk2("call", server, key, tool=assistant, arguments=arguments)["structuredContent"]
    assert result["status"] == "waiting", result
    return UUID(result["thread_id"]), result["questions"][0]["interrupt_id"]


def answer(server, key, assistant, thread_id, interrupt_id, decision):
    """Whether this answer was taken. `decision` is as on REST, or only its type."""
    call = {"tool": assistant, "arguments": {"thread_id": str(thread_id)}}
    asked = sdk2("step", server, key, **call)
    if not (form := asked.get("inputRequests", {}).get(interrupt_id)):
        return False
    filled = {
        "action": "accept",
        "content": _filled(form["params"]["requestedSchema"]["properties"], decision),
    }
    result = sdk2("step", server, key, **call, responses={interrupt_id: filled}, state=asked["requestState"])
    assert "error" not in result, result
    if "inputRequests" in result:
        return interrupt_id not in result["inputRequests"]
    return "refused_answer" not in result["structuredContent"]


def _filled(fields, decision):
    if "decision" not in fields:
        return {"answer": json.dumps(decision)} if "answer" in fields else decision
    given = {"type": decision} if isinstance(decision, str) else decision
    edit = {"arguments": json.dumps(given["edited_action"]["args"])} if "edited_action" in given else {}
    return {"decision": given["type"], "message": given.get("message", ""), **edit}
