"""A project's `langgraph_sdk.Auth`, beside JWKS, a rate limit and stricter approvals."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from support.core import project
from support.receiver import Receiver
from support.server import run_body

HANDLERS = """
    from langgraph_sdk import Auth

    auth = Auth()

    @auth.authenticate
    async def authenticate(authorization):
        if not authorization or ":" not in authorization:
            raise Auth.exceptions.HTTPException(401, "Who are you?")
        name, team = authorization.split(":")
        return {"identity": int(name) if name.isdigit() else name, "team": team, "token": "hush-" + name}

    @auth.on.threads
    async def by_team(ctx, value):
        team = ctx.user.get("team", "guests")
        value.setdefault("metadata", {})["teams"] = [team]
        return {"teams": {"$contains": team}}

    @auth.on.threads.create_run
    async def by_assistant(ctx, value):
        named = ("thread_id", "run_id", "kwargs", "multitask_strategy", "if_not_exists", "after_seconds")
        assert None not in [value[name] for name in named]
        assert value["kwargs"]["stream_mode"] and ctx.user.identity != "spy", value["assistant_id"]
        value["metadata"]["asked_of"] = str(value["assistant_id"])
        return await by_team(ctx, value)

    @auth.on.threads.search
    async def by_status(ctx, value):
        assert value["status"] != "error" and value["limit"] != 13
        return await by_team(ctx, value)

    @auth.on.assistants.update
    async def stamped(ctx, value):
        value["metadata"]["edited_by"] = ctx.user.identity
        assert value["name"] != "taken" and value["version"] != 13

    @auth.on.threads.delete
    async def never(ctx, value):
        return False
"""
KEY = ec.generate_private_key(ec.SECP256R1())


@pytest.fixture(scope="module")
def server(serve_module):
    public = {**jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True), "kid": "one", "use": "sig"}
    with Receiver(body=json.dumps({"keys": [public]})) as keys:
        settings = (
            f"auth:\n  path: ./auth.py:auth\n  jwt: {{jwks_url: '{keys.url}/jwks'}}\n"
            "  limits: {requests_per_minute: 20, spend: {usd: 5, within: 1d}}\n"
            "approvals: {require_interrupt_id: true, expires_after: 1h}\n"
        )
        yield serve_module({**project(settings), "auth.py": HANDLERS})


def test_the_projects_handlers_and_filters_decide(server):
    ann, mate, rival = (server.client(authorization=who) for who in ("ann:red", "max:red", "bob:blue"))
    thread = ann.post("/threads").json()["thread_id"]
    ann.post(f"/threads/{thread}/runs/wait", json=run_body("echo", "hi"))

    assert server.http.get(f"/threads/{thread}").json()["message"] == "Who are you?"
    assert [one["thread_id"] for one in mate.post("/threads/search").json()] == [thread]
    assert (
        mate.post(f"/threads/{thread}/runs/wait", json=run_body("mirror", {"log": []})).json()["log"][0][
            "user"
        ]
        == "max"
    )
    assert (rival.post("/threads/search").json(), rival.get(f"/threads/{thread}").status_code) == ([], 404)
    assert ann.delete(f"/threads/{thread}").status_code == 403
    for table in ("runs", "checkpoints", "threads"):
        assert server.sql(f"SELECT 1 FROM {table} t WHERE t::text LIKE '%hush-%'") == []


def test_a_user_whose_identity_is_a_number_is_the_same_user_in_their_runs(server):
    numbered = server.client(authorization="42:violet")
    thread = numbered.post("/threads").json()["thread_id"]
    values = numbered.post(f"/threads/{thread}/runs/wait", json=run_body("mirror", {"log": []})).json()

    assert values.get("__error__") is None
    assert values["log"][0]["user"] == "42"


def test_a_token_is_checked_against_the_published_keys(server):
    def status(key):
        token = jwt.encode({"sub": "jo", "exp": time.time() + 600}, key, "ES256", headers={"kid": "one"})
        return server.http.post("/threads", headers={"Authorization": f"Bearer {token}"}).status_code

    assert (status(KEY), status(ec.generate_private_key(ec.SECP256R1()))) == (200, 401)


def test_answers_must_name_their_interrupt_and_expire_by_default(server):
    ida = server.client(authorization="ida:green")
    thread = ida.post("/threads").json()["thread_id"]
    ida.post(f"/threads/{thread}/runs/wait", json=run_body("asker", {"log": []}))
    [approval] = ida.get("/approvals").json()

    assert approval["expires_at"] > approval["created_at"]
    assert ida.post(f"/threads/{thread}/resume", json={"resume": 1}).status_code == 422
    assert (
        ida.post(f"/threads/{thread}/resume", json={"resume": {approval["interrupt_id"]: 1}}).status_code
        == 200
    )


def test_a_user_past_the_request_rate_gets_429_and_others_do_not(server):
    hasty = server.client(authorization="hasty:grey")
    replies = [hasty.get("/approvals") for _ in range(40)]
    assert {reply.status_code for reply in replies[:20]} == {200}
    assert {1 <= int(reply.headers["retry-after"]) <= 3 for reply in replies if reply.status_code == 429} == {
        True
    }
    assert server.client(authorization="calm:grey").get("/approvals").status_code == 200


def test_a_handler_is_told_of_an_answer_what_it_is_told_of_a_run(server):
    eve = server.client(authorization="eve:white")
    thread = eve.post("/threads").json()["thread_id"]
    [asked] = eve.post(f"/threads/{thread}/runs/wait", json=run_body("asker", {})).json()["__interrupt__"]
    # The handler must hear of the assistant that will run, whatever the owner writes here.
    eve.patch(f"/threads/{thread}", json={"metadata": {"assistant_id": "another"}})

    answer = {"interrupt_id": asked["id"], "resume": "yes"}
    spy = server.client(authorization="spy:grey")
    assert spy.post(f"/threads/{thread}/resume", json=answer).status_code == 404
    assert eve.post(f"/threads/{thread}/resume", json=answer).json() == {"log": [{"answer": "yes"}]}
    assert eve.post(f"/threads/{thread}/resume", json=answer).status_code == 409
    runs = eve.get(f"/threads/{thread}/runs").json()
    assert [run["metadata"]["asked_of"] for run in runs] == [runs[0]["assistant_id"]] * 2
    unused = eve.post("/threads").json()["thread_id"]
    assert eve.post(f"/threads/{unused}/resume", json=answer).status_code == 409


def test_a_handler_can_read_each_field_of_its_action_on_every_route(server):
    una = server.client(authorization="una:black")
    path = f"/assistants/{una.post('/assistants', json={'graph_id': 'echo'}).json()['assistant_id']}"
    replies = [
        una.patch(path, json={"name": "new"}),
        una.post(f"{path}/latest", json={"version": 1}),
        una.get("/approvals"),
        una.post("/threads/count"),
        una.delete(f"{path}?delete_threads=true"),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 204]
