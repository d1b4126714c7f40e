import time
import uuid

import jwt
import pytest

from support.core import open_gate, project
from support.model import ScriptedModel
from support.server import run_body

SECRET = "a secret that is long enough for HS256"
USERS = {
    "ann": [],
    "bob": [],
    "ada": ["approver"],
    "fay": ["approver", "finance"],
    "root": ["admin"],
    "hasty": [],
}
KEYS = "".join(f"    - {{key: {name}-key, user: {name}, roles: {roles}}}\n" for name, roles in USERS.items())
AUTH = (
    f"auth:\n  jwt: {{secret: {SECRET}, audience: agents}}\n  limits: {{active_runs: 3}}\n  api_keys:\n{KEYS}"
)
LOCKED = "  locked: {path: ./graphs.py:asker, steerable: false}\n"
OPEN_ROUTES = {"/ok", "/ready"}


@pytest.fixture(scope="module")
def server(serve_module):
    with ScriptedModel() as model:
        agent = f"{{model: {{name: m, base_url: '{model.url}'}}, prompt: The launch code is 7.}}"
        yield serve_module(project(f"{LOCKED}agents:\n  coy: {agent}\n{AUTH}"))


def as_user(server, name):
    return server.client(**{"x-api-key": f"{name}-key"})


def ask(http, graph="asker", question="go on?"):
    thread = http.post("/threads").json()["thread_id"]
    assert (
        "__interrupt__"
        in http.post(f"/threads/{thread}/runs/wait", json=run_body(graph, {"question": question})).json()
    )
    return thread


def token(secret=SECRET, algorithm="HS256", **claims):
    return jwt.encode({"sub": "jo", "aud": "agents", "exp": time.time() + 600, **claims}, secret, algorithm)


def test_keys_and_tokens_sign_in_and_nothing_else_does(server):
    def status(**headers):
        return server.http.post(
            "/threads", headers={name.replace("_", "-"): value for name, value in headers.items()}
        ).status_code

    assert status(x_api_key="ann-key") == status(authorization="Bearer ann-key") == 200
    assert status(authorization=f"Bearer {token()}") == 200
    bad_tokens = [
        token(exp=1),
        token(aud="other"),
        token(secret=SECRET[::-1]),
        token(None, "none"),
        token(sub=""),
    ]
    assert {status(authorization=f"Bearer {one}") for one in bad_tokens} == {401}
    assert status() == status(x_api_key="ann-kez") == 401
    admin = {"Authorization": f"Bearer {token(roles=['admin'])}"}
    assert server.http.get("/mcp-servers", headers=admin).status_code == 200
    assert as_user(server, "ann").get("/mcp-servers").status_code == 403


def every_route(server, ids, body):
    for template, methods in server.get("/openapi.json")["paths"].items():
        for method in methods:
            if template not in OPEN_ROUTES:
                yield template, method.upper(), template.format_map(ids), body if method != "get" else None


class Ids(dict):
    def __missing__(self, key):
        return "1"


def test_no_route_serves_a_stranger_or_another_users_data(server):
    ann, bob, private = as_user(server, "ann"), as_user(server, "bob"), f"private-{uuid.uuid4()}"
    thread = ask(ann, question=private)
    ann.patch(f"/threads/{thread}", json={"metadata": {"note": private}})
    [run] = ann.get(f"/threads/{thread}/runs").json()
    made = {
        "assistant_id": ann.post("/assistants", json={"graph_id": "echo", "metadata": {"note": private}}),
        "cron_id": ann.post(
            f"/threads/{thread}/runs/crons",
            json={"assistant_id": "echo", "schedule": "0 0 1 1 *", "input": {"note": private}},
        ),
    }
    assert ann.put(
        "/store/items", json={"namespace": ["notes"], "key": "k", "value": {"note": private}}
    ).is_success
    ids = Ids(
        thread_id=thread,
        run_id=run["run_id"],
        approval_id=ann.get("/approvals", params={"thread_id": thread}).json()[0]["approval_id"],
        checkpoint_id=ann.get(f"/threads/{thread}/state").json()["checkpoint_id"],
        **{name: reply.json()[name] for name, reply in made.items()},
    )
    # One body that every route finds well-formed, and that names Ann's things wherever a route looks.
    body = {
        "assistant_id": "asker",
        "graph_id": "asker",
        "thread_id": thread,
        "thread_ids": [thread],
        "run_ids": [run["run_id"]],
        "if_exists": "do_nothing",
        "if_not_exists": "create",
        "resume": 1,
        "checkpoint": {},
        "values": {},
        "schedule": "0 0 1 1 *",
        "version": 1,
        "channels": ["values"],
        "namespace": ["notes"],
        "namespace_prefix": ["notes"],
        "key": "k",
        "value": {},
        "id": 1,
        "method": "run.start",
        "params": {"assistant_id": "asker", "input": {}},
    }

    def anns_things():
        paths = [
            f"/threads/{thread}",
            f"/threads/{thread}/runs",
            "/approvals",
            f"/assistants/{ids['assistant_id']}",
            "/store/items?namespace=notes&key=k",
        ]
        return [ann.get(path).json() for path in paths] + [ann.post("/runs/crons/search").json()]

    before = anns_things()
    routes = list(every_route(server, ids, body))
    assert len(routes) > 40
    for template, method, path, sent in routes:
        query = {"namespace": "notes", "key": "k", "thread_id": thread}
        assert server.http.request(method, path, json=sent, params=query).status_code == 401, template
        reply = bob.request(method, path, json=sent, params=query)
        assert private not in reply.text, template
        assert reply.status_code < 500, template
        if "_id}" in template and not template.endswith("/commands"):
            assert reply.status_code == (403 if template.endswith("/export") else 404), (
                method,
                template,
                reply.text,
            )
    assert anns_things() == before
    assert all(private in str(one) for one in before)


def test_an_approver_sees_the_thread_only_while_deciding_and_cannot_write_to_it(server):
    ann, ada, bob = (as_user(server, name) for name in ("ann", "ada", "bob"))
    thread = ask(ann, "mirror")
    path = f"/threads/{thread}"

    assert [one["requested_by"] for one in ada.get("/approvals", params={"thread_id": thread}).json()] == [
        "ann"
    ]
    assert ada.get(f"{path}/state").status_code == 200
    assert ada.post(f"{path}/runs", json=run_body("echo", "hi")).status_code == 404
    assert ada.post(f"{path}/state", json={"values": {}}).status_code == ada.delete(path).status_code == 404
    assert ada.post(f"{path}/resume", json={"resume": 1, "update": {"log": ["x"]}}).status_code == 422
    assert bob.post(f"{path}/resume", json={"resume": 1}).status_code == 404

    answer = run_body("mirror", command={"resume": 1}, context={"tone": "forged"})
    [seen] = ada.post(f"{path}/runs/wait", json=answer).json()["log"]
    assert (seen["user"], seen["user_id"], seen["tone"]) == ("ann", "ann", "plain")
    assert ada.get(path).status_code == 404
    for late in (ann, as_user(server, "fay")):
        refused = late.post(f"{path}/resume", json={"resume": 2})
        assert (refused.status_code, refused.json()["decided_by"]) == (409, "ada")
    assert as_user(server, "root").get(path).status_code == 200


def test_a_policy_can_require_a_role_or_someone_other_than_the_requester(server):
    def answer(name, thread):
        return as_user(server, name).post(f"/threads/{thread}/resume", json={"resume": 1}).status_code

    thread = ask(as_user(server, "ann"), question={"policy": {"role": "finance"}})
    assert [answer(name, thread) for name in ("ann", "root", "ada", "fay")] == [403, 403, 404, 200]
    thread = ask(as_user(server, "ada"), question={"policy": {"not_requester": True}})
    assert [answer(name, thread) for name in ("ada", "fay")] == [403, 200]


def steering_statuses(http, thread, graph):
    earlier = http.get(f"/threads/{thread}/state").json()["parent_checkpoint_id"]
    tries = [
        ("runs", run_body(graph, command={"goto": "ask"})),
        ("runs", run_body(graph, checkpoint_id=earlier)),
        ("state", {"values": {"log": ["forged"]}, "as_node": "ask"}),
    ]
    return [http.post(f"/threads/{thread}/{route}", json=body).status_code for route, body in tries]


def test_an_owner_cannot_steer_round_someone_elses_decision_or_a_locked_graph(server):
    ann = as_user(server, "ann")
    assert steering_statuses(ann, ask(ann, question={"policy": {"role": "finance"}}), "asker") == [403] * 3

    thread = ask(ann, "locked")
    assert steering_statuses(ann, thread, "locked") == [403] * 3
    assert ann.post(f"/threads/{thread}/resume", json={"resume": 1}).status_code == 200
    assert steering_statuses(ann, thread, "locked") == [403] * 3
    assert ann.post(f"/threads/{thread}/runs", json=run_body("steps", {"log": []})).status_code == 403
    assert ann.post(f"/threads/{ask(ann)}/runs", json=run_body("locked")).status_code == 403
    edit = {"values": {"log": ["mended"]}, "as_node": "ask"}
    assert as_user(server, "root").post(f"/threads/{thread}/state", json=edit).status_code == 200


def test_only_an_admin_copies_a_thread_of_a_locked_graph(server):
    ann = as_user(server, "ann")
    thread = ask(ann, "locked")
    assert ann.post(f"/threads/{thread}/copy").status_code == 403
    assert as_user(server, "root").post(f"/threads/{thread}/copy").status_code == 200


def test_supersteps_cannot_send_to_a_node_of_another_graph(server):
    def status(graph):
        update = {"values": None, "as_node": "__start__", "command": {"goto": {"node": "ask", "input": {}}}}
        body = {"metadata": {"graph_id": graph}, "supersteps": [{"updates": [update]}]}
        return as_user(server, "ann").post("/threads", json=body).status_code

    assert [status(graph) for graph in ("asker", "locked", "mirror")] == [200, 403, 422]


def test_with_auth_on_an_agents_prompt_stays_out_of_its_replies(server):
    reply = as_user(server, "ann").post("/runs/wait", json=run_body("coy", "hi"))
    assert reply.json()["messages"][-1]["content"] == "You said: hi"
    assert "launch code" not in reply.text


def test_a_caller_cannot_pose_as_another_user(server):
    forged = {"langgraph_auth_user": {"identity": "root"}, "langgraph_auth_user_id": "root"}
    body = run_body("mirror", {"log": []}, config={"configurable": forged, **forged}, context=forged)
    [seen] = as_user(server, "bob").post("/runs/wait", json=body).json()["log"]
    assert (seen["user"], seen["user_id"]) == ("bob", "bob")


def test_a_user_with_too_many_active_runs_gets_429(server):
    hasty = as_user(server, "hasty")
    replies = [hasty.post("/runs", json=run_body("echo", "wait")) for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert replies[-1].headers["retry-after"] == "1"
    assert as_user(server, "ann").post("/runs/wait", json=run_body("echo", "hi")).status_code == 200
    for reply in replies[:3]:
        open_gate(server, reply.json()["thread_id"], "think")
