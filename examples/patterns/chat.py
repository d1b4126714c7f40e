"""The model that the patterns share. Any LangChain chat model that calls tools can take its place."""

import os
from functools import cache

from langchain_openai import ChatOpenAI


# A factory is called for every run, and the model's HTTP clients are costly to make.
@cache
def chat_model(max_retries: int = 2) -> ChatOpenAI:
    """Reads OPENAI_API_KEY and OPENAI_BASE_URL."""
    name = os.environ.get("PATTERNS_MODEL") or "gpt-4.1-mini"
    return ChatOpenAI(model=name, max_retries=max_retries, stream_usage=True)
