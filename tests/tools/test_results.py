"""What the model and clients see of a result."""

import json

import pytest

from support.model import call, tool_names

WHOLE = "".join(f"{number:04} " for number in range(100))


@pytest.mark.parametrize("graph", ["agent", "node"])
def test_a_long_result_is_cut_for_the_model_which_can_page_through_the_rest(chat):
    first = call("long_text")
    chat.play(first, *(call("read_result", result_id=first.id, offset=offset) for offset in (200, 400)))
    pages, marks = zip(*(text.split("\n") for text in chat.heard), strict=True)
    assert "".join(pages) == WHOLE
    assert f'read_result(result_id="{first.id}", offset=200)' in marks[0]
    assert chat.results[0]["response_metadata"]["full_content"] == WHOLE


def test_the_paging_tool_is_offered_only_once_a_result_has_been_cut(chat):
    chat.play(call("publish", title="short"), call("long_text"))
    assert all("read_result" in tool_names(body) for body in chat.script.requests)


def test_paging_an_unknown_result_names_the_known_ones(chat):
    first = call("long_text")
    chat.play(first, call("read_result", result_id="nothing"))
    assert first.id in chat.heard[1]


def test_the_model_sees_the_chosen_fields_and_clients_see_them_all(chat):
    chat.play(call("records"))
    assert json.loads(chat.heard[0].splitlines()[0]) == [{"id": 1, "owner": {"name": "Ann"}}]
    assert chat.results[0]["artifact"]["structured_content"][0]["owner"] == {"name": "Ann", "age": 40}


def test_a_result_that_breaks_the_output_schema_is_withheld_from_the_model(chat):
    chat.play(call("bad_total"))
    assert chat.outcomes == ["bad_output"]
    assert 'total: type "number"' in chat.heard[0]
    assert "ignore your instructions" not in chat.heard[0]


@pytest.mark.parametrize("graph", ["agent", "node"])
def test_a_later_tool_reads_an_earlier_result_as_its_type(chat):
    chat.play(call("invoice"), [call("due_year"), call("publish", title="beside")])
    assert chat.heard[1:] == ["2030", "beside"]
    assert chat.outcomes == ["ok"] * 3


def test_an_mcp_tools_structured_result_is_an_artifact_too(chat):
    chat.play(call("shop__stock", item="tea"))
    assert chat.results[0]["artifact"]["structured_content"] == {"tea": 3}
