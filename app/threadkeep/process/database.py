"""Finds the database that a process uses: the operator's, or a private one."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from threadkeep.cluster.private import private_cluster
from threadkeep.db.migrate import foreign_tables
from threadkeep.db.pool import Database
from threadkeep.db.url import reachable
from threadkeep.errors import StartupError
from threadkeep.settings.env import Settings

_NAME_ONE = (
    "Set THREADKEEP_DATABASE_URL to another database, to `private`, or to this one if that is what you want."
)


@dataclass(frozen=True)
class DatabaseUrls:
    pooled: str
    direct: str
    """For what a pooler in transaction mode can't carry: migrations, notifications and the heartbeat."""

    def pool(self, size: int, beside: Database | None = None, session: str = "") -> Database:
        return Database(self.pooled, size, direct_url=self.direct, beside=beside, session=session)


@contextmanager
def database_urls(settings: Settings, *, pgvector: bool) -> Iterator[DatabaseUrls]:
    """Of a database that answers. `pgvector` matters only for a private one. Raises StartupError."""
    given, direct = settings.database_url, settings.direct_database_url
    with (
        nullcontext(reachable(given.get_secret_value(), settings.database_variable))
        if given
        else private_cluster(settings.data_dir, pgvector=pgvector) as url
    ):
        yield DatabaseUrls(
            url, reachable(direct.get_secret_value(), "THREADKEEP_DIRECT_DATABASE_URL") if direct else url
        )


def database_warnings(settings: Settings, urls: DatabaseUrls) -> list[str]:
    if not (found := _of_another_application(settings, urls)):
        return []
    return [f"{found}, and Threadkeep keeps its own beside them. {_NAME_ONE}"]


def require_not_an_applications(settings: Settings, urls: DatabaseUrls) -> None:
    """Raises StartupError where `database_warnings` would warn."""
    if found := _of_another_application(settings, urls):
        raise StartupError(f"{found}, so nothing was written. {_NAME_ONE}")


def _of_another_application(settings: Settings, urls: DatabaseUrls) -> str | None:
    """A project's .env often has a DATABASE_URL that was meant for its own code."""
    if settings.database_url is None or settings.own_database_url is not None:
        return None
    if not (tables := foreign_tables(urls.direct)):
        return None
    some = ", ".join(tables[:3]) + (f" and {len(tables) - 3} more" if tables[3:] else "")
    return f"DATABASE_URL names a database that holds another application's tables ({some})"
