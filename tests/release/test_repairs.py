"""What a fault of a release left behind is put right by the upgrade."""

import pytest

from support.core import project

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
