"""Fires the crons that are due, once each.

A firing is submitted first and crossed off afterwards, so a crash between the two can't lose it.
"""

import asyncio

import structlog

from threadkeep.crons import records
from threadkeep.db.pool import Database, is_transient
from threadkeep.errors import RequestError
from threadkeep.service.crons import CronService

log = structlog.get_logger(__name__)

_SECONDS_TO_SUBMIT = 30


async def fire_due(db: Database, crons: CronService) -> None:
    """However many times a cron was missed while no worker ran, it fires once."""
    while due := await records.most_overdue(db):
        cron, now = due
        following, problem = None, None
        try:
            following = cron.due_after(now)
            async with asyncio.timeout(_SECONDS_TO_SUBMIT):
                await crons.fire(cron)
        # The project's auth handlers may raise anything, and one cron must not hold up the rest.
        except Exception as error:
            if is_transient(error):
                raise
            expected = isinstance(error, RequestError)
            problem = str(error) if expected else f"{type(error).__name__}. The server's log has the cause."
            log.warning(
                "a cron's run was refused", cron_id=str(cron.cron_id), cause=problem, exc_info=not expected
            )
        await records.advance_if_unchanged(db, cron, following, problem)
