"""What `langgraph_sdk` keeps private for servers: the tables of auth handlers, and a factory's runtime."""

from collections.abc import Callable
from typing import Any

from langgraph.store.base import BaseStore
from langgraph_sdk import Auth
from langgraph_sdk.runtime import AccessContext, _ExecutionRuntime, _ReadRuntime


def authenticator_of(auth: Auth) -> Callable[..., Any] | None:
    return auth._authenticate_handler


def has_handler_for(auth: Auth, resource: str) -> bool:
    """Whether a handler is for this resource in particular."""
    return any(named == resource for named, _ in auth._handlers)


def handler_of(auth: Auth, resource: str, action: str) -> Callable[..., Any] | None:
    """The most specific one that applies."""
    keys = [(resource, action), (resource, "*"), ("*", action)]
    handlers = next((auth._handlers[key] for key in keys if key in auth._handlers), auth._global_handlers)
    return handlers[-1] if handlers else None


def server_runtime(access: AccessContext, user: Any, store: BaseStore, context: Any) -> Any:
    if access == "threads.create_run":
        return _ExecutionRuntime(access_context=access, user=user, store=store, context=context)
    return _ReadRuntime(access_context=access, user=user, store=store)
