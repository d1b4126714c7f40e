"""What the operator has asked of `threadkeep adopt`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

OWNER_LABEL = "{owner}"


@dataclass(frozen=True)
class Options:
    graph: str | None = None
    """For threads that don't name theirs."""
    owner: str | None = None
    """For whatever has no other."""
    owner_key: str | None = None
    """The key of a thread's metadata that names its owner."""
    store_owners: Sequence[str] = ()
    """Starts of namespaces, such as `memories.{owner}`."""
    modules: Mapping[str, str] = field(default_factory=dict)
    """By the name that a module had at the source, the one that it has here."""
    decrypt: bool = False
    dry_run: bool = False
