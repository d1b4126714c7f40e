"""Finds the database that a process uses: the operator's, or a private one."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from threadkeep.cluster.private import private_cluster
from threadkeep.db.pool import Database
from threadkeep.db.url import reachable
from threadkeep.settings.env import Settings


@dataclass(frozen=True)
class DatabaseUrls:
    pooled: str
    direct: str
    """For what a pooler in transaction mode can't carry: migrations, notifications and the heartbeat."""

    def pool(self, size: int) -> Database:
        # Such a pooler may not know prepared statements.
        return Database(self.pooled, size, prepare=self.pooled == self.direct)


@contextmanager
def database_urls(settings: Settings) -> Iterator[DatabaseUrls]:
    """Of a database that answers. Raises StartupError."""
    given, direct = settings.database_url, settings.direct_database_url
    with (
        nullcontext(reachable(given.get_secret_value(), "DATABASE_URL"))
        if given
        else private_cluster(settings.data_dir) as url
    ):
        yield DatabaseUrls(
            url, reachable(direct.get_secret_value(), "THREADKEEP_DIRECT_DATABASE_URL") if direct else url
        )
