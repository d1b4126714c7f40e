"""What differs between providers' LangChain classes: their arguments, their keys and what they can be asked.

A class is known by its name, because the providers' packages are optional.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel

from threadkeep.wire import Json


@dataclass(frozen=True)
class Provider:
    credentials: str = "the provider's variable"
    """Where the key comes from if `api_key` isn't set."""
    key_fields: tuple[str, ...] = ()
    """Set for a class that can be built with no key, and fails only when it is called."""
    no_calls: str | Json | None = None
    """The `tool_choice` that forbids calls."""
    text_after_results: bool = False
    """Whether text may follow tool results within one turn of the user."""


_BEDROCK = Provider("your AWS credentials, such as AWS_ACCESS_KEY_ID", text_after_results=True)
_UNKNOWN = Provider()
_BY_CLASS = {
    "AzureChatOpenAI": Provider("AZURE_OPENAI_API_KEY", no_calls="none"),
    "BaseChatOpenAI": Provider("OPENAI_API_KEY", no_calls="none"),
    "ChatAnthropic": Provider(
        "ANTHROPIC_API_KEY",
        key_fields=("anthropic_api_key", "anthropic_auth_token", "credentials"),
        no_calls={"type": "none"},
        text_after_results=True,
    ),
    "ChatAnthropicBedrock": Provider(
        _BEDROCK.credentials, no_calls={"type": "none"}, text_after_results=True
    ),
    "ChatBedrock": _BEDROCK,
    "ChatBedrockConverse": _BEDROCK,
    "ChatDeepSeek": Provider("DEEPSEEK_API_KEY", no_calls="none"),
    "ChatGoogleGenerativeAI": Provider("GOOGLE_API_KEY", no_calls="none"),
    "ChatMistralAI": Provider("MISTRAL_API_KEY", key_fields=("mistral_api_key",), no_calls="none"),
    "ChatOllama": Provider("OLLAMA_API_KEY"),
    "ChatOpenRouter": Provider("OPENROUTER_API_KEY", no_calls="none"),
}

# Bedrock refuses a cache point for any other model.
_CACHES_ON_BEDROCK = re.compile(r"amazon\.nova|claude-(?!v2|instant|3-(haiku|sonnet|opus|5-sonnet))")
_CACHE = {"type": "ephemeral"}


def _class_of(model: BaseChatModel) -> str:
    return next((kind.__name__ for kind in type(model).__mro__ if kind.__name__ in _BY_CLASS), "")


def provider_of(model: BaseChatModel) -> Provider:
    return _BY_CLASS.get(_class_of(model), _UNKNOWN)


def name_of(model: BaseChatModel) -> str:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return str(next(filter(None, names), type(model).__name__))


def lacks_key(model: BaseChatModel) -> bool:
    fields = provider_of(model).key_fields
    return bool(fields) and not any(getattr(model, field, None) for field in fields)


def cache_settings(model: BaseChatModel) -> Json:
    """The arguments of a call that turn the prompt cache on, where it must be asked for."""
    kind, name = _class_of(model), name_of(model)
    extra_body = getattr(model, "extra_body", None) or {}
    if "cache_control" in {**extra_body, **(getattr(model, "model_kwargs", None) or {})}:
        return {}
    if kind.startswith("ChatBedrock"):
        base = getattr(model, "base_model_id", None) or name
        return {"cache_control": _CACHE} if _CACHES_ON_BEDROCK.search(base) else {}
    # OpenRouter's names for Claude.
    is_routed = name.startswith("anthropic/")
    if kind.startswith("ChatAnthropic") or (kind == "ChatOpenRouter" and is_routed):
        return {"cache_control": _CACHE}
    if kind == "BaseChatOpenAI" and is_routed:
        return {"extra_body": {**extra_body, "cache_control": _CACHE}}
    return {}


def in_its_own_terms(provider: str | None, arguments: Json, options: Json) -> Json:
    """`arguments` are named as ChatOpenAI names them. Other classes ignore a name that they don't know."""
    given, timeout = dict(arguments), arguments["timeout"]
    match provider:
        case None | "openai" | "azure_openai" | "deepseek":
            given["stream_usage"] = True
        case "google_genai":
            given["additional_headers"] = given.pop("default_headers", None)
        case "bedrock" | "bedrock_converse" | "mistralai":
            given["timeout"] = math.ceil(timeout)
        case "openrouter":
            given["timeout"] = math.ceil(timeout * 1000)
        case "ollama":
            key = given.pop("api_key", None)
            headers = ({"Authorization": f"Bearer {key}"} if key else {}) | given.pop("default_headers", {})
            given["num_predict"] = given.pop("max_tokens", None)
            client = {"timeout": timeout, "headers": headers} | options.get("client_kwargs", {})
            options = options | {"client_kwargs": client}
    if provider == "mistralai":
        given.pop("default_headers", None)
    return {name: value for name, value in given.items() if value is not None} | options


def finish_setup(provider: str, model: Any, headers: dict[str, str]) -> None:
    """Set what a class has no argument for."""
    if provider == "mistralai":
        model.client.headers.update(headers)
        model.async_client.headers.update(headers)
    elif provider == "openrouter" and not model.max_retries:
        # Given no retries, its SDK falls back on its own, which go on for an hour.
        model.client.sdk_configuration.retry_config = None
