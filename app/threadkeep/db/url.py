"""A database's URL as the driver's options, and whether it can be reached."""

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from threadkeep.errors import StartupError
from threadkeep.secrets import Scrubber

# Without keepalives, a peer that vanished leaves a query waiting for hours.
_DEFAULT_OPTIONS = {
    "application_name": "threadkeep",
    "connect_timeout": 5,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}


def connect_options(url: str) -> dict[str, Any]:
    """Arguments for psycopg's `connect`. What the URL says wins over our defaults."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        # libpq's own message would quote the URL, password and all.
        raise StartupError(
            "DATABASE_URL is not a PostgreSQL URL. Write it as postgresql://user:password@host:5432/name, "
            "with any special characters of the password percent-encoded."
        ) from None
    return {**_DEFAULT_OPTIONS, **given, "client_encoding": "UTF8", "autocommit": True}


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
        scrubber = Scrubber()
        scrubber.add_variables({"PASSWORD": options.get("password", "")}, shortest=1)
        cause = scrubber.scrub(cause)
        where = f"{options.get('host', 'the local socket')}, port {options.get('port', 5432)}"
        raise StartupError(f"Can't connect to PostgreSQL at {where} ({variable}): {cause}") from None
    return url
