"""One thread on the server, seen as a client sees it."""

from pathlib import Path
from typing import Any

import httpx

from support.model import Call, Script, ScriptedModel, Step, call
from support.server import Server, until

Json = dict[str, Any]

APPROVE = {"type": "approve"}


def signed_in(user: str) -> dict[str, str]:
    return {"x-api-key": f"{user}-key-for-these-tests"}


def edit(name: str, **args: Any) -> Json:
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


class Chat:
    script: Script

    def __init__(self, server: Server, model: ScriptedModel, at: Path, graph: str) -> None:
        self.server, self.model, self.at, self.graph = server, model, at, graph
        self.id = server.thread()
        self.path = f"/threads/{self.id}"

    def call(self, name: str, **args: Any) -> Call:
        """A call to a tool that writes to this chat's log."""
        return call(name, at=str(self.at), **args)

    def begin(self, *steps: Step, **more: Any) -> None:
        """Start a turn in which the model takes `steps` and then answers."""
        self.script = self.model.script(*steps, then="Done.")
        self.start(self.script.prompt, **more)

    def play(self, *steps: Step) -> None:
        self.begin(*steps)
        self.join()

    def say(self, text: str) -> None:
        self.start(text)
        self.join()

    def start(self, given: str | None = None, **more: Any) -> None:
        self.run = self.server.create_run(self.id, self.graph, given, **more)

    def join(self) -> None:
        ended = self.server.get(f"{self.run}/join")
        assert "__error__" not in (ended or {}), ended

    def cancel(self) -> None:
        self.server.http.post(f"{self.run}/cancel", params={"wait": True}).raise_for_status()

    def try_answer(self, decision: Any, question: Json | None = None, **more: Any) -> httpx.Response:
        return self.server.resume(self.id, decision, interrupt_id=(question or self.question)["id"], **more)

    def answer(self, decision: Any, question: Json | None = None, **more: Any) -> None:
        reply = self.try_answer(decision, question, **more)
        assert reply.status_code == 200 and "__error__" not in reply.json(), reply.text

    def begin_answer(self, decision: Any) -> None:
        self.start(command={"resume": {self.question["id"]: decision}})

    def open_gate(self) -> None:
        (self.at / "open").touch()

    def wait_for_log(self, lines: int) -> None:
        until(lambda: len(self.log) >= lines)

    @property
    def log(self) -> list[str]:
        return (self.at / "log").read_text().splitlines() if (self.at / "log").exists() else []

    @property
    def state(self) -> Json:
        return self.server.get(f"{self.path}/state")

    @property
    def questions(self) -> list[Json]:
        return self.state["interrupts"]

    @property
    def question(self) -> Json:
        [only] = self.questions
        return only

    @property
    def messages(self) -> list[Json]:
        return self.state["values"]["messages"]

    @property
    def results(self) -> list[Json]:
        return [message for message in self.messages if message["type"] == "tool"]

    @property
    def outcomes(self) -> list[str]:
        return [result["response_metadata"].get("outcome") for result in self.results]

    @property
    def heard(self) -> list[str]:
        """The tool results in the model's latest request."""
        return [
            message["content"]
            for message in self.script.requests[-1]["messages"]
            if message["role"] == "tool"
        ]
