"""Reads a client's JSON-RPC message, by the rules of the protocol revision that it is in.

The SDK's types aren't used: mcp 1 lacks the newest revision. The tests check ours against those of mcp 2.
"""

import base64
import re
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from starlette.datastructures import Headers

from threadkeep.json_schema import located
from threadkeep.wire import Json

STATELESS = "2026-07-28"
"""The revision with no handshake, in which each request says what its client can do."""
WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
REVISIONS = (STATELESS, *WITH_HANDSHAKE)

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
HEADER_MISMATCH, UNSUPPORTED_REVISION = -32020, -32022
REFUSED = -32010
"""In the range that the protocol leaves to servers. The HTTP status says which refusal it is."""

_REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"

RequestId = int | str
T = TypeVar("T", bound=BaseModel)


class McpRefusal(Exception):
    """A JSON-RPC error, with the HTTP status that it is sent under."""

    def __init__(self, code: int, message: str, status: int = 200, data: Any = None) -> None:
        super().__init__(message)
        self.status = status
        self.error = {"code": code, "message": message} | ({} if data is None else {"data": data})


class Params(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)


class _Frame(Params):
    jsonrpc: Literal["2.0"]
    method: str
    id: RequestId = ""
    params: Json | None = None


class _Meta(Params):
    progress_token: RequestId | None = None


class _StatelessMeta(Params):
    revision: str = Field(alias=_REVISION_KEY)
    capabilities: Json = Field(alias=_CAPABILITIES_KEY)


class _StatelessParams(Params):
    meta: _StatelessMeta = Field(alias="_meta")


class InitializeParams(Params):
    protocol_version: str


class ListParams(Params):
    cursor: str | None = Field(None, pattern="^[0-9]{1,9}$")


class CallParams(Params):
    name: str
    arguments: Json | None = None
    input_responses: Json | None = None
    request_state: str | None = None
    meta: _Meta | None = Field(None, alias="_meta")


class CancelParams(Params):
    request_id: RequestId


@dataclass(frozen=True)
class Incoming:
    method: str
    id: RequestId | None
    """None for a notification."""
    params: Json
    is_stateless: bool = False
    shows_forms: bool = False
    """Whether the client can put a form to its person without a session."""


def checked(kind: type[T], given: Any, code: int = INVALID_PARAMS, status: int = 200) -> T:
    """Raises McpRefusal."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise McpRefusal(code, located(first["loc"], first["msg"]), status) from None


def id_in(body: Any) -> RequestId | None:
    """For the error that a malformed request gets."""
    given = body.get("id") if isinstance(body, dict) else None
    return given if type(given) in (int, str) else None


def read_message(body: Any, headers: Headers) -> Incoming:
    """Raises McpRefusal."""
    if not isinstance(body, dict):
        raise McpRefusal(
            INVALID_REQUEST, "Send one JSON-RPC message, as an object. Batches aren't taken.", 400
        )
    frame = checked(_Frame, body, INVALID_REQUEST, 400)
    params, named = frame.params or {}, headers.get("mcp-protocol-version")
    if "id" not in body:
        return Incoming(frame.method, None, params)
    is_stamped = isinstance(meta := params.get("_meta"), dict) and _REVISION_KEY in meta
    if not is_stamped and named != STATELESS:
        if named not in (None, *WITH_HANDSHAKE) and frame.method != "initialize":
            raise _unsupported(str(named))
        return Incoming(frame.method, frame.id, params)

    stamp = checked(_StatelessParams, params, status=400).meta
    repeated = {"MCP-Protocol-Version": stamp.revision, "Mcp-Method": frame.method}
    if frame.method == "tools/call" and "name" in params:
        repeated["Mcp-Name"] = params["name"]
    for name, value in repeated.items():
        if [_decoded(one.strip()) for one in headers.getlist(name)] != [value]:
            raise McpRefusal(HEADER_MISMATCH, f"The header {name} must repeat what the body says, once.", 400)
    if stamp.revision != STATELESS:
        raise _unsupported(stamp.revision)
    asking = stamp.capabilities.get("elicitation")
    shows_forms = isinstance(asking, dict) and ("form" in asking or "url" not in asking)
    return Incoming(frame.method, frame.id, params, is_stateless=True, shows_forms=shows_forms)


def _unsupported(revision: str) -> McpRefusal:
    data = {"supported": REVISIONS, "requested": revision[:200]}
    message = f"Use revision {STATELESS}, or start with `initialize` for an older one."
    return McpRefusal(UNSUPPORTED_REVISION, message, 400, data)


def _decoded(header: str) -> str | None:
    if not (wrapped := re.fullmatch(r"=\?base64\?(.*)\?=", header)):
        return header
    try:
        return base64.b64decode(wrapped[1], validate=True).decode()
    except ValueError:
        return None
