"""An MCP server's status, as `GET /mcp-servers` shows it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

State = Literal["starting", "ready", "restarting", "failed", "disabled", "stopped"]


class ServerStatus(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    state: State
    """While `restarting`, calls wait. While `failed`, they fail at once and starts are still tried."""
    transport: Literal["stdio", "http", "sse"]
    """As configured: a `url` with no `type` shows as `http`."""
    stateless: bool
    """Whether it is spoken to in the revision 2026-07-28."""
    required: bool
    pid: int | None
    restarts: int
    """Starts after the first, successful or not."""
    tools: list[str]
    """The names that the model sees, as last listed."""
    calls_in_flight: int
    ready_since: datetime | None
    last_error: str | None
    """Kept after the server has recovered."""
    last_error_at: datetime | None
    stderr: list[str]
    """The last lines, across restarts."""
