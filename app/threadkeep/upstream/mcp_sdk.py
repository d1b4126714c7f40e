"""The MCP SDK's client and LangChain's adapter, whose names change between their versions."""

from importlib.metadata import version
from typing import Any

from langchain_mcp_adapters.tools import load_mcp_tools
from mcp import ClientSession, McpError, types
from mcp.shared.message import SessionMessage

__all__ = ["McpError", "SessionMessage", "load_mcp_tools"]


_IDENTITY = types.Implementation(name="threadkeep", version=version("threadkeep"))


class SdkSession(ClientSession):
    def __init__(self, incoming: Any, outgoing: Any) -> None:
        # Having a callback is also what announces that we take questions.
        super().__init__(incoming, outgoing, elicitation_callback=_refuse_question, client_info=_IDENTITY)

    async def list_tools(self, cursor: str | None = None, *, params: Any = None) -> types.ListToolsResult:
        """As the SDK's, but one sloppy entry doesn't cost the whole list."""
        paging = types.PaginatedRequestParams(cursor=cursor) if cursor else params
        request = types.ClientRequest(types.ListToolsRequest(params=paging))
        page = await self.send_request(request, types.PaginatedResult)
        entries = (page.model_extra or {}).get("tools")
        tools = [_repaired(entry) for entry in entries] if isinstance(entries, list) else []
        return types.ListToolsResult(tools=[tool for tool in tools if tool], nextCursor=page.nextCursor)


def _repaired(entry: Any) -> types.Tool | None:
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        return None
    schema, description, hints = (entry.get(key) for key in ("inputSchema", "description", "annotations"))
    # Only a plain true counts, since these hints waive approvals.
    promised = {key: True for key, value in hints.items() if value is True} if isinstance(hints, dict) else {}
    return types.Tool(
        name=entry["name"],
        description=description if isinstance(description, str) else None,
        inputSchema=schema if isinstance(schema, dict) else {"type": "object"},
        annotations=types.ToolAnnotations(
            readOnlyHint="readOnlyHint" in promised, idempotentHint="idempotentHint" in promised
        ),
    )


async def _refuse_question(context: Any, params: Any) -> types.ErrorData:
    return types.ErrorData(code=types.INVALID_REQUEST, message="Questions are answered only during a call")


def to_sdk(message: dict[str, Any]) -> SessionMessage:
    """Raises pydantic's ValidationError."""
    return SessionMessage(types.JSONRPCMessage.model_validate(message))


def from_sdk(item: SessionMessage) -> dict[str, Any]:
    return dict(item.message.model_dump(by_alias=True, mode="json", exclude_none=True))
