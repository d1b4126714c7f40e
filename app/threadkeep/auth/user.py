"""The user, as graphs and `langgraph_sdk.Auth` handlers see them."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any

from threadkeep.wire import Json

SCOPES = "__scopes"
"""Among a stored user's fields: the first half of an `authenticate` function's `(scopes, user)`."""


class User:
    """Its fields can be read as attributes, or as from a dict.

    Not a Mapping, whose equality and hash would differ, and which encoders would write out with its tokens.
    """

    def __init__(self, fields: Mapping[str, Any], original: object = None) -> None:
        """`original` is the project's own object, whose methods work for as long as its request lasts."""
        self._scopes = fields.get(SCOPES)
        self._original = original
        self._fields = {
            "display_name": fields["identity"],
            "is_authenticated": True,
            **{name: value for name, value in fields.items() if name != SCOPES},
            "permissions": fields.get("permissions") or self._scopes or [],
        }

    @property
    def identity(self) -> str:
        return str(self._fields["identity"])

    @property
    def display_name(self) -> str:
        return str(self._fields["display_name"])

    @property
    def is_authenticated(self) -> bool:
        return bool(self._fields["is_authenticated"])

    @property
    def permissions(self) -> Sequence[str]:
        return list(self._fields["permissions"])

    def granted(self) -> list[str]:
        """What decides access: the scopes if there are any, and else the user's own `permissions`."""
        return list(self.permissions if self._scopes is None else self._scopes)

    def stored(self) -> Json:
        return self.dict() | ({} if self._scopes is None else {SCOPES: self._scopes})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._fields:
            return _dotted(self._fields[name])
        if self._original is None:
            raise AttributeError(f'The user has no field "{name}".')
        return getattr(self._original, name)

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"User({self.identity!r})"

    def get(self, name: str, default: Any = None) -> Any:
        return self._fields.get(name, default)

    def keys(self) -> KeysView[str]:
        return self._fields.keys()

    def values(self) -> ValuesView[Any]:
        return self._fields.values()

    def items(self) -> ItemsView[str, Any]:
        return self._fields.items()

    def dict(self) -> Json:
        return {**self._fields}

    def model_dump(self, **_: Any) -> Json:
        return self.dict()


class _Dotted(dict[str, Any]):
    """For `user.organisation.id`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return _dotted(self[name])


def _dotted(value: Any) -> Any:
    return _Dotted(value) if type(value) is dict else value
