"""The yardstick's client, set up as its own command sets it up."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from benchmarks.servers import Running
from benchmarks.yardstick.measure import Server


@asynccontextmanager
async def connect(running: Running, seconds: float = 180) -> AsyncIterator[Server]:
    """`seconds` bounds each request."""
    async with aiohttp.ClientSession(
        running.url,
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        timeout=aiohttp.ClientTimeout(total=seconds),
        raise_for_status=True,
        read_bufsize=2**22,
    ) as http:
        yield Server(http, [running.pid])
