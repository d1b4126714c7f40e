"""A caller, and the part of the data that one request of theirs may reach."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from threadkeep.auth.user import User
from threadkeep.db import codec

ADMIN = "admin"


def user_of(stored: Mapping[str, Any] | None) -> User | None:
    return User(stored) if stored else None


def name_of(stored: Mapping[str, Any] | None) -> str | None:
    """As `Caller.name`. What is stored is what the project's handler gave, which may be a number."""
    return User(stored).identity if stored else None


@dataclass(frozen=True)
class Caller:
    user: User | None = None
    """None when the server has no auth: then everyone may do everything."""
    roles: frozenset[str] = frozenset()
    headers: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """What graphs are told of the request's headers."""

    @classmethod
    def of(cls, user: User | None) -> "Caller":
        return cls(user, frozenset(user.granted() if user else ()))

    @property
    def name(self) -> str | None:
        return self.user.identity if self.user else None

    @property
    def is_admin(self) -> bool:
        return self.user is None or ADMIN in self.roles

    @property
    def stored_user(self) -> dict[str, Any] | None:
        """The user's fields, as a run or a cron keeps them to act for this caller later."""
        return self.user.stored() if self.user else None


@dataclass(frozen=True)
class Grant:
    """The rows that a request may reach: those with this owner, if any, whose metadata contains this."""

    owner: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def allows(self, owner: str | None, metadata: Mapping[str, Any]) -> bool:
        return self.owner in (None, owner) and _contains(metadata, self.metadata)

    def sql(self, params: dict[str, Any], table: str, name: str = "grant") -> str:
        """A condition on the table's `owner` and `metadata`. Adds its parameters to `params`, as `name`."""
        params.update({f"{name}_owner": self.owner, f"{name}_metadata": codec.as_jsonb(self.metadata)})
        conditions = ["true"]
        if self.owner is not None:
            conditions.append(f"{table}.owner = %({name}_owner)s")
        if self.metadata:
            conditions.append(f"{table}.metadata @> %({name}_metadata)s")
        return " AND ".join(conditions)


def _contains(whole: Any, part: Any) -> bool:
    """As jsonb's @>."""
    if isinstance(part, Mapping):
        return isinstance(whole, Mapping) and all(
            k in whole and _contains(whole[k], v) for k, v in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(_contains(have, want) for have in whole) for want in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)
