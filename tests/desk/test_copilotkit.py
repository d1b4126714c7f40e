"""CopilotKit's adapter, `@ag-ui/langgraph`, against the desk. It installs from npm."""

import json
import shutil
import subprocess
from pathlib import Path
from uuid import uuid4

import pytest

from desk.driver import APPROVE, Case, as_user
from support.server import clean_env

pytestmark = [pytest.mark.optin, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if shutil.which("npm") is None:
        pytest.skip("npm is not on PATH")
    folder = tmp_path_factory.mktemp("copilotkit")
    shutil.copytree(Path(__file__).with_name("copilotkit"), folder, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--prefer-offline"], cwd=folder, check=True)
    return folder


class Page:
    def __init__(self, process, case):
        self._process, self.case = process, case

    def turn(self, **step):
        if self.case.graph != "desk":
            # By default the adapter fails on a reply that a node wrote itself, on `langgraph dev` too.
            step["forwardedProps"] = {
                "streamMode": ["events", "values", "updates"],
                **step.get("forwardedProps", {}),
            }
        print(json.dumps(step), file=self._process.stdin, flush=True)
        shown = json.loads(self._process.stdout.readline())
        self.events, self.interrupts = shown["events"], shown["interrupts"]
        self.texts = [message["content"] for message in shown["messages"] if message.get("content")]
        assert self.events[-1]["type"] == "RUN_FINISHED", self.events[-1]

    def answer(self, *payloads):
        """One for each open interrupt. None dismisses it."""
        given = [
            {"status": "resolved", "payload": one} if one else {"status": "cancelled"} for one in payloads
        ]
        entries = [
            {"interruptId": one["id"], **entry} for one, entry in zip(self.interrupts, given, strict=True)
        ]
        self.turn(resume=entries)

    @property
    def asked(self):
        return [one["metadata"]["langgraph"]["raw"] for one in self.interrupts]


@pytest.fixture
def page(server, installed, graph):
    case = Case(server, graph, "fay", str(uuid4()))
    command = ["node", "page.js", server.url, as_user("fay")["x-api-key"], graph, case.id]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=installed, env=clean_env(), **pipes) as process:
        yield Page(process, case)
        process.kill()


def test_a_chat_streams_and_goes_on(page):
    page.turn(say="hello")
    assert "".join(one["delta"] for one in page.events if one["type"] == "TEXT_MESSAGE_CONTENT") == "Done."
    page.turn(say="refund A 5")
    assert page.texts == ["hello", "Done.", "refund A 5", "paid 5.0 for A", "Done."]


@pytest.mark.parametrize("graph", ["reviewed", "nested"])
@pytest.mark.parametrize("older", [False, True], ids=["resume", "forwardedProps"])
def test_a_graphs_own_interrupt_is_answered(page, older):
    page.turn(say="hello")
    assert [one["question"] for one in page.asked] == ["Pay?"]
    if older:
        page.turn(forwardedProps={"command": {"resume": "yes"}})
    else:
        page.answer("yes")
    assert (page.texts, page.asked) == (["hello", "review: yes", "paid 1 for reviewed"], [])


@pytest.mark.parametrize("graph", ["desk", "node"])
def test_a_tool_approval_is_approved_and_then_one_is_dismissed(page):
    page.turn(say="refund A 500")
    assert [(one["type"], one["args"]["amount"]) for one in page.asked] == [("tool_approval", 500)]
    page.answer(APPROVE)
    assert page.texts[-2:] == ["paid 500.0 for A", "Done."]
    page.turn(say="refund B 600")
    page.answer(None)
    assert (page.texts[-2][:8], page.case.paid) == ("Rejected", [500])


@pytest.mark.parametrize("graph", ["desk", "node"])
def test_several_approvals_are_answered_together(page):
    page.turn(say="refund A 500, refund B 600")
    page.answer(*[APPROVE if one["args"]["order"] == "B" else None for one in page.asked])
    assert (page.case.paid, page.asked, page.texts[-1]) == ([600], [], "Done.")


def test_an_approval_that_was_decided_elsewhere_is_not_asked_again(page):
    page.turn(say="refund A 500, refund B 600")
    page.case.answer(APPROVE, "gus", page.case.questions[0])
    left = page.case.question
    page.turn(forwardedProps={"command": {"resume": {left["interrupt_id"]: APPROVE}}})
    assert (sorted(page.case.paid), page.asked) == ([500, 600], [])


def test_regenerating_asks_before_it_pays_again(page):
    page.turn(say="hello")
    page.turn(say="refund A 5")
    page.turn(keep=3)
    assert (page.case.paid, page.texts[:3]) == ([5], ["hello", "Done.", "refund A 5"])
    assert [reason["type"] for reason in page.asked[0]["reasons"]] == ["repeat"]
