from langgraph.graph import START, MessagesState, StateGraph


def echo(state):
    return {"messages": [("ai", f"You said: {state['messages'][-1].content}")]}


graph = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo").compile()
