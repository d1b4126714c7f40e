"""Decides what a caller may reach: by the project's `@auth.on` handlers, or else by who owns what."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langgraph_sdk import Auth

from threadkeep.auth.acting import PROJECT
from threadkeep.auth.caller import Caller, Grant
from threadkeep.errors import Forbidden, Refused, RequestError
from threadkeep.upstream import sdk_server

_EVERYTHING = Grant()


class Authorizer:
    def __init__(self, custom: Auth | None) -> None:
        self._custom = custom or Auth()

    def has_handler(self, resource: str, action: str) -> bool:
        return sdk_server.handler_of(self._custom, resource, action) is not None

    async def grant(self, caller: Caller, resource: str, action: str, /, **fields: Any) -> Grant:
        """Raises Forbidden or Refused. A handler may change the dicts in `fields`, as to add an owner."""
        value = dict(fields)
        grant = await self.grant_changing(caller, resource, action, value)
        for name, given in fields.items():
            if isinstance(given, dict) and isinstance(value.get(name), dict) and value[name] is not given:
                given.clear()
                given.update(value[name])
        return grant

    async def grant_changing(
        self, caller: Caller, resource: Any, action: Any, value: dict[str, Any]
    ) -> Grant:
        """As `grant`, but a handler may change any field of `value`."""
        if caller.user is None:
            return _EVERYTHING
        is_the_project = caller.name == PROJECT.name
        if is_the_project and resource == "store":
            return _EVERYTHING  # As for a graph.
        handler = sdk_server.handler_of(self._custom, resource, action)
        # Handlers are written for the users that `authenticate` returns.
        if handler is None or is_the_project:
            return _EVERYTHING if caller.is_admin else Grant(owner=caller.name)
        seen, forbidden = _HandlerValue(value), Forbidden(f"You may not {action} {resource}.")
        seen.declared = getattr(getattr(Auth.types.on, resource), action).value.__annotations__
        with handler_refusals(forbidden):
            context = Auth.types.AuthContext(caller.user.granted(), caller.user, resource, action)
            result = await handler(ctx=context, value=seen)
        value.update(seen)
        if result is False:
            raise forbidden
        if result is None or result is True:
            return _EVERYTHING
        return Grant(metadata={key: _required(key, test) for key, test in result.items()})


class _HandlerValue(dict[str, Any]):
    """Several routes share an action, and its handler may read any field that the SDK declares for it."""

    declared: Collection[str] = ()

    def __missing__(self, name: str) -> Any:
        if name not in self.declared:
            raise KeyError(name)
        return self.setdefault(name, {}) if name in ("metadata", "config", "context") else None


def require_admin(caller: Caller) -> None:
    if not caller.is_admin:
        raise Forbidden('This needs the role "admin".')


@contextmanager
def handler_refusals(refusal: RequestError) -> Iterator[None]:
    """Turn a handler's ways of saying no into ours. A failed `assert` is an error of `refusal`'s kind."""
    try:
        yield
    except AssertionError as error:
        raise type(refusal)(str(error) or str(refusal)) from None
    except Exception as error:
        # Projects raise the SDK's HTTPException or their web framework's, which share no base.
        raised: Any = error
        if not (hasattr(raised, "status_code") and hasattr(raised, "detail")):
            raise
        raise Refused(raised.status_code, str(raised.detail), getattr(raised, "headers", None)) from None


def _required(key: str, test: Any) -> Any:
    """The value that the metadata must contain. An unknown operator must not pass for no filter."""
    operators = [name for name in test if name.startswith("$")] if isinstance(test, Mapping) else []
    if key.startswith("$") or (operators and list(test) not in (["$eq"], ["$contains"])):
        raise ValueError(f'An auth handler returned a filter on "{key}" that is not $eq or $contains.')
    if operators == ["$contains"]:
        return test["$contains"] if isinstance(test["$contains"], list) else [test["$contains"]]
    return test["$eq"] if operators else test
