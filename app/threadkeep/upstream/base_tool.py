"""The internals of LangChain's tools."""

from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool


def is_blocking(tool: BaseTool) -> bool:
    """Whether the tool has only a sync implementation."""
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is None
    return type(tool)._arun is BaseTool._arun and type(tool).ainvoke is BaseTool.ainvoke


class WholeArgumentsTool(BaseTool):
    """Its `_run` gets the arguments as one dict, so that none can collide with a parameter's name."""

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        return (self._parse_input(tool_input, tool_call_id), tool_call_id), {}
