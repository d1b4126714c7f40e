"""Enforces `auth.limits.spend`: on a new message, and before each model call of a run."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from uuid import UUID

import psycopg
from langchain_core.tracers.context import register_configure_hook

from threadkeep.db.pool import Connection, until_available
from threadkeep.errors import PriceUnknown, SpendLimitReached, ThreadkeepError, TooManyRequests
from threadkeep.settings.access import SpendLimit
from threadkeep.telemetry.providers import ModelName
from threadkeep.usage import records
from threadkeep.usage.meter import Meter, ModelListener

_PATIENCE_SECONDS = 2

current_gate: ContextVar["SpendGate | None"] = ContextVar("threadkeep_spend_gate", default=None)
register_configure_hook(current_gate, inheritable=True)


async def require_below_cap(conn: Connection, limit: SpendLimit, user: str) -> None:
    """Raises TooManyRequests."""
    if (wait := await records.seconds_until_below(conn, user, limit.usd, limit.within)) is not None:
        seconds = max(math.ceil(wait), 1)
        raise TooManyRequests(
            f"You have reached your spending limit of {limit}. Try again in {_roughly(seconds)}.",
            retry_after=seconds,
        )


def _roughly(seconds: int) -> str:
    if seconds < 120:
        return f"{seconds} s"
    return f"{math.ceil(seconds / 60)} minutes" if seconds < 7200 else f"{math.ceil(seconds / 3600)} hours"


class SpendGate(ModelListener):
    """Refuses a model call past the cap, and stops the run, since its code may catch the refusal.

    LangChain runs it on a thread of its own, or on that of a sync call, so it may wait for the server's loop.
    """

    raise_error = True
    # Or every token would cost a trip to a thread. LangChain has another switch for a chat model's start.
    ignore_llm = True

    def __init__(
        self, limit: SpendLimit, user: str, meter: Meter, stop: Callable[[ThreadkeepError], None]
    ) -> None:
        self._limit = limit
        self._user = user
        self._meter = meter
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._elsewhere = 0.0

    async def open(self) -> None:
        await until_available(self._refresh)
        current_gate.set(self)

    async def _refresh(self) -> None:
        account = self._meter.account
        self._elsewhere = await records.spent_elsewhere(
            self._meter.db, self._user, self._limit.within, account.run_id, account.attempt
        )

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **more: Any) -> None:
        model = ModelName.of(serialized, more.get("metadata"))
        refusal: ThreadkeepError
        if not self._meter.prices.knows(model):
            refusal = PriceUnknown(
                f'The price of model "{model.name}" is unknown, so auth.limits.spend can\'t count it. '
                "Add it to `prices` in the project file."
            )
        elif self._spent() >= self._limit.usd:
            refusal = SpendLimitReached(f"The run stopped at its user's spending limit of {self._limit}.")
        else:
            return
        self._meter.forget(run_id)
        self._loop.call_soon_threadsafe(self._stop, refusal)
        raise refusal

    def _spent(self) -> float:
        fresh = asyncio.run_coroutine_threadsafe(self._refresh(), self._loop)
        # A sync call in an async node blocks the loop. Then, as in an outage, the last figure has to do.
        if threading.get_ident() != self._loop_thread:
            with suppress(TimeoutError, psycopg.OperationalError):
                fresh.result(_PATIENCE_SECONDS)
        return round(self._elsewhere + self._meter.usd_since(time.monotonic() - self._limit.within), 12)
