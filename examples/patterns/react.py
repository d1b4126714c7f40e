"""Plain ReAct: the model and the tools take turns until the model answers."""

from langchain_core.messages import SystemMessage
from langgraph.graph import END, START, MessagesState, StateGraph

from calculator import calculate
from chat import chat_model
from threadkeep import guarded_tool_node

PROMPT = SystemMessage("Use the calculator for all arithmetic.")


def make_graph() -> StateGraph[MessagesState]:
    # A refused or failing call becomes a message that the model can act on, and the run goes on.
    tools = guarded_tool_node([calculate])
    model = chat_model().bind_tools(tools.tools)

    async def think(state: MessagesState) -> MessagesState:
        return {"messages": [await model.ainvoke([PROMPT, *state["messages"]])]}

    builder = StateGraph(MessagesState)
    builder.add_node("model", think)
    builder.add_node("tools", tools)
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools.route, ["tools", END])
    builder.add_edge("tools", "model")
    return builder
