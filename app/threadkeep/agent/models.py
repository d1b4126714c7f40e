"""Builds the chat model that a `model` entry of the project file describes."""

import os
import re
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from threadkeep.agent.openai_compatible import CompatibleModel, Quirks, is_openai
from threadkeep.agent.provider_traits import finish_setup, in_its_own_terms
from threadkeep.graphs.importing import import_object
from threadkeep.secrets import Scrubber
from threadkeep.settings.agents import ModelConfig
from threadkeep.settings.project import Project


def load_model(config: ModelConfig, project: Project, location: tuple[str, ...]) -> BaseChatModel:
    if config.object is not None:
        return _imported(config.object, project, (*location, "object"))
    agent = project.agents.get(location[1]) if location[:1] == ("agents",) else None
    arguments = _arguments(config, has_tools=bool(agent and agent.tools))
    try:
        if config.provider is None:
            return _compatible(config, arguments)
        # Given a name, it returns a fixed model, not one that a run's config could point elsewhere.
        model: BaseChatModel = init_chat_model(str(config.name), model_provider=config.provider, **arguments)
        if config.provider == "deepseek":
            # Its package keeps the reasoning, but doesn't send it back as its API demands.
            model = type(type(model).__name__, (Quirks, type(model)), {})(model=config.name, **arguments)
        finish_setup(config.provider, model, _headers(config))
        return model
    except Exception as error:  # Each provider's package has errors of its own.
        secrets = [
            secret.get_secret_value() for secret in (config.api_key, *config.headers.values()) if secret
        ]
        reason = Scrubber(secrets).scrub(str(error).partition("[type=")[0])
        raise project.error(location, f'model "{config.name}" can\'t be set up: {reason}') from None


def _imported(spec: str, project: Project, location: tuple[str, ...]) -> BaseChatModel:
    model = import_object(spec, project, location)
    if not isinstance(model, BaseChatModel):
        raise project.error(location, f"{spec} is a {type(model).__name__}. Name a LangChain chat model")
    return model


def _arguments(config: ModelConfig, *, has_tools: bool) -> dict[str, Any]:
    given = {
        "base_url": config.base_url,
        "api_key": config.api_key.get_secret_value() if config.api_key else None,
        "default_headers": _headers(config) or None,
        "temperature": config.temperature,
        "max_tokens": config.max_tokens,
        "timeout": config.timeout,
        # The guard retries. The client's own retries would multiply with its.
        "max_retries": 0,
    }
    # Only where it must be, since Responses turns a reply's content from a string into a list of blocks.
    if has_tools and config.provider in (None, "openai") and is_openai(_base_url(config)):
        given["use_responses_api"] = _needs_responses(config) or None
    chosen = {name: value for name, value in given.items() if value is not None}
    return in_its_own_terms(config.provider, chosen, config.options)


def _base_url(config: ModelConfig) -> str | None:
    return config.base_url or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE") or None


def _headers(config: ModelConfig) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in config.headers.items()}


def _needs_responses(config: ModelConfig) -> bool:
    """OpenAI's newest models take no tools on Chat Completions while they reason."""
    if not (version := re.match(r"gpt-(\d)(?:\.(\d+))?\b", config.name or "")):
        return False
    effort = config.options.get("reasoning_effort")
    return effort != "none" and (int(version[1]), int(version[2] or 0)) >= ((5, 4) if effort else (5, 6))


def _compatible(config: ModelConfig, arguments: dict[str, Any]) -> CompatibleModel:
    base_url = _base_url(config)
    api_key = arguments.get("api_key") or os.environ.get("OPENAI_API_KEY")
    if not (api_key or base_url):
        raise ValueError("it has no key and no URL. Set api_key or OPENAI_API_KEY, or base_url")
    defaults = {
        "model": config.name,
        "base_url": base_url,
        "send_reasoning": config.send_reasoning,
        # The client's read timeout covers silence, without this one's task for every token.
        "stream_chunk_timeout": None,
        # Without it, a stream that a proxy closes early passes for a whole reply.
        "require_finish_signal": True,
        "use_responses_api": None if is_openai(base_url) else False,
    }
    # Local servers need no key, but the client insists on one.
    return CompatibleModel(**(defaults | arguments | {"api_key": api_key or "no-key"}))
