"""Several versions of a graph under one name."""

import copy
import re
import zlib
from collections.abc import Mapping
from uuid import UUID

from threadkeep.graphs.hosted import HostedGraph
from threadkeep.settings.project import Project

_MAJOR = re.compile(r"v?(\d{1,6})(?:\.|$)")


def check_shares(project: Project) -> None:
    """Raises ConfigError."""
    for name, shares in project.versions.items():
        for member in shares:
            if member not in project.graphs and member not in project.agents:
                raise project.error(("versions", name, member), f'no graph or agent is called "{member}"')
        if abs(sum(shares.values()) - 100) > 1e-6:
            raise project.error(("versions", name), f"the shares add up to {sum(shares.values()):g}, not 100")


def with_versions(project: Project, graphs: Mapping[str, HostedGraph]) -> dict[str, HostedGraph]:
    """The graphs, and one more for each name under `versions`: its largest share, knowing of the others."""
    check_shares(project)
    hosted = dict(graphs)
    for name, shares in project.versions.items():
        if len({graphs[member].version for member in shares}) < len(shares):
            raise project.error(
                ("versions", name), "two of these have the same version. Give each a `version`"
            )
        hosted[name] = copy.copy(graphs[max(shares, key=shares.__getitem__)])
        hosted[name].name = name
        hosted[name].shares = [(graphs[member], share) for member, share in shares.items()]
    return hosted


def at_version(hosted: HostedGraph, version: str | None) -> HostedGraph:
    """That version while it is hosted, else the main one."""
    return next((member for member, _ in hosted.shares if member.version == version), hosted)


def version_for(hosted: HostedGraph, thread_id: UUID, last_version: str | None) -> str:
    """A thread keeps its version while that is hosted. Others get one by their id, on any replica."""
    if any(member.version == last_version for member, _ in hosted.shares):
        return str(last_version)
    point = zlib.crc32(thread_id.bytes) / 2**32 * 100
    for member, share in hosted.shares:
        if (point := point - share) < 0:
            return member.version
    return hosted.version


def majors_differ(one: str, other: str) -> bool:
    """A new major number is how a project says that paused threads can't go on in the new version."""
    first, second = _MAJOR.match(one), _MAJOR.match(other)
    return bool(first and second and int(first[1]) != int(second[1]))
