"""Fires the crons that are due, once each.

A firing is submitted first and crossed off afterwards, so a crash between the two can't lose it.
"""

import asyncio
import math
import time
from datetime import datetime

import structlog

from threadkeep.crons import records
from threadkeep.crons.records import Cron, Due
from threadkeep.db.pool import Database, is_transient
from threadkeep.errors import RequestError
from threadkeep.service.crons import CronService

log = structlog.get_logger(__name__)

_SECONDS_TO_SUBMIT = 30
_FIRINGS_PER_ROUND = 20
_SECONDS_BETWEEN_WARNINGS = 60


class CronFiring:
    """Fires in rounds, in which users take turns. Frequent crons join one round a second, which caps them."""

    def __init__(self, db: Database, crons: CronService) -> None:
        self._db = db
        self._crons = crons
        self._warned_at = -math.inf

    async def fire_due(self) -> None:
        """However many times a cron was missed, as while no worker ran, it fires once."""
        frequent_ended_at = -math.inf
        while True:
            with_frequent = time.monotonic() - frequent_ended_at >= 1
            line_up = await records.next_due(self._db, _FIRINGS_PER_ROUND, with_frequent=with_frequent)
            if not line_up:
                return
            self._warn_if_behind(max(line_up, key=lambda one: one.frequent_in_line))
            settled = 0
            for one in line_up:
                async with self._db.going_on_after("a cron can't fire yet", cron_id=str(one.cron_id)):
                    if due := await records.if_still_due(self._db, one.cron_id):
                        await self._fire(*due)
                    settled += 1
            if not settled:
                return
            if with_frequent:
                frequent_ended_at = time.monotonic()

    def _warn_if_behind(self, due: Due) -> None:
        may_warn = time.monotonic() - self._warned_at > _SECONDS_BETWEEN_WARNINGS
        if due.frequent_in_line > _FIRINGS_PER_ROUND and may_warn:
            self._warned_at = time.monotonic()
            log.warning(
                "a user's frequent crons are past their limit, so they fire late or less often",
                user=due.owner,
                due=due.frequent_in_line,
                firings_per_second=_FIRINGS_PER_ROUND,
            )

    async def _fire(self, cron: Cron, now: datetime) -> None:
        following, problem = None, None
        try:
            following = cron.due_after(now)
            async with asyncio.timeout(_SECONDS_TO_SUBMIT):
                await self._crons.fire(cron)
        # The project's auth handlers may raise anything, and one cron must not hold up the rest.
        except Exception as error:
            if is_transient(error):
                raise
            expected = isinstance(error, RequestError)
            problem = str(error) if expected else f"{type(error).__name__}. The server's log has the cause."
            log.warning(
                "a cron's run was refused", cron_id=str(cron.cron_id), cause=problem, exc_info=not expected
            )
        await records.advance_if_unchanged(self._db, cron, following, problem)
