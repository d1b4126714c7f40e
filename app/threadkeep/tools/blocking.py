"""Lets a sync graph wait for the guard, whose work is async."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from langgraph.config import get_config

from threadkeep.graphs.scope import current_scope
from threadkeep.tasks import running_loop, start_thread
from threadkeep.upstream.pregel import CONFIG_KEY_CHECKPOINTER

T = TypeVar("T")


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
