"""`python -m threadkeep.db.cluster psql`: runs one of PostgreSQL's clients on the private database."""

import argparse
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from threadkeep.cli.startup import read_environment
from threadkeep.cluster import programs
from threadkeep.cluster.folder import locate
from threadkeep.cluster.private import private_cluster
from threadkeep.errors import StartupError
from threadkeep.settings.env import read_settings
from threadkeep.settings.loader import find_project, has_store_index

CLIENTS = ("psql", "pg_dump", "pg_restore", "pg_dumpall", "vacuumdb")
_VARIABLES = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER", "dbname": "PGDATABASE"}


def _run_client(data_dir: Path, client: str, arguments: Sequence[str]) -> int:
    """Run the client of the cluster's own version, whether or not a server is up. Returns its exit status."""
    folder = locate(data_dir)
    # Or a backup that is started in the wrong folder would succeed, with an empty database.
    if client != "pg_restore" and not folder.data.exists():
        raise StartupError(
            f"There is no private database in {folder.path.parent}. "
            "Run this in the folder where the server runs, or set THREADKEEP_DATA_DIR."
        )
    # A dump of a project with `store.index` holds vectors. An existing cluster must open come what may.
    pgvector = not folder.data.exists() and has_store_index(find_project(None))
    with private_cluster(data_dir, pgvector=pgvector) as url:
        program = programs.find_or_install(folder.major_version()) / client
        if not program.exists():
            raise StartupError(f"{program} is missing. Install PostgreSQL's client programs.")
        # Inherited ones could send the client to another server.
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        env |= {name: str(conninfo_to_dict(url)[key]) for key, name in _VARIABLES.items()}
        # Ctrl-C is the client's: in psql it cancels a query.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            return subprocess.run([program, *arguments], env=env).returncode
        finally:
            signal.signal(signal.SIGINT, previous)


def main() -> int | str:
    parser = argparse.ArgumentParser(
        prog="python -m threadkeep.db.cluster", description="Run a PostgreSQL client on the private database."
    )
    parser.add_argument("client", choices=CLIENTS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the client")
    given = parser.parse_args()
    try:
        read_environment()
        settings = read_settings()
        if settings.database_url is not None:
            return (
                f"{settings.database_variable} is set, so the private database isn't in use. "
                f"Run {given.client} on that URL."
            )
        return _run_client(settings.data_dir, given.client, given.arguments)
    except StartupError as error:
        return str(error)
