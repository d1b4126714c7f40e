"""The `agents` section of the project file."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    WithJsonSchema,
    field_serializer,
    model_validator,
)

from threadkeep.json_schema import checked_schema
from threadkeep.settings.base import Duration, Section, is_unset
from threadkeep.settings.policies import Policy
from threadkeep.settings.prices import Price


class ModelConfig(Section):
    name: str | None = Field(None, min_length=1)
    object: str | None = None
    """A LangChain chat model of your own, as `./models.py:model` or `package.module:model`."""
    provider: str | None = None
    """A provider that `init_chat_model` knows. Unset, the model is OpenAI-compatible."""
    base_url: str | None = Field(None, pattern=r"^https?://\S+$")
    api_key: SecretStr | None = None
    headers: dict[str, SecretStr] = Field({})
    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=1)
    """The longest reply."""
    timeout: Duration = 120
    """How long the provider may stay silent."""
    send_reasoning: Literal["auto", "never", "turn", "always"] = "auto"
    """Which reasoning goes back: all as it came, none, or as `reasoning_content` the turn's or all."""
    options: dict[str, Any] = Field({})
    """More keyword arguments for the model's class."""
    price: Price | None = Field(None, exclude=True)
    """Known models need none."""

    @field_serializer("send_reasoning")
    def _as_first_released(self, value: str) -> str:
        # An agent's version is a hash of its settings, in which the default was "never".
        return "never" if value == "auto" else value

    @model_validator(mode="after")
    def _named_or_imported(self) -> Self:
        if self.object is None and self.name is None:
            raise ValueError("give the model's name, or an object to import")
        if self.object is not None and (others := sorted(self.model_fields_set - {"object", "price"})):
            raise ValueError(f"{others[0]} has no effect beside object. Set it on the object itself")
        return self


def _name_as_mapping(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


Model = Annotated[ModelConfig, BeforeValidator(_name_as_mapping, json_schema_input_type=str | ModelConfig)]


# The loader puts a file's text in its place.
_PROMPT_FILE = {
    "type": "object",
    "properties": {"file": {"type": "string"}},
    "required": ["file"],
    "additionalProperties": False,
}
Prompt = Annotated[str, WithJsonSchema({"anyOf": [{"type": "string"}, _PROMPT_FILE]})]


class DynamicPrompt(Section):
    function: str | None = None
    """Returns the text, as `./prompt.py:schema`."""
    tool: str | None = None
    """A tool whose output is the text. It runs without approval."""
    args: dict[str, Any] = Field({})
    """The tool's arguments."""
    timeout: Duration = 10

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.function is None) == (self.tool is None):
            raise ValueError("give either function or tool")
        if self.function is not None and self.args:
            raise ValueError("args is for a tool, not a function")
        return self


class Limits(Section):
    """What bounds one turn: everything that the agent does in answer to one message."""

    max_steps: int = Field(15, ge=1, le=4000)
    """Replies that may call tools."""
    token_budget: int | None = Field(None, ge=1)
    """Input and output tokens."""
    usd_budget: float | None = Field(None, gt=0, allow_inf_nan=False, exclude_if=is_unset)
    """What its model calls may cost, with those that its tools make."""
    time_budget: Duration | None = None
    """Waiting for an approval doesn't count."""
    max_repeats: int = Field(3, ge=2)
    """How often the same call may give the same result."""
    context_tokens: int = Field(30_000, ge=256)
    """The size of one request, tool schemas included."""
    model_retries: int = Field(3, ge=0)
    retry_delay: Duration = 1
    """Before the first retry. It doubles each time."""
    fallback_answer: str = Field("I could not produce an answer. Please try again.", min_length=1)
    show_prompt: bool | None = None
    """Whether replies note the system message that was sent. Unset, only on a server without auth."""
    prompt_cache: bool = Field(True, exclude_if=lambda is_on: is_on)
    """Whether to ask for prompt caching, from providers that cache only when asked."""


class AgentConfig(Limits):
    description: str | None = None
    version: str | None = Field(None, coerce_numbers_to_str=True)
    direct: bool = Field(True, exclude=True)
    """False lets only admins call it by its own name. Others reach it through `versions`."""
    model: Model
    fallback_model: Model | None = None
    prompt: Prompt | None = None
    """The fixed instructions, as text or as `{file: ./prompt.md}`."""
    dynamic_prompt: DynamicPrompt | None = None
    tools: list[str] = Field([])
    """MCP servers, `server__tool` names or globs, and Python objects as `./tools.py:refund`."""
    policies: dict[str, Policy] = Field({})
    """Keyed by the name that the model sees, or a glob."""
    output_schema: Annotated[dict[str, Any], AfterValidator(checked_schema)] | None = None
    """A JSON schema for the final answer."""
