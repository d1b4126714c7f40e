"""How much of a 30-step turn's input a provider could read from its prompt cache.

The turn has all that could disturb a prefix: a dynamic prompt that changes at every step, a cut result, a
withdrawn tool and a closing request. A request's cacheable part is the run of whole items (the tools, then
each message) that it shares with the request before. It counts bytes, so no machine changes the result.

    python benchmarks/prompt_cache.py
"""

import asyncio
import json
import sys
from itertools import pairwise, takewhile
from pathlib import Path

from langchain.agents import create_agent

from threadkeep import guards
from threadkeep.agent.openai_compatible import CompatibleModel

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model import ScriptedModel, call

STEPS = 30
TARGET = 0.9
CASES = [(500, 30_000), (2000, 30_000), (7000, 120_000), (7000, 30_000)]
"""The characters of each result, and `context_tokens`."""


def fetch(page: int, size: int) -> str:
    """Fetch a page of text."""
    return f"Page {page}: " + "word " * (size // 5)


def explode(attempt: int) -> str:
    """Fail."""
    raise RuntimeError("boom")


def schema(request) -> str:
    tables = "".join(f"table_{n}(id, name, created_at)\n" for n in range(60))
    return f"{tables}Messages so far: {len(request.messages)}"


def items(body: dict) -> list[str]:
    return [json.dumps(item) for item in (body.get("tools"), *body["messages"])]


async def measure(size: int, context_tokens: int) -> tuple[float, int]:
    steps = [call("fetch", page=page, size=size) for page in range(STEPS)]
    steps[5] = call("fetch", page=5, size=20_000)
    steps[10:13] = [call("explode", attempt=attempt) for attempt in range(3)]
    with ScriptedModel() as model:
        script = model.script(*steps, "That is all.")
        agent = create_agent(
            CompatibleModel(model="scripted", base_url=model.url, api_key="none"),
            [fetch, explode],
            system_prompt="Be careful. " * 100,
            middleware=guards(max_steps=STEPS, context_tokens=context_tokens, dynamic_prompt=schema),
        )
        await agent.ainvoke({"messages": [script.prompt]})
    assert len(script.requests) == STEPS + 1
    cached = sum(
        len(item)
        for earlier, later in pairwise(map(items, script.requests))
        for item, _ in takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))
    )
    total = sum(len(item) for body in script.requests + script.summaries for item in items(body))
    return cached / total, len(script.summaries)


async def main() -> None:
    print(
        f"| characters in a result | `context_tokens` | requests for a summary | cacheable | {TARGET:.0%} |"
    )
    print("|---|---|---|---|---|")
    for size, context_tokens in CASES:
        share, summaries = await measure(size, context_tokens)
        verdict = "met" if share >= TARGET else "missed"
        print(f"| {size:,} | {context_tokens:,} | {summaries} | {share:.1%} | {verdict} |")


if __name__ == "__main__":
    asyncio.run(main())
