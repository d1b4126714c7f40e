"""Graphs around the shop's tools. TODAY in the environment stands for a change of their code."""

import os
from dataclasses import dataclass, field
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, tools_condition
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from shop import TOOLS, flag, look, ran, refund

from threadkeep import guards, once

TODAY = os.environ.get("TODAY", "")
model = ChatOpenAI(model="scripted", base_url=os.environ["TEST_MODEL_URL"], max_retries=0)


class State(MessagesState):
    flagged: str
    summary: str


def think(state):
    return {"messages": [model.bind_tools([*TOOLS, flag]).invoke(state["messages"])]}


def audit(state):
    refund.invoke({"order": state["flagged"], "amount": 1})


def loop(think=think):
    builder = StateGraph(State).add_node("model", think).add_node("audit", audit)
    builder.add_node("tools", ToolNode([*TOOLS, flag], handle_tool_errors=True)).add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition)


plain = loop().add_edge(START, "model")
stepping = loop().add_edge(START, "model").compile(interrupt_before=["tools"])


def excuses(state):
    try:
        return think(state)
    except Exception:
        return {"messages": [AIMessage("Sorry, try again later.")]}


forgiving = loop(excuses).add_edge(START, "model")


def condense(state):
    if len(state["messages"]) < 3:
        return None
    summary = model.invoke([HumanMessage("Sum it up.")]).text
    return {"summary": summary, "messages": [RemoveMessage(one.id) for one in state["messages"][:-1]]}


trimming = loop().add_node(condense).add_edge(START, "condense").add_edge("condense", "model")
summarising = create_agent(
    model, TOOLS, middleware=[SummarizationMiddleware(model, trigger=("messages", 4), keep=("messages", 2))]
)
reviewing = create_agent(model, TOOLS, middleware=[HumanInTheLoopMiddleware({"refund": True})])
in_code = create_agent(
    model, TOOLS, middleware=guards({"refund": {"approval": f"amount > {10 if TODAY else 100}"}})
)


def unwrap(state):
    refund.func("A", 1)


unwrapping = StateGraph(MessagesState).add_node(unwrap).add_edge(START, "unwrap")


@dataclass
class Context:
    limits: dict = field(default_factory=dict)
    region: str = "nowhere"


def interview(state, runtime: Runtime[Context]):
    order = interrupt("Which order?")
    amount = interrupt({"question": "How much?", "most": 1000 if TODAY else 500})
    once("letter", lambda: ran("letter"))
    amount = min(amount, runtime.context.limits.get("refund", amount))
    try:
        told = refund.invoke({"order": order, "amount": amount, "currency": runtime.context.region})
    except ValueError:
        told = look.invoke({"order": order, "amount": 1})
    return {"messages": [AIMessage(told)]}


asking = StateGraph(MessagesState, context_schema=Context).add_node(interview).add_edge(START, "interview")


@tool
def transfer(
    order: str,
    amount: float,
    state: Annotated[dict, InjectedState],
    call_id: Annotated[str, InjectedToolCallId],
) -> Command:
    """Hand over to the back office."""
    ran("transfer")
    messages = [*state["messages"], ToolMessage("handed over", tool_call_id=call_id)]
    return Command(goto="back", graph=Command.PARENT, update={"messages": messages})


def back(state):
    call = {"name": "refund", "args": {"order": "handed", "amount": 5}, "id": f"b{len(state['messages'])}"}
    return {"messages": [AIMessage("", tool_calls=[call]), refund.invoke({**call, "type": "tool_call"})]}


handing = StateGraph(MessagesState).add_node(
    "front", create_agent(model, [transfer]), destinations=("back", END)
)
handing.add_node(back).add_edge(START, "front")


@tool
def wire(order: str, login: str, headers: dict) -> str:
    """Pay through the bank."""
    ran("wire")
    return "sent"


def pay_as_the_user(state, config):
    headers = {"Authorization": "from-a-vault-7f3a91", "Region": "US" if TODAY else "EU"}
    login = config["configurable"].get("bank_password", "")
    return {"messages": [AIMessage(wire.invoke({"order": "A", "login": login, "headers": headers}))]}


banking = StateGraph(MessagesState).add_node(pay_as_the_user).add_edge(START, "pay_as_the_user")


def pay_by_hand(state):
    said = state["messages"][-1].text
    questions = {
        "amount": f"Shall I pay {600 if TODAY else 60}.00 now?",
        "payee": {"action": "pay", "to": "bob" if TODAY else "ann"},
        "wording": "May I pay 60 now?" if TODAY else "Pay 60?",
    }
    if interrupt(questions[said]) == "yes":
        once("pay", lambda: ran("pay"))


by_hand = StateGraph(MessagesState).add_node(pay_by_hand).add_edge(START, "pay_by_hand")


def pay_in_cents(state):
    [call] = state["messages"][-1].tool_calls
    args = {**call["args"], "amount": call["args"]["amount"] * (1000 if TODAY else 100)}
    return {"messages": [refund.invoke({**call, "args": args})]}


converting = StateGraph(State).add_sequence([think, pay_in_cents]).add_edge(START, "think")
