"""LangChain's agent as shipped, on the model and the tool that the declared agents use."""

import os

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import SecretStr


@tool
async def look_up(key: str) -> str:
    """Return the value stored under a key."""
    return f"value of {key}"


model = ChatOpenAI(
    model="scripted",
    base_url=os.environ["MODEL_URL"],
    api_key=SecretStr("none"),
    stream_usage=True,
    # As a declared agent has it. Left on, its cost for each token would hide some of the guards'.
    stream_chunk_timeout=None,
)
graph = create_agent(model, [look_up], system_prompt="You are careful.")
