"""Cutting a long result down for the model, and the tool with which it reads the rest."""

from collections.abc import Sequence
from typing import Annotated, Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.prebuilt import InjectedState
from pydantic import Field

from threadkeep.tools.transcript import messages_of

WHOLE = "full_content"
PAGE_CHARS = "page_chars"


def excerpt(shown: str, whole: str, result_id: str, limit: int) -> str:
    """`shown` is either `whole` or some fields of it."""
    if shown == whole:
        return _page(whole, result_id, 0, limit)
    what = "Only some fields are shown" + (", cut short" if len(shown) > limit else "")
    return f"{shown[:limit]}\n[{what}. For the whole result, call {_call(result_id, 0)}.]"


def _page(whole: str, result_id: str, start: int, size: int) -> str:
    end = min(start + size, len(whole))
    rest = f"For more, call {_call(result_id, end)}." if end < len(whole) else "That is the end."
    return f"{whole[start:end]}\n[Excerpt: characters {start} to {end} of {len(whole)}. {rest}]"


def _call(result_id: str, offset: int) -> str:
    return f'{read_result.name}(result_id="{result_id}", offset={offset})'


def cut_results(messages: Sequence[Any]) -> dict[str, ToolMessage]:
    return {
        message.tool_call_id: message
        for message in messages
        if isinstance(message, ToolMessage) and WHOLE in message.response_metadata
    }


@tool
def read_result(
    result_id: str, state: Annotated[Any, InjectedState], offset: Annotated[int, Field(ge=0)] = 0
) -> str:
    """Read more of a tool result that was cut short. Its last line gives the result_id and the offset."""
    cut = cut_results(messages_of(state))
    if result_id not in cut:
        raise ToolException(
            f"No cut result has that id. The latest are: {', '.join(list(cut)[-5:]) or 'none'}."
        )
    details = cut[result_id].response_metadata
    if offset >= len(details[WHOLE]):
        raise ToolException(f"The result has only {len(details[WHOLE])} characters. Use a smaller offset.")
    return _page(details[WHOLE], result_id, offset, details[PAGE_CHARS])
