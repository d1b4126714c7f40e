"""A shop whose threads are exported, and `threadkeep replay` as a process of its own."""

import json
import re
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from desk import driver as desk
from desk.driver import FINANCE, Case
from support.forking import Forked
from support.model import call, text_of
from support.server import clean_env

GRAPHS = ["plain", "stepping", "forgiving", "trimming", "summarising", "asking", "reviewing"]


def clerk(body):
    """For "refund A 500, look B 1", the model makes those two calls. With "then", it makes them in turn.

    It obeys a few words of its prompt.
    """
    prompt = text_of(body["messages"][0]) if body["messages"][0]["role"] == "system" else ""
    roles = [message["role"] for message in reversed(body["messages"])]
    said = text_of(body["messages"][-1 - roles.index("user")]).splitlines()[-1].split(" then ")
    rounds = said[::-1] if "backwards" in prompt else said
    done = roles[: roles.index("user")].count("assistant")
    wanted = re.findall(r"(\w+) (\S+) ([\d.]+)(?:,|$)", rounds[done]) if done < len(rounds) else []
    calls = []
    for name, order, amount in wanted[::-1] if "backwards" in prompt else wanted:
        is_doubled = "generous" in prompt and order.startswith("big")
        amount = float(amount) if "backwards" in prompt else int(amount) * (2 if is_doubled else 1)
        more = {"currency": "EUR"} if "backwards" in prompt and name == "refund" else {}
        calls += (
            []
            if "lazy" in prompt and order.startswith("small")
            else [call(name, order=order, amount=amount, **more)]
        )
    return calls or ("All done, with pleasure." if "generous" in prompt else "Done.")


def settings(refund=FINANCE, prompt="Help the customer.", mcp=False):
    model = {"name": "scripted", "base_url": "${TEST_MODEL_URL}", "api_key": "${OPENAI_API_KEY}"}
    policies = {"refund": refund, "look": {"effect": "none"}}
    agent = {"model": model, "prompt": prompt, "tools": ["./shop.py:TOOLS"], "policies": policies}
    graphs = {name: {"path": f"./graphs.py:{name}", "policies": policies} for name in GRAPHS}
    graphs["reviewing"]["policies"] = {}
    graphs |= {"in_code": "./graphs.py:in_code", "unguarded": "./graphs.py:plain"}
    for name in ("handing", "banking", "by_hand", "converting"):
        graphs[name] = {"path": f"./graphs.py:{name}", "policies": {}}
    graphs["asks_to_bank"] = {"path": "./graphs.py:banking", "policies": {"wire": {"approval": "always"}}}
    project = {
        "auth": desk.settings()["auth"],
        "agents": {"desk": {**agent, "model_retries": 0}},
        "graphs": graphs,
    }
    if mcp:
        project["mcpServers"] = {"shop": {"command": sys.executable, "args": ["mcp_shop.py"]}}
        project["agents"]["shipping"] = {"model": model, "tools": ["shop"]}
    return project


def files(project=None):
    code = {path.name: path for path in (Path(__file__).parent / "project").glob("*.py")}
    return {**code, "threadkeep.yaml": json.dumps(project or settings(), indent=1)}


def edit(order, amount):
    return {"type": "edit", "edited_action": {"name": "refund", "args": {"order": order, "amount": amount}}}


def export(case, name, folder="exports"):
    document = case.get("/export", user="root")
    path = case.server.folder / folder / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return path


@dataclass
class Replayed:
    code: int
    output: str

    def about(self, name):
        """All that it says of one export."""
        found = re.search(rf"^\w+ +\S*\b{name}\.json.*\n(?: .*\n)*", self.output, re.MULTILINE)
        assert found, self.output
        return found[0]

    def verdict(self, name):
        return self.about(name).split()[0]

    @property
    def verdicts(self):
        found = re.findall(r"^(\w+) +\S*?(\w+)\.json", self.output, re.MULTILINE)
        return {name: verdict for verdict, name in found}


def start_replay(folder, *arguments, env, project=None):
    """With `project`, that stands for the project file."""
    name = uuid.uuid4().hex[:8]
    if project is not None:
        (folder / f"{name}.yaml").write_text(json.dumps(project, indent=1))
        arguments = [*arguments, "--config", f"{name}.yaml"]
    log = folder / f"{name}.log"
    return Forked(["replay", *map(str, arguments)], folder, {**clean_env(), **env}, log), log


def replay(folder, *arguments, env, project=None):
    process, log = start_replay(folder, *arguments, env=env, project=project)
    try:
        code = process.wait(200)
    finally:
        process.kill()
    print(log.read_text())
    return Replayed(code, log.read_text())


class Shop:
    """One test's threads, by name."""

    def __init__(self, server, folder):
        self.server, self.folder, self.cases = server, folder, {}

    def thread(self, name, graph="desk", *messages, owner="ann"):
        case = self.cases[name] = Case(self.server, graph, owner)
        for message in messages:
            case.run(message)
        return case

    def export(self):
        while self.cases:
            name, case = self.cases.popitem()
            export(case, name, self.folder)

    def replay(self, *flags, project=None, env=None):
        """Of all of them. Fails if the body of any tool runs."""
        self.export()
        log = self.server.folder / "ran.log"
        log.touch()
        before, env = log.read_text(), {**self.server.env, **(env or {})}
        replayed = replay(self.server.folder, self.folder, *flags, env=env, project=project)
        assert log.read_text() == before
        return replayed
