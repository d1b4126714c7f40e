"""Limits on connections whose senders aren't known yet, which uvicorn leaves without any."""

import asyncio
import resource
import time

import structlog
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = structlog.get_logger(__name__)

_WANTED_FILES = 2**16
_MAX_HEAD_BYTES = 2**18


def allow_more_files() -> None:
    """The soft limit is often 1,024, only for the sake of old programs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _WANTED_FILES)), hard))


def _most_connections() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._heard_at = time.monotonic()
        if len(self.connections) > _most_connections():
            self._close_the_quietest()

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are larger than {_MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    @property
    def _awaits_its_client(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body

    def _close_the_quietest(self) -> None:
        """A tenth at once, so that a flood doesn't cost a search for each connection."""
        idle = [
            one for one in self.connections if isinstance(one, BoundedProtocol) and one._awaits_its_client
        ]
        closing = sorted(idle, key=lambda one: one._heard_at)[: _most_connections() // 10]
        for one in closing:
            self.connections.discard(one)
            one.transport.abort()
        log.warning("closed idle connections, as file descriptors run short", closed=len(closing))
