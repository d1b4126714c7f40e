"""A database's URL as the driver's options, and whether it can be reached."""

import re
from typing import Any
from urllib.parse import quote, unquote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from threadkeep.errors import StartupError
from threadkeep.secrets import Scrubber

# Keepalives also keep an idle connection's entry in a NAT or a firewall.
_DEFAULT_OPTIONS = {
    "application_name": "threadkeep",
    "connect_timeout": 5,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
# As libpq reads it, a ? before the @ is the password's.
_URL = re.compile(
    r"(?:jdbc:)?(?P<scheme>postgres(?:ql)?)(?:\+\w+)?://(?P<address>(?:[^@/]*@)?[^?]*)(?:\?(?P<query>.*))?"
)
_SSL_MODES = {
    **dict.fromkeys(("true", "1", "on", "yes"), "require"),
    **dict.fromkeys(("false", "0", "off", "no"), "disable"),
    **{mode: mode for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")},
}
# These only tune another program's pool. A pooler that needs care is found out at the start, by trying.
_OF_OTHER_POOLS = (
    "pgbouncer",
    "connection_limit",
    "pool_timeout",
    "statement_cache_size",
    "prepared_statement_cache_size",
    "supa",
)
_IF_NOT_MEANT = (
    " If it is your application's own, set THREADKEEP_DATABASE_URL to such a URL, or to `private`."
)


def connect_options(url: str, *, only_reads: bool = False) -> dict[str, Any]:
    """Arguments for psycopg's `connect`. What the URL says wins over our defaults."""
    given = conninfo_to_dict(url)
    # For a server, never a standby, whose reads may be behind. Of several hosts, nor a read-only one.
    wanted = "read-write" if "," in str(given.get("host")) else "primary"
    given.setdefault("target_session_attrs", "any" if only_reads else wanted)
    return {**_DEFAULT_OPTIONS, **given, "client_encoding": "UTF8", "autocommit": True}


def reachable(url: str, variable: str, *, only_reads: bool = False) -> str:
    """Return the URL in libpq's form, or raise a one-line StartupError that holds no password."""
    url, schema = _for_libpq(url, variable)
    try:
        options = connect_options(url, only_reads=only_reads)
    except psycopg.ProgrammingError:
        # libpq's own message would quote the URL, password and all.
        raise StartupError(
            f"{variable} is not a PostgreSQL URL. Write it as postgresql://user:password@host:5432/name, "
            "with any special characters of the password percent-encoded."
            + (_IF_NOT_MEANT if variable == "DATABASE_URL" else "")
        ) from None
    # With a stray @ or / in the password, libpq takes a part of it for the host and prints that.
    if "@" in "".join(str(options.get(name)) for name in ("host", "port", "dbname")) and _URL.match(url):
        raise _stray_at(variable)
    try:
        with psycopg.connect(**options) as conn:
            if schema and conn.execute("SELECT current_schema()").fetchone() == (None,):
                raise StartupError(
                    f"{variable} names a schema that doesn't exist, or that its role may not use. "
                    + (
                        "Check its name."
                        if only_reads
                        else f"Run CREATE SCHEMA {_quoted(schema)} as that role."
                    )
                )
    except psycopg.Error as error:
        cause = " ".join(str(error).splitlines()[0].split()).removeprefix("connection failed: ")
        scrubber = Scrubber()
        scrubber.add_variables({"PASSWORD": options.get("password", "")}, shortest=1)
        cause = scrubber.scrub(cause)
        if schema and "startup parameter" in cause:
            cause += ". A pooler can't pass schema= on: remove it, and use ALTER ROLE … SET search_path."
        where = f"{options.get('host', 'the local socket')}, port {options.get('port', 5432)}"
        raise StartupError(f"Can't connect to PostgreSQL at {where} ({variable}): {cause}") from None
    return url


def _for_libpq(url: str, variable: str) -> tuple[str, str | None]:
    """Translates what SQLAlchemy, asyncpg, Prisma and JDBC write. Also returns the schema that it names."""
    if not (match := _URL.fullmatch(url)):
        return url, None
    address, query = f"{match['scheme']}://{match['address']}", match["query"] or ""
    # Not parse_qsl, to which a + is a space.
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    given = {unquote(name): unquote(value) for name, _, value in pairs if name not in _OF_OTHER_POOLS}
    if (ssl := given.pop("ssl", None)) is not None:
        if ssl.lower() not in _SSL_MODES:
            raise StartupError(f"{variable}: in place of ssl=, write sslmode=require or sslmode=disable.")
        given.setdefault("sslmode", _SSL_MODES[ssl.lower()])
    schema = given.pop("schema", given.pop("currentSchema", None))
    if schema == "public":
        schema = None
    if schema:
        path = re.sub(r"[\s\\]", r"\\\g<0>", _quoted(schema))
        given["options"] = f"{given.get('options', '')} -csearch_path={path}".lstrip()
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()} | {"requiressl"}
    if unknown := sorted(given.keys() - known):
        # With an @, this is more likely the end of a password that has a / and a ? in it.
        if "@" in query:
            raise _stray_at(variable)
        raise StartupError(f'{variable} has a parameter that PostgreSQL lacks. Remove "{unknown[0]}".')
    return f"{address}?{urlencode(given, quote_via=quote)}" if given else address, schema


def _stray_at(variable: str) -> StartupError:
    return StartupError(f"{variable} has a stray '@'. In a password, write @ as %40 and / as %2F.")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
