"""Keeps `python -m threadkeep.db.cluster` working, which is how users run psql on the private database."""

import sys

from threadkeep.cli.postgres_client import main

if __name__ == "__main__":
    sys.exit(main())
