"""Parallel retrieval: each source is searched in a task of its own, and reducers merge what they find."""

import operator
import re
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Overwrite, Send

from chat import chat_model
from threadkeep import guards

# Made-up passages, by source and then by page.
SOURCES = {
    "handbook": {"returns": "Returns are free within 30 days.", "shipping": "Shipping takes two days."},
    "faq": {"returns": "Returns need the receipt.", "gifts": "Gift cards never expire."},
    "notices": {"holidays": "Returns take longer in December."},
}


def unique(old: list[str], new: list[str]) -> list[str]:
    return list(dict.fromkeys([*old, *new]))


class State(TypedDict, total=False):
    question: str
    passages: Annotated[list[str], operator.add]  # append
    searched: Annotated[int, operator.add]  # sum
    pages: Annotated[list[str], unique]
    answer: str


class Search(TypedDict):
    source: str
    question: str


def begin(state: State) -> dict[str, Any]:
    if not state.get("question"):
        raise ValueError('The input needs a question, as in {"question": "Are returns free?"}.')
    # Reducers also merge across runs, so the thread's last question would leak into this one.
    return {"passages": Overwrite([]), "searched": Overwrite(0), "pages": Overwrite([])}


def fan_out(state: State) -> list[Send]:
    return [Send("search", Search(source=source, question=state["question"])) for source in SOURCES]


def search(state: Search) -> State:
    pages = SOURCES[state["source"]]
    found = {page: text for page, text in pages.items() if _words(text) & _words(state["question"])}
    return {"passages": list(found.values()), "searched": len(pages), "pages": list(found)}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.casefold()))


def make_graph() -> StateGraph[State]:
    # An agent with no tools, for its guards: they retry the model and trim a request that is too long.
    writer = create_agent(
        chat_model(max_retries=0),
        system_prompt="Answer from the passages alone. If they don't say, say so.",
        middleware=guards(context_tokens=4000),
    )

    async def answer(state: State) -> State:
        request = "\n".join([state["question"], "", "Passages:", *state["passages"]])
        result = await writer.ainvoke({"messages": [HumanMessage(request)]})
        return {"answer": result["messages"][-1].text}

    builder = StateGraph(State)
    builder.add_node(begin)
    builder.add_node(search, input_schema=Search)
    builder.add_node(answer)
    builder.add_edge(START, "begin")
    builder.add_conditional_edges("begin", fan_out, ["search"])
    builder.add_edge("search", "answer")
    return builder
