"""One entry of `mcpServers`, in the spellings that MCP clients and servers' READMEs use."""

import json
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from threadkeep.settings.base import Duration, Section

# Other clients' settings. Their approval lists are dropped on purpose: only `policies` waives an approval.
_FOREIGN_KEYS = frozenset({"alwaysAllow", "autoApprove", "description", "icon", "name", "trust"})
_ADDRESS_KEYS = ("command", "url", "serverUrl", "httpUrl")
_LONGEST_TIMEOUT_IN_SECONDS = 3600


def is_disabled(entry: Any) -> bool:
    """Of an entry that has yet to be validated."""
    if not isinstance(entry, dict):
        return False
    if isinstance(entry.get("enabled"), bool):
        return not entry["enabled"]
    try:
        return TypeAdapter(bool).validate_python(entry.get("disabled"))
    except ValidationError:
        return False


def _as_text(value: Any) -> Any:
    """Let `PORT: 8080` and `DEBUG: true` stand unquoted."""
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _as_transport(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch("streamable[-_]?http", value, re.IGNORECASE):
        return "http"
    return value


Text = Annotated[str, BeforeValidator(_as_text)]
Secret = Annotated[SecretStr, BeforeValidator(_as_text)]
Transport = Annotated[Literal["stdio", "http", "sse"], BeforeValidator(_as_transport)]


class McpServerConfig(Section):
    command: str | None = Field(None, min_length=1)
    """The program of a server that runs as a child process."""
    args: list[Text] = Field([])
    env: dict[str, Secret] = Field({})
    """Added to a minimal environment."""
    env_file: str | None = Field(None, validation_alias=AliasChoices("env_file", "envFile"))
    """A dotenv file with more of `env`, relative to the project file."""
    cwd: str | None = None
    """The child's working folder, relative to the project file."""

    url: SecretStr | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    """The address of a remote server."""
    headers: dict[str, Secret] = Field({})
    type: Transport | None = Field(None, validation_alias=AliasChoices("type", "transport", "transportType"))
    """Unset, a `url` is tried as streamable HTTP and then as SSE."""

    required: bool = False
    """Fail the start, and `/ready`, while this server is down."""
    disabled: bool = False
    disabled_tools: list[str] = Field([], validation_alias=AliasChoices("disabled_tools", "disabledTools"))
    """Tools to hide, by the server's own names for them."""
    send_user: bool = False
    """Tell the server whom each call is for, as `threadkeep/user` in its `_meta`."""
    use_instructions: bool = False
    """Give the server's `instructions` to the agents that have its tools."""
    stateless: bool = False
    """Use the revision 2026-07-28, which has no session, even if the server takes the handshake."""

    start_timeout: Duration = 30
    """For one start, up to the end of the tool list. A first `npx` or `uvx` run downloads in this time."""
    timeout: Duration = 300
    """For one call. Unless it is set, an agent's own limit on the call applies instead."""
    restart_wait: Duration = 10
    """How long a call waits for a server that is restarting, or that answers 429."""
    ping_interval: Duration = 15
    ping_timeout: Duration = 10
    """An idle server that is silent for this long after a ping is restarted."""
    cancel_grace: Duration = 5
    """A server that is silent for this long after a call is cancelled or times out is replaced."""
    question_timeout: Duration = 600
    """How long a person has to answer a question that the server asks during a call."""
    max_message_size: ByteSize = Field(ByteSize(16 * 2**20), ge=1024)
    """In bytes, or as `32MiB`."""

    @model_validator(mode="before")
    @classmethod
    def _translate_other_clients(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        entry = {key: value for key, value in entry.items() if key not in _FOREIGN_KEYS and value is not None}
        # A client's form writes every field, and leaves empty those that don't apply.
        entry = {key: value for key, value in entry.items() if key not in _ADDRESS_KEYS or value != ""}
        if isinstance(entry.get("enabled"), bool):
            entry["disabled"] = not entry.pop("enabled")
        # Some clients count this key in seconds, up to an hour, and others in milliseconds.
        if isinstance(timeout := entry.get("timeout"), int) and timeout > _LONGEST_TIMEOUT_IN_SECONDS:
            entry["timeout"] = timeout / 1000
        return entry

    @model_validator(mode="after")
    def _is_either_local_or_remote(self) -> Self:
        if self.disabled:
            return self
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command, for a child process, or url, for a remote server")
        if self.url is None:
            if self.type not in (None, "stdio") or self.headers:
                raise ValueError("headers and the types http and sse need a url, not a command")
            return self
        if self.type == "stdio" or self.args or self.cwd:
            raise ValueError("args, cwd and the type stdio need a command, not a url")
        address = urlsplit(self.url.get_secret_value())
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("url must start with http:// or https:// and name a host")
        return self
