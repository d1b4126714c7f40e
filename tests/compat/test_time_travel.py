import pytest

from compat.talking import texts
from support.model import call


def before(ann, thread, node, **options):
    """The newest checkpoint from which `node` was to run."""
    states = ann.threads.get_history(thread, limit=100, **options)
    return next(state["checkpoint"] for state in states if state["next"] == [node])


def pending(server, thread):
    return [one["value"] for one in server.get("/approvals", thread_id=thread)]


def test_a_fork_with_edited_state_goes_on_from_there_and_keeps_the_old_branch(server, ann):
    thread = server.thread()
    server.wait(thread, "steps", {"trail": []})
    old = ann.threads.get_state(thread)["checkpoint"]
    fork = ann.threads.update_state(thread, {"trail": ["edit"]}, checkpoint=before(ann, thread, "b"))
    assert server.wait(thread, "steps", checkpoint=fork["checkpoint"]) == {"trail": ["a", "edit", "b", "c"]}
    assert ann.threads.get_state(thread, old)["values"] == {"trail": ["a", "b", "c"]}


def test_going_back_a_step_runs_it_again(server, ann):
    thread = server.thread()
    server.wait(thread, "steps", {"trail": []})
    parent = ann.threads.get_state(thread)["parent_checkpoint"]
    events = server.stream(thread, "steps", checkpoint=parent, stream_mode="updates")
    assert [event.data for event in events if event.name == "updates"] == [{"c": {"trail": ["c"]}}]
    assert ann.threads.get(thread)["values"] == {"trail": ["a", "b", "c"]}


def test_an_edited_message_replaces_what_followed_it(server, ann):
    thread = server.thread()
    server.wait(thread, "echo", "one")
    after_one = ann.threads.get_state(thread)["checkpoint"]
    server.wait(thread, "echo", "tow")
    assert texts(server.wait(thread, "echo", "two", checkpoint=after_one))[::2] == ["one", "two"]
    assert texts(server.wait(thread, "echo", "three"))[::2] == ["one", "two", "three"]


@pytest.mark.parametrize("naming_the_checkpoint", [False, True])
@pytest.mark.parametrize(("option", "first"), [("interrupt_before", ""), ("interrupt_after", "a")])
def test_breakpoints_everywhere_advance_one_node_a_run(server, ann, option, first, naming_the_checkpoint):
    thread = server.thread()
    trails = ["".join(server.wait(thread, "steps", {"trail": []}, **{option: "*"})["trail"])]
    while (state := ann.threads.get_state(thread))["next"] and len(trails) < 6:
        place = {"checkpoint": state["checkpoint"]} if naming_the_checkpoint else {}
        trails.append("".join(server.wait(thread, "steps", **{option: "*"}, **place)["trail"]))
    assert trails == sorted({first, "a", "ab", "abc"})


@pytest.mark.parametrize(("graph", "node"), [("review", "ask"), ("review", "draft"), ("nested", "inner")])
def test_a_replay_asks_its_question_again(server, ann, graph, node):
    thread = server.thread()
    server.wait(thread, graph, "go")
    server.resume(thread, "yes")
    assert "__interrupt__" in server.wait(thread, graph, checkpoint=before(ann, thread, node))
    assert pending(server, thread) == ["send it?"]
    assert texts(server.resume(thread, "no").json()) == ["go", "draft", "answer: no"]


def test_a_replay_from_inside_a_subgraph_asks_again(server, ann):
    thread = server.thread()
    server.wait(thread, "nested", "go")
    inner = ann.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]["checkpoint"]
    server.resume(thread, "yes")
    assert "__interrupt__" in server.wait(thread, "nested", checkpoint=inner)
    ann.threads.prune([thread], strategy="keep_latest")
    assert texts(server.resume(thread, "no").json()) == ["go", "draft", "answer: no"]


def test_a_replayed_tool_call_needs_a_new_approval(server, ann, model):
    thread = server.thread()
    server.wait(thread, "cashier", model.script(call("pay", amount=73), then="Done.").prompt)
    paused = ann.threads.get_state(thread)["checkpoint"]
    server.resume(thread, {"type": "approve"})

    def payments():
        return (server.folder / "payments").read_text().split().count("73")

    assert "__interrupt__" in server.wait(thread, "cashier", checkpoint=paused)
    assert payments() == 1
    assert texts(server.resume(thread, {"type": "approve"}).json())[-2:] == ["paid", "Done."]
    assert payments() == 2


def test_an_edit_while_a_question_is_pending_has_it_asked_again(server, ann):
    thread = server.thread()
    server.wait(thread, "review", "go")
    ann.threads.update_state(thread, {"messages": [{"role": "ai", "content": "edit"}]}, as_node="draft")
    assert pending(server, thread) == []
    server.wait(thread, "review")
    assert texts(server.resume(thread, "yes").json()) == ["go", "draft", "edit", "answer: yes"]


def test_a_subgraphs_state_and_history_are_read_by_its_checkpoint(server, ann):
    thread = server.thread()
    server.wait(thread, "nested", "go")
    inner = ann.threads.get_state(thread)["tasks"][0]["checkpoint"]
    assert ann.threads.get_state(thread, inner)["next"] == ["ask"]
    history = ann.threads.get_history(thread, checkpoint=inner)
    assert [state["next"] for state in history] == [["ask"], ["draft"], ["__start__"]]


def test_editing_a_paused_subgraphs_state_is_seen_when_it_goes_on(server, ann):
    thread = server.thread()
    server.wait(thread, "nested", "go")
    inner = ann.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]["checkpoint"]
    ann.threads.update_state(thread, {"messages": [{"role": "ai", "content": "edit"}]}, checkpoint=inner)
    server.wait(thread, "nested")
    assert texts(server.resume(thread, "yes").json()) == ["go", "draft", "edit", "answer: yes"]
