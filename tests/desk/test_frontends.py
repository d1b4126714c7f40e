"""What ready-made frontends and LangGraph's own examples send to a paused thread."""

import pytest

from desk.driver import APPROVE, Case

NOTE = {"messages": [{"type": "human", "content": "A note."}]}


def test_a_tool_approval_has_the_fields_that_agent_chat_ui_and_agent_inbox_look_for(case):
    case.run("refund A 500")
    asked, args = case.question["value"], {"order": "A", "amount": 500}
    assert asked["action_requests"] == [{"name": "refund", "args": args, "description": asked["description"]}]
    assert asked["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject", "respond"]
    assert (asked["action_request"], set(asked["config"].values())) == (
        {"action": "refund", "args": args},
        {True},
    )


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ({"decisions": [APPROVE]}, "paid 500.0 for A"),
        ([{"type": "accept", "args": {"action": "refund", "args": {"amount": "500"}}}], "paid 500.0 for A"),
        (
            [{"type": "edit", "args": {"action": "refund", "args": {"order": "B", "amount": 7}}}],
            "paid 7.0 for B",
        ),
        ([{"type": "response", "args": "Paid by hand."}], "Paid by hand."),
        ([{"type": "ignore", "args": None}], "No reason was given."),
    ],
)
def test_their_answers_are_taken(case, answer, result):
    case.run("refund A 500")
    case.answer(answer)
    assert case.results[0].endswith(result)


def test_input_beside_an_answer_is_ignored(server):
    case = Case(server, "reviewed")
    case.run("hello")
    values = case.run(NOTE, command={"resume": "yes"})
    assert [message["content"] for message in values["messages"]][:2] == ["hello", "review: yes"]


@pytest.mark.parametrize("graph", ["desk", "node"])
def test_marking_a_thread_as_resolved_closes_its_approval_unrun(server, graph):
    case, not_hers = Case(server, graph, "fay"), Case(server, graph)
    for one in (case, not_hers):
        one.run("refund A 500, refund B 5")

    assert not_hers.try_run({}, command={"goto": "__end__"}).status_code == 403
    case.run({}, command={"goto": "__end__"})

    assert (case.paid, case.questions, case.get()["status"], case.get("/state")["next"]) == (
        [5],
        [],
        "idle",
        [],
    )
    case.run("hello")
    assert sorted(text[:7] for text in case.results) == ["Not run", "paid 5."]


@pytest.mark.parametrize("graph", ["reviewed", "nested"])
@pytest.mark.parametrize("by_id", [False, True])
def test_an_answer_that_follows_an_edit_of_the_state_reaches_the_question_once(case, by_id):
    case.run("hello")
    asked = case.question
    for _ in range(2):
        case.post("/state", {"values": NOTE}).raise_for_status()

    values = case.answer("yes", "ann", asked if by_id else None)

    assert [message["content"] for message in values["messages"]][-3:-1] == ["A note.", "review: yes"]
    assert (case.try_answer("no").status_code, case.entries()[-1]["decision"]) == (409, "yes")


def test_after_an_edit_an_answer_that_could_reach_another_question_gets_409(server):
    guarded, second, moved = Case(server, "desk", "fay"), Case(server, "asks_twice"), Case(server, "nested")
    for case in (guarded, second, moved):
        case.run("refund A 500")
    second.answer("one", "ann")
    guarded.post("/state", {"values": {"messages": [guarded.messages[-1]]}}).raise_for_status()
    second.post("/state", {"values": NOTE}).raise_for_status()
    moved.post("/state", {"values": NOTE, "checkpoint": moved.before("__start__")}).raise_for_status()

    for case in (guarded, second, moved):
        assert (case.try_answer(APPROVE).status_code, case.paid) == (409, [])
    guarded.run()
    guarded.answer(APPROVE)
    assert guarded.paid == [500]


@pytest.mark.parametrize("graph", ["nested"])
def test_an_answer_may_name_the_current_checkpoint_of_a_paused_subgraph(case):
    case.run("hello")
    inner = case.get("/state?subgraphs=true")["tasks"][0]["state"]
    assert case.try_run(command={"resume": "yes"}, checkpoint=inner["parent_checkpoint"]).status_code == 409
    assert (
        case.run(command={"resume": "yes"}, checkpoint=inner["checkpoint"])["messages"][1]["content"]
        == "review: yes"
    )
