import json
import re

import jsonschema
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from threadkeep.mcp.catalog import tool_name
from threadkeep.mcp.portable_schema import portable

unhurried = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
KEYWORDS = [
    "type",
    "properties",
    "items",
    "prefixItems",
    "anyOf",
    "oneOf",
    "allOf",
    "$ref",
    "required",
    "enum",
    "const",
    "format",
    "minimum",
]
nonsense = st.recursive(
    st.sampled_from([None, True, 3, "object", "array", "string", "#", "#/properties/type", "#/anyOf/0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=4),
)


@unhurried
@given(st.text(min_size=1), st.text())
def test_every_name_is_legal(server, tool):
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", tool_name(server, tool))


def test_names_that_would_read_the_same_are_kept_apart():
    pairs = [("a", "b__c"), ("a__b", "c"), ("a_", "b"), ("a", "_b"), ("a", "b.c"), ("a", "b_c"), ("a", "b c")]
    assert len({tool_name(*pair) for pair in pairs}) == len(pairs)
    assert tool_name("files", "read-file") == "files__read-file"


@settings(unhurried, max_examples=40)
@given(st.dictionaries(st.sampled_from(KEYWORDS), nonsense))
def test_any_schema_becomes_a_valid_plain_object_schema(schema):
    result = portable(schema)
    jsonschema.Draft202012Validator.check_schema(result)
    assert result["type"] == "object"
    assert {"properties"} <= result.keys() <= {"type", "properties", "required", "additionalProperties"}


def test_references_are_inlined_and_recursion_is_cut():
    class Node(BaseModel):
        title: str
        children: list["Node"] = []

    result = portable(Node.model_json_schema())
    children = {"type": "array", "default": [], "items": {"type": "object", "properties": {}}}
    assert result == {
        "type": "object",
        "properties": {"title": {"type": "string"}, "children": children},
        "required": ["title"],
    }
    assert convert_to_openai_tool({"name": "n", "parameters": result})["function"]["parameters"] == result


def test_alternatives_at_the_top_become_one_object():
    def branch(kind, field):
        return {
            "properties": {"kind": {"const": kind}, field: {"type": "array"}},
            "required": ["kind", field],
        }

    result = portable({"$schema": "x", "oneOf": [branch("a", "x"), branch("b", "y")], "required": ["ghost"]})
    assert result["required"] == ["kind"]
    assert result["properties"] == {
        "kind": {"anyOf": [{"enum": ["a"], "type": "string"}, {"enum": ["b"], "type": "string"}]},
        "x": {"type": "array", "items": {}},
        "y": {"type": "array", "items": {}},
    }


def test_references_that_double_at_each_level_stay_small():
    levels = {
        f"{n}": {"properties": {side: {"$ref": f"#/$defs/{n + 1}"} for side in "abcdef"}} for n in range(30)
    }
    assert len(json.dumps(portable({"$defs": levels, "$ref": "#/$defs/0"}))) < 100_000
