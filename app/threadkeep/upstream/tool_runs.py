"""Replaces or watches the work of all LangChain tools, for the rest of a process's life.

Call these before `tool_hooks.install`, so that they get only the calls that the guard lets through.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool

_Instead = Callable[[], Any] | None
"""What is called in the tool's place. None lets the tool run."""


def replace_tools(answer: Callable[[BaseTool, Any, str | None], Any], spared: BaseTool) -> None:
    """`answer` gets the tool, its input and the call's id."""

    def around(tool: BaseTool, given: Any, call_id: str | None) -> AbstractContextManager[_Instead]:
        # By its function, since the guard runs a copy.
        is_spared = getattr(tool, "func", None) is (getattr(spared, "func", None) or spared)
        return nullcontext(None if is_spared else lambda: answer(tool, given, call_id))

    _hook(around)


def watch_tools(watcher: Callable[[str, Any], AbstractContextManager[None]]) -> None:
    """`watcher` gets a tool's name and arguments, and goes around its run."""

    def around(tool: BaseTool, given: Any, call_id: str | None) -> AbstractContextManager[_Instead]:
        is_mapping = isinstance(given, dict)
        try:
            tool._to_args_and_kwargs(dict(given) if is_mapping else given, call_id)
        # A project's validator may raise anything. The tool's own code won't run.
        except Exception:
            return nullcontext()
        return watcher(tool.name, tool._filter_injected_args(given) if is_mapping else given)

    _hook(around)


def _hook(around: Callable[[BaseTool, Any, str | None], AbstractContextManager[_Instead]]) -> None:
    run, arun = BaseTool.run, BaseTool.arun

    @wraps(run)
    def hooked_run(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        with around(self, tool_input, options.get("tool_call_id")) as instead:
            return instead() if instead else run(self, tool_input, *more, **options)

    @wraps(arun)
    async def hooked_arun(self: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
        with around(self, tool_input, options.get("tool_call_id")) as instead:
            return instead() if instead else await arun(self, tool_input, *more, **options)

    for name, hooked in [("run", hooked_run), ("arun", hooked_arun)]:
        setattr(BaseTool, name, hooked)
