"""`python -m threadkeep.db.cluster psql`, and likewise for the other clients."""

import argparse
import sys
from pathlib import Path

from threadkeep.db.cluster.client import CLIENTS, run_client
from threadkeep.errors import StartupError
from threadkeep.settings.env import read_settings
from threadkeep.settings.variables import load_dotenv_file


def main() -> int | str:
    parser = argparse.ArgumentParser(
        prog="python -m threadkeep.db.cluster", description="Run a PostgreSQL client on the private database."
    )
    parser.add_argument("client", choices=CLIENTS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the client")
    given = parser.parse_args()
    try:
        load_dotenv_file(Path(".env"))
        settings = read_settings()
        if settings.database_url is not None:
            return (
                f"DATABASE_URL is set, so the private database isn't in use. Run {given.client} on that URL."
            )
        return run_client(settings.data_dir, given.client, given.arguments)
    except StartupError as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(main())
