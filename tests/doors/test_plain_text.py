"""A text as the input of a graph that takes no messages, as A2A and AG-UI send it."""

from pydantic import BaseModel

from threadkeep.api.plain_text import as_input


class Outline(BaseModel):
    topic: str
    style: str = "plain"
    parts: list["Outline"] = []


def test_a_text_goes_to_the_one_required_field_also_of_a_type_that_refers_to_itself():
    assert as_input("tides", Outline.model_json_schema()) == {"topic": "tides"}
