"""`threadkeep chat`: a client like any other, of the public HTTP API."""

import shlex
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

import httpx
import tenacity
from langgraph_sdk import get_sync_client
from langgraph_sdk.errors import APIStatusError, NotFoundError

from threadkeep.cli.answering import answer_to
from threadkeep.cli.api_client import ApiClient, refused
from threadkeep.cli.chat_output import ChatOutput
from threadkeep.cli.terminal import Terminal
from threadkeep.demo.notes_project import DEMO_FILE
from threadkeep.errors import StartupError
from threadkeep.pacing import backoff
from threadkeep.settings.loader import find_project, served_names

_STREAM_MODES = ["messages-tuple", "values", "custom"]
_TRIES = 5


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
        self._unshown: list[str] = []
        """The runs of messages whose answers are still to be shown, oldest first."""
        self._not_ours: set[int] = set()
        """Approvals that the server wouldn't let this user decide."""
        self._awaited: str | None = None
        """The path of the run that Ctrl-C stops."""

    def talk(self, agent: str | None, thread_id: str | None) -> int:
        """Until the input ends. Returns 1 if the last run failed, for scripts."""
        thread = self._client.threads.get(thread_id) if thread_id else None
        agent = agent or (thread and (thread["metadata"] or {}).get("graph_id")) or _local_agent()
        self._thread = (thread or self._client.threads.create())["thread_id"]
        self._terminal.line(f"Talking to {agent}. Ctrl-C stops an answer, Ctrl-D leaves.", "dim")
        if thread:
            self._output.show_history(thread["values"])
            if any(one["holds_messages"] for one in self._pending()):
                held = self._client.runs.list(self._thread, status="pending", limit=100)
                self._unshown = [self._path_of(run) for run in reversed(held)]
        try:
            with suppress(EOFError):
                while True:
                    self._catch_up()
                    if text := self._terminal.ask("> "):
                        self._send(agent, text)
        finally:
            again = f"threadkeep chat {shlex.quote(agent)} --thread {self._thread}"
            self._terminal.line(f"To come back: {again}", "dim")
        return int(self._has_failed)

    def _send(self, agent: str, text: str) -> None:
        message = {"role": "user", "content": text}
        body = {"assistant_id": agent, "input": {"messages": [message]}, "stream_mode": _STREAM_MODES}
        path = f"/threads/{self._thread}/runs"
        run = self._once(lambda headers: self._client.http.post(path, json=body, headers=headers))
        self._unshown.append(self._path_of(run))

    def _path_of(self, run: Any) -> str:
        return f"/threads/{self._thread}/runs/{run['run_id']}"

    def _once(self, request: Callable[[dict[str, str]], Any]) -> Any:
        """Repeat a request whose reply was lost. Its key makes the server act on it only once."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(httpx.TransportError),
            wait=lambda state: backoff(state.attempt_number - 1, 0.25, 4),
            stop=tenacity.stop_after_attempt(_TRIES),
            reraise=True,
        )
        return retrying(request, {"Idempotency-Key": str(uuid4())})

    def _pending(self) -> Any:
        """Newest first."""
        return self._client.http.get("/approvals", params={"thread_id": self._thread})

    def _catch_up(self) -> None:
        """Ask the open questions and show the answers, until all that is left waits for someone else."""
        if self._not_ours:
            self._output.show_event("values", self._client.threads.get(self._thread)["values"])
        looks = 0
        while True:
            pending = self._pending()
            holds_messages = any(one["holds_messages"] for one in pending)
            if ours := [one for one in pending if one["approval_id"] not in self._not_ours]:
                self._answer(ours[-1])
            elif self._unshown and not holds_messages:
                looks = 0 if self._show_next(looks) else looks + 1
            else:
                break
        if pending:
            effect = "Messages wait for the decision" if holds_messages else "A new message closes it"
            self._terminal.line(f"That is for someone else to decide. {effect}. Enter looks again.", "dim")

    def _answer(self, approval: Any) -> None:
        body = {
            "resume": answer_to(approval["value"], approval["response_schema"], self._terminal),
            # A question that is asked again keeps its interrupt's id, but gets a new approval's.
            **{name: approval[name] for name in ("interrupt_id", "approval_id")},
            "stream_mode": _STREAM_MODES,
        }
        self._awaited = None
        try:
            self._once(lambda headers: self._show("POST", f"/threads/{self._thread}/resume", headers, body))
        except KeyboardInterrupt:
            self._stop()
        except APIStatusError as error:
            # 409: someone else answered first. 422: the answer doesn't fit. See what is pending now.
            if error.status_code not in (403, 409, 422):
                raise
            if error.status_code == 403:
                self._not_ours.add(approval["approval_id"])
            self._terminal.line(str(error), "red")

    def _show_next(self, looks: int) -> bool:
        """Whether the oldest message is done with. If its run hasn't started, this waits a moment."""
        self._awaited = path = self._unshown[0]
        try:
            # Its stream would stay silent if a run ahead of it paused for this user's decision.
            if self._client.http.get(path)["status"] == "pending":
                time.sleep(backoff(looks, 0.05, 2))
                return False
            self._show("GET", f"{path}/stream", {"Last-Event-ID": "-1"})
        except KeyboardInterrupt:
            self._stop()
        except NotFoundError:
            self._terminal.line("The message was taken back.", "dim")
        self._unshown.remove(path)
        return True

    def _show(self, method: str, path: str, headers: dict[str, str], body: Any = None) -> None:
        def note_run(response: httpx.Response) -> None:
            self._awaited = response.headers.get("content-location")

        self._has_failed = False
        for part in self._client.http.stream(path, method, json=body, headers=headers, on_response=note_run):
            match part.event, part.data:
                # A running tool waits for this. The answer's stream is this one again, from its start.
                case "custom", {"type": "question", "interrupt_id": asked}:
                    if any(item["interrupt_id"] == asked for item in self._pending()):
                        return
            self._has_failed |= part.event == "error"
            self._output.show_event(part.event, part.data)

    def _stop(self) -> None:
        if self._awaited:
            # It may have finished meanwhile.
            with suppress(APIStatusError):
                self._client.runs.cancel(self._thread, self._awaited.rpartition("/")[2], wait=True)
        self._terminal.line("Stopped.", "dim")
