"""What a caller may put in a run's config, and how an assistant's settings join it."""

from typing import Any

from threadkeep.assistants.records import Assistant

_CONFIG_KEYS = ("tags", "metadata", "recursion_limit", "max_concurrency", "run_name")
# The server sets these. Through them a caller could reach another thread, or pose as another user.
_RESERVED = frozenset({"thread_id", "run_id", "task_id", "assistant_id", "graph_id", "callbacks"})
_RESERVED_PREFIXES = ("__", "checkpoint_", "langgraph_")


def unreserved(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if key not in _RESERVED and not key.startswith(_RESERVED_PREFIXES)
    }


def with_assistant(kwargs: dict[str, Any], assistant: Assistant) -> dict[str, Any]:
    """The run's own settings win over the assistant's."""
    config: dict[str, Any] = {}
    configurable: dict[str, Any] = {}
    for layer in (assistant.config, kwargs.get("config") or {}):
        config |= {key: layer[key] for key in _CONFIG_KEYS if layer.get(key) is not None}
        # LangGraph takes any other key of a config for a configurable one.
        configurable |= {
            key: value for key, value in layer.items() if key not in (*_CONFIG_KEYS, "configurable")
        }
        configurable |= layer.get("configurable") or {}
    context = {**assistant.context, **(kwargs.get("context") or {})}
    return {**kwargs, "config": {**config, "configurable": unreserved(configurable)}, "context": context}
