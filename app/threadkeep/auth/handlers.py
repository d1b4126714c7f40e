"""A project's own `langgraph_sdk.Auth`. The only reader of that class's private tables."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from langgraph_sdk import Auth
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request

from threadkeep.auth.caller import Caller, Grant, User
from threadkeep.errors import Forbidden, Unauthenticated

_USER_FIELDS = ("identity", "display_name", "is_authenticated", "permissions")


class Handlers:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self._authenticate: Callable[..., Any] | None = auth._authenticate_handler
        self._wanted = list(inspect.signature(self._authenticate).parameters) if self._authenticate else []

    @property
    def authenticates(self) -> bool:
        return self._authenticate is not None

    def names(self, resource: str) -> bool:
        """Whether a handler is for this resource in particular."""
        return any(named == resource for named, _ in self._auth._handlers)

    async def caller(self, request: HTTPConnection) -> Caller:
        assert self._authenticate is not None
        offered = {
            "request": request,
            "scope": request.scope,
            "path": request.url.path,
            "method": request.scope.get("method", "GET"),
            "path_params": request.path_params,
            "query_params": request.query_params,
            "headers": dict(request.scope["headers"]),
            "authorization": request.headers.get("authorization"),
            "body": None,
        }
        if "body" in self._wanted and isinstance(request, Request) and (body := await request.body()):
            offered["body"] = orjson.loads(body)
        arguments = {name: offered[name] for name in self._wanted if name in offered}
        try:
            if inspect.iscoroutinefunction(self._authenticate):
                result = await self._authenticate(**arguments)
            else:
                result = await asyncio.to_thread(self._authenticate, **arguments)
        except Auth.exceptions.HTTPException as error:
            raise HTTPException(error.status_code, error.detail, error.headers) from None
        except AssertionError as error:
            raise Unauthenticated(str(error) or "The credentials are refused.") from None
        user = _user(result)
        return Caller(user, frozenset(user.permissions))

    async def grant(self, user: User, resource: Any, action: Any, value: dict[str, Any]) -> Grant | None:
        """What the most specific handler allows, or None if none applies. It may change `value`."""
        keys = [(resource, action), (resource, "*"), ("*", action)]
        found = [self._auth._handlers[key] for key in keys if key in self._auth._handlers]
        handlers = found[0] if found else self._auth._global_handlers
        if not handlers:
            return None
        context = Auth.types.AuthContext(user.permissions, user, resource, action)
        try:
            result = await handlers[-1](ctx=context, value=value)
        except Auth.exceptions.HTTPException as error:
            raise HTTPException(error.status_code, error.detail, error.headers) from None
        except AssertionError as error:
            raise Forbidden(str(error) or f"You may not {action} {resource}.") from None
        if result is False:
            raise Forbidden(f"You may not {action} {resource}.")
        if result is None or result is True:
            return Grant()
        return Grant(metadata={key: _required(key, test) for key, test in result.items()})


def _user(result: Any) -> User:
    if isinstance(result, str):
        fields: Mapping[str, Any] = {"identity": result}
    elif isinstance(result, Mapping):
        fields = result
    else:
        extra = result.model_dump() if isinstance(result, BaseModel) else getattr(result, "__dict__", {})
        fields = {**extra, **{name: getattr(result, name) for name in _USER_FIELDS if hasattr(result, name)}}
    if not fields.get("identity") or fields.get("is_authenticated") is False:
        raise Unauthenticated("The credentials name no user.")
    return User(fields)


def _required(key: str, test: Any) -> Any:
    """The value that the metadata must contain. An unknown operator must not pass for no filter."""
    operators = [name for name in test if name.startswith("$")] if isinstance(test, Mapping) else []
    if key.startswith("$") or (operators and list(test) not in (["$eq"], ["$contains"])):
        raise ValueError(f'An auth handler returned a filter on "{key}" that is not $eq or $contains.')
    if operators == ["$contains"]:
        return test["$contains"] if isinstance(test["$contains"], list) else [test["$contains"]]
    return test["$eq"] if operators else test
