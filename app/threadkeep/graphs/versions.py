"""Several versions of a graph under one name."""

import copy
import re
import zlib
from collections.abc import Mapping
from uuid import UUID

from threadkeep.graphs.hosted import HostedGraph
from threadkeep.settings.project import Project

_MAJOR = re.compile(r"v?(\d{1,6})(?:\.|$)")


def with_shares(name: str, project: Project, graphs: Mapping[str, HostedGraph]) -> HostedGraph:
    """What a name under `versions` stands for: its largest share, which knows of the others."""
    shares = project.versions[name]
    if len({graphs[member].version for member in shares}) < len(shares):
        raise project.error(("versions", name), "two of these have the same version. Give each a `version`")
    hosted = copy.copy(graphs[max(shares, key=shares.__getitem__)])
    hosted.name, hosted.shares = name, [(graphs[member], share) for member, share in shares.items()]
    # A thread moves to another version when its own is no longer hosted.
    hosted.steerable, hosted.direct = all(graphs[member].steerable for member in shares), True
    return hosted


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
