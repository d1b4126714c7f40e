"""An MCP server on the standard library alone: it starts fast, and misbehaves on request.

Each call runs in its own thread, except `block`, which holds up the whole server.
Tests steer it through files in its working folder.
"""

import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

OUTPUT = threading.Lock()
QUESTION_IDS = itertools.count()
REPLIES = {}
TOOLS = {}
EXTRA_LISTINGS = json.loads(os.environ.get("EXTRA_TOOLS", "[]"))
STUBBORN = (
    "import signal,time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(120)"
)


def write(data):
    with OUTPUT:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def note(name, line=""):
    with open(name, "a") as file:
        file.write(f"{line}\n")


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.01)


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def tool(function):
    TOOLS[function.__name__] = function
    return function


@tool
def echo(request, /, **arguments):
    return text(arguments)


@tool
def inspect(request):
    meta = request["params"]["_meta"]
    return text({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "meta": meta})


@tool
def answer(request, result):
    return result


@tool
def refuse(request):
    send(id=request["id"], error={"code": -32602, "message": "no such row"})


@tool
def wait(request, gate):
    note(f"{gate}.entered")
    wait_for(gate)
    return text(str(os.getpid()))


@tool
def nap(request, seconds, label):
    time.sleep(seconds)
    return text(label)


@tool
def block(request, gate):
    return wait(request, gate)


@tool
def crash(request, words="going down"):
    print(words, file=sys.stderr, flush=True)
    os._exit(3)


@tool
def spawn(request):
    """Children that ignore SIGTERM and hold our stderr: one in our group, one in a session of its own."""
    command = [sys.executable, "-c", STUBBORN]
    children = [
        subprocess.Popen(command, stdout=subprocess.PIPE, pass_fds=[os.dup(1)], start_new_session=apart)
        for apart in (False, True)
    ]
    for child in children:
        child.stdout.readline()
    return text([os.getpid(), *(child.pid for child in children)])


@tool
def raw(request, data):
    """Write bytes, given as Latin-1, with the request's id in place of ID."""
    write(data.replace("ID", str(request["id"])).encode("latin-1"))


@tool
def large(request, size, id_last=False):
    fields = [("jsonrpc", "2.0"), ("id", request["id"]), ("result", text("x" * size))]
    write(json.dumps(dict(fields[::-1] if id_last else fields)).encode() + b"\n")


@tool
def flood(request, lines):
    sys.stderr.write("chatter on stderr, on and on\n" * lines + "the last line\n")
    sys.stderr.flush()
    return text("done")


@tool
def learn(request, name):
    EXTRA_LISTINGS.append({"name": name, "inputSchema": {"type": "object"}})
    send(method="notifications/tools/list_changed")
    return text("learnt")


@tool
def count(request, to):
    token = request["params"]["_meta"]["progressToken"]
    for step in range(1, to + 1):
        params = {"progressToken": token, "progress": step, "total": to, "message": f"step {step}"}
        send(method="notifications/progress", params=params)
    return text("counted")


@tool
def ask(request, message, gate=None):
    if gate:
        wait(request, gate)
    key = f"q{next(QUESTION_IDS)}"
    REPLIES[key] = queue.Queue()
    form = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
    send(id=key, method="elicitation/create", params={"message": message, "requestedSchema": form})
    note("asked", message)
    reply = REPLIES[key].get()
    note("replies", json.dumps(reply.get("result") or reply["error"]))
    return text(reply.get("result") or reply["error"])


def listing(cursor):
    if "NO_TOOLS" in os.environ:
        return {"tools": []}
    hints = {"echo": {"readOnlyHint": True}, "nap": {"readOnlyHint": True}}
    tools = [
        {"name": name, "inputSchema": {"type": "object"}, "annotations": hints.get(name)} for name in TOOLS
    ]
    tools += EXTRA_LISTINGS
    end = int(cursor or 0) + 5
    return {"tools": tools[end - 5 : end], **({"nextCursor": str(end)} if end < len(tools) else {})}


def call(request):
    params = request["params"]
    if params["name"] in TOOLS:
        result = TOOLS[params["name"]](request, **params["arguments"])
    else:
        result = text(params["name"])
    if result is not None:
        send(id=request["id"], result=result)


def handle(message):
    match message.get("method"):
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}
            about |= {"instructions": file.read_text()} if (file := Path("instructions")).exists() else {}
            send(id=message["id"], result={"protocolVersion": "2025-06-18", **about})
        case "ping" if "IGNORE_PINGS" in os.environ:
            note("ignored-pings")
        case "ping":
            send(id=message["id"], result={})
        case "tools/list":
            send(id=message["id"], result=listing(message.get("params", {}).get("cursor")))
        case "tools/call" if message["params"]["name"] == "block":
            call(message)
        case "tools/call":
            threading.Thread(target=call, args=[message], daemon=True).start()
        case "notifications/cancelled":
            note("cancelled", message["params"]["requestId"])
        case None:
            REPLIES[message["id"]].put(message)


def main():
    note("starts", os.getpid())
    if Path("broken").exists():
        sys.exit(f"cannot open the database: {os.environ.get('DB_PASSWORD')}")
    if gate := os.environ.get("START_GATE"):
        print("warming up", file=sys.stderr, flush=True)
        wait_for(gate)
    if "STUBBORN" in os.environ:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for line in sys.stdin.buffer:
        handle(json.loads(line))


main()
