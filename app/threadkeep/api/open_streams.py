"""Counts the requests that stay open, since each holds one of the process's file descriptors."""

import resource
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from threadkeep.errors import TooManyRequests

_OWN_FOR_EACH_FREE = 4


class OpenStreams:
    """One per process. A user gets at most four fifths of the places that the others leave."""

    def __init__(self, most: int) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # The other half is for the runs' own connections, and for short requests.
        self._most = self._free = min(most, files // 2)
        self._set_by = "THREADKEEP_MAX_STREAMS" if self._most == most else "half of `ulimit -n`"
        self._open = Counter[str | None]()

    @contextmanager
    def place_for(self, user: str | None) -> Iterator[None]:
        """Raises TooManyRequests."""
        if not self._free or (user is not None and self._open[user] >= _OWN_FOR_EACH_FREE * self._free):
            raise TooManyRequests(
                f"You have {self._open[user]} streams open, and no more are free for you. "
                f"This process serves {self._most} for all callers ({self._set_by})."
            )
        self._free -= 1
        self._open[user] += 1
        try:
            yield
        finally:
            self._free += 1
            self._open[user] -= 1
            if not self._open[user]:
                del self._open[user]
