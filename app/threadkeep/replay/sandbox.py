"""The real service on a throw-away database, with no port, and nothing that reports outwards."""

import os
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from threadkeep.cluster.private import private_cluster
from threadkeep.db import seals
from threadkeep.db.migrate import migrate
from threadkeep.errors import ConfigError
from threadkeep.process.database import DatabaseUrls
from threadkeep.process.loading import Loader
from threadkeep.process.parts import start_parts
from threadkeep.replay.substitutes import Substitutes
from threadkeep.service.facade import Service
from threadkeep.settings.access import ApprovalConfig
from threadkeep.settings.env import Settings
from threadkeep.settings.http import HttpConfig
from threadkeep.settings.offline import NO_TRACES
from threadkeep.settings.project import CheckpointerConfig, Project, SerdeConfig, StoreConfig
from threadkeep.tools.coverage import tools_of
from threadkeep.tools.outside.discovery import FoundTools

_USE_INVOKE = "To replay it, keep the tool's work in its function or `_run`, and call it by `invoke`."


def switch_off_traces() -> None:
    os.environ.update(NO_TRACES)


def narrowed(project: Project, names: Collection[str]) -> Project:
    """With only these graphs, and without sign-in, notices, webhooks, expiry, embeddings or its own app."""
    versions = {name: shares for name, shares in project.versions.items() if name in names}
    kept = {*names, *(member for shares in versions.values() for member in shares)}
    # To allow every class would let an export run code.
    listed = {key: value for key, value in project.checkpointer.serde if value is not True}
    changes = {
        "graphs": {name: one for name, one in project.graphs.items() if name in kept},
        "agents": {name: one for name, one in project.agents.items() if name in kept},
        "versions": versions,
        "auth": None,
        "webhooks": None,
        "approvals": ApprovalConfig(),
        "http": HttpConfig(disable_webhooks=True),
        "store": StoreConfig(),
        "checkpointer": CheckpointerConfig(serde=SerdeConfig(**listed)),
    }
    return project.model_copy(update=changes)


async def open_sandbox(
    stack: AsyncExitStack,
    settings: Settings,
    project: Project,
    substitutes: Substitutes,
    on_death: Callable[[str], None],
) -> Service:
    """It lasts as long as `stack`. Raises StartupError."""
    loaded = await Loader(project).load(stack, on_death)
    found = {name: tools_of(name, project, loaded.graphs[name].source) for name in project.graphs}
    _require_guards(project, found)
    for name in (name for name in found if loaded.graphs[name].guard):
        in_code = {tool.name for tools in found[name].guards.values() for tool in tools}
        substitutes.guarded_tools[loaded.graphs[name].guard] = {
            tool.name: tool for tool in found[name].tools if tool.name not in in_code
        }
    # Importing the project may have read a .env file again.
    switch_off_traces()
    folder = stack.enter_context(TemporaryDirectory(prefix="threadkeep-replay-"))
    url = stack.enter_context(private_cluster(Path(folder)))
    migrate(url)
    seals.use_key_of(url)
    settings = settings.model_copy(update={"role": "all"})
    parts = await start_parts(stack, settings, project, loaded, DatabaseUrls(url, url), on_death)
    assert parts.worker is not None
    # None of the timed work: no cron fires, and nothing expires.
    for name, chore in parts.worker.chores.items():
        parts.tasks.spawn(chore.repeat(), vital=name)
    stack.callback(parts.worker.give_up)
    return parts.wiring.service


def _require_guards(project: Project, found: dict[str, FoundTools]) -> None:
    advice = "so its tools are not guarded. To replay it, add `policies: {}` to its entry."
    faults = [
        str(project.error(("graphs", name), f'graph "{name}" has no policies, {advice}'))
        for name, entry in project.graphs.items()
        if entry.policies is None and not found[name].guards
    ]
    faults += [
        str(
            project.error(
                ("graphs", name), f'graph "{name}" could run a tool for real: {bypass}. {_USE_INVOKE}'
            )
        )
        for name in found
        for bypass in found[name].bypasses
    ]
    if faults:
        raise ConfigError("\n".join(faults))
