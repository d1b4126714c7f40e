"""When a cron fires next."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import croniter

from threadkeep.errors import Invalid


def next_time(schedule: str, timezone: str | None, after: datetime) -> datetime:
    """Five fields, or six that start with the second. Raises Invalid."""
    try:
        zone = ZoneInfo(timezone or "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f'"{timezone}" is not a time zone. Give an IANA name, such as Europe/Paris.') from None
    try:
        if len(schedule.split()) not in (1, 5, 6):
            raise ValueError("it needs five fields")
        times = croniter(schedule, after.astimezone(zone), second_at_beginning=True)
        due = times.get_next(datetime).astimezone(UTC)
        # When clocks go back, croniter finds 02:30 twice. Only a schedule for every hour should.
        while due.astimezone(zone).fold and times.expanded[1] != ["*"]:
            due = times.get_next(datetime).astimezone(UTC)
        return due
    except (ValueError, LookupError, ArithmeticError) as error:
        raise Invalid(
            f'"{schedule}" is not a schedule that ever fires ({error}). Write it as "30 9 * * 1-5".'
        ) from None
