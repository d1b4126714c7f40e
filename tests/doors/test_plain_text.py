"""A text as the input of a graph that takes no messages, as A2A and AG-UI send it."""

from langgraph.graph import StateGraph
from pydantic import BaseModel

from threadkeep.api.plain_text import as_input
from threadkeep.graphs.introspection import input_schema


class Outline(BaseModel):
    topic: str
    style: str = "plain"
    parts: list["Outline"] = []


def test_a_text_goes_to_the_one_required_field_also_of_a_type_that_refers_to_itself():
    assert as_input("tides", Outline.model_json_schema()) == {"topic": "tides"}


def test_the_users_copies_of_a_graph_share_its_input_schema():
    graph = StateGraph(Outline).add_node("write", lambda _: {}).set_entry_point("write").compile()
    assert input_schema(graph.copy()) is input_schema(graph.copy())
