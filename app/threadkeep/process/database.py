"""Finds the database that a process uses: the operator's, or a private one."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadkeep.cluster.private import private_cluster
from threadkeep.db.url import reachable
from threadkeep.settings.env import Settings


@contextmanager
def database_url(settings: Settings) -> Iterator[str]:
    """The URL of a database that answers."""
    if settings.database_url is None:
        with private_cluster(settings.data_dir) as url:
            yield url
    else:
        yield reachable(settings.database_url.get_secret_value(), "DATABASE_URL")
