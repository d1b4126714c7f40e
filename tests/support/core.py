"""The project that hosts support/graphs.py, and the test's side of its gates."""

from pathlib import Path

from support.server import until

_NAMES = ("echo", "counter", "asker", "twice", "typed", "parallel", "payer", "steps", "box", "mirror")
_NAMES += ("strict", "nested_calls", "hanging")


def project(more=""):
    graphs = "".join(f"  {name}: ./graphs.py:{name}\n" for name in _NAMES)
    return {"graphs.py": Path(__file__).with_name("graphs.py"), "threadkeep.yaml": f"graphs:\n{graphs}{more}"}


def marks(server, thread):
    file = server.folder / f"{thread}.marks"
    return file.read_text().splitlines() if file.exists() else []


def reach(server, thread, gate, times=1):
    until(lambda: marks(server, thread).count(f"at {gate}") >= times, what=f"gate {gate}")


def open_gate(server, thread, gate):
    (server.folder / f"{thread}.{gate}").touch()


def texts(values):
    return [message["content"] for message in values["messages"]]


def paused(server, graph="asker", **given):
    """A new thread that waits for an answer, and the id of its first interrupt."""
    thread = server.thread()
    return thread, server.wait(thread, graph, {"log": [], **given})["__interrupt__"][0]["id"]
