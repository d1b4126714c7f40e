"""An edit of an earlier state goes on from that very place, and one that doesn't fit stores nothing."""

import pytest

pytestmark = pytest.mark.usefixtures("threadkeep_only")

LOG = ["jump", "left", "right", "joined", "a", "b", "small"]
GIVEN = {"items": ["a", "b"], "amount": 1, "messages": [{"type": "human", "content": "Hi", "id": "1"}]}
PARCEL = {"due": "2031-01-02"}


def steps_of(server, thread, **params):
    return server.get(f"/threads/{thread}/steps", **params)


@pytest.fixture(scope="module")
def ran(server):
    """A finished thread, and the checkpoint after each node."""
    thread = server.thread()
    assert server.wait(thread, "edited", GIVEN)["log"] == LOG
    steps = steps_of(server, thread)["steps"]
    return thread, {node: step["checkpoint_id"] for step in steps for node in step["nodes"]}


def edit(server, thread, checkpoint, values, **more):
    body = {"checkpoint_id": checkpoint, "values": values, **more}
    return server.http.post(f"/threads/{thread}/state", json=body)


def go_on(server, thread, edited):
    assert edited.status_code == 200, edited.text
    return server.wait(thread, "edited", checkpoint_id=edited.json()["checkpoint_id"])


@pytest.mark.parametrize("node", ["__start__", "jump", "left", "joined", "each", "small"])
def test_no_node_is_repeated_or_skipped_after_an_edit(server, ran, node):
    thread, after = ran
    values = go_on(server, thread, edit(server, thread, after[node], {"amount": 2}))
    assert (values["log"], values["amount"]) == (LOG, 2)


def test_routers_see_an_edit_also_after_another(server, ran):
    thread, after = ran
    first = edit(server, thread, after["joined"], {"amount": 2}).json()["checkpoint_id"]
    values = go_on(server, thread, edit(server, thread, first, {"items": ["z"]}))
    assert values["log"] == [*LOG[:4], "z", "small"]


def test_replace_passes_reducers_and_gives_values_their_classes(server, ran):
    thread, after = ran
    reply = {"type": "ai", "content": "Yes", "id": "2"}
    reply["usage_metadata"] = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    given = {"log": ["only"], "amount": 10, "parcel": PARCEL, "messages": [reply, ["user", "More"]]}
    values = go_on(server, thread, edit(server, thread, after["each"], given, replace=True))
    assert values["log"] == ["only", "large 2031"]
    assert [one["content"] for one in values["messages"]] == ["Yes", "More"]
    assert values["messages"][0]["usage_metadata"] == reply["usage_metadata"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"amount": "5"}, "amount: Input should be a valid integer"),
        ({"log": "text"}, "log: Input should be a valid array"),
        ({"parcel": {"due": "soon"}}, "parcel.due: "),
        ({"messages": [5]}, "messages.0: Input should be a message"),
        ({"amuont": 5}, 'no key "amuont". Did you mean "amount"?'),
        ([1], "must be objects"),
    ],
)
def test_replace_refuses_what_does_not_fit_and_stores_nothing(server, ran, values, cause):
    thread, after = ran
    before = server.get(f"/threads/{thread}/history", limit=1)
    refused = edit(server, thread, after["jump"], values, replace=True)
    assert refused.status_code == 422 and cause in refused.json()["detail"]
    assert server.get(f"/threads/{thread}/history", limit=1) == before


def test_a_plain_update_still_reduces_and_names_the_keys_that_it_dropped(server, client, ran):
    thread, after = ran
    stored = client.threads.update_state(thread, {"log": ["x"], "nope": 1}, checkpoint_id=after["jump"])
    assert stored["ignored_keys"] == ["nope"]
    assert client.threads.get_state(thread)["values"]["log"] == ["jump", "x"]
    client.threads.update_state(thread, None, as_node="each", checkpoint_id=after["jump"])
    assert client.threads.get_state(thread)["next"] == ["small"]


def test_a_pydantic_state_refuses_a_wrong_value_before_a_node_and_at_the_end(server):
    thread = server.thread()
    server.wait(thread, "edited_model", {"total": 1})
    before = steps_of(server, thread)
    for step, total in zip(before["steps"] * 2, ["many", "many", -1, -1], strict=True):
        refused = edit(server, thread, step["checkpoint_id"], {"total": total})
        assert refused.status_code == 422 and "total: Input should be" in refused.json()["detail"]
    assert steps_of(server, thread) == before


def test_a_subgraphs_pydantic_state_refuses_a_wrong_value(server):
    path = f"/threads/{(thread := server.thread())}/state"
    server.wait(thread, "edited_within", {"total": 1})
    inner = server.get(path)["tasks"][0]["checkpoint"]
    assert server.http.post(path, json={"checkpoint": inner, "values": {"total": "many"}}).status_code == 422
    assert server.get(path, subgraphs=True)["tasks"][0]["state"]["values"] == {"total": 1}
    server.post(path, {"checkpoint": inner, "values": {"total": 5}})
    assert server.wait(thread, "edited_within") == {"total": 6}


def test_steps_follow_the_newest_branch_in_pages_without_values(server, ran):
    thread, after = ran
    go_on(server, thread, edit(server, thread, after["joined"], {"amount": 3}))
    pages = [steps_of(server, thread, limit=2)]
    while pages[-1]["earlier"]:
        pages.append(steps_of(server, thread, limit=2, start=pages[-1]["earlier"]))
    assert [(step["nodes"], step["gist"]) for page in pages for step in page["steps"]][::-1] == [
        (["__start__"], "Hi"),
        (["jump"], "log"),
        (["left", "right"], "log"),
        (["joined"], "log"),
        ([], "amount"),
        (["each"], "log"),
        (["small"], "log"),
    ]
    assert steps_of(server, server.thread()) == {"steps": [], "earlier": None}
