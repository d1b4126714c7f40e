"""Loads the environment and the project file, before anything imports LangGraph."""

import os
import sys
from collections.abc import Collection
from pathlib import Path

from threadkeep.errors import ConfigError, StartupError, did_you_mean
from threadkeep.settings.loader import find_project, load_project, load_project_environment
from threadkeep.settings.project import Project


def read_project(
    config: Path | None, *, needs_model_keys: bool = True, without: Collection[str] = ()
) -> Project | None:
    """Load the environment, and the project if there is one. Call it before anything imports langgraph."""
    path = find_project(config)
    project = None if path is None else load_project(path, needs_model_keys=needs_model_keys, without=without)
    if project is None:
        load_project_environment(None)
    # LangGraph reads this once, on import. Without it, whoever can write a checkpoint can run code.
    os.environ.setdefault("LANGGRAPH_STRICT_MSGPACK", "true")
    return project


def require_project(
    config: Path | None, *, needs_model_keys: bool = True, without: Collection[str] = ()
) -> Project:
    """As `read_project`, for the commands that have nothing to do without one. Raises StartupError."""
    if (project := read_project(config, needs_model_keys=needs_model_keys, without=without)) is None:
        raise StartupError(
            "There is no threadkeep.yaml or langgraph.json here. Run this in the project's folder, "
            "give --config, or run init."
        )
    return project


def require_hosted(project: Project, graph: str | None) -> None:
    """Checks the value of --graph, if one was given. Raises StartupError."""
    if graph is not None and graph not in project.hosted_names:
        hint = did_you_mean(graph, project.hosted_names, f"Hosted here: {', '.join(project.hosted_names)}.")
        raise StartupError(f'--graph: no agent or graph is called "{graph}".{hint}')


def read_environment() -> None:
    """Load what a server in this folder would, for the commands that must reach it or its database."""
    try:
        load_project_environment(find_project(None))
    except ConfigError as error:
        # A backup must still be possible. A mistake in .env itself is raised again here.
        load_project_environment(None)
        print(f"Going on without the project file's `env`. {error}", file=sys.stderr)
