"""Calls of frontend tools, which a client runs itself. Agents and the AG-UI route agree on them here.

Such a call is answered at once with a placeholder, so it never runs here and the transcript stays valid.
The client's result later replaces the placeholder, and can replace nothing else.
"""

import re
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolCall, ToolMessage

from threadkeep.tools.results import answer

SETTING = "ag_ui"
"""The key in `configurable` for the client's `tools`, `context` and `forwarded_props`."""
LEGAL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
"""What providers take as the name of a tool."""

_NO_RESULT = "The user's app gave no result for this call. It may or may not have run it."


def placeholder(call: ToolCall) -> ToolMessage:
    return answer(call, "not_run", _NO_RESULT, waits_for_client=True).model_copy(update={"id": str(uuid4())})


def is_placeholder(response_metadata: Any) -> bool:
    return isinstance(response_metadata, dict) and response_metadata.get("waits_for_client") is True
