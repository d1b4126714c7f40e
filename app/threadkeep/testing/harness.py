"""What the fixture `threadkeep` gives a test."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import httpx

from threadkeep.approvals.kinds import is_about_one_call
from threadkeep.errors import ThreadkeepError, did_you_mean
from threadkeep.settings.extending import merged, read_layers
from threadkeep.settings.loader import project_file_in, served_names
from threadkeep.testing.completions import Body, ScriptedCall
from threadkeep.testing.forking import until
from threadkeep.testing.script import Step
from threadkeep.testing.servers import ProjectServer, ServerPool

Who = str | Mapping[str, Any]
"""A user's name, or the fields that an `@auth.authenticate` function would return."""

_SOMEONE = "tester"
# Longer than a run may take, so it is only for a server that is stuck.
_REST_SECONDS = 600


class ServerRefused(ThreadkeepError):
    """The server refused a message or a decision. `status` is the HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Harness:
    """One test's hold on the project's server. Only the fixture makes one."""

    def __init__(self, servers: ServerPool, folder: Path) -> None:
        self._servers, self._script, self._folder = servers, servers.script, folder
        self._started: ProjectServer | None = None
        self._is_in_use = False
        self._config: str | os.PathLike[str] | None = None
        self._variables: dict[str, str] = {}
        self._threads: dict[str, str] = {}
        self._reported_runs: set[str] = set()

    def serve(
        self, config: str | os.PathLike[str] | None = None, *, env: Mapping[str, object] | None = None
    ) -> None:
        """Serve this project file with these variables. Without this call, the nearest one is served.

        The file is looked for in the test's folder, and then in each one above it. A later call adds to
        an earlier one, such as a conftest's.
        """
        __tracebackhide__ = True
        if self._is_in_use:
            raise AssertionError("This test has used its server already. Call threadkeep.serve() first.")
        self._config = config or self._config
        self._variables = self._variables | {name: str(value) for name, value in (env or {}).items()}
        self._started = self._servers.serve(_find_project(self._folder, self._config), self._variables)

    def script(self, *replies: Step) -> None:
        """Add the model's next replies. Each is a text, a `call`, a list of those, or an error's status."""
        __tracebackhide__ = True
        for reply in replies:
            parts = reply if isinstance(reply, list) else [reply]
            is_status = isinstance(reply, int) and 400 <= reply < 600
            if not (is_status or all(isinstance(part, str | ScriptedCall) for part in parts)):
                raise TypeError(
                    f"{reply!r} is no reply. Give a text, a call(...), a list of those, or an HTTP error."
                )
        self._script.steps.extend(replies)

    def send(
        self,
        message: str | Mapping[str, Any],
        *,
        agent: str | None = None,
        thread: str | None = None,
        user: Who = _SOMEONE,
        roles: Iterable[str] = (),
        context: Mapping[str, Any] | None = None,
    ) -> Body:
        """Send a text, or a graph's whole input. Returns the thread's state once the run has ended or paused.

        `thread` is any name for a conversation. Unset, each user has one with each agent.
        """
        __tracebackhide__ = True
        agent = agent or self._only_agent()
        name = thread or f"{_fields(user, ())['identity']} with {agent}"
        given = {"messages": [{"role": "user", "content": message}]} if isinstance(message, str) else message
        body = {"assistant_id": agent, "input": given, **({"context": context} if context else {})}
        with self.client(user=user, roles=roles) as client:
            if name not in self._threads:
                self._threads[name] = _accepted(client.post("/threads", json={})).json()["thread_id"]
            return self._run(client, self._threads[name], "runs", body)

    def waiting(self) -> list[Body]:
        """The pending approvals of all users, oldest first, as `GET /approvals` gives them."""
        __tracebackhide__ = True
        self._wait_for_rest()
        found: list[Body] = self._read("/approvals?order=oldest&limit=1000")
        return found

    def decide(
        self, answer: Any, approval: Body | None = None, *, user: Who = _SOMEONE, roles: Iterable[str] = ()
    ) -> Body:
        """Answer one of `waiting()`, or the only one. Returns as `send` does.

        For a tool call, a word such as "approve" stands for {"type": "approve"}.
        """
        __tracebackhide__ = True
        if approval is None:
            if len(waiting := self.waiting()) != 1:
                advice = " Say which: decide(answer, threadkeep.waiting()[0])." if waiting else ""
                raise AssertionError(f"{len(waiting)} approvals are waiting.{advice}")
            [approval] = waiting
        if isinstance(answer, str) and is_about_one_call(approval["value"]):
            answer = {"type": answer}
        body = {"resume": answer, **{key: approval[key] for key in ("interrupt_id", "approval_id")}}
        with self.client(user=user, roles=roles) as client:
            return self._run(client, approval["thread_id"], "resume", body)

    def crash(
        self, *, before: str | None = None, after: str | None = None, when: Callable[[], object] | None = None
    ) -> None:
        """Kill the server with SIGKILL and start it again: now, or in a later `send` or `decide`.

        `before` and `after` name a tool: the crash comes as it begins, or once it has done its work and
        before the server knows. `when` is asked again and again, for a crash in the middle of one.
        """
        __tracebackhide__ = True
        if [before, after, when].count(None) < 2:
            raise TypeError("Give only one of before, after and when. For several crashes, call it again.")
        if when is not None:
            self._script.crashes.append(when)
        elif before or after:
            self._script.crashes.append(("before", before) if before else ("after", str(after)))
        else:
            self._server.kill()
            self._wait_for_rest()

    def effects(self, name: str) -> list[Any]:
        """The arguments of each time that this tool, or the function of `once(name, ...)`, really ran."""
        __tracebackhide__ = True
        offered = (tool for request in self._script.requests for tool in request.get("tools", []))
        known = {tool.get("function", {}).get("name", "") for tool in offered}
        known |= {ran for ran, _ in self._script.effects}
        # Otherwise a misspelt name would prove that nothing was paid.
        if name not in known and _is_a_slip(name, known):
            raise AssertionError(f'The model has no tool "{name}".{did_you_mean(name, known)}')
        return [args for ran, args in self._script.effects if ran == name]

    @property
    def requests(self) -> list[Body]:
        """What the model was sent, in the format of OpenAI's Chat Completions whatever its provider."""
        return list(self._script.requests)

    def client(self, *, user: Who = _SOMEONE, roles: Iterable[str] = ()) -> httpx.Client:
        """A client for any route of the server, signed in as this user."""
        __tracebackhide__ = True
        fields, project_file = _fields(user, roles), Path(self._server.orders.project_file)
        is_named = user != _SOMEONE or fields["permissions"]
        if is_named and not merged(read_layers(project_file)).data.get("auth"):
            warnings.warn(
                f"{project_file.name} has no `auth`, so its server knows no users or roles, "
                "and lets anyone decide anything.",
                stacklevel=1,
            )
        return self._server.client(fields)

    @property
    def _server(self) -> ProjectServer:
        __tracebackhide__ = True
        if self._started is None:
            self.serve()
        assert self._started is not None
        self._is_in_use = True
        return self._started

    def _only_agent(self) -> str:
        __tracebackhide__ = True
        names = served_names(Path(self._server.orders.project_file))
        if len(names) > 1:
            raise AssertionError(f"The project has {', '.join(names)}. Say which: send(..., agent=NAME).")
        return names[0]

    def _run(self, client: httpx.Client, thread: str, route: str, body: Body) -> Body:
        __tracebackhide__ = True
        # As a stream, whose headers come as soon as the run is stored.
        path, headers = f"/threads/{thread}/{route}", {"Accept": "text/event-stream"}
        try:
            with client.stream("POST", path, json=body, headers=headers) as response:
                _accepted(response)
        except httpx.TransportError:
            if not self._server.is_killed:
                raise
        self._wait_for_rest()
        values: Body = self._read(f"/threads/{thread}/state")["values"]
        return values

    def _wait_for_rest(self) -> None:
        __tracebackhide__ = True
        server = self._server

        def is_at_rest() -> bool:
            __tracebackhide__ = True
            if self._script.is_crash_due():
                server.kill()
            if (status := server.process.poll()) is not None:
                if not server.is_killed:
                    raise AssertionError(f"The server has ended by itself, with the status {status}.")
                server.start()
            return server.is_at_rest() and not server.is_killed

        until(is_at_rest, _REST_SECONDS, "the run to end or pause")
        for run, error in server.failed_runs().items():
            if run not in self._reported_runs:
                self._reported_runs.add(run)
                self._script.faults.append(f"The run failed: {error} {self._script.about_hosts()}".strip())
        self._script.require_no_faults()

    def _read(self, path: str) -> Any:
        __tracebackhide__ = True
        with self._server.client(None) as client:
            return _accepted(client.get(path)).json()


def _find_project(start: Path, config: str | os.PathLike[str] | None) -> Path:
    __tracebackhide__ = True
    for folder in (start, *start.parents):
        named = folder / (config or "")
        if path := named if named.is_file() else project_file_in(named):
            return path.resolve()
    raise AssertionError(
        f"There is no {config or 'threadkeep.yaml or langgraph.json'} in {start} or above it. "
        "Name the project file with threadkeep.serve(PATH)."
    )


def _fields(user: Who, roles: Iterable[str]) -> Body:
    __tracebackhide__ = True
    fields = {"identity": user} if isinstance(user, str) else dict(user)
    if not fields.get("identity"):
        raise TypeError('A user is a name, or a mapping that has "identity".')
    named = [roles] if isinstance(roles, str) else roles
    return fields | {"permissions": [*fields.get("permissions", ()), *named]}


def _is_a_slip(name: str, known: set[str]) -> bool:
    """Other names may be those of `once`, or of tools that only a node calls."""
    return bool(get_close_matches(name, known, cutoff=0.8)) or any(one.endswith(f"__{name}") for one in known)


def _accepted(response: httpx.Response) -> httpx.Response:
    __tracebackhide__ = True
    if not response.is_success:
        response.read()
        is_ours = response.headers.get("content-type") == "application/json"
        reason = response.json().get("detail") if is_ours else None
        raise ServerRefused(response.status_code, reason or response.text)
    return response
