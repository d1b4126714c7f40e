"""A skill: a Python function made into a tool, with its contract beside it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints, overload

from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.tools import BaseTool, tool
from pydantic import BaseModel
from pydantic_core import to_json

from threadkeep.settings.policies import Policy
from threadkeep.tools.rules import SKILL_POLICY, Rules, with_functions

Function = Callable[..., Any]


@overload
def skill(function: Function, /) -> BaseTool: ...
@overload
def skill(*, name: str | None = None, **policy: Any) -> Callable[[Function], BaseTool]: ...
def skill(function: Function | None = None, /, *, name: str | None = None, **policy: Any) -> Any:
    """Like LangChain's `@tool`, taking the keys of a policy. A guard enforces them, not the tool itself.

    A Pydantic model as the return annotation is the default `output_schema`.
    """

    def decorate(function: Function) -> BaseTool:
        returns = get_type_hints(function).get("return")
        typed = isinstance(returns, type) and issubclass(returns, BaseModel)
        defaults = (
            {"output_schema": returns.model_json_schema(mode="serialization")} if returns and typed else {}
        )
        declared = with_functions(Policy.model_validate(defaults | policy), name or function.__name__, None)
        wrapper = _returning_json(function)
        # Not in the tool's metadata, which LangChain copies into traces and stream events.
        setattr(wrapper, SKILL_POLICY, declared)
        made = tool(name or function.__name__)(wrapper)
        Rules(made, declared).require_known_arguments(declared)
        return made

    return decorate(function) if function else decorate


def _returning_json(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return _as_json(function(*args, **kwargs))

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        return _as_json(await function(*args, **kwargs))

    return acall if inspect.iscoroutinefunction(function) else call


def _as_json(value: Any) -> Any:
    """LangChain falls back to `str()` for models, dates and decimals, which nothing can read back."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, ToolOutputMixin) for item in items):
        return value
    if isinstance(value, BaseModel | dict | list) or dataclasses.is_dataclass(value):
        return to_json(value, serialize_unknown=True, inf_nan_mode="null").decode()
    return value
