"""What graphs, factories and auth handlers are told of a run, its assistant and its user."""

import pytest


def seen(client, assistant="shows_settings", thread=None, **more):
    return client.runs.wait(thread, assistant, input={}, **more)["seen"]


def as_user(name):
    return {"Authorization": f"Bearer {name}"}


def test_a_run_is_told_its_user_its_request_and_its_attempt(client):
    told = seen(client, headers={**as_user("bob"), "x-request-id": "request-1"})
    both = {"user_id": "bob", "langgraph_auth_user_id": "bob", "langgraph_request_id": "request-1"}
    assert told["configurable"].items() >= {**both, "langgraph_auth_permissions": ["chat"]}.items()
    assert told["metadata"]["run_attempt"] == 1
    assert "__is_for_execution__" not in told["configurable"]


def test_a_user_id_from_the_caller_or_the_assistant_is_kept(client):
    assistant = client.assistants.create("shows_settings", context={"user_id": "desk"})["assistant_id"]
    assert seen(client, assistant)["configurable"]["user_id"] == "desk"
    told = seen(client, config={"configurable": {"user_id": "guest"}})["configurable"]
    assert (told["user_id"], told["langgraph_auth_user_id"]) == ("guest", "ann")


def test_a_caller_cannot_forge_what_the_server_tells(client, threadkeep_only):
    forged = {"run_attempt": 9, "langgraph_api_url": "forged", "langgraph_request_id": "forged"}
    told = seen(client, config={"configurable": forged, "metadata": forged}, metadata=forged, context=forged)
    for place in ("configurable", "metadata"):
        assert not forged.items() & {name: told[place].get(name) for name in forged}.items()


def test_the_metadata_of_the_assistant_the_thread_and_the_run_reach_the_graph_in_that_order(client):
    assistant = client.assistants.create("shows_settings", metadata=dict.fromkeys("abc", "assistant"))
    thread = client.threads.create(metadata=dict.fromkeys("bc", "thread"))
    told = seen(client, assistant["assistant_id"], thread["thread_id"], metadata={"c": "run"})["metadata"]
    assert [told[name] for name in "abc"] == ["assistant", "thread", "run"]


def in_form(form, values):
    return {"context": values} if form == "context" else {"config": {"configurable": values}}


@pytest.mark.parametrize("of_run", ["context", "configurable"])
@pytest.mark.parametrize("of_assistant", ["context", "configurable"])
def test_a_runs_settings_beat_its_assistants_in_either_form(client, of_assistant, of_run):
    assistant = client.assistants.create("shows_settings", **in_form(of_assistant, {"a": 1, "b": 1}))
    told = seen(client, assistant["assistant_id"], **in_form(of_run, {"b": 2}))
    assert told["context"] == {"a": 1, "b": 2}
    assert told["configurable"].items() >= told["context"].items()


@pytest.mark.parametrize("form", ["context", "configurable"])
def test_a_factory_sees_its_assistants_settings_whenever_it_is_called(client, form):
    assistant = client.assistants.create("shaped", **in_form(form, {"step": "review"}))["assistant_id"]
    assert "review" in [node["id"] for node in client.assistants.get_graph(assistant)["nodes"]]
    thread = client.threads.create()["thread_id"]
    assert "__interrupt__" in client.runs.wait(thread, assistant, input={})
    assert client.store.get_item(["factory"], "last")["value"] == {"step": "review"}
    assert client.threads.get_state(thread)["next"] == ["review"]
    assert client.runs.wait(thread, assistant, command={"resume": "yes"}) == {"seen": "yes"}
    assert [one["next"] for one in client.threads.get_history(thread)][:2] == [[], ["review"]]
    client.threads.update_state(thread, {"seen": "edited"}, as_node="review")
    assert client.threads.get_state(thread)["values"] == {"seen": "edited"}


def test_a_copy_is_edited_with_the_settings_of_its_originals_assistant(server, client, threadkeep_only):
    thread = server.thread()
    server.wait(thread, client.assistants.create("shaped", context={"step": "review"})["assistant_id"], {})
    server.resume(thread, "yes")
    copy = client.threads.copy(thread)["thread_id"]
    client.threads.update_state(copy, {"seen": "again"}, as_node="review")
    assert client.threads.get_state(copy)["values"] == {"seen": "again"}


def test_a_paused_thread_is_read_with_the_settings_of_its_run(client, threadkeep_only):
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "shaped", input={}, context={"step": "sign"})
    assert client.threads.get_state(thread)["next"] == ["sign"]


def test_a_factory_sees_the_settings_when_an_answer_meets_a_new_version(server, client, threadkeep_only):
    assistant = client.assistants.create("shaped", context={"step": "review"})["assistant_id"]
    thread = server.thread()
    server.wait(thread, assistant, {})
    server.sql("UPDATE threads SET graph_version = 'earlier' WHERE thread_id = %s", [thread])
    assert server.resume(thread, "yes").json() == {"seen": "yes"}


def test_naming_anothers_assistant_in_a_threads_metadata_gives_none_of_its_settings(
    server, client, threadkeep_only
):
    bobs = client.assistants.create("shaped", context={"step": "private"}, headers=as_user("bob"))
    thread = server.thread(metadata={"graph_id": "shaped", "assistant_id": bobs["assistant_id"]})
    edit = {"values": {"seen": 1}, "as_node": "private"}
    assert server.http.post(f"/threads/{thread}/state", json=edit).status_code == 422
    server.post(f"/threads/{thread}/state", {**edit, "as_node": "unset"})


def test_a_context_key_that_a_typed_factory_does_not_know_is_no_fault(client):
    assert seen(client, "typed", context={"tone": "dry", "extra": 1})["node"] == "dry"


@pytest.mark.parametrize("graph", ["typed", "strictly_typed"])
@pytest.mark.parametrize(
    ("given", "tone"),
    [
        ({}, "plain"),
        ({"context": {"tone": "dry", "extra": 1}}, "dry"),
        ({"config": {"configurable": {"tone": "dry", "extra": 1}}}, "dry"),
    ],
)
def test_a_typed_factory_gets_the_same_context_as_its_nodes(client, threadkeep_only, graph, given, tone):
    assert seen(client, graph, **given) == {"node": tone, "factory": tone}


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("ann", {"team": 7, "permissions": ["chat"]}),
        ("name", {}),
        ("scoped", {"permissions": ["read", "write"]}),
        ("scoped-name", {"permissions": ["read"]}),
        ("object", {"office": "Oslo", "permissions": ["chat"]}),
    ],
)
def test_each_form_of_user_reaches_the_graph_as_object_and_as_dict(client, name, more):
    expected = {"names": [name] * 3, "team": None, "office": None, "permissions": [], **more}
    assert seen(client, "shows_user", headers=as_user(name)) == expected


def test_a_named_tuple_is_a_user_and_not_scopes_with_a_user(client, threadkeep_only):
    assert seen(client, "shows_user", headers=as_user("pair"))["office"] == "Oslo"


def test_a_handler_gets_the_scopes_and_the_methods_of_the_projects_own_user(server):
    scoped = server.http.post("/runs/crons/search", json={}, headers=as_user("scoped"))
    assert (scoped.status_code, scoped.json()["detail"]) == (403, "['read', 'write'] ['own']")
    assert server.http.post("/runs/crons/search", json={}, headers=as_user("object")).status_code == 403


def test_a_callers_langsmith_trace_is_passed_on(client):
    baggage = "other=1,langsmith-project=my%20shop,langsmith-tags=a%2Cb"
    told = seen(client, headers={"langsmith-trace": "parent", "baggage": baggage})["configurable"]
    assert [told[f"langsmith-{name}"] for name in ("trace", "project", "tags")] == [
        "parent",
        "my shop",
        ["a", "b"],
    ]


def test_no_header_is_passed_on_unasked(client):
    told = seen(client, headers={"x-user-id": "mallory"})["configurable"]
    assert (told["user_id"], told.get("x-user-id")) == ("ann", None)


def test_a_run_that_waits_on_another_graph_does_not_change_how_a_thread_is_read(
    server, client, threadkeep_only
):
    thread = server.thread()
    server.wait(thread, client.assistants.create("shaped", context={"step": "review"})["assistant_id"], {})
    server.resume(thread, "yes")
    later = server.create_run(thread, "echo", "Later", after_seconds=3600)
    assert [one["next"] for one in client.threads.get_history(thread)][:2] == [[], ["review"]]
    server.post(f"{later}/cancel")


def test_an_entrypoint_has_schemas_with_the_standard_librarys_typed_dict(client, threadkeep_only):
    schemas = client.assistants.get_schemas("takes_an_order")
    assert [list(schemas[name]["properties"]) for name in ("input_schema", "output_schema")] == [["item"]] * 2
