"""The listening socket, uvicorn on it, and the signals that stop it."""

import asyncio
import json
import shlex
import signal
import socket
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import quote

import uvicorn
from starlette.types import ASGIApp

from threadkeep.api.origins import is_loopback
from threadkeep.api.sse import keep_streams_through_signals
from threadkeep.errors import StartupError
from threadkeep.graphs.hosted import HostedGraph
from threadkeep.process.connections import BoundedProtocol
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def require_auth_or_loopback(settings: Settings, project: Project) -> None:
    if not (project.auth or settings.allow_no_auth or is_loopback(settings.host)):
        raise StartupError(
            f"Refusing to listen on {settings.host} without auth: anyone who can reach it could run your "
            "agents. Add an `auth` section to the project file, or set THREADKEEP_ALLOW_NO_AUTH=true."
        )


def bind(settings: Settings) -> socket.socket:
    """Take the port before anything slow is started. Nothing is accepted until the server is ready."""
    host, port = settings.host, settings.port
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        raise StartupError(
            f"Can't listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        ) from None
    return bound


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        """Tick once a second, for the Date header. uvicorn's ten are a good part of an idle server's CPU."""
        while not self.stopping.is_set():
            await self.on_tick(0)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), 1)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave them to us: runs must drain while their streams are still served."""
        yield


@dataclass
class Listener:
    _socket: socket.socket
    _project: Project
    _notes: Sequence[str]
    _announce: bool
    _stop: asyncio.Event = field(default_factory=asyncio.Event)

    @contextmanager
    def catching_signals(self) -> Iterator[asyncio.Event]:
        """The first signal sets the event. A second one ends the process as it would any other."""
        loop, stop = asyncio.get_running_loop(), self._stop

        def caught() -> None:
            stop.set()
            for number in _SIGNALS:
                loop.remove_signal_handler(number)
                signal.signal(number, signal.SIG_DFL)

        for number in _SIGNALS:
            loop.add_signal_handler(number, caught)
        yield stop

    @asynccontextmanager
    async def serving(self, app: ASGIApp, graphs: Mapping[str, HostedGraph]) -> AsyncIterator[None]:
        keep_streams_through_signals()
        config = uvicorn.Config(
            app,
            http=BoundedProtocol,
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            backlog=4096,
            # Longer than proxies and clients keep theirs, so that we never close one that is being reused.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        server = _Server(config)
        try:
            self._socket.listen(config.backlog)
        except OSError as error:
            raise StartupError(f"Can't listen: {error.strerror}. Try another --port.") from None
        if self._announce:
            self._print_banner(graphs)
        task = asyncio.create_task(server.serve([self._socket]))
        # Without it the process can't even say that it isn't ready.
        task.add_done_callback(lambda _: self._stop.set())
        try:
            yield
        finally:
            server.stopping.set()
            await task

    @property
    def url(self) -> str:
        """Of the API, from this machine."""
        host, port = self._socket.getsockname()[:2]
        host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        return self._project.http.api_url(f"http://{host}:{port}")

    def _print_banner(self, graphs: Mapping[str, HostedGraph]) -> None:
        url = self.url
        docs = "" if self._project.http.disable_meta else f" (API docs: {url}/docs)"
        lines = [
            f"Threadkeep is serving on {url}{docs}",
            f"Console: {url}/console",
            f"Hosting: {', '.join(graphs)}",
            *self._notes,
        ]
        if graphs:
            lines.append(f"Try: {first_request(url, self._project, graphs)}")
        print("\n".join(lines), flush=True)


def first_request(url: str, project: Project, graphs: Mapping[str, HostedGraph]) -> str:
    """A greeting if anything hosted takes one, else a request for what the first graph does take."""
    key = ' -H "x-api-key: $KEY"' if project.auth else ""
    talkers = [*project.agents, *(name for name, graph in graphs.items() if graph.may_take_messages)]
    if not talkers:
        return f"curl {url}/assistants/{quote(next(iter(graphs)))}/schemas{key}"
    body = {"assistant_id": talkers[0], "input": {"messages": "Hello"}, "stream_mode": "updates"}
    return f"curl -N {url}/runs/stream{key} -d {shlex.quote(json.dumps(body))}"
