import base64
import hmac
import json

import pytest
from standardwebhooks import Webhook

from support.core import paused, project, texts
from support.receiver import Receiver
from support.server import run_body, until

SECRET = "sixteen characters or more"


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def server(serve_module, receiver):
    url = receiver.url
    return serve_module(
        project(f"webhooks: {{secret: {SECRET}, approvals: ['{url}/approvals'], allow: ['{url}/mine']}}")
    )


def notices(receiver, thread):
    bodies = [json.loads(request.body) for request in receiver.requests]
    return {body["type"]: body for body in bodies if body["thread_id"] == thread}


def test_approvals_are_told_of_with_a_signature(server, receiver):
    thread, interrupt_id = paused(server)
    server.resume(thread, "yes")
    until(lambda: len(notices(receiver, thread)) == 2)

    told = notices(receiver, thread)
    assert told["approval.requested"]["interrupt_id"] == interrupt_id
    assert told["approval.decided"]["decision"] == "yes"
    for _, headers, body in receiver.requests:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert (
            headers["webhook-signature"]
            == "v1," + base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        )
        # Given as text, it would be taken for base64.
        assert Webhook(SECRET.encode()).verify(body, dict(headers))["type"].startswith("approval.")


def test_a_whsec_secret_verifies_with_the_standard_package_as_it_is(serve):
    secret = "whsec_" + base64.b64encode(bytes(range(200, 232))).decode()
    with Receiver() as receiver:
        server = serve(project(f"webhooks: {{secret: '{secret}', approvals: ['{receiver.url}']}}"))
        thread, _ = paused(server)
        [(_, headers, body)] = until(lambda: receiver.requests)
    assert Webhook(secret).verify(body, dict(headers))["thread_id"] == thread


def test_a_runs_webhook_is_retried_and_follows_no_redirect(server, receiver):
    receiver.statuses["/mine/1"] = [307]
    thread = server.thread()
    server.wait(thread, "echo", "hi", webhook=f"{receiver.url}/mine/1")

    first, second = until(
        lambda: len(sent := [one for one in receiver.requests if one.path == "/mine/1"]) == 2 and sent
    )
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    assert texts(notices(receiver, thread)["run.finished"]["values"]) == ["hi", "re: hi"]
    assert "/redirected" not in [one.path for one in receiver.requests]


@pytest.mark.parametrize(
    "path", ["/approvals", "/mine/../approvals", "/mine/%2e%2e/x", "/mine/..%2Fx", "/miner"]
)
def test_a_destination_that_the_project_does_not_allow_is_refused(server, receiver, path):
    assert (
        server.http.post("/runs", json=run_body("echo", "hi", webhook=receiver.url + path)).status_code == 422
    )


def test_an_approval_that_expires_while_the_server_is_down_is_closed_at_its_return(server, receiver):
    thread, _ = paused(server, question={"type": "tool_approval", "policy": {"expires_after": 1}})
    server.kill()
    server.start()
    until(lambda: "approval.expired" in notices(receiver, thread))
    until(lambda: server.get(f"/threads/{thread}")["status"] == "idle")
