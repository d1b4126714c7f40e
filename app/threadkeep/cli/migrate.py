"""`threadkeep migrate`."""

from argparse import Namespace

from threadkeep.db.migrate import migrate
from threadkeep.process.database import database_urls
from threadkeep.settings.env import read_settings
from threadkeep.settings.loader import find_project, has_store_index, load_project_environment


def run(args: Namespace) -> int:
    # Only the environment: a migration job has the database's password, but no model keys.
    path = find_project(args.config)
    load_project_environment(path)
    with database_urls(read_settings(), pgvector=has_store_index(path)) as urls:
        migrate(urls.direct)
    print("The database is up to date.")
    return 0
