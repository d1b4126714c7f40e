"""A dict that gains one file of 10 KB in each step. The text is random, so that it hardly compresses."""

import base64
import random
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    files: dict[str, Any]
    until: int


def write(state: State) -> dict[str, Any]:
    files = state.get("files", {})
    text = base64.b85encode(random.Random(len(files)).randbytes(8000)).decode()
    file = {"content": text, "encoding": "utf-8", "modified_at": f"step {len(files)}"}
    return {"files": {**files, f"/notes/{len(files)}.md": file}}


def go_on(state: State) -> str:
    return "write" if len(state["files"]) < state["until"] else END


builder = StateGraph(State).add_node(write).add_edge(START, "write")
graph = builder.add_conditional_edges("write", go_on).compile()
