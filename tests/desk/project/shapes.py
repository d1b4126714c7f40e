"""One refund agent in each of the shapes that LangGraph projects have. None has heard of Threadkeep."""

import asyncio
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from till import TOOLS, pay

model = ChatOpenAI(model="scripted", base_url=os.environ["TEST_MODEL_URL"], api_key="unused", max_retries=0)
BY_NAME = {one.name: one for one in TOOLS}


def async_tools():
    @tool
    async def refund(order: str, amount: float) -> str:
        """Pay a customer."""
        return await asyncio.to_thread(pay, "refund", order, amount)

    return [refund]


async def think(state):
    # Only the last message, so that no transcript that an owner makes up is refused by the model.
    last = state["messages"][-1]
    return {"messages": [await model.ainvoke([last]) if last.type == "human" else AIMessage("Done.")]}


def around(tools_node, **options):
    builder = StateGraph(MessagesState).add_node("model", think).add_node("tools", tools_node, **options)
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    return builder.add_edge("tools", "model")


def calls_in(state):
    return state["messages"][-1].tool_calls


def as_message(call, content):
    return ToolMessage(str(content), tool_call_id=call["id"], name=call["name"])


tool_node = around(ToolNode(TOOLS))
async_tool_node = around(ToolNode(async_tools(), handle_tool_errors=True))
sync_tool_node = around(lambda state: ToolNode(TOOLS).invoke(state))


def factory(config):
    return around(ToolNode(async_tools()))


class CatchesEverything(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        try:
            return await handler(request)
        except Exception as error:
            return as_message(request.tool_call, f"Tool error: {type(error).__name__}")


agent = create_agent(model, TOOLS)
catching_agent = create_agent(model, TOOLS, middleware=[CatchesEverything()])
with warnings.catch_warnings(action="ignore"):
    react = create_react_agent(model, TOOLS)
    react_v1 = create_react_agent(model, TOOLS, version="v1")


@around
def invoke(state):
    return {
        "messages": [as_message(call, BY_NAME[call["name"]].invoke(call["args"])) for call in calls_in(state)]
    }


@around
async def invoke_in_async(state):
    return {"messages": [BY_NAME[call["name"]].invoke(call) for call in calls_in(state)]}


@around
async def gather(state):
    return {
        "messages": await asyncio.gather(*(BY_NAME[call["name"]].ainvoke(call) for call in calls_in(state)))
    }


@around
def pool(state):
    with ThreadPoolExecutor() as threads:
        return {
            "messages": list(threads.map(lambda call: BY_NAME[call["name"]].invoke(call), calls_in(state)))
        }


@around
def own_loop(state):
    [refund] = async_tools()
    return {"messages": [asyncio.run(refund.ainvoke(call)) for call in calls_in(state)]}


@around
def catching(state):
    def answer(call):
        try:
            return as_message(call, BY_NAME[call["name"]].run(call["args"]))
        except Exception:
            return as_message(call, "It failed.")

    return {"messages": [answer(call) for call in calls_in(state)]}


subgraph = StateGraph(MessagesState).add_node("inner", tool_node.compile()).add_edge(START, "inner")
unsaved = StateGraph(MessagesState).add_node("inner", tool_node.compile(checkpointer=False))
unsaved.add_edge(START, "inner")


@task
def run_call(call):
    return BY_NAME[call["name"]].invoke(call)


@task
def ask_model(messages):
    return model.invoke(messages)


@entrypoint()
def functional(given):
    messages = convert_to_messages(given["messages"])
    reply = ask_model(messages).result()
    results = [started.result() for started in [run_call(call) for call in reply.tool_calls]]
    return {"messages": [*messages, reply, *results, AIMessage("Done.")]}


@tool
async def delegate(order: str) -> str:
    """Have another agent do it."""
    done = await agent.ainvoke({"messages": [order]})
    return " | ".join(message.text for message in done["messages"] if message.type == "tool")


def hand_over(state):
    last = state["messages"][-1]
    calls = [
        {"name": "delegate", "args": {"order": part}, "id": f"d{n}"}
        for n, part in enumerate(last.text.split(";"))
    ]
    return {"messages": [AIMessage("", tool_calls=calls) if last.type == "human" else AIMessage("Done.")]}


subagent = StateGraph(MessagesState).add_node("model", hand_over).add_node("tools", ToolNode([delegate]))
subagent.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


async def own_mcp(config):
    from langchain_mcp_adapters.client import MultiServerMCPClient

    server = {
        "transport": "stdio",
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("bank.py"))],
    }
    if not _mcp_tools:
        _mcp_tools.extend(await MultiServerMCPClient({"bank": server}).get_tools())
    return create_agent(model, _mcp_tools)


_mcp_tools = []
