"""Counts the tokens of every model call in a run."""

from collections import Counter
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult


class UsageCounter(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True
    ignore_agent = True
    # Only the start of a chat model's call, for which LangChain would otherwise render the whole prompt.
    ignore_chat_model = True

    def __init__(self) -> None:
        self.tokens: Counter[str] = Counter()

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        for choices in response.generations:
            # Each choice of one reply repeats the usage of all.
            message = getattr(choices[0], "message", None) if choices else None
            if usage := getattr(message, "usage_metadata", None):
                self.tokens.update(
                    {name: usage[name] for name in ("input_tokens", "output_tokens", "total_tokens")}
                )
