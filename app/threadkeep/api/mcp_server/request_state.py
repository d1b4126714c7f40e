"""What a client carries from a form to its answer, so that any replica can take the answer."""

import hmac
from dataclasses import dataclass
from typing import Self
from uuid import UUID

from threadkeep.api.mcp_server.incoming import INVALID_PARAMS, McpRefusal
from threadkeep.auth.caller import Caller
from threadkeep.db.seals import key_for


@dataclass(frozen=True)
class RequestState:
    """It grants nothing. It binds an answer to the very approvals that this user was shown."""

    thread_id: UUID
    approval_ids: list[int]

    def signed(self, caller: Caller) -> str:
        text = ".".join(map(str, [self.thread_id, *self.approval_ids]))
        return f"{text}.{_signature(caller, text)}"

    @classmethod
    def opened(cls, caller: Caller, signed: str) -> Self:
        """Raises McpRefusal."""
        text, _, signature = signed.rpartition(".")
        if not hmac.compare_digest(signature.encode(), _signature(caller, text).encode()):
            raise McpRefusal(INVALID_PARAMS, "`requestState` is not one that this server gave you.")
        thread_id, *approval_ids = text.split(".")
        return cls(UUID(thread_id), [*map(int, approval_ids)])


def _signature(caller: Caller, text: str) -> str:
    return hmac.digest(key_for("MCP request state"), repr((caller.name, text)).encode(), "sha256").hex()
