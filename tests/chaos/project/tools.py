import asyncio
import os


async def refund(order: str) -> str:
    """Pay an order back."""
    await asyncio.sleep(0.1)
    with open("refunds.txt", "a") as file:
        file.write(f"{order}\n")
    await asyncio.sleep(0.2)
    return "refunded"


def _remove_the_fence():
    """To show that the checks notice: every job passes for its worker's own, for ever."""
    from threadkeep.queue import jobs, journal
    from threadkeep.worker.execution import Execution

    jobs.HELD_JOBS = journal.HELD_JOBS = "SELECT unnest(%(jobs)s::bigint[]) AS id"
    stop = Execution.stop
    Execution.stop = lambda self, why: None if why == "taken over" else stop(self, why)


if os.environ.get("CHAOS_WITHOUT_FENCE"):
    _remove_the_fence()
