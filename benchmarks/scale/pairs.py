"""Times alternatives call by call, so that a change in the machine's load falls on all alike."""

import random
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence

_WARM_UP = 5


async def median_ms(sides: Sequence[Callable[[], Awaitable[object]]], samples: int) -> list[float]:
    times: list[list[float]] = [[] for _ in sides]
    order = random.Random(0)
    for _ in range(_WARM_UP + samples):
        for index in order.sample(range(len(sides)), len(sides)):
            began = time.perf_counter()
            await sides[index]()
            times[index].append(1000 * (time.perf_counter() - began))
    return [statistics.median(taken[_WARM_UP:]) for taken in times]
