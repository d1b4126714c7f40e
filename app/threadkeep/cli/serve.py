"""`threadkeep serve`."""

import gc
import sys
from argparse import Namespace

from threadkeep.cli.reload import serve_reloading
from threadkeep.cli.startup import read_project
from threadkeep.demo.notes_project import load_demo
from threadkeep.errors import StartupError
from threadkeep.settings.env import read_settings
from threadkeep.settings.project import Project


def run(args: Namespace) -> int:
    if args.reload:
        serve_reloading(args.config, lambda project: _serve(project, args))
    else:
        _serve(read_project(args.config), args)
    return 0


def _serve(project: Project | None, args: Namespace) -> None:
    settings = read_settings(host=args.host, port=args.port, role=args.role, workers=args.workers)
    project, notes = load_demo(settings) if project is None else (project, [])
    warnings = [f"Warning: {warning}" for warning in [*project.warnings, *settings.warnings()]]

    # Before the imports, which would otherwise spend a fifth of their time on collections.
    gc.set_threshold(20_000, 10, 10)
    # Only now: the environment is complete, and a mistake in the file has been reported without this wait.
    from threadkeep.process.serving import serve

    try:
        serve(settings, project, [*notes, *warnings])
    except StartupError:
        # They would have come with the banner, and one of them may be the cause.
        sys.stderr.writelines(f"{warning}\n" for warning in warnings)
        raise
