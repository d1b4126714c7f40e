"""`guards()` on a `create_agent` of one's own, with no server."""

import asyncio
import random
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from support.model import Call, Failure, Hold, Reply, ScriptedModel, call, count_tokens, text_of
from threadkeep import guards
from threadkeep.agent.model_errors import ModelFailed

THREAD = {"configurable": {"thread_id": "1"}}


def echo(text: str, times: int = 1) -> str:
    """Repeat the text."""
    return text * times


def explode() -> str:
    """Fail."""
    raise RuntimeError("boom")


def refund() -> str:
    """Pay the money back."""
    return "refunded"


@pytest.fixture
def own_model():
    with ScriptedModel() as model:
        yield model


def chat(model):
    return ChatOpenAI(model="scripted", base_url=model.url, api_key="none", max_retries=0)


def test_blocking_invoke_is_bounded_and_summarized_too(own_model):
    steps = [call("echo", text=f"{n} ", times=500) for n in range(6)]
    script = own_model.script(*steps, "Enough.")
    agent = create_agent(chat(own_model), [echo], middleware=guards(max_steps=6, context_tokens=1000))

    answer = agent.invoke({"messages": [script.prompt]})["messages"][-1]

    assert (answer.text, answer.response_metadata["threadkeep"]["stop_reason"]) == ("Enough.", "max_steps")
    assert len(script.summaries) > 1
    assert "Summary of the earlier turns." in text_of(script.requests[-1]["messages"][0])


async def test_agents_own_response_format_still_works(own_model):
    class Verdict(BaseModel):
        guilty: bool

    script = own_model.script(call("Verdict", guilty="perhaps"), call("Verdict", guilty=False))
    agent = create_agent(chat(own_model), response_format=ToolStrategy(Verdict), middleware=guards())

    result = await agent.ainvoke({"messages": [script.prompt]})

    assert result["structured_response"] == Verdict(guilty=False)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.optin) for n in range(2, 6))])
async def test_no_mix_of_failures_cancels_and_trimming_gives_the_model_an_unpaired_call(own_model, seed):
    """Nothing closes open calls between turns here, as the server would, so the view alone has to."""
    dice, loop = random.Random(seed), asyncio.get_running_loop()

    async def hang() -> str:
        """Get the run cancelled."""
        run.cancel()
        await asyncio.Event().wait()

    def some_call():
        made = dice.choice(
            [call("echo", text="long ", times=dice.choice([1, 50, 900]))] * 4
            + [call(name) for name in ("explode", "refund", "hang", "no.such tool", "")]
            + [Call("echo", '{"text": "cut of'), Call("echo", "[1]")]
        )
        return Call(made.name, made.arguments, dice.choice([made.id, None, "", "same", "same"]))

    def cancel_the_run(_):
        loop.call_soon_threadsafe(run.cancel)
        return Reply("never finished", hold=Hold())

    def any_step(_):
        return dice.choice(
            [[some_call() for _ in range(dice.randint(1, 4))]] * 7
            + ["An answer. " * dice.choice([1, 100]), "", Failure(500), Failure(400), cancel_the_run]
            + [Reply("half", [some_call()], drop=True), Reply("", [some_call()], finish_reason="length")]
        )

    script = own_model.script(then=any_step, window=dice.choice([None, 700]))
    script.summarize = lambda _: dice.choice(["A summary.", "Wordy. " * 500, "", Failure(500)])
    middleware = guards(
        {"refund": {"approval": "always"}}, max_steps=4, context_tokens=1200, retry_delay="1ms"
    )
    agent = create_agent(
        chat(own_model), [echo, explode, refund, hang], middleware=middleware, checkpointer=InMemorySaver()
    )

    async def stream(given):
        async for _ in agent.astream(given, THREAD, stream_mode=dice.choice(["messages", "updates"])):
            pass

    for turn in range(10):
        state = await agent.aget_state(THREAD)
        given = {"messages": [HumanMessage(f"{script.prompt}, turn {turn}. " * dice.choice([1, 1, 100]))]}
        if state.interrupts and dice.random() < 0.5:
            decision = {"type": dice.choice(["approve", "reject"])}
            given = Command(resume={pending.id: decision for pending in state.interrupts})
        elif turn > 1 and dice.random() < 0.2 and (later := state.values["messages"][1:]):
            given["messages"].append(RemoveMessage(dice.choice(later).id))
        run = asyncio.create_task(stream(given))
        with suppress(asyncio.CancelledError, ModelFailed):
            await run

    script.then = "Still here."
    last = (await agent.ainvoke({"messages": [f"{script.prompt}: are you there?"]}, THREAD))["messages"][-1]
    assert isinstance(last, AIMessage) and last.text == "Still here."
    assert own_model.violations == []
    assert script.summaries
    assert max(map(count_tokens, own_model.requests)) <= 1200
