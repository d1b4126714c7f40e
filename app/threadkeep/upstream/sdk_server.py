"""What `langgraph_sdk` keeps private for servers: the tables of auth handlers, and a factory's runtime."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_RUNTIME
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph_sdk import Auth
from langgraph_sdk.runtime import AccessContext, _ExecutionRuntime, _ReadRuntime

from threadkeep.upstream.pregel import ambient_config

_FOR_EXECUTION = "__is_for_execution__"


def authenticator_of(auth: Auth) -> Callable[..., Any] | None:
    return auth._authenticate_handler


def has_handlers(auth: Auth) -> bool:
    return bool(auth._handlers or auth._global_handlers)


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


@contextmanager
def calling_a_factory(config: RunnableConfig, runtime: Any) -> Iterator[None]:
    """Tell it whether its graph is about to run, and make `get_config()` and `get_store()` work in it."""
    configurable = config.setdefault("configurable", {})
    configurable[_FOR_EXECUTION] = runtime.execution_runtime is not None
    ambient = Runtime(context=getattr(runtime, "context", None), store=runtime.store)
    try:
        # Without `run_id`, which a model that the factory calls would take for its own.
        with ambient_config(
            {
                "configurable": {**configurable, CONFIG_KEY_RUNTIME: ambient},
                "metadata": config.setdefault("metadata", {}),
                "tags": config.setdefault("tags", []),
            }
        ):
            yield
    finally:
        configurable.pop(_FOR_EXECUTION, None)
