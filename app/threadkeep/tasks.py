"""Background tasks and threads, and waiting for a condition."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import structlog

T = TypeVar("T")
_SECONDS_PER_ROUND = 1
log = structlog.get_logger(__name__)


class Tasks:
    """Background tasks that end together. None of them can fail without a line in the log."""

    def __init__(self, on_death: Callable[[str], None] = lambda name: None) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._on_death = on_death
        self._is_cancelling = False

    def spawn(self, work: Coroutine[Any, Any, T], *, vital: str | None = None) -> asyncio.Task[T]:
        """`vital` names a task that must never end by itself. If it does, `on_death` gets that name."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(partial(self._ended, vital))
        return task

    async def cancel(self) -> None:
        self._is_cancelling = True
        while self._running:
            for task in self._running:
                task.cancel()
            # In rounds, because a task may spawn another, or swallow a cancel, on its way out.
            await asyncio.wait(self._running, timeout=_SECONDS_PER_ROUND)

    def _ended(self, vital: str | None, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if vital and not self._is_cancelling:
            log.critical("a background task has died; restart this process", task=vital, exc_info=error)
            self._on_death(vital)
        elif error:
            log.error("a background task failed", exc_info=error)


class Stragglers:
    """Does pieces of work in turn, but goes on without the few that take long."""

    def __init__(self, at_most: int = 3, patience: float = 1) -> None:
        self._at_most = at_most
        self._patience = patience
        self._behind: dict[object, asyncio.Task[None]] = {}

    async def run(self, key: object, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Does nothing while earlier work with this key goes on. A straggler's error is dropped."""
        if key in self._behind:
            return
        task = asyncio.create_task(work())
        try:
            await asyncio.wait([task], timeout=self._patience)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if task.done() or len(self._behind) >= self._at_most:
            await task
        else:
            self._behind[key] = task
            task.add_done_callback(partial(self._arrived, key))

    def _arrived(self, key: object, task: asyncio.Task[None]) -> None:
        self._behind.pop(key, None)
        if not task.cancelled():
            task.exception()


class Changes:
    """Like asyncio.Condition, but callbacks can notify it, since it has no lock to wait for."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def next(self) -> None:
        await self._event.wait()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Wait for `condition`, and say whether it holds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self.next()
        return bool(condition())


def start_thread(work: Callable[..., T], *args: Any) -> Future[T]:
    """Run `work` on a thread of its own, in the caller's context.

    Not in a pool: a thread can't be stopped, so tools that hang would fill it, and then block the exit.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    context = contextvars.copy_context()
    threading.Thread(
        target=context.run, args=(settle, future, work, *args), name="threadkeep", daemon=True
    ).start()
    return future


def settle(future: Future[T], work: Callable[..., T], *args: Any) -> None:
    """Do `work`, and put what comes of it in a future that an event loop may await."""
    try:
        future.set_result(work(*args))
    except Exception as error:
        future.set_exception(_carriable(error))
    except BaseException as error:
        # A SystemExit that reached the event loop would stop the whole server.
        future.set_exception(RuntimeError(repr(error)))


def _carriable(error: Exception) -> Exception:
    # asyncio's futures refuse StopIteration, and whoever awaits one would wait for ever.
    return RuntimeError(repr(error)) if isinstance(error, StopIteration) else error


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def call_function(function: Callable[..., Any], *args: Any, seconds: float) -> Any:
    """Call one of the project's functions, sync or async, without blocking the event loop."""
    async with asyncio.timeout(seconds):
        if inspect.iscoroutinefunction(function):
            return await function(*args)
        result = await asyncio.wrap_future(start_thread(function, *args))
        return await result if inspect.isawaitable(result) else result
