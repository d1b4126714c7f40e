"""Lets the guard work on the server's event loop, while a tool runs where its graph's code has called it.

That may be a thread, another event loop, or the server's own loop with no `await` in sight.
"""

import asyncio
import contextvars
import queue
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

import greenback

from threadkeep.tasks import running_loop, settle
from threadkeep.upstream.tool_hooks import may_run_project_code

Work = Callable[[], Any]
Guarding = Callable[[Callable[[Work], Awaitable[Any]]], Coroutine[Any, Any, Any]]
"""Is given a function that does work at the caller's end."""


def from_blocking_code(loop: asyncio.AbstractEventLoop, guarding: Guarding) -> Any:
    if running_loop() is loop:
        return greenback.await_(guarding(_at_once))
    jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def on_this_thread(work: Work) -> Awaitable[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        context = contextvars.copy_context()
        jobs.put(lambda: context.run(settle, future, work))
        return asyncio.wrap_future(future)

    done = asyncio.run_coroutine_threadsafe(guarding(on_this_thread), loop)
    done.add_done_callback(lambda _: jobs.put(None))
    while job := jobs.get():
        job()
    return done.result()


async def from_async_code(loop: asyncio.AbstractEventLoop, guarding: Guarding) -> Any:
    if (own := asyncio.get_running_loop()) is loop:
        return await guarding(lambda work: work())
    on_its_loop = guarding(lambda work: asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), own)))
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(on_its_loop, loop))


async def _at_once(work: Work) -> Any:
    return work()


def open_portals(loop: asyncio.AbstractEventLoop, wanted: contextvars.ContextVar[Any]) -> None:
    """Lets `tool.invoke()` in an async node wait for the guard, in the tasks where `wanted` is set."""

    def new_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        # A portal costs time at each `await` inside it, and most tasks are the libraries' own.
        if wanted.get() is None or not may_run_project_code(work):
            return asyncio.Task(work, loop=loop, **options)
        task = asyncio.Task(greenback.with_portal_run(lambda: work), loop=loop, **options)
        # A task that is cancelled before its first step never gets to start `work`.
        task.add_done_callback(lambda _: work.close())
        return task

    loop.set_task_factory(new_task)
