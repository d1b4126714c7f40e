"""Builds the guard for the policies that the project file gives an agent or a graph."""

from collections.abc import Iterable, Mapping

from langchain_core.tools import BaseTool

from threadkeep.errors import ConfigError
from threadkeep.graphs.importing import import_object
from threadkeep.settings.document import Location
from threadkeep.settings.policies import Policy
from threadkeep.settings.project import Project
from threadkeep.tools.guard import ToolGuard
from threadkeep.tools.rules import PolicyError, import_specs


def declared_guard(
    project: Project, owner: Location, policies: Mapping[str, Policy], tools: Iterable[BaseTool]
) -> ToolGuard:
    """Raises ConfigError, with the line, for a policy that doesn't fit its tool."""
    hooks = {
        spec: import_object(spec, project, (*owner, "policies", key, field))
        for key, policy in policies.items()
        for field, spec in import_specs(policy).items()
    }
    try:
        guard = ToolGuard(policies, resolve=hooks.__getitem__)
        guard.verify(tools)
    except ConfigError as error:
        place = error.place if isinstance(error, PolicyError) else ()
        raise project.error((*owner, "policies", *place), str(error)) from None
    return guard
