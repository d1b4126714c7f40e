"""Replays all threads in one database, run by run in the recorded order, so that totals add up alike."""

import asyncio
import heapq
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from datetime import datetime

import uvloop

from threadkeep.errors import StartupError
from threadkeep.process.parts import run_to_its_end
from threadkeep.replay.exports import Export
from threadkeep.replay.sandbox import narrowed, open_sandbox, switch_off_traces
from threadkeep.replay.substitutes import Substitutes
from threadkeep.replay.thread_replay import SharedByThreads, ThreadReplay, ThreadResult
from threadkeep.settings.env import Settings
from threadkeep.settings.project import Project
from threadkeep.tools import tally
from threadkeep.worker.executor import SharingExecutor

Tell = Callable[[ThreadResult], None]


def replay(
    settings: Settings, project: Project, exports: Sequence[Export], tell: Tell, *, recorded_model: bool
) -> None:
    """Tells of each thread as it ends. No tool works in this process afterwards. Raises StartupError."""
    switch_off_traces()
    substitutes = Substitutes()
    substitutes.install(recorded_model=recorded_model)
    project = narrowed(project, {str(name) for export in exports for name in export.graphs})
    loop, deaths = uvloop.new_event_loop(), list[str]()

    def on_death(part: str) -> None:
        deaths.append(part)
        task.cancel()

    async def main() -> None:
        loop.set_default_executor(SharingExecutor())
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, task.cancel)
        async with AsyncExitStack() as stack:
            shared = SharedByThreads(
                await open_sandbox(stack, settings, project, substitutes, on_death), substitutes
            )
            await _in_recorded_order(shared, [ThreadReplay(shared, export) for export in exports], tell)

    task = loop.create_task(main())
    try:
        run_to_its_end(task)
    except asyncio.CancelledError:
        if deaths:
            raise StartupError(f"The replay has lost {deaths[0]}. Run it again.") from None
        raise KeyboardInterrupt from None


async def _in_recorded_order(shared: SharedByThreads, replays: Sequence[ThreadReplay], tell: Tell) -> None:
    moments = [one.moments() for one in replays]
    waiting: list[tuple[datetime, int]] = []

    async def advance(index: int) -> None:
        if (moment := await anext(moments[index], None)) is None:
            tell(replays[index].result)
        else:
            heapq.heappush(waiting, (moment, index))

    for index in range(len(replays)):
        await advance(index)
    last: tuple[datetime, float] | None = None
    while waiting:
        moment, index = heapq.heappop(waiting)
        if last:
            moment = max(moment, last[0])
            passed = (moment - last[0]).total_seconds() - (time.monotonic() - last[1])
            await tally.age(shared.service.threads.db, passed)
        last = moment, time.monotonic()
        await advance(index)
