import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, NotRequired, TypedDict
from uuid import uuid4

import pytest
from langgraph.graph import START, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command

from compat.talking import refused, say, texts
from threadkeep.graphs import introspection


def greeting_of(client, assistant, **more):
    return texts(client.runs.wait(None, assistant["assistant_id"], input=say("you"), **more))[-1]


def test_a_run_takes_its_assistants_context_unless_it_brings_its_own(ann):
    assistant = ann.assistants.create("echo", context={"greeting": "Hi"})
    assert greeting_of(ann, assistant) == "Hi, you"
    assert greeting_of(ann, assistant, context={"greeting": "Yo"}) == "Yo, you"


def test_each_update_adds_a_version_and_an_earlier_one_can_be_restored(ann):
    assistant = ann.assistants.create("echo", {"configurable": {"greeting": "One"}}, metadata={"a": 1})
    key = assistant["assistant_id"]
    second = ann.assistants.update(key, config={"configurable": {"greeting": "Two"}}, metadata={"b": 2})
    assert (second["version"], second["metadata"]) == (2, {"a": 1, "b": 2})
    assert greeting_of(ann, assistant) == "Two, you"

    assert ann.assistants.set_latest(key, 1)["version"] == 1
    assert greeting_of(ann, assistant) == "One, you"
    assert ann.assistants.update(key, name="third")["version"] == 3
    assert [one["version"] for one in ann.assistants.get_versions(key)] == [3, 2, 1]
    with refused(404, "no version 9"):
        ann.assistants.set_latest(key, 9)


def test_updates_that_arrive_together_each_get_a_version(ann):
    key = ann.assistants.create("echo")["assistant_id"]
    with ThreadPoolExecutor(8) as pool:
        updated = list(pool.map(lambda n: ann.assistants.update(key, metadata={str(n): n}), range(8)))
    assert sorted(one["version"] for one in updated) == list(range(2, 10))
    assert len(ann.assistants.get(key)["metadata"]) == 8


def test_a_secret_is_not_shown_and_survives_sending_back_what_was_read(ann):
    assistant = ann.assistants.create("echo", context={"greeting": "Hi", "api_key": "!"})
    assert assistant["context"] == {"greeting": "Hi"}
    ann.assistants.update(assistant["assistant_id"], context={"greeting": "Yo"})
    assert greeting_of(ann, assistant) == "Yo, you!"


def test_search_lists_the_graphs_own_assistants_beside_the_callers(ann, bob):
    name = f"Billing {uuid4()}"
    mine = ann.assistants.create("steps", name=name)
    assert [one["name"] for one in ann.assistants.search(graph_id="steps")] == [name, "steps"]
    assert [one["name"] for one in bob.assistants.search(graph_id="steps")] == ["steps"]
    assert ann.assistants.search(name=name[2:].upper(), select=["assistant_id"]) == [
        {"assistant_id": mine["assistant_id"]}
    ]
    assert ann.assistants.count(graph_id="steps", metadata={"created_by": "system"}) == 1
    assert ann.assistants.search(graph_id="steps", limit=1, response_format="object")["next"] == "1"


def test_another_users_assistant_cannot_be_read_changed_or_run(ann, bob, root):
    key = ann.assistants.create("echo")["assistant_id"]
    assistants = bob.assistants
    for attempt in (
        *(assistants.get, assistants.get_graph, assistants.get_schemas, assistants.get_subgraphs),
        *(assistants.get_versions, assistants.update, assistants.delete),
        lambda key: assistants.set_latest(key, 1),
        lambda key: assistants.create("echo", assistant_id=key, if_exists="do_nothing"),
        lambda key: bob.runs.create(None, key),
        lambda key: bob.crons.create(key, schedule="0 0 1 1 *"),
    ):
        with refused(404):
            attempt(key)
    assert root.assistants.get(key)["version"] == 1


def test_a_graphs_own_assistant_cannot_be_changed_or_shadowed(ann):
    key = ann.assistants.get("echo")["assistant_id"]
    assert len(ann.assistants.get_versions(key.upper())) == 1
    with refused(409, "project file"):
        ann.assistants.update(key.upper(), name="mine")
    with refused(409, "exists already"):
        ann.assistants.create("steps", assistant_id=key)
    with refused(404, 'Did you mean "echo"'):
        ann.assistants.create("ecko")


def test_deleting_an_assistant_deletes_its_crons_and_if_asked_its_threads(ann):
    key = ann.assistants.create("echo")["assistant_id"]
    thread = ann.threads.create()["thread_id"]
    ann.runs.wait(thread, key, input=say("you"))
    ann.crons.create(key, schedule="0 0 1 1 *")
    ann.assistants.delete(key, delete_threads=True)
    assert ann.crons.count(assistant_id=key) == 0
    assert ann.threads.search(ids=[thread]) == []


def test_a_graph_shows_its_nodes_subgraphs_and_schemas(ann):
    def nodes(**options):
        return {node["id"] for node in ann.assistants.get_graph("nested", **options)["nodes"]}

    assert nodes() == {"__start__", "inner", "__end__"}
    assert nodes(xray=True) == nodes(xray=1) >= {"inner:draft", "inner:ask"}
    assert list(ann.assistants.get_subgraphs("nested", "inner")) == ["inner"]
    assert ann.assistants.get_subgraphs("nested", "missing") == {}
    assert (
        ann.assistants.get_schemas("echo")["context_schema"]["properties"]["greeting"]["default"] == "Hello"
    )
    assert "messages" in ann.assistants.get_schemas("cashier")["input_schema"]["properties"]
    assert "model" in {node["id"] for node in ann.assistants.get_graph("cashier")["nodes"]}


def test_a_state_of_the_standard_librarys_typed_dicts_has_schemas(ann):
    assert ann.assistants.get_schemas("steps")["input_schema"]["required"] == ["trail"]

    class Line(TypedDict, total=False):
        item: str

    class Order(TypedDict):
        lines: Annotated[list[Line], operator.add]
        last: NotRequired[Line | None]

    builder = StateGraph(Order, context_schema=Line).add_node("a", lambda state: {}).add_edge(START, "a")
    found = introspection.schemas(builder.compile())
    assert found["state_schema"]["required"] == ["lines"]
    assert found["output_schema"]["$defs"]["Line"] == found["context_schema"]
    assert "required" not in found["context_schema"]


@pytest.mark.parametrize("name", ["review", "nested"])
def test_remote_graph_pauses_shows_its_state_and_resumes(ann, name):
    remote, config = RemoteGraph(name, sync_client=ann), {"configurable": {"thread_id": str(uuid4())}}
    assert "__start__" in remote.get_graph().nodes
    assert remote.invoke(say("go"), config)["__interrupt__"]
    assert remote.get_state(config).tasks[0].interrupts[0].value == "send it?"
    assert texts(remote.invoke(Command(resume="yes"), config)) == ["go", "draft", "answer: yes"]
    remote.update_state(config, say("more"))
    assert texts(next(remote.get_state_history(config)).values)[-1] == "more"


def test_info_says_what_the_server_can_do(server):
    assert server.get("/info")["flags"]["crons"] is True
