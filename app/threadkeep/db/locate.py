"""Find the database: the operator's, or a private one."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from threadkeep.db.cluster.server import private_cluster
from threadkeep.db.pool import connect_options
from threadkeep.errors import StartupError
from threadkeep.settings.env import Settings


@contextmanager
def database_url(settings: Settings) -> Iterator[str]:
    """The URL of a database that answers."""
    if settings.database_url is None:
        with private_cluster(settings.data_dir) as url:
            yield url
    else:
        yield reachable(settings.database_url.get_secret_value(), "DATABASE_URL")


def reachable(url: str, variable: str) -> str:
    """Return the URL in libpq's form, or raise a one-line StartupError that holds no password."""
    scheme, separator, rest = url.partition("://")
    if separator:
        # SQLAlchemy's URLs, such as postgresql+asyncpg://, come along from other servers.
        url = f"{scheme.partition('+')[0]}://{rest}"
    options = connect_options(url)
    # With a stray @ or / in the password, libpq takes a part of it for the host and prints that.
    if "@" in f"{options.get('host', '')}{options.get('port', '')}{options.get('dbname', '')}" and separator:
        raise StartupError(f"{variable} has a stray '@'. In a password, write @ as %40 and / as %2F.")
    try:
        psycopg.connect(**options).close()
    except psycopg.Error as error:
        cause = " ".join(str(error).splitlines()[0].split()).removeprefix("connection failed: ")
        if password := options.get("password"):
            cause = cause.replace(password, "***")
        where = f"{options.get('host', 'the local socket')}, port {options.get('port', 5432)}"
        raise StartupError(f"Can't connect to PostgreSQL at {where} ({variable}): {cause}") from None
    return url
