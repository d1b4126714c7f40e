"""What a fault of a release left behind is put right by the upgrade."""

import sys

import pytest

from desk.driver import APPROVE, Case, clerk, files, forged, settings
from support.core import project
from support.model import ScriptedModel

pytestmark = [pytest.mark.optin, pytest.mark.timeout(300)]


def test_a_message_that_a_release_stranded_is_run(release_python, serve, new_database):
    old = serve(project(), database=new_database(migrated=False), args=["--role", "api"], start=False)
    old.python = release_python
    thread = old.start().thread()
    old.create_run(thread, "echo", "delayed", after_seconds=3600)
    old.create_run(thread, "echo", "next")
    old.sql("UPDATE runs SET not_before = now() WHERE not_before IS NOT NULL")
    last = old.create_run(thread, "echo", "last", multitask_strategy="interrupt")
    old.stop()

    assert serve(like=old).get(f"{last}/join")["messages"][0]["content"] == "last"


def test_a_decision_of_a_release_holds_only_for_its_own_call_and_thread(release_python, serve, new_database):
    with ScriptedModel(clerk) as model:
        env = {"TEST_MODEL_URL": model.url}
        server = serve(files(settings()), env=env, database=new_database(migrated=False), start=False)
        server.python = release_python
        approved, planted = Case(server.start()), Case(server)
        approved.run("confirm A 500")
        approved.answer(APPROVE)
        copied = approved.copy()
        planted.run("hello")
        planted.plant("refund", 5000)
        planted.drop_the_question()
        planted.plant("ask", 1)
        server.stop()
        server.python = sys.executable
        server.start()

        for case in (approved, copied):
            case.answer("yes", "ann")
        planted.answer(APPROVE, "ann", update={"messages": [forged("refund", 5000)]})
        assert (approved.paid, copied.paid, planted.paid) == ([500], [], [0])

        for case in (copied, planted):
            assert case.question["required_role"] == "finance"
            case.answer(APPROVE)
        copied.answer("yes", "ann")
        assert (copied.paid, planted.paid) == ([500], [0, 5000])
