"""What the guards cost: a guarded agent against a bare `create_agent`, on the same scripted model.

Each turn streams one tool call and a 20-word answer, with checkpoints in memory. The model answers at once,
so the ratio is the worst case: any real model's latency shrinks it.

    python benchmarks/agent_overhead.py [--turns 200]
"""

import argparse
import asyncio
import statistics
import sys
import time
from pathlib import Path
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from threadkeep.agent.guards import guards
from threadkeep.agent.openai_compatible import CompatibleModel

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model import ScriptedModel, call


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def reply(body):
    return "word " * 20 if body["messages"][-1]["role"] == "tool" else call("add", a=1, b=2)


async def turn(agent, earlier_messages: int) -> float:
    history = [(HumanMessage, AIMessage)[i % 2]("word " * 20) for i in range(earlier_messages)]
    config = {"configurable": {"thread_id": str(uuid4())}}
    began = time.perf_counter()
    async for _ in agent.astream(
        {"messages": [*history, HumanMessage("Add 1 and 2.")]},
        config,
        stream_mode=["messages", "updates"],
        durability="sync",
    ):
        pass
    return time.perf_counter() - began


async def main(turns: int) -> None:
    with ScriptedModel(default=reply) as model:
        connection = {"model": "scripted", "base_url": model.url, "api_key": "none", "stream_usage": True}
        bare = create_agent(ChatOpenAI(**connection), [add], name="bare", checkpointer=InMemorySaver())
        guarded = create_agent(
            CompatibleModel(**connection),
            [add],
            middleware=guards(),
            name="guarded",
            checkpointer=InMemorySaver(),
        )
        for earlier_messages in (0, 200):
            # In pairs, so that a change in the machine's load falls on both alike.
            pairs = [
                (await turn(bare, earlier_messages), await turn(guarded, earlier_messages))
                for _ in range(turns + 5)
            ][5:]
            plain, safe = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
            print(
                f"{earlier_messages:3} earlier messages: bare {plain:.1f} ms, guarded {safe:.1f} ms, "
                f"ratio {safe / plain:.2f}"
            )
            model.requests.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time a guarded agent against a bare one.")
    parser.add_argument("--turns", type=int, default=200)
    asyncio.run(main(parser.parse_args().turns))
