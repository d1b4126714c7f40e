"""The guards of a declared agent, for a `create_agent` of your own."""

from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel

from threadkeep.agent.dynamic import DynamicPart
from threadkeep.agent.middleware import Guards
from threadkeep.agent.step import ModelGuard
from threadkeep.settings.agents import Limits
from threadkeep.tools.guard import ToolGuard
from threadkeep.tools.rules import Policies

_DEFAULT = Limits()


def guards(
    policies: Policies | None = None,
    *,
    max_steps: int = _DEFAULT.max_steps,
    token_budget: int | None = None,
    time_budget: float | str | None = None,
    max_repeats: int = _DEFAULT.max_repeats,
    context_tokens: int = _DEFAULT.context_tokens,
    model_retries: int = _DEFAULT.model_retries,
    retry_delay: float | str = _DEFAULT.retry_delay,
    fallback_answer: str = _DEFAULT.fallback_answer,
    show_prompt: bool = False,
    fallback_model: BaseChatModel | None = None,
    dynamic_prompt: Callable[..., Any] | None = None,
    output_schema: dict[str, Any] | None = None,
) -> list[AgentMiddleware[Any, Any, Any]]:
    """Middleware that checks and records tool calls, bounds the loop and fits each request to the model.

        create_agent(model, tools, middleware=[*yours, *guards({"refund": {"approval": "always"}})])

    Put it last, so that it measures the request after your own middleware has changed it. The arguments
    mean what they do in the project file.
    """
    limits = Limits.model_validate(
        {
            "max_steps": max_steps,
            "token_budget": token_budget,
            "time_budget": time_budget,
            "max_repeats": max_repeats,
            "context_tokens": context_tokens,
            "model_retries": model_retries,
            "retry_delay": retry_delay,
            "fallback_answer": fallback_answer,
            "show_prompt": show_prompt,
        }
    )
    dynamic = DynamicPart(dynamic_prompt) if dynamic_prompt else None
    model_guard = ModelGuard(
        limits, fallback_model=fallback_model, dynamic=dynamic, output_schema=output_schema
    )
    return [Guards(ToolGuard(policies), model_guard)]
