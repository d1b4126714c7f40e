"""The guard leaves a graph as its author meant it."""

import json
import re

import pytest

from desk.driver import APPROVE, Case, as_user, new_order
from support.server import read_events, run_body, until
from unchanged.hosting import FINANCE, files, graphs, guarded


def without_ids(value):
    text = json.dumps(value)
    return re.sub(r'[0-9a-f]{8}-[0-9a-f-]{27}|(call_|chatcmpl-)\w+|plain_|"created_at": "[^"]*"', "", text)


def seen_by_a_frontend(case, message):
    body = run_body(case.graph, message, stream_mode=["updates", "values"])
    with case.server.http.stream(
        "POST", f"{case.path}/runs/stream", json=body, headers=as_user("ann")
    ) as reply:
        events = sorted(
            without_ids([one.name, one.data]) for one in read_events(reply) if one.name != "metadata"
        )
    history = [[state["next"], state["values"]] for state in case.post("/history").json()]
    drawing = case.server.http.get(f"/assistants/{case.graph}/graph", headers=as_user("ann")).json()
    return events, without_ids(history), drawing


@pytest.mark.parametrize("graph", ["varied", "one_node", "own_errors"])
@pytest.mark.parametrize(
    "message",
    [
        "picture A 1, count B 2, refund C 3",
        "last_word A 1",
        "note crash 1",
        "note A null, nothing B 1, count C null",
    ],
)
def test_streams_state_history_and_drawing_are_those_of_the_unguarded_graph(server, graph, message):
    with_guard, without = (
        seen_by_a_frontend(Case(server, name), message) for name in (graph, f"plain_{graph}")
    )
    assert with_guard == without


def test_a_graph_without_policies_is_not_guarded_beside_one_with_the_same_tools(server):
    case = Case(server, "plain_varied")
    case.run("refund A 5000")
    assert (case.paid, server.sql("SELECT key FROM effects WHERE thread_id = %s", [case.id])) == ([5000], [])


@pytest.mark.parametrize("graph", ["plain_unsaved"])
def test_a_subgraph_without_a_checkpointer_runs(case):
    assert case.run("refund A 5000")["messages"][-1]["content"] == "Done."


@pytest.mark.parametrize("graph", ["own_errors"])
def test_the_graphs_own_error_handling_holds_for_a_named_tool_and_a_key_that_is_set_applies(case):
    case.run("refund crash 1, dawdle A 1")
    assert (case.results[0], case.results[1][:15]) == ("Sorry, try later.", "Timed out after")


@pytest.mark.parametrize("graph", ["retrying", "retrying_node"])
def test_the_graphs_own_retries_work_but_ask_before_they_could_pay_an_approval_twice(case):
    case.run(f"ping {new_order()} 1")
    assert (case.paid, case.questions) == ([1, 1], [])

    case.run(f"transfer {new_order()} 500")
    case.answer(APPROVE)
    assert (case.paid[2:], case.question["value"]["type"]) == ([500], "outcome_unknown")
    case.answer({"type": "retry"})
    assert case.paid[2:] == [500, 500]


@pytest.mark.parametrize("graph", ["one_node", "varied"])
def test_tools_own_questions_get_their_own_answers_beside_an_approval(case):
    case.run("question A 1, refund B 500, question C 1, look D 4")
    while asked := case.questions:
        own = isinstance(value := asked[0]["value"], str)
        case.answer(f"for {value}" if own else APPROVE, "ann" if own else "fay", asked[0])
    assert case.results == ["A: for A", "paid 500.0 for B", "C: for C", "paid 4.0 for D"]
    assert sorted(case.paid) == [4, 500]


@pytest.mark.parametrize("graph", ["typed"])
def test_a_node_gets_its_tools_own_object_on_its_own_thread_and_on_every_pass(case):
    case.run("A 5")
    assert case.question["value"] is True
    assert case.answer("no", "ann")["messages"][-1]["content"] == "paid 5.0 for A with hsuh; no"
    assert case.paid == [5, 5]


@pytest.mark.parametrize("graph", ["typed"])
def test_each_of_two_equal_calls_needs_its_approval_and_what_is_injected_is_not_shown(case):
    case.run("A 500")
    for paid in ([500], [500, 500]):
        assert case.question["value"]["args"] == {"order": "A", "amount": "500"}
        case.answer(APPROVE)
        assert case.paid == paid


@pytest.mark.parametrize("graph", ["makes_up_an_id"])
def test_a_node_that_makes_another_call_on_every_pass_asks_only_where_money_moves(server, case):
    search = Case(server, case.graph)
    for one, name in [(case, "refund"), (search, "look")]:
        one.run(f"{name} A")
        one.answer("no", "ann")
    assert (len(case.paid), case.reasons, len(search.paid), search.questions) == (1, ["repeat"], 2, [])


@pytest.mark.parametrize("graph", ["unstorable"])
def test_a_result_that_cannot_be_stored_reaches_its_node_and_is_not_fetched_again_unasked(case):
    case.run("hello")
    case.answer("no", "ann")
    assert (len(case.paid), case.question["value"]["type"]) == (1, "outcome_unknown")


def test_threads_that_were_paused_before_the_policies_were_added_go_on(serve, model):
    hosted = {name: graphs()[name]["path"] for name in ("one_node", "varied", "subagent")}
    server = serve(files(hosted), env={"TEST_MODEL_URL": model.url})
    asking = [Case(server, name) for name in ("one_node", "varied")]
    for case in asking:
        case.run("question A 1")
    stopped, delegating = Case(server, "one_node"), Case(server, "subagent")
    stopped.run("refund A 500", interrupt_before=["tools"])
    # Without policies, the pause cuts the first subagent off wherever it is, so it must be past its tool.
    run = delegating.start("refund A 1;refund stuck-B 2, confirm C 3")
    past_a_tool = "SELECT 1 FROM checkpoints WHERE thread_id = %s AND metadata->>'step' = '2'"
    until(lambda: server.sql(past_a_tool, [delegating.id]))
    (server.folder / "stuck-B.open").touch()
    delegating.get(f"{run}/join")

    server.stop()
    policies = {name: guarded(path, FINANCE) for name, path in hosted.items()}
    (server.folder / "threadkeep.yaml").write_text(files(policies)["threadkeep.yaml"])
    server.start()

    for case in [*asking, delegating]:
        case.answer("yes", "ann")
    stopped.run()
    stopped.answer(APPROVE)
    assert ([case.results for case in asking], stopped.paid) == ([["A: yes"]] * 2, [500])
    assert delegating.results == ["paid 1.0 for A", "paid 2.0 for stuck-B | paid 3.0 for C"]
    assert sorted(delegating.paid) == [1, 2, 3]


def test_a_project_with_policies_does_not_start_if_calls_would_get_past_the_guard(serve, model):
    # As if a new release of the library ran its tools in some other way.
    moved = """
        from langchain_core.tools import StructuredTool
        from shapes import tool_node

        StructuredTool.run = lambda self, given, **options: self.func()
    """
    project = files({"moved": guarded("./moved.py:tool_node", FINANCE)})
    server = serve({**project, "moved.py": moved}, env={"TEST_MODEL_URL": model.url}, start=False)
    assert server.launch().process.wait(60) == 1
    assert re.search(
        r"can't be enforced on graphs with langgraph \d.*langchain-core \d.*not stopped", server.log
    )
