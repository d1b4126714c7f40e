"""`threadkeep serve`."""

import gc
from argparse import Namespace

from threadkeep.cli.reload import serve_reloading
from threadkeep.cli.startup import read_project
from threadkeep.demo.notes_project import load_demo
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
    if project is None:
        project, notes = load_demo(settings)
    else:
        notes = [f"Warning: {warning}" for warning in project.warnings]

    # Before the imports, which would otherwise spend a fifth of their time on collections.
    gc.set_threshold(20_000, 10, 10)
    # Only now: the environment is complete, and a mistake in the file has been reported without this wait.
    from threadkeep.process.serving import serve

    serve(settings, project, notes)
