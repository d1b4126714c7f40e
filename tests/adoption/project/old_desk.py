"""Graphs that ask more than once, or ask beside other work."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt
from old_shop import Signed, ask_and_refund, refund


def asks(*questions):
    return lambda state: {"signed": [f"{one} {interrupt(one)}" for one in questions]}


def in_a_row(**nodes):
    return StateGraph(Signed).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes))).compile()


def side_by_side(**nodes):
    builder = StateGraph(Signed)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile()


steps = {name: asks(f"{name}?") for name in "abc"}
one_node = in_a_row(all=asks("a?", "b?", "c?"))
nested = in_a_row(inner=in_a_row(**steps))
twice_nested = in_a_row(outer=nested)
out_of_sight = in_a_row(inner=lambda state: in_a_row(**steps).invoke(state))
parallel = side_by_side(**steps)
parallel_subgraphs = side_by_side(**{name: in_a_row(step=step) for name, step in steps.items()})
ask = task(lambda question: f"{question} {interrupt(question)}", name="ask")


@entrypoint()
def functional(given):
    return {"signed": [ask(one).result() for one in ("a?", "b?", "c?")]}


class Model(BaseChatModel):
    """Makes the calls that the user lists, as in "refund 1, refund 2"."""

    _llm_type = "lists"

    def bind_tools(self, tools, **more):
        return self

    def _generate(self, messages, *args, **more):
        wanted = [one.split(" ", 1) for one in messages[-1].text.split(", ") if messages[-1].type == "human"]
        calls = [{"id": order, "name": name, "args": {"order": order}} for name, order in wanted]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


batch = (
    StateGraph(MessagesState)
    .add_node("model", lambda state: {"messages": [Model().invoke(state["messages"])]})
    .add_node("tools", ToolNode([refund, ask_and_refund]))
    .add_edge(START, "model")
    .add_edge("model", "tools")
    .compile()
)
agent = create_agent(Model(), [refund, ask_and_refund])
reviewed = create_agent(Model(), [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
team = StateGraph(MessagesState).add_node("clerk", reviewed).add_edge(START, "clerk").compile()


@tool
def delegate(order: str) -> str:
    """Hand it to a clerk."""
    return reviewed.invoke({"messages": [("user", order)]})["messages"][-2].text


boss = create_agent(Model(), [delegate])
