"""Calling a function that makes a graph."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, suppress
from typing import Any, get_args, get_type_hints

from langchain_core.runnables import RunnableConfig

from threadkeep.graphs.contexts import fitted, is_made_from_dict
from threadkeep.wire import Json


class Factory:
    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises TypeError if the function needs an argument that a server can't give."""
        self._function = function
        self._wants: list[tuple[inspect.Parameter, str]] = []
        self._context_type: Any = None
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            annotation, is_required = str(parameter.annotation), parameter.default is parameter.empty
            if "ServerRuntime" in annotation or parameter.name == "runtime":
                self._wants.append((parameter, "runtime"))
                self._context_type = _context_type(function, parameter.name)
            elif "RunnableConfig" in annotation or parameter.name == "config" or is_required:
                if any(wanted == "config" for _, wanted in self._wants):
                    raise TypeError(
                        f'its parameter "{parameter.name}" can\'t be filled. '
                        "A factory takes nothing, a config, a ServerRuntime, or both."
                    )
                self._wants.append((parameter, "config"))

    def typed(self, given: Json | None) -> Any:
        """A run's context as the class that the function's annotation names, if it names one."""
        context = None if given is None else fitted(self._context_type, given)
        return self._context_type(**context) if self._context_type and context is not None else context

    async def call(self, stack: AsyncExitStack, config: RunnableConfig, runtime: Any) -> Any:
        """What the function makes. If that is a context manager, it stays open as long as `stack`."""
        given = {"config": config, "runtime": runtime}
        args = [given[wanted] for p, wanted in self._wants if p.kind is p.POSITIONAL_ONLY]
        kwargs = {p.name: given[wanted] for p, wanted in self._wants if p.kind is not p.POSITIONAL_ONLY}

        inner = inspect.unwrap(self._function)
        if inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner):
            made = self._function(*args, **kwargs)
        else:
            # It may block, and every other run shares this loop.
            made = await asyncio.to_thread(self._function, *args, **kwargs)
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            return await stack.enter_async_context(made)
        if isinstance(made, AbstractContextManager):
            # Not in a thread: such a factory often sets context variables that the run must see.
            return stack.enter_context(made)
        return made


def _context_type(function: Callable[..., Any], parameter: str) -> Any:
    """The class in `ServerRuntime[Context]`, if a run's context has to be made into one."""
    # Annotations may name what is imported only for type checkers.
    with suppress(NameError, TypeError):
        for kind in get_args(get_type_hints(function).get(parameter)):
            if is_made_from_dict(kind):
                return kind
    return None
