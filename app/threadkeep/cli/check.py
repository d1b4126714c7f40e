"""`threadkeep check`: everything that would stop a start, found in one go and with nothing changed."""

import asyncio
from argparse import Namespace

from threadkeep.cli.startup import require_project
from threadkeep.secrets import configured_secrets, hide_in_this_process
from threadkeep.settings.env import read_settings
from threadkeep.telemetry.logs import configure_logs


def run(args: Namespace) -> int:
    project = require_project(args.config, needs_model_keys=False)
    settings = read_settings()
    hide_in_this_process(configured_secrets(settings, project))
    # The report says what the logs would.
    configure_logs("debug" if settings.log_level == "debug" else "critical")
    # Only now: this imports langgraph.
    from threadkeep.cli.checks import check_all

    return int(not asyncio.run(check_all(project, settings, notify=args.notify)))
