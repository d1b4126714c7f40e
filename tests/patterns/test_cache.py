"""The limits of what stands behind `langgraph_sdk.cache`. test_own_client.py uses it through the SDK."""

import asyncio
from datetime import timedelta

import pytest

from threadkeep.graphs.cache import Cache

INSTANT, HOUR = timedelta(microseconds=1), timedelta(hours=1)


async def test_a_value_past_its_time_is_gone_or_loaded_again():
    cache, numbers = Cache(), iter(range(9))

    async def load():
        return next(numbers)

    await cache.set("k", 1, INSTANT)
    await cache.swr("k", load, fresh_for=HOUR, max_age=INSTANT)
    await asyncio.sleep(0.002)
    again = await cache.swr("k", load, fresh_for=HOUR, max_age=HOUR)
    assert (await cache.get("k"), again.status, again.value) == (None, "expired", 1)
    assert await again.mutate() == 2


async def test_a_stale_value_outlasts_a_loader_that_fails_and_is_loaded_once_at_a_time():
    cache, calls = Cache(), []

    async def load():
        calls.append(1)
        return 1 / (len(calls) == 1)

    found = [await cache.swr("k", load, fresh_for=timedelta(0), max_age=HOUR) for _ in range(4)]
    await asyncio.sleep(0)
    assert ([one.value for one in found], len(calls)) == ([1] * 4, 2)
    assert (await cache.swr("k", load, fresh_for=HOUR, max_age=HOUR)).value == 1


async def test_a_full_cache_drops_what_was_used_least_recently():
    cache, large = Cache(), "x" * 25 * 2**20
    for key in "ab":
        await cache.set(key, large)
    await cache.get("a")
    await cache.set("c", large)
    assert [await cache.get(key) is not None for key in "abc"] == [True, False, True]


async def test_a_value_that_is_not_json_is_refused():
    with pytest.raises(TypeError, match="not JSON serializable"):
        await Cache().set("k", object())
