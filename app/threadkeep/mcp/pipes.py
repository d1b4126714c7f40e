"""The service's ends of a child's pipes, each owning its file descriptor.

Not asyncio's subprocess pipes: under uvloop those are sockets, which a server can't reopen as
/dev/stdout, and they don't tell whether a write that failed had begun.
"""

import asyncio
import os
from collections.abc import Callable

from threadkeep.mcp.framing import Frame, Lines

# One read per turn of the event loop, so a flood takes turns with everything else.
_CHUNK = 2**16


class PipeReader:
    def __init__(self, fd: int, limit: int, deliver: Callable[[list[Frame]], None]) -> None:
        self._fd = fd
        self._lines = Lines(limit)
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        os.set_blocking(fd, False)
        self._loop.add_reader(fd, self._read)

    def close(self) -> None:
        if not self.closed.done():
            self.closed.set_result(None)
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            if rest := self._lines.take():
                self._deliver([rest])

    def _read(self) -> None:
        try:
            chunk = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return
        except ConnectionError:
            chunk = b""
        if chunk:
            self._deliver(self._lines.feed(chunk))
        else:
            self.close()


class PipeWriter:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._backlog = bytearray()
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        os.set_blocking(fd, False)

    def write(self, data: bytes) -> bool:
        """Queue all of `data`, so that no cancellation can leave half a message. False if nobody reads."""
        if self.closed.done():
            return False
        waiting = bool(self._backlog)
        self._backlog += data
        if not waiting:
            self._flush()
            if self._backlog:
                self._loop.add_writer(self._fd, self._flush)
        return not self.closed.done()

    def close(self) -> None:
        if not self.closed.done():
            self.closed.set_result(None)
            self._backlog.clear()
            self._loop.remove_writer(self._fd)
            os.close(self._fd)

    def _flush(self) -> None:
        try:
            del self._backlog[: os.write(self._fd, self._backlog)]
        except BlockingIOError:
            return
        except ConnectionError:
            self.close()
            return
        if not self._backlog:
            self._loop.remove_writer(self._fd)
