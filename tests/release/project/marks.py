"""The project's effects and gates, as files that support/core.py reads and writes."""

import asyncio
from pathlib import Path

from langgraph.config import get_config


def _file(suffix):
    return Path(f"{get_config()['configurable']['thread_id']}.{suffix}")


def mark(line):
    with _file("marks").open("a") as file:
        file.write(f"{line}\n")
    return line


async def gate(name):
    """Wait until the test opens this gate of the thread."""
    if not _file(name).exists():
        mark(f"at {name}")
    while not _file(name).exists():
        await asyncio.sleep(0.02)
