"""Crossing between blocking code and the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from threadkeep.graphs.scope import current_scope

T = TypeVar("T")


def start_thread(work: Callable[..., T], *args: Any) -> Future[T]:
    """Run `work` on a thread of its own, in the caller's context.

    Not in a pool: a thread can't be stopped, so tools that hang would fill it, and then block the exit.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work(*args))
        except Exception as error:
            future.set_exception(_carriable(error))
        except BaseException as error:
            # A SystemExit that reached the event loop would stop the whole server.
            future.set_exception(RuntimeError(repr(error)))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name="threadkeep-tool", daemon=True).start()
    return future


def _carriable(error: Exception) -> Exception:
    # asyncio's futures refuse StopIteration, and whoever awaits one would wait for ever.
    return RuntimeError(repr(error)) if isinstance(error, StopIteration) else error


async def call_hook(hook: Callable[..., Any], args: dict[str, Any], seconds: float) -> Any:
    """Call a policy's function, sync or async."""
    async with asyncio.timeout(seconds):
        result = await asyncio.wrap_future(start_thread(hook, args))
        return await result if inspect.isawaitable(result) else result


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Wait for `work` from blocking code inside a graph."""
    if current_scope.get() is None:
        # A notebook's main thread already runs a loop.
        return start_thread(asyncio.run, work).result() if running_loop() else asyncio.run(work)
    # The ledger's connections belong to the server's loop, as the checkpointer's do.
    loop = get_config()["configurable"][CONFIG_KEY_CHECKPOINTER].loop
    if loop is running_loop():
        work.close()
        raise RuntimeError("A graph's invoke() was called from an async node. Await its ainvoke() instead.")
    return asyncio.run_coroutine_threadsafe(work, loop).result()
