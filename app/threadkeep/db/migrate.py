"""Bring a database's schema up to this release."""

import re
from pathlib import Path

import psycopg

from threadkeep.db.silence import connect_patiently
from threadkeep.errors import StartupError

_VERSION_TABLE = "threadkeep_schema"
_LOCK = int.from_bytes(b"thrdkeep")
# A migration may rightly take long. One whose process has gone silent mustn't keep its locks.
_LIMITS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '60s'"


def migrations_folder() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "_migrations"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "migrations"


def known_revisions() -> list[str]:
    """Oldest first. Read from the files' names, so that a current database costs no import of Alembic."""
    return sorted(path.name.partition("_")[0] for path in migrations_folder().glob("versions/[0-9]*.py"))


def current_revision(conn: psycopg.Connection) -> str | None:
    if conn.execute("SELECT to_regclass(%s)", [_VERSION_TABLE]).fetchone() == (None,):
        return None
    row = conn.execute(f"SELECT version_num FROM {_VERSION_TABLE}").fetchone()
    return row[0] if row else None


def foreign_tables(url: str) -> list[str]:
    """The tables in the database that neither Threadkeep nor an extension has made."""
    with connect_patiently(url) as conn:
        ours = _own_tables() if current_revision(conn) else []
        rows = conn.execute(
            """
            SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE relkind IN ('r', 'p') AND NOT relispartition
              AND nspname !~ '^(pg_|information_schema$)'
              AND NOT (relname LIKE ANY(%s::text[]) AND pg_table_is_visible(c.oid))
              AND NOT EXISTS (
                  SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e'
              )
            ORDER BY NOT pg_table_is_visible(c.oid), 1
            """,
            [ours],
        )
        return [name for (name,) in rows]


def _own_tables() -> list[str]:
    """Patterns for LIKE. Read from the migrations, so that no list has to be kept up with them."""
    sql = "".join(path.read_text("utf-8") for path in migrations_folder().glob("versions/*.py"))
    made = re.findall(r"(?:CREATE (?:UNLOGGED )?TABLE(?: IF NOT EXISTS)?|RENAME TO) (\w+)", sql)
    return [*made, _VERSION_TABLE, "procrastinate_%", "store_vectors"]


def migrate(url: str, *, trial: bool = False) -> bool:
    """Apply what is missing, all or nothing, and return whether anything was. Replicas take turns.

    A `trial` raises what a start would, and changes nothing.
    """
    known = known_revisions()
    with connect_patiently(url) as conn:
        current = current_revision(conn)
        encoding = conn.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        raise StartupError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
    if current is not None and current not in known:
        raise StartupError(
            f"The database has schema {current}, from a newer Threadkeep; this one knows schemas up to "
            f"{known[-1]}. Upgrade Threadkeep, or restore a backup from before the upgrade."
        )
    # No trial on tables that are in use, whose locks it would take.
    if current != known[-1] and not (trial and current):
        _upgrade(url, trial)
    return current != known[-1]


def _upgrade(url: str, trial: bool) -> None:
    import sqlalchemy
    from alembic import command
    from alembic.config import Config

    def connect() -> psycopg.Connection:
        conn = connect_patiently(url)
        # A replica that has waited for the lock must see what the one before it did.
        conn.autocommit, conn.isolation_level = False, psycopg.IsolationLevel.READ_COMMITTED
        return conn

    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=connect, poolclass=sqlalchemy.NullPool)
    config = Config()
    config.set_main_option("script_location", str(migrations_folder()).replace("%", "%%"))
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(_LIMITS)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
            config.attributes.update(connection=connection, version_table=_VERSION_TABLE)
            command.upgrade(config, "head")
            if trial:
                connection.rollback()
    except (psycopg.Error, sqlalchemy.exc.DBAPIError) as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
        raise StartupError(
            f"Can't create Threadkeep's tables, so nothing was changed: {cause}. "
            "Threadkeep needs a database of its own, in which its role may create tables. "
            "Name one in THREADKEEP_DATABASE_URL, which wins over DATABASE_URL."
        ) from None
