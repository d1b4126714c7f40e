import email
import email.policy
import json
import re
import socketserver
import subprocess
import sys
import threading

import pytest
import requests

from support.core import project
from support.receiver import Receiver
from support.server import clean_env, until
from threadkeep.approvals.notice_text import inert
from threadkeep.settings.access import NoticeTarget
from threadkeep.webhooks import destinations

ASKS = """
from langgraph.graph import StateGraph
from langgraph.types import interrupt

builder = StateGraph(dict).add_node("ask", lambda state: {"said": interrupt(dict(state))})
graph = builder.set_entry_point("ask").compile()
listing = StateGraph(dict).add_node("ask", lambda state: interrupt([dict(state)])).set_entry_point("ask")
"""
HOSTILE = (
    "<!channel> @all <@U1> <at>bo</at> *bold* _it_ `x` [pay](https://evil.example/a) <a href=//evil.example>"
    "\nReview it: www.evil.example \u202e 10.0.0.1 ~~no~~ #general &lt;"
)
ACTIVE = re.compile(r"[<>@*`\[\]~#&\n\u202e]|\b_|://|[a-z]\.[a-z]|\d\.\d+\.\d")


class _Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                raw = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(raw, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


@pytest.fixture(scope="module")
def mailbox():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Mailbox) as server:
        server.mails, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def receiver():
    with Receiver("ok") as receiver:
        yield receiver


def files(*targets):
    text = (
        f"  asks: ./asks.py:graph\n  lists: ./asks.py:listing\napprovals: {json.dumps({'notify': targets})}\n"
    )
    return {**project(text), "asks.py": ASKS}


@pytest.fixture(scope="module")
def server(serve_module, receiver, mailbox):
    host = receiver.url.removeprefix("http://")
    mail = f"mailto://127.0.0.1:{mailbox.server_address[1]}?from=bot@example.com&to=desk@example.com"
    given = files(
        {"url": f"json://{host}/finance/s3cr3t-path", "role": "finance", "remind_before": "10m"},
        {"url": f"json://{host}/plain", "role": "approver"},
        {"url": f"mmost://{host}/token", "role": "chat"},
        {"url": mail, "role": "chat"},
    )
    return serve_module(given, env={"THREADKEEP_PUBLIC_URL": "https://desk.example/agents/"})


def ask(server, args, **policy):
    thread = server.thread()
    question = {"type": "tool_approval", "name": "refund", "args": args, "policy": policy}
    assert "__interrupt__" in server.wait(thread, "asks", question)
    [approval] = server.get(f"/approvals?thread_id={thread}")
    return thread, f"https://desk.example/agents/console#/approvals/{approval['approval_id']}"


def sent(receiver, link):
    bodies = [(one.path, json.loads(one.body)) for one in receiver.requests]
    return [(path, body) for path, body in bodies if body.get("message", "").endswith(link)]


@pytest.mark.optin
def test_an_approval_goes_to_its_role_with_a_link_and_a_reminder_unless_it_is_decided(server, receiver):
    receiver.statuses["/plain"] = [500]
    _, unnamed = ask(server, {})
    decided, early = ask(server, {}, role="finance", expires_after=3600)
    until(lambda: sent(receiver, early))
    server.resume(decided, {"type": "approve"})
    args = {"order_id": "A-17", "amount": 250.5, "api_key": "hush-hush"}
    _, link = ask(server, args, role="finance", expires_after=3600)
    until(lambda: sent(receiver, link))
    reminders = "procrastinate_jobs WHERE scheduled_at - now() BETWEEN '45 min' AND '50 min'"
    server.sql(f"UPDATE procrastinate_jobs SET scheduled_at = now() WHERE id IN (SELECT id FROM {reminders})")
    until(lambda: not server.sql("SELECT id FROM procrastinate_jobs"))

    (path, first), (_, reminder) = sent(receiver, link)
    assert path == "/finance/s3cr3t-path"
    assert first["title"] == "Approval needed: Someone asks to run refund"
    assert first["message"].splitlines()[:4] == [
        "In asks, Someone asks to run refund.",
        "• order_id: A-17",
        "• amount: 250.5",
        "Deciding needs the role finance.",
    ]
    assert reminder["title"].startswith("Still waiting: ")
    assert len(sent(receiver, early)) == 1
    assert [path for path, _ in sent(receiver, unnamed)] == ["/plain", "/plain"]
    assert "notice failed" in server.log and "s3cr3t" not in server.log


@pytest.mark.optin
def test_a_secret_stays_out_of_a_question_that_is_a_list(server, receiver):
    server.wait(server.thread(), "lists", {"action": "sign_in", "args": {"password": "hush-hush"}})
    [notice] = until(lambda: [one.body for one in receiver.requests if b"sign_in" in one.body])
    assert b"hush" not in notice


@pytest.mark.optin
def test_langchains_batch_is_told_by_its_calls_as_its_description_repeats_their_secrets(server, receiver):
    calls = [
        {"name": "unlock", "args": {"password": "hush"}, "description": "Args: {'password': 'hush'}"},
        {"name": "pay", "args": {"amount": 5}},
    ]
    reviews = [{"action_name": one["name"], "allowed_decisions": ["approve"]} for one in calls]
    server.wait(server.thread(), "asks", {"action_requests": calls, "review_configs": reviews})
    [notice] = until(lambda: [one.body for one in receiver.requests if b"unlock" in one.body])
    assert b"hush" not in notice
    assert json.loads(notice)["message"].splitlines()[:2] == [
        "In asks, Someone asks to run unlock, pay.",
        "• amount (call 2): 5",
    ]


@pytest.mark.optin
def test_in_chat_and_mail_a_users_words_stay_text_and_our_link_stays_whole(server, receiver, mailbox):
    _, link = ask(server, {HOSTILE: HOSTILE[50:]}, role="chat")
    [mail] = until(lambda: mailbox.mails)
    [post] = until(lambda: [one for one in receiver.requests if one.path == "/hooks/token"])

    for text in (json.loads(post.body)["text"], mail.get_body(["plain"]).get_content()):
        [theirs] = [line for line in text.splitlines() if "channel" in line]
        assert not ACTIVE.search(theirs.strip())
        assert link in text and "evil.example" not in text
    assert mail["subject"] == "Approval needed: Someone asks to run refund"


@pytest.mark.optin
@pytest.mark.parametrize(
    "url", ["https://hooks.slack.com/services/T1/B1/abc", "workflows://127.0.0.1/abc/def"]
)
async def test_slack_and_teams_get_a_link_that_works(receiver, monkeypatch, url):
    request, link = requests.Session.request, "https://desk-1.example/my_agents/console#/approvals/7"

    def to_the_receiver(session, method, url, **more):
        return request(session, method, f"{receiver.url}/hosted", **{**more, "params": None})

    # Every way of sending ends here, so nothing leaves this machine.
    monkeypatch.setattr(requests.Session, "request", to_the_receiver)
    assert await destinations.send(NoticeTarget(url=url), "Approval needed", ["• order_id: A-17"], link)
    body = [one.body.decode() for one in receiver.requests if one.path == "/hosted"][-1]
    assert f"[Review it]({link})" in body or f"Review it: {link}" in body
    assert "order_id: A-17" in body


@pytest.mark.optin
def test_check_sends_a_trial_notice_only_when_asked_and_shows_no_url(receiver, tmp_path):
    def check(urls, *flags):
        notify = json.dumps([{"url": url} for url in urls])
        (tmp_path / "asks.py").write_text(ASKS)
        (tmp_path / "threadkeep.yaml").write_text(
            f"graphs:\n  asks: ./asks.py:graph\napprovals:\n  notify: {notify}"
        )
        command = [sys.executable, "-P", "-m", "threadkeep", "check", *flags]
        done = subprocess.run(command, cwd=tmp_path, env=clean_env(), capture_output=True, text=True)
        assert "s3cr3t" not in done.stdout + done.stderr
        return done.returncode, done.stdout

    def trials():
        return [one.path for one in receiver.requests if b"a trial notice" in one.body]

    good, refusing = (f"json://{receiver.url.removeprefix('http://')}/s3cr3t/{name}" for name in "ab")
    status, said = check([good, "slak://s3cr3t"])
    assert status == 1 and "not a URL that Apprise can send to" in said and not trials()
    assert "THREADKEEP_PUBLIC_URL is not" in said

    receiver.statuses["/s3cr3t/b"] = [403]
    status, said = check([good, refusing], "--notify")
    assert status == 1 and trials() == ["/s3cr3t/a", "/s3cr3t/b"]
    assert "notify[0] took a trial notice" in said and "didn't take a trial notice" in said


@pytest.mark.parametrize(
    "text", [HOSTILE, HOSTILE[100:], "a\u3002com", "1.2.3.4/x", "x_ _y_", ["<b>"], "\0\ud800"]
)
def test_nothing_active_is_left_in_a_users_words(text):
    assert not ACTIVE.search(inert(text, 500)) and inert(text).isprintable()


@pytest.mark.parametrize("text", ["12.50", "order_id", "At 10:30, she paid 1,200.5. Why?", "José 见"])
def test_ordinary_words_are_left_as_they_are(text):
    assert inert(text) == text
