"""What is refused before a tool runs, and what the model is told."""

import pytest

from support.model import Call, Reply, call


def test_a_tool_that_is_not_on_the_list_is_refused_with_the_nearest_name(chat):
    chat.play(call("pubilsh", title="a"))
    assert chat.outcomes == ["unknown_tool"]
    assert 'Did you mean "publish"?' in chat.heard[0]


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ({}, "amount: Field required"),
        ({"amount": "lots"}, "amount: Input should be a valid number"),
        ({"amount": 5, "too": {"city": "Oslo"}}, "unknown argument too (the tool takes at, amount, to)"),
        ({"amount": 5000}, "amount: 5000.0 is greater than the maximum of 1000"),
        ({"amount": "5000"}, "greater than the maximum of 1000"),
        ({"amount": "nan"}, "amount: NaN is not a number"),
        ({"amount": 13}, "13 is unlucky, so pay 12 or 14"),
    ],
)
def test_a_call_that_breaks_the_schema_or_the_contract_is_told_how_to_mend_it(chat, args, advice):
    chat.play(chat.call("pay", **args), chat.call("pay", amount=12))
    assert advice in chat.heard[0]
    assert (chat.outcomes, chat.log) == (["refused", "ok"], ["pay 12"])


def test_arguments_for_an_mcp_tool_are_checked_before_they_are_sent(chat):
    chat.play(chat.call("shop__order", quantity="many"))
    assert "quantity: 'many' is not of type 'integer'" in chat.heard[0]
    assert (chat.outcomes, chat.log) == (["refused"], [])


def test_a_pattern_of_word_characters_passes_titles_in_any_script(chat):
    titles = ["हिन्दी समाचार", "ข่าววันนี้", "会议记录", "Überblick", "مَرْحَبًا"]
    chat.play([call("publish", title=title) for title in [*titles, "a; b"]])
    assert chat.heard[:-1] == titles
    assert chat.outcomes[-1] == "refused"


@pytest.mark.parametrize("graph", ["agent", "node"])
def test_malformed_arguments_never_run_and_the_run_goes_on(chat):
    chat.play(Call("publish", "{title: oops}"))
    assert [result["status"] for result in chat.results] == ["error"]
    assert chat.messages[-1]["content"] == "Done."


@pytest.mark.parametrize("graph", ["agent", "node"])
def test_arguments_cut_off_by_the_length_limit_never_run(chat):
    chat.play(Reply(calls=[Call("pay", f'{{"at": "{chat.at}", "amount": 1')], finish_reason="length"))
    assert [result["status"] for result in chat.results] == ["error"]
    assert chat.log == []


@pytest.mark.parametrize("graph", ["agent", "node"])
def test_calls_with_missing_or_repeated_ids_each_get_their_own_result(chat):
    ids = [None, "same", "same"]
    chat.play([Call("publish", f'{{"title": "t{index}"}}', call_id) for index, call_id in enumerate(ids)])
    assert chat.heard == ["t0", "t1", "t2"]
