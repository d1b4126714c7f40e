"""`threadkeep migrate`."""

from argparse import Namespace

from threadkeep.db.migrate import migrate
from threadkeep.process.database import database_urls
from threadkeep.settings.env import read_settings
from threadkeep.settings.loader import find_project, load_project_environment


def run(args: Namespace) -> int:
    # Only the environment: a migration job has the database's password, but no model keys.
    load_project_environment(find_project(args.config))
    with database_urls(read_settings()) as urls:
        migrate(urls.direct)
    print("The database is up to date.")
    return 0
