"""`threadkeep chat`: a client like any other, of the public HTTP API."""

import shlex
from argparse import Namespace
from contextlib import suppress
from typing import Any

from langgraph_sdk import get_sync_client
from langgraph_sdk.errors import APIStatusError

from threadkeep.cli.answering import answer_to
from threadkeep.cli.api_client import ApiClient, refused
from threadkeep.cli.chat_output import ChatOutput
from threadkeep.cli.terminal import Terminal
from threadkeep.demo.notes_project import DEMO_FILE
from threadkeep.errors import StartupError
from threadkeep.settings.loader import find_project, served_names

_STREAM_MODES = ["messages-tuple", "values", "custom"]


def run(args: Namespace) -> int:
    api = ApiClient.of(args)
    # For editing and history in input(). Not every Python has it.
    with suppress(ImportError):
        import readline  # noqa: F401
    try:
        with api.reaching():
            # None rather than left out: the SDK would then send a LangSmith key that it finds.
            return Chat(api.url, api.api_key).talk(args.agent, args.thread)
    except APIStatusError as error:
        raise refused(error.status_code, error) from None


def _local_agent() -> str:
    """What `serve` hosts when it is started in this folder."""
    names = served_names(find_project(None) or DEMO_FILE)
    if len(names) != 1:
        raise StartupError(f"Name an agent: threadkeep chat {' | '.join(names) or 'NAME'}")
    return names[0]


class Chat:
    def __init__(self, url: str, api_key: str | None) -> None:
        self._client = get_sync_client(url=url, api_key=api_key)
        self._terminal = Terminal()
        self._output = ChatOutput(self._terminal)
        self._thread = ""
        self._has_failed = False

    def talk(self, agent: str | None, thread_id: str | None) -> int:
        """Until the input ends. Returns 1 if the last run failed, for scripts."""
        thread = self._client.threads.get(thread_id) if thread_id else None
        agent = agent or (thread and (thread["metadata"] or {}).get("graph_id")) or _local_agent()
        self._thread = (thread or self._client.threads.create())["thread_id"]
        self._terminal.line(f"Talking to {agent}. Ctrl-C stops an answer, Ctrl-D leaves.", "dim")
        if thread:
            self._output.show_history(thread["values"])
        try:
            with suppress(EOFError):
                while True:
                    self._answer_pending()
                    if text := self._terminal.ask("> "):
                        self._send(agent, text)
        finally:
            again = f"threadkeep chat {shlex.quote(agent)} --thread {self._thread}"
            self._terminal.line(f"To come back: {again}", "dim")
        return int(self._has_failed)

    def _send(self, agent: str, text: str) -> None:
        body = {"assistant_id": agent, "input": {"messages": [{"role": "user", "content": text}]}}
        self._stream("runs/stream", body)

    def _pending(self) -> Any:
        return self._client.http.get("/approvals", params={"thread_id": self._thread})

    def _answer_pending(self) -> None:
        while pending := self._pending():
            oldest = pending[-1]
            answer = answer_to(oldest["value"], oldest["response_schema"], self._terminal)
            try:
                self._stream("resume", {"resume": answer, "interrupt_id": oldest["interrupt_id"]})
            except APIStatusError as error:
                # Someone else answered first, or the answer doesn't fit: see what is pending now.
                if error.status_code not in (409, 422):
                    raise
                self._terminal.line(str(error), "red")

    def _stream(self, route: str, body: dict[str, Any]) -> None:
        path, body = f"/threads/{self._thread}/{route}", {**body, "stream_mode": _STREAM_MODES}
        self._has_failed = False
        try:
            for part in self._client.http.stream(path, "POST", json=body):
                match part.event, part.data:
                    # A running tool waits for this. The answer's stream is this one again, from its start.
                    case "custom", {"type": "question", "interrupt_id": asked}:
                        if any(item["interrupt_id"] == asked for item in self._pending()):
                            return
                self._has_failed |= part.event == "error"
                self._output.show_event(part.event, part.data)
        except KeyboardInterrupt:
            for newest in self._client.runs.list(self._thread, limit=1):
                # It may have finished meanwhile.
                with suppress(APIStatusError):
                    self._client.runs.cancel(self._thread, newest["run_id"], wait=True)
            self._terminal.line("Stopped.", "dim")
