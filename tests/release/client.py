"""What these tests need of a client, beyond support/server.py."""

import subprocess

from support.server import clean_env, read_events

APPROVE = {"type": "approve"}
CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]


def key_of(user):
    return f"key-of-{user}-0123456789"


def as_user(user):
    """Headers for one request. Without them, a server's client is ann."""
    return {"x-api-key": key_of(user)}


def run_python(python, *arguments, cwd=None, env=None):
    """Returns what it printed."""
    done = subprocess.run(
        [python, "-P", *arguments], cwd=cwd, env=clean_env() | (env or {}), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_as_admin(server, *arguments):
    """Runs a command of the server's own version against it."""
    env = {"THREADKEEP_API_KEY": key_of("root")}
    return run_python(server.python, "-m", "threadkeep", *arguments, "--url", server.url, env=env)


def pending(server, thread):
    """The thread's interrupts."""
    return server.get(f"/threads/{thread}/state")["interrupts"]


def answer(server, thread, resume, **more):
    """Returns the state that the resumed run ends with."""
    values = server.post(f"/threads/{thread}/resume", {"resume": resume, **more})
    assert "__error__" not in values, values
    return values


def command(server, thread, method, params):
    """Sends a command of the thread protocol."""
    reply = server.post(f"/threads/{thread}/commands", {"id": 1, "method": method, "params": params})
    assert reply["type"] == "success", reply
    return reply["result"]


def events_until(events, status):
    """The thread protocol's events, up to the one that gives the run this status."""
    seen = []
    for event in events:
        seen.append(event)
        is_the_runs = event.get("method") == "lifecycle" and not event["params"]["namespace"]
        if is_the_runs and event["params"]["data"]["event"] != "running":
            assert event["params"]["data"]["event"] == status, event
            return seen
    raise AssertionError(f"the stream ended before the run was {status}: {seen}")


def replay_protocol(server, thread, status, since=0):
    body = {"channels": CHANNELS, "since": since}
    with server.http.stream("POST", f"/threads/{thread}/stream/events", json=body) as response:
        return events_until((event.data for event in read_events(response)), status)
