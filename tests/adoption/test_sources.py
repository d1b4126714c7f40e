"""The kinds of database that `threadkeep adopt` is pointed at, and whose their contents become."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import pytest
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support.adopting import EVERY_GRAPH, SUPPORT, at, contents, new_id, sql
from support.server import until
from threadkeep.cli.entry import main
from threadkeep.cluster import account, programs
from threadkeep.store.spaces import label_of

WITH_AUTH = (
    SUPPORT
    + """auth:
  api_keys:
    - {key: ann-0123456789abcdef0123, user: ann}
    - {key: bob-0123456789abcdef0123, user: bob}
"""
)


def test_the_source_is_never_taken_for_the_projects_own_database(move):
    move.say("1", "hello")
    before, move.target = contents(move.source), make_conninfo(move.source, application_name="other")
    assert "Set THREADKEEP_DATABASE_URL to a new database" in move.adopt(code=1)
    assert contents(move.source) == before


def test_the_sources_password_is_not_printed(move):
    given = make_conninfo(move.source, dbname="missing", password="hunter2-hunter2")
    output = move.adopt(source=given, code=1)
    assert "Can't connect to PostgreSQL" in output and "hunter2" not in output


@pytest.mark.parametrize(
    "source",
    ["postgresql://ann:hunter2/ü#hunter2@db/old", "host=db password=hunter2", "jdbc:x://db?password=hunter2"],
)
@pytest.mark.parametrize("before", [[], ["adopt", "support"], ["adopt", "--dry-run", "old", "--to"]])
def test_a_mistyped_command_doesnt_print_the_password(before, source, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*before, source])
    output = capsys.readouterr().err
    assert "threadkeep: error: " in output and "hunter2" not in output


@pytest.mark.long
def test_an_unset_variable_as_the_source_doesnt_stand_for_the_default_database(move):
    move.say("1", "hello")
    names = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER", "dbname": "PGDATABASE"}
    env = {names[key]: value for key, value in conninfo_to_dict(move.source).items() if key in names}
    move.source = ""
    assert "The source's URL is empty" in move.adopt(code=1, env=env)


@pytest.mark.long
def test_owners_get_their_threads_and_items_once_they_are_named(move, serve):
    move.configure(WITH_AUTH)
    move.say("chat-1", "ask_and_refund 7", user_id="ann")
    move.say("chat-2", "hello")
    with move.store() as store:
        store.put(("memories", "ann"), "tea", {"likes": "tea"})
        store.put(("shared", "faq"), "hours", {"open": 9})
    output = move.adopt(code=3)
    assert "Threads without an owner are only for admins" in output and "Give --store-owner" in output

    output = move.adopt("--owner-key", "user_id", "--store-owner", "memories.{owner}")
    assert "1 updated" in output and "updated" not in move.adopt()
    server = move.serve(serve)
    server.http = server.client(**{"x-api-key": "bob-0123456789abcdef0123"})
    assert server.post("/threads/search") == server.get("/approvals") == []
    assert server.get("/store/items", namespace="shared.faq", key="hours")["value"] == {"open": 9}
    server.http = server.client(**{"x-api-key": "ann-0123456789abcdef0123"})
    thread = new_id(server, "chat-1")
    assert server.resume(thread, "yes").json()["messages"][-1]["content"] == "heard refunded 7 for ann"
    body = {
        "threadId": "chat-1",
        "runId": "r",
        "messages": [{"id": "m", "role": "user", "content": "recall"}],
    }
    assert server.http.post("/ag-ui/support", json=body).status_code == 200
    assert server.messages(thread)[-1]["content"] == "[{'likes': 'tea'}]"
    assert server.sql("SELECT count(*) FROM threads") == [(2,)]


@pytest.mark.long
def test_a_policy_that_is_added_later_asks_for_an_adopted_call_too(move, serve):
    move.say("1", "ask_and_refund 7")
    move.adopt()
    move.configure(
        "graphs:\n  support: {path: ./old_shop.py:support, policies: {'*refund': {approval: true}}}"
    )
    server = move.serve(serve)
    thread, answers = new_id(server, "1"), []
    while waiting := server.get("/approvals", status="pending"):
        assert move.effects == [] and len(answers) < 3
        answers.append({"type": "approve"} if waiting[0]["value"].get("type") == "tool_approval" else "yes")
        assert server.resume(thread, answers[-1]).status_code == 200
    assert {"type": "approve"} in answers and move.effects == ["7"]


@pytest.mark.long
def test_classes_come_back_in_a_private_database_after_their_module_was_renamed(move, serve):
    with move.stock("typed") as graph:
        graph.invoke({}, at("1"))
    (move.folder / "old_shop.py").rename(move.folder / "shop.py")
    move.configure(EVERY_GRAPH.replace("old_shop", "shop"))
    move.target = None
    assert "it doesn't name its graph. Give --graph" in move.adopt(code=3)
    assert "Objects of old_shop.Order come back as plain data" in move.adopt("--graph", "typed")
    assert "1 updated" in move.adopt("--module", "old_shop=shop")
    # Not a fork, in which LangGraph has been imported too early to look for classes in the state's schema.
    server = move.serve(serve, fork=False)
    assert server.wait(new_id(server, "1"), "typed", {})["seen"] == ["Order", "Address"]


@pytest.mark.long
def test_old_tables_in_another_schema_are_read_by_a_role_that_may_only_read(move):
    role = f"reader_{uuid4().hex}"
    move.say("1", "ask_and_refund 7")
    with move.stock("deltas") as graph:
        graph.invoke({"messages": [("user", "hello")]}, at("2", graph_id="deltas"))
    move.configure(EVERY_GRAPH)
    sql(move.source, "ALTER TABLE checkpoint_writes DROP task_path; ALTER SCHEMA public RENAME TO agent")
    sql(move.source, f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA agent TO {role}")
    url = "postgresql://{role}@/{dbname}?host={host}".format(role=role, **conninfo_to_dict(move.source))
    assert "add ?schema=agent to the URL" in move.adopt(source=url, code=1)
    assert "may not read checkpoint_blobs" in move.adopt(source=f"{url}&schema=agent", code=1)
    sql(move.source, f"GRANT SELECT ON ALL TABLES IN SCHEMA agent TO {role}")
    assert "2 the same" in move.adopt("--graph", "support", source=f"{url}&schema=agent")


@pytest.mark.long
def test_a_store_alone_is_adopted_and_other_databases_are_refused(move, new_database):
    assert "neither LangGraph's table" in move.adopt(code=1)
    assert "a database of Threadkeep's" in move.adopt(source=new_database(), code=1)
    with move.store() as store:
        for number in range(450):
            store.put(("notes", "é\"'"), str(number), {"n": number})
    assert 'no agent or graph is called "suport". Did you mean' in move.adopt("--graph", "suport", code=1)
    assert "Store items: 450 copied." in move.adopt()
    assert "Store items: 450 unchanged." in move.adopt()
    move.configure(SUPPORT + "checkpointer: {serde: {allowed_msgpack_modules: true}}")
    assert "an adopted row could run code" in move.adopt(code=1)


@pytest.mark.long
def test_a_standby_serves_as_the_source(move):
    move.say("1", "hello")
    folder, as_postgres = Path(tempfile.mkdtemp()), account.command_prefix()
    [(version,)] = sql(move.source, "SHOW server_version_num")
    binaries = programs.find_or_install(int(version) // 10000, pgvector=False)
    data = folder / "data"
    try:
        backup = [binaries / "pg_basebackup", "-d", move.source, "-D", data, "-c", "fast", "--no-sync"]
        subprocess.run(backup, check=True)
        (data / "standby.signal").touch()
        account.hand_over(folder)
        options = ["-k", folder, "-c", "listen_addresses=", "-c", "fsync=off"]
        with subprocess.Popen(
            [*as_postgres, binaries / "postgres", "-D", data, *options], cwd=folder
        ) as standby:
            try:
                url = make_conninfo(move.source, host=str(folder))
                until(lambda: pq.PGconn.ping(url.encode()) == pq.Ping.OK)
                assert sql(url, "SELECT pg_is_in_recovery()") == [(True,)]
                assert "1 the same" in move.adopt(source=url)
            finally:
                standby.terminate()
    finally:
        shutil.rmtree(folder)


@pytest.mark.long
def test_the_applications_database_url_never_gets_our_tables(move, new_database):
    move.say("1", "hello")
    live, before = move.source, contents(move.source)
    # A restored backup is adopted, while .env still names the database in use.
    move.source, move.target = new_database(migrated=False), live
    move.say("1", "hello")
    assert "Set THREADKEEP_DATABASE_URL" in move.adopt(code=1)
    assert contents(live) == before

    sql(live, "ALTER SCHEMA public RENAME TO agent; CREATE SCHEMA public")
    move.source = make_conninfo(live, options="-csearch_path=agent")
    assert "Set THREADKEEP_DATABASE_URL" in move.adopt(code=1)
    # Our tables would come first on the application's search path, and hide its own.
    hiding = make_conninfo(live, options="-csearch_path=public,agent")
    assert "also the project's own" in move.adopt(code=1, env={"THREADKEEP_DATABASE_URL": hiding})
    assert contents(live) == {}
    assert "1 the same" in move.adopt(env={"THREADKEEP_DATABASE_URL": live})


@pytest.mark.long
def test_nobody_gets_a_thread_or_an_item_that_names_another_owner(move):
    move.configure(WITH_AUTH)
    move.say("anns", "hello", user_id="ann", owner="bob")
    move.say("anns", "approved", user_id="manager")
    move.say("nobodys", "hello")
    with move.store() as store:
        store.put(("memories", "ann"), "anns", {})
        store.put(("notes",), "nobodys", {})
    move.adopt("--owner-key", "user_id", "--store-owner", "memories.{owner}", code=3)
    for rest in ("bpb", "bob"):
        move.adopt("--owner", rest)
        threads = "SELECT metadata->>'adopted_from', owner, metadata->>'owner' FROM threads ORDER BY 1"
        assert sql(move.target, threads) == [("anns", "ann", "ann"), ("nobodys", rest, rest)]
        items = sql(move.target, "SELECT prefix FROM store ORDER BY key")
        assert items == [(f"{label_of('ann')}.memories.ann",), (f"{label_of(rest)}.notes",)]


@pytest.mark.long
def test_what_has_changed_here_and_so_cant_get_its_owner_is_named(move):
    move.say("chat-1", "hello", user_id="ann")
    move.say("3ec1fbc5-0000-4000-8000-000000000001", "hello", user_id="ann")
    with move.store() as store:
        store.put(("memories", "ann"), "tea", {})
    move.adopt()
    sql(move.target, "UPDATE threads SET updated_at = now(), metadata = metadata || '{\"read\": true}'")
    sql(move.target, 'UPDATE store SET updated_at = now(), value = \'{"likes": "tea"}\'')
    assert "2 changed here" in move.adopt()
    move.configure(WITH_AUTH)
    output = move.adopt("--owner-key", "user_id", "--store-owner", "memories.{owner}", code=3)
    assert output.count("it has changed here, so it can't be given another owner") == 3


@pytest.mark.long
def test_a_damaged_thread_or_a_refused_item_doesnt_stop_the_rest(move):
    damage = {
        "no-nodes": "checkpoint = jsonb_set(checkpoint, '{versions_seen}', 'null')",
        "no-versions": "checkpoint = jsonb_set(checkpoint, '{channel_versions}', '[]')",
        "no-object": "checkpoint = '7'",
        "no-metadata": "metadata = '[]'",
    }
    for thread in ("fine", "well", "no-bytes", *damage):
        move.say(thread, "ask_and_refund 7")
    for thread, change in damage.items():
        sql(move.source, f"UPDATE checkpoints SET {change} WHERE thread_id = %s", [thread])
    sql(move.source, "UPDATE checkpoint_blobs SET blob = '\\xc1' WHERE thread_id = 'no-bytes'")
    with move.store() as store:
        for key in ("fine", "refused"):
            store.put(("notes",), key, {})
    sql(move.target, "ALTER TABLE store ADD CHECK (key <> 'refused')")
    output = move.adopt(code=3)
    assert "Threads: 5 skipped, 2 copied." in output and "2 the same." in output
    assert "Skipped store item" in output and sql(move.target, "SELECT key FROM store") == [("fine",)]
    assert "Traceback" not in output


@pytest.mark.long
def test_the_projects_time_to_live_counts_from_the_adoption(move):
    move.configure(SUPPORT + "checkpointer: {ttl: {default_ttl: 60}}")
    move.say("1", "hello")
    sql(move.source, """UPDATE checkpoints SET checkpoint = checkpoint || '{"ts": "2020-01-01T00:00:00Z"}'""")
    move.adopt()
    query = "SELECT ttl_strategy, ttl_minutes, expires_at > now(), extract(year FROM updated_at) FROM threads"
    assert sql(move.target, query) == [("delete", 60, True, 2020)]
