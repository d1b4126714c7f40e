"""Something scarce that requests wait for, and of which no user can take all."""

import asyncio
from contextlib import ExitStack
from weakref import WeakValueDictionary

from threadkeep.auth.caller import Caller
from threadkeep.errors import TooManyRequests
from threadkeep.pacing import Gate

_SECONDS_TO_WAIT = 30


class Room:
    def __init__(self, *, of_all: int, of_one: int, refusal: str) -> None:
        self._all = Gate(of_all)
        self._of_one = of_one
        self._by_user = WeakValueDictionary[str | None, Gate]()
        self._refusal = refusal

    async def take(self, caller: Caller | None, size: int, held: ExitStack) -> None:
        """Until `held` closes. Callers who aren't known yet count as one user. Raises TooManyRequests."""
        gates = [self._all]
        # Without auth there are no users to tell apart.
        if caller is None or caller.name is not None:
            gates.insert(0, self._by_user.setdefault(caller.name if caller else None, Gate(self._of_one)))
        try:
            async with asyncio.timeout(_SECONDS_TO_WAIT):
                for gate in gates:
                    await gate.take(size)
                    held.callback(gate.give_back, size)
        except TimeoutError:
            raise TooManyRequests(self._refusal) from None
