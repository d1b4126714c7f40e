"""Finding and reading the project file."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from threadkeep.errors import ConfigError
from threadkeep.settings.document import Location, Source
from threadkeep.settings.environment import VARIABLE_NAME, Environment
from threadkeep.settings.extending import SHAPE, Layer, merged, read_layers, require_known_graphs
from threadkeep.settings.mcp import is_disabled
from threadkeep.settings.mistakes import reworded
from threadkeep.settings.project import Project
from threadkeep.settings.prompt_files import read_prompts
from threadkeep.settings.unsupported_keys import drop_foreign_keys
from threadkeep.settings.variables import Expander

PROJECT_FILES = ("threadkeep.yaml", "threadkeep.yml", "langgraph.json")


def find_project(config: Path | None) -> Path | None:
    """The file that `--config` names, else the working folder's, else None."""
    if config is not None and not config.is_dir():
        if not config.exists():
            raise ConfigError(f"{config}: no such file. `threadkeep init` writes a project to start from.")
        return config
    found = project_file_in(config or Path())
    if found is None and config is not None:
        raise ConfigError(f"{config}: this folder has no threadkeep.yaml or langgraph.json")
    return found


def project_file_in(folder: Path) -> Path | None:
    return next((folder / name for name in PROJECT_FILES if (folder / name).exists()), None)


def load_project(
    path: Path,
    variables: Mapping[str, str] | None = None,
    *,
    needs_model_keys: bool = True,
    without: Collection[str] = (),
) -> Project:
    """Read and validate the file, and load its environment into os.environ.

    For ${NAME}, `variables` win over the environment. Without `needs_model_keys`, an unset variable in a
    model's `api_key` is only a warning. The sections in `without` are left out, and need no variables.
    """
    layers = read_layers(path)
    warnings = [text for layer in layers for text in drop_foreign_keys(layer.data, layer.source, SHAPE)]
    require_known_graphs(layers)
    whole = merged(layers)
    data, source = {key: value for key, value in whole.data.items() if key not in without}, whole.source
    expander = Expander(source, variables or {}, may_be_unset=None if needs_model_keys else _is_model_key)
    warnings += _load_environment(layers, variables or {})
    expander.unused = _disabled_servers(data.get("mcpServers"), expander)
    data = expander.expand(data, ())
    files, about_prompts = read_prompts(data, source)
    warnings = list(dict.fromkeys([*warnings, *expander.warnings, *about_prompts]))
    try:
        project = Project.model_validate(data).read_from(source, warnings, files)
    except ValidationError as error:
        mistakes = sorted(
            reworded(error, data, SHAPE), key=lambda one: (source.file(one[0]), source.line(one[0]))
        )
        lines = [source.at(place, expander.conceal(message, place)) for place, message in mistakes]
        raise ConfigError("\n".join(lines)) from None
    _check_names(project)
    for place in project.policies_with_a_role()[:1] if project.auth is None else ():
        project.warnings.append(source.at(place, "without auth, anyone may decide, whatever role is named."))
    _anchor_inherited_servers(project)
    return project


def load_project_environment(path: Path | None) -> None:
    """Load the variables that `load_project` would, without needing the rest of the file to be valid."""
    if path is None:
        Environment().load(Path(".env"))
    else:
        _load_environment(read_layers(path), {})


def served_names(path: Path) -> list[str]:
    """The file's graphs and agents, without needing its variables to be set."""
    data = merged(read_layers(path)).data
    return [name for key in ("graphs", "agents") if isinstance(data.get(key), dict) for name in data[key]]


def has_store_index(path: Path | None) -> bool:
    """Whether the file sets `store.index`, without needing its variables to be set."""
    store = None if path is None else merged(read_layers(path)).data.get("store")
    return isinstance(store, dict) and store.get("index") is not None


def _load_environment(layers: list[Layer], variables: Mapping[str, str]) -> list[str]:
    """Returns warnings."""
    environment = Environment()
    for folder in [Path(), *(layer.source.path.parent for layer in layers)]:
        environment.load(folder / ".env")
    warnings = []
    # A file, a mapping and a list can't merge, and adding one variable mustn't lose a base's whole file.
    for kind in dict.fromkeys(type(layer.data.get("env")) for layer in layers):
        part = merged([layer for layer in layers if type(layer.data.get("env")) is kind])
        warnings += _load_env(
            part.data.get("env"), part.source, Expander(part.source, variables), environment
        )
    return environment.warnings + warnings


def _load_env(env: Any, source: Source, expander: Expander, environment: Environment) -> list[str]:
    """Returns warnings. An `env` of the wrong type is left for validation to report."""
    warnings = []
    if isinstance(env, str):
        file = source.path.parent / expander.expand(env, ("env",))
        # Not an error: a container gets its variables from outside, and has no such file.
        if not file.exists():
            warnings.append(source.at(("env",), f"the env file {env} doesn't exist"))
        environment.load(file)
    elif isinstance(env, dict):
        for name, value in env.items():
            if not VARIABLE_NAME.fullmatch(name) or "\0" in str(value):
                raise ConfigError(source.at(("env", name), "write each variable of env as NAME: value"))
            if isinstance(value, str):
                place = ("env", name)
                environment.set(name, expander.expand(value, place), source.file(place), source.line(place))
    elif isinstance(env, list):
        warnings += [
            source.at(("env", index), _about_missing(name))
            for index, name in enumerate(env)
            if isinstance(name, str) and name not in os.environ
        ]
    return warnings


def _about_missing(name: str) -> str:
    if VARIABLE_NAME.fullmatch(name) and not name.endswith(".env"):
        return f"env lists {name}, which is not set. Export it, or add it to .env."
    return "a list under env holds only names, so this has no effect. Give env one path, or a mapping."


def _disabled_servers(servers: Any, expander: Expander) -> set[Location]:
    entries = servers.items() if isinstance(servers, dict) else ()
    return {("mcpServers", name) for name, entry in entries if is_disabled(expander.preview(entry))}


def _anchor_inherited_servers(project: Project) -> None:
    """The supervisor starts all paths at the project's folder, but a base's start at the base's."""
    for name, server in project.mcp_servers.items():
        paths: dict[str, tuple[Location, str | None]] = {}
        paths["env_file"] = (("envFile", "env_file"), server.env_file)
        if server.command:
            paths["cwd"] = (("cwd",), server.cwd) if server.cwd else (("command",), ".")
        for field, (keys, path) in paths.items():
            folders = {project.folder_of(("mcpServers", name, key)) for key in keys} - {project.root}
            if path and folders:
                server = server.model_copy(update={field: str(folders.pop() / os.path.expanduser(path))})
        project.mcp_servers[name] = server


def _is_model_key(location: Location) -> bool:
    return location[0] == "agents" and location[2:] in (("model", "api_key"), ("fallback_model", "api_key"))


def _check_names(project: Project) -> None:
    if not (project.graphs or project.agents):
        raise project.error((), "there is nothing to serve. Add an entry under graphs or agents.")
    for name in project.agents:
        if name in project.graphs:
            raise project.error(("agents", name), f'"{name}" is both a graph and an agent. Rename one.')
    for name, shares in project.versions.items():
        for member in shares.keys() - project.graphs.keys() - project.agents.keys():
            raise project.error(("versions", name, member), f'no graph or agent is called "{member}"')
        if abs(sum(shares.values()) - 100) > 1e-6:
            raise project.error(("versions", name), f"the shares add up to {sum(shares.values()):g}, not 100")
