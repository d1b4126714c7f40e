"""What stands behind `langgraph_sdk.cache`: JSON values in this process's memory."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import orjson
import structlog
from cachetools import LRUCache

log = structlog.get_logger(__name__)

_LONGEST = timedelta(days=1)
_MAX_BYTES = 64 * 2**20
_BYTES_PER_ENTRY = 300
_NOT_GIVEN: Any = object()


@dataclass(frozen=True)
class _Entry:
    data: bytes
    size: int
    stored_at: float
    seconds: float


class Cache:
    """When it is full, what was used least recently goes."""

    def __init__(self) -> None:
        self._entries = LRUCache[str, _Entry](_MAX_BYTES, lambda entry: entry.size)
        # Sync nodes come here from threads.
        self._lock = threading.Lock()
        self._refreshing: dict[str, asyncio.Task[Any]] = {}

    async def get(self, key: str) -> Any:
        entry = self._find(f"value:{key}")
        return orjson.loads(entry.data) if entry and _age(entry) < entry.seconds else None

    async def set(self, key: str, value: Any, ttl: timedelta | None = None) -> None:
        self._put(f"value:{key}", value, ttl)

    async def swr(
        self,
        key: str,
        loader: Callable[[], Awaitable[Any]],
        *,
        fresh_for: timedelta,
        max_age: timedelta,
        model: Any = None,
    ) -> "Cached":
        """A stale value is returned at once, and loaded again in the background."""
        key = f"loaded:{key}"

        async def renew(value: Any = _NOT_GIVEN) -> Any:
            value = await loader() if value is _NOT_GIVEN else value
            self._put(key, model.model_validate(value).model_dump(mode="json") if model else value, max_age)
            return value

        entry = self._find(key)
        if entry is None or _age(entry) >= min(entry.seconds, max_age.total_seconds()):
            return Cached(await renew(), "expired" if entry else "miss", renew)
        is_stale = _age(entry) >= fresh_for.total_seconds()
        if is_stale and key not in self._refreshing:
            self._refreshing[key] = task = asyncio.create_task(renew())
            task.add_done_callback(lambda _: self._refreshed(key, task))
        value = orjson.loads(entry.data)
        return Cached(
            model.model_validate(value) if model else value, "stale" if is_stale else "fresh", renew
        )

    def _refreshed(self, key: str, task: asyncio.Task[Any]) -> None:
        self._refreshing.pop(key, None)
        if not task.cancelled() and (error := task.exception()):
            log.warning("a cached value couldn't be loaded again, and stays stale", exc_info=error)

    def _find(self, key: str) -> _Entry | None:
        with self._lock:
            return self._entries.get(key)

    def _put(self, key: str, value: Any, ttl: timedelta | None) -> None:
        data, seconds = orjson.dumps(value), min(ttl or _LONGEST, _LONGEST).total_seconds()
        entry = _Entry(data, len(key) + len(data) + _BYTES_PER_ENTRY, time.monotonic(), seconds)
        with self._lock:
            self._entries.pop(key, None)
            if entry.size <= _MAX_BYTES:
                self._entries[key] = entry


@dataclass
class Cached:
    """What the SDK calls an SWRResult."""

    value: Any
    status: str
    _renew: Callable[[Any], Awaitable[Any]]

    async def mutate(self, value: Any = _NOT_GIVEN) -> Any:
        """Store this value, or without one, load it again."""
        self.value = await self._renew(value)
        return self.value


def _age(entry: _Entry) -> float:
    return time.monotonic() - entry.stored_at
