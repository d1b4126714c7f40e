"""The event loop's default executor, on which sync nodes run. No run can take all of its threads."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import structlog

log = structlog.get_logger(__name__)

# Sync nodes mostly wait on a network. Python's default would let only a handful do so at once.
_THREADS_OF_ONE = 256
_SHARED_THREADS = 1024
_STARTED_AT_ONCE = 4
_SECONDS_BETWEEN_STARTS = 0.002
_SECONDS_PER_READING = 0.05


@dataclass(eq=False)
class _Share:
    """The work of one run, or the work that one thread is waiting for."""

    running: int = 0
    waiting: deque[tuple[Future[Any], Callable[[], Any], Context]] = field(default_factory=deque)


_share: ContextVar[_Share] = ContextVar("threadkeep_thread_share")


def take_own_share() -> None:
    """From here on, this task and those that it starts queue for threads only behind each other."""
    _share.set(_Share())


class _Brake:
    """While threads compute, more of them get no more done, and the loop queues for the GIL behind each."""

    def __init__(self) -> None:
        self._read_at, self._spent = time.monotonic(), self._spent_on_threads()
        self._busy_readings = 0

    @staticmethod
    def _spent_on_threads() -> float:
        return time.process_time() - time.thread_time()

    def allows_a_start(self) -> bool:
        if (seconds := time.monotonic() - self._read_at) < _SECONDS_PER_READING:
            return not self._busy_readings
        before, self._spent, self._read_at = self._spent, self._spent_on_threads(), time.monotonic()
        self._busy_readings = self._busy_readings + 1 if self._spent - before > seconds / 2 else 0
        # Now and then all the same: the busy threads may be another run's.
        return self._busy_readings % 3 == 0


class SharingExecutor(ThreadPoolExecutor):
    """Each share can always have one thread, so nothing deadlocks. It gets more while as many stay free.

    Only its loop may submit to it.
    """

    def __init__(self) -> None:
        # The shares set the limit. The pool only reuses idle threads.
        super().__init__(max_workers=2**31)
        self._loop = asyncio.get_running_loop()
        self._servers_share = _Share()
        self._free = _SHARED_THREADS
        self._brake = _Brake()
        self._queued: dict[_Share, None] = {}
        self._next_start: asyncio.Handle | None = None

    def submit(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        share = _share.get(self._servers_share)
        share.waiting.append((future, partial(_in_new_share(work), *args, **kwargs), copy_context()))
        self._queued[share] = None
        if share.running < _STARTED_AT_ONCE and self._has_room(share):
            self._start(share)
        else:
            self._start_more_soon()
        return future

    def _has_room(self, share: _Share) -> bool:
        return not share.running or share.running < min(_THREADS_OF_ONE, self._free)

    def _start_more_soon(self) -> None:
        if self._queued and self._next_start is None:
            self._next_start = self._loop.call_later(_SECONDS_BETWEEN_STARTS, self._start_one_more)

    def _start_one_more(self) -> None:
        self._next_start = None
        neediest = min(self._queued, key=lambda share: share.running, default=None)
        if neediest and self._has_room(neediest):
            if neediest.running < _STARTED_AT_ONCE or self._brake.allows_a_start():
                self._start(neediest)
            self._start_more_soon()

    def _start(self, share: _Share) -> None:
        future, work, context = share.waiting.popleft()
        if not share.waiting:
            del self._queued[share]
        self._free -= bool(share.running)
        share.running += 1
        try:
            # In the submitter's context, which the hook in upstream/tool_hooks.py reads.
            context.run(super().submit, partial(self._run, share, future, work))
        except RuntimeError as error:
            # The pool has queued the work by then, and its next free thread takes it.
            log.warning("the system allows no more threads", error=str(error))

    def _run(self, share: _Share, future: Future[Any], work: Callable[[], Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._ended, share)

    def _ended(self, share: _Share) -> None:
        share.running -= 1
        self._free += bool(share.running)
        if share.waiting and share.running < _STARTED_AT_ONCE and self._has_room(share):
            self._start(share)
        self._start_more_soon()


def _in_new_share(work: Callable[..., Any]) -> Callable[..., Any]:
    """What a thread asks of the loop may need a thread too, and mustn't queue behind the one that asks."""
    # asyncio.to_thread and LangChain pass partial(context.run, ...), with a context of that call's own.
    own = getattr(work.func, "__self__", None) if isinstance(work, partial) else None
    if isinstance(own, Context):
        own.run(take_own_share)

    def run(*args: Any, **kwargs: Any) -> Any:
        take_own_share()
        return work(*args, **kwargs)

    return run
