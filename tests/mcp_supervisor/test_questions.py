import asyncio
import json
from contextlib import contextmanager

import jsonschema
import pytest

from mcp_supervisor.helpers import Person, call, call_json, lines, raw, status, supervise, tool, until


@pytest.fixture
async def supervisor(tmp_path):
    async with supervise(tmp_path, s=raw()) as supervisor:
        yield supervisor


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ({"colour": "red"}, {"action": "accept", "content": {"colour": "red"}}),
        (
            {"action": "accept", "content": {"colour": "red"}},
            {"action": "accept", "content": {"colour": "red"}},
        ),
        ({"action": "decline"}, {"action": "decline"}),
    ],
)
async def test_an_answer_reaches_the_server(supervisor, answer, result):
    ann = Person()
    ann.answers.put_nowait(answer)
    assert await ann.runs(call_json(supervisor, "s__ask", message="Which?")) == result
    assert ann.questions == [
        {
            "type": "mcp_elicitation",
            "server": "s",
            "tool": "s__ask",
            "tool_call_id": "call-1",
            "message": "Which?",
        }
    ]
    validator = jsonschema.Draft202012Validator(ann.schema)
    assert validator.is_valid(answer)
    assert not any(map(validator.is_valid, [{"colour": 1}, {"action": "accept"}, "red"]))


async def test_the_clocks_stop_while_a_person_thinks_and_the_question_has_its_own_limit(tmp_path):
    pauses = []

    @contextmanager
    def pause_timeout():
        pauses.append("stopped")
        yield
        pauses.append("running")

    async with supervise(tmp_path, s=raw(timeout=2, question_timeout=2.2)) as supervisor:
        config = {"configurable": {"pause_timeout": pause_timeout}}
        reply = await Person().runs(tool(supervisor, "s__ask").ainvoke({"message": "Which?"}, config))
    assert json.loads(reply) == {"action": "cancel"}
    assert pauses == ["stopped", "running"]


async def test_an_open_question_holds_up_only_the_tool_that_asks(supervisor):
    ann, bob = Person(), Person()
    anns = ann.runs(call_json(supervisor, "s__ask", message="for Ann"))
    await until(lambda: ann.questions)
    bobs = bob.runs(call_json(supervisor, "s__ask", message="for Bob"))
    assert await bob.runs(call_json(supervisor, "s__echo")) == {}
    ann.answers.put_nowait({"colour": "red"})
    bob.answers.put_nowait({"colour": "blue"})
    assert [(await task)["content"]["colour"] for task in (anns, bobs)] == ["red", "blue"]
    assert [[q["message"] for q in person.questions] for person in (ann, bob)] == [["for Ann"], ["for Bob"]]


async def test_a_question_that_could_belong_to_two_runs_is_shown_to_neither(supervisor, tmp_path):
    ann, bob = Person(), Person()
    bobs = bob.runs(call(supervisor, "s__wait", gate="gate"))
    await until(lambda: status(supervisor).calls_in_flight)
    refusal = await ann.runs(call_json(supervisor, "s__ask", message="for Ann"))
    assert "could belong to any" in refusal["message"]
    assert ann.questions == bob.questions == []
    (tmp_path / "gate").touch()
    await bobs


async def test_a_question_from_a_cancelled_call_is_not_shown_to_the_run_that_remains(supervisor, tmp_path):
    ann, bob = Person(), Person()
    anns = ann.runs(call(supervisor, "s__ask", message="for Ann", gate="late"))
    await until((tmp_path / "late.entered").exists)
    anns.cancel()
    bobs = bob.runs(call(supervisor, "s__wait", gate="gate"))
    await until((tmp_path / "gate.entered").exists)
    (tmp_path / "late").touch()
    await until(lambda: lines(tmp_path / "replies"))
    assert ann.questions == bob.questions == []
    (tmp_path / "gate").touch()
    await bobs


async def test_cancelling_a_call_withdraws_its_question(supervisor, tmp_path):
    ann = Person()
    asking = ann.runs(call(supervisor, "s__ask", message="Which?"))
    await until(lambda: ann.questions)
    asking.cancel()
    await asyncio.wait([asking])
    assert await until(lambda: lines(tmp_path / "replies")) == ['{"action": "cancel"}']


async def test_a_question_outside_a_run_is_refused(supervisor):
    assert "outside a run" in (await call_json(supervisor, "s__ask", message="Which?"))["message"]
