"""Starts what runs need: the pools, the journal, the queue and a worker. It listens on no port."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import TypeVar

from threadkeep.db.hub import Hub
from threadkeep.db.pool import Database
from threadkeep.process.database import DatabaseUrls
from threadkeep.process.loading import LoadedProject
from threadkeep.process.wiring import Wiring, wire_up
from threadkeep.queue.jobs import Queue
from threadkeep.queue.journal import CONNECTIONS, SESSION, Journal
from threadkeep.queue.lease import Lease
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.store.vectors import create_table
from threadkeep.tasks import Tasks
from threadkeep.worker.worker import Worker

T = TypeVar("T")


@dataclass(frozen=True)
class Parts:
    db: Database
    wiring: Wiring
    worker: Worker | None
    tasks: Tasks


async def start_parts(
    stack: AsyncExitStack,
    settings: Settings,
    project: Project,
    loaded: LoadedProject,
    urls: DatabaseUrls,
    on_death: Callable[[str], None],
) -> Parts:
    """They last as long as `stack`. The chores are left for the caller to start."""
    db = await stack.enter_async_context(urls.pool(settings.pool_size))
    await create_table(db, project)
    hub = Hub(db, urls.direct)
    # Its own connections: every run waits for the journal, which mustn't queue behind requests.
    own = urls.pool(CONNECTIONS, beside=db, session=SESSION)
    journal = Journal(await stack.enter_async_context(own), hub)
    queue = await stack.enter_async_context(Queue(db, hub))
    wiring = wire_up(settings, project, loaded, db, hub, queue, journal)
    await wiring.apply_project_file()
    stack.push_async_callback(wiring.service.operations.tool_stats.flush_if_possible)

    tasks, worker = Tasks(on_death), None
    if settings.role != "api":
        lease = Lease(db, urls.direct, settings.lease, settings.max_blocked)
        await lease.register()
        worker = wiring.worker(lease)
        tasks.spawn(lease.beat_until_stopped(), vital="its heartbeat")
    stack.push_async_callback(hub.flush_if_possible)
    stack.push_async_callback(tasks.cancel)
    tasks.spawn(journal.commit_for_ever(), vital="its journal")
    tasks.spawn(hub.tell_for_ever(), vital="its notification hub")
    tasks.spawn(hub.listen_for_ever(), vital="its notification hub")
    await hub.require_working()
    return Parts(db, wiring, worker, tasks)


def run_to_its_end(task: asyncio.Task[T]) -> T:
    """Not asyncio.run, which would wait for the threads of sync nodes that never return."""
    loop = task.get_loop()
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        # sys.exit() in a node or a tool stops the loop. It should fail that run, not the process.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
    return task.result()
