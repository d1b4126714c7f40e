"""What ready-made frontends and LangGraph's own examples send to a paused thread."""

import pytest

from desk.driver import APPROVE, Case
from threadkeep.approvals import answers, decisions, dialects
from threadkeep.approvals.records import Approval
from threadkeep.errors import Invalid

NOTE = {"messages": [{"type": "human", "content": "A note."}]}


def accept(order, amount):
    """As Agent Inbox sends it."""
    return [{"type": "accept", "args": {"action": "refund", "args": {"order": order, "amount": amount}}}]


def edit(name, **args):
    """As Agent Chat UI sends it."""
    return {"decisions": [{"type": "edit", "edited_action": {"name": name, "args": args}}]}


def test_a_tool_approval_has_the_fields_that_agent_chat_ui_and_agent_inbox_look_for(case):
    case.run("refund A 500")
    asked, args = case.question["value"], {"order": "A", "amount": 500}
    assert asked["action_requests"] == [
        {"name": "refund", "args": args, "arguments": args, "description": asked["description"]}
    ]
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
        (edit("refund", order="12", amount="7.5"), "paid 7.5 for 12"),
        (
            [{"type": "edit", "args": {"action": "refund", "args": {"order": "B", "amount": "7"}}}],
            "7.0 for B",
        ),
        ([{"type": "response", "args": "Paid by hand."}], "Paid by hand."),
        ([{"type": "ignore", "args": None}], "No reason was given."),
    ],
)
def test_their_answers_are_taken(case, answer, result):
    case.run("refund A 500")
    case.answer(answer)
    assert case.results[0].endswith(result)


def approval(value, schema=None):
    blank = dict.fromkeys(Approval.__dataclass_fields__)
    return Approval(**{**blank, "value": value, "response_schema": schema})


def tool_approval(args, properties, allowed=("approve", "edit", "reject")):
    value = {"type": "tool_approval", "name": "f", "args": args}
    schema = decisions.schema(allowed, "f", lambda _: {"properties": properties})
    return approval(value | dialects.fields_for_frontends("f", args, "", allowed), schema)


TEXT_OR_NULL = {"anyOf": [{"type": "string"}, {"type": "null"}]}


@pytest.mark.parametrize(
    ("schema", "shown", "typed", "meant"),
    [
        ({"type": "integer"}, 1, " 12345678901234567890123 ", 12345678901234567890123),
        ({"type": "number"}, "1", "1", 1),
        ({"type": "boolean"}, False, "true", True),
        ({"anyOf": [{"type": "array"}, {"type": "null"}]}, None, '["a", 1]', ["a", 1]),
        ({"type": "object"}, {}, '{"a": "1"}', {"a": "1"}),
        ({"enum": [1, 2]}, None, "2", 2),
        ({}, 3, "7.5", 7.5),
        ({}, "3", "7", "7"),
        ({"type": "string"}, "a", '"quoted"', '"quoted"'),
        ({"type": "string"}, "a", "null", "null"),
        (TEXT_OR_NULL, None, "null", None),
        (TEXT_OR_NULL, None, "123", "123"),
    ],
)
def test_an_edit_from_a_text_box_is_read_as_the_value_that_it_spells(schema, shown, typed, meant):
    taken = answers.checked(tool_approval({"x": shown}, {"x": schema}), edit("f", x=typed))
    assert repr(taken["edited_action"]["args"]["x"]) == repr(meant)


@pytest.mark.parametrize(
    "typed", ["1,000", "NaN", "1e999", "", "true", "501", "[" * 900 + "]" * 900], ids=len
)
def test_text_that_spells_no_allowed_value_is_refused(typed):
    with pytest.raises(Invalid, match=r"edited_action\.args\.x"):
        answers.checked(
            tool_approval({"x": 1}, {"x": {"type": "number", "maximum": 500}}), edit("f", x=typed)
        )


def test_agent_inbox_is_shown_no_null_and_can_accept_what_it_was_shown():
    asked = tool_approval({"note": None, "id": 2**60 + 1}, {})
    assert asked.value["action_requests"][0]["arguments"]["note"] == "null"
    seen = {"action": "f", "args": {"note": "null", "id": 1152921504606847000}}
    assert answers.checked(asked, [{"type": "accept", "args": seen}]) == APPROVE


def test_ignoring_skips_an_unknown_outcome_and_reaches_a_graphs_own_question_as_it_is():
    ignore = [{"type": "ignore", "args": None}]
    assert answers.checked(approval({"type": "outcome_unknown"}), ignore) == {"type": "skip"}
    assert answers.checked(approval("Pay?"), ignore) == ignore


def test_agent_inboxs_response_rejects_where_responding_is_not_allowed():
    response, rejection = [{"type": "response", "args": "No."}], {"type": "reject", "message": "No."}
    asked = tool_approval({}, {})
    batch = approval({name: asked.value[name] for name in ("action_requests", "review_configs")})
    assert answers.checked(asked, response) == rejection
    assert answers.checked(batch, response) == {"decisions": [rejection]}


def test_agent_inbox_decides_several_calls_in_the_order_shown_and_a_stale_page_accepts_nothing(case):
    case.run("refund A 500, refund B 600, refund C 700")

    def shown():
        return next(iter(case.get()["interrupts"].values()))[0]["value"]["args"]

    first = shown()
    case.answer(accept(**first))
    assert case.try_answer(accept(**first), "fay").status_code == 409
    case.answer([{"type": "response", "args": f"Not {(second := shown())['order']}."}])
    assert case.try_answer(accept(**second), "fay").status_code == 409
    case.answer(accept(**(third := shown())))
    assert case.paid == [first["amount"], third["amount"]]
    assert case.results["ABC".index(second["order"])] == f"Not {second['order']}."


def test_one_decision_for_several_calls_is_taken_only_if_it_can_mean_only_one(case):
    case.run("refund A 500, refund B 600, confirm C 700")
    for unclear in ({"decisions": [APPROVE]}, edit("refund", order="A", amount="5")):
        refused = case.try_answer(unclear, "fay")
        assert (refused.status_code, "Decide them in the console" in refused.text) == (409, True)
    case.answer(edit("confirm", order="C", amount="5"))
    [decided] = case.entries("decided")
    assert (decided["value"]["name"], decided["decision"]["edited_action"]["args"]["amount"]) == (
        "confirm",
        5,
    )


def test_copilotkits_wrapped_answers_reach_their_calls(case):
    case.run("refund A 500, refund B 600, refund C 700")
    a, b, c = [
        one["interrupt_id"] for one in sorted(case.questions, key=lambda one: str(one["value"]["args"]))
    ]
    case.answer({"__agui_cancelled__": True, "interrupt_id": c})
    entries = {a: {"status": "cancelled", "payload": None}, b: {"status": "resolved", "payload": APPROVE}}
    case.answer({"__agui_resume_map__": entries})
    assert len(case.paid) == 1 and sum(text.startswith("Rejected") for text in case.results) == 2
    assert case.paid == [one["value"]["args"]["amount"] for one in case.entries() if one["interrupt_id"] == b]


def test_a_command_may_name_its_approval(server):
    case = Case(server, "desk", "fay")
    case.run("refund A 500")
    meant = case.question["approval_id"]
    assert case.try_run(command={"resume": APPROVE, "approval_id": meant + 1}).status_code == 409
    assert case.try_run(command={"goto": "__end__", "approval_id": meant}).status_code == 422
    case.run(command={"resume": APPROVE, "approval_id": meant})
    assert case.paid == [500]


def test_agent_chat_uis_placeholder_never_tells_the_model_that_an_unrun_call_succeeded(case):
    case.run("refund A 500")
    placeholder = {
        "type": "tool",
        "id": "do-not-render-1",
        "tool_call_id": case.question["value"]["tool_call_id"],
        "content": "Successfully handled tool call.",
    }
    case.run({"messages": [placeholder, *NOTE["messages"]]})
    assert [text[:7] for text in case.results] == ["Not run"]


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


@pytest.mark.parametrize("route", ["/runs/wait", "/state"])
def test_a_step_is_ended_for_good_also_from_a_checkpoint_that_is_not_the_latest(server, route):
    case = Case(server, "desk", "fay")
    case.run("refund A 500, refund B 5")
    paused = case.get("/state")["checkpoint"]
    case.run("refund C 500")
    ending = {"assistant_id": "desk", "command": {"goto": "__end__"}, "as_node": "__end__"}

    case.post(route, {**ending, "checkpoint": paused}).raise_for_status()

    assert (case.paid, case.questions, case.get("/state")["next"]) == ([5], [], [])
    assert [message["type"] for message in case.messages] == ["human", "ai", "tool"]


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


@pytest.mark.parametrize("graph", ["desk", "node"])
def test_the_history_does_not_offer_a_call_that_is_decided(case):
    """Agent Chat UI draws its buttons from it, and their answer would go to the other call."""
    case.run("refund A 500, refund B 600")
    case.answer(APPROVE, question=case.questions[0])
    newest = case.post("/history").json()[0]
    for shown in (newest["interrupts"], [one for task in newest["tasks"] for one in task["interrupts"]]):
        assert [one["id"] for one in shown] == [case.question["interrupt_id"]]


@pytest.mark.parametrize("graph", ["desk", "node"])
def test_agent_inboxs_mark_as_resolved_ends_the_turn(server, graph):
    case = Case(server, graph, "fay")
    case.run("refund A 500, refund B 5")
    case.post("/state", {"values": None, "as_node": "__end__"}).raise_for_status()
    assert (case.paid, case.questions, case.get()["status"]) == ([5], [], "idle")
    case.run("hello")
    assert sorted(text[:7] for text in case.results) == ["Not run", "paid 5."]


@pytest.mark.parametrize("graph", ["asks_twice"])
def test_the_history_offers_a_nodes_second_question(case):
    case.run("hello")
    case.answer("one", "ann")
    assert [one["value"] for one in case.post("/history").json()[0]["interrupts"]] == ["Second?"]
