"""Sources that take a download: Aegra itself, an encrypted saver, and a store with vectors."""

import os
import re
import subprocess
from contextlib import contextmanager
from datetime import datetime

import httpx
import pytest
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph_sdk import get_sync_client
from psycopg.conninfo import conninfo_to_dict

from support.adopting import SUPPORT, Move, at, contents, new_id, sql
from support.downloads import pip
from support.server import clean_env, until
from threadkeep.cluster.private import private_cluster

pytestmark = [pytest.mark.optin, pytest.mark.timeout(900)]

AUTH = """
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def by_name(headers):
    name = headers.get("x-user") or headers.get(b"x-user")
    return {"identity": name.decode() if isinstance(name, bytes) else name, "is_authenticated": True}
"""
GRAPHS = '"graphs": {"support": "./old_shop.py:support", "typed": "./old_shop.py:typed"}'


@pytest.fixture(scope="module")
def aegra_python(tmp_path_factory):
    """AEGRA_PYTHON names an interpreter that has it already."""
    if not (python := os.environ.get("AEGRA_PYTHON")):
        folder = tmp_path_factory.mktemp("aegra")
        subprocess.run(["python3.12", "-m", "venv", folder], check=True)
        python = folder / "bin" / "python"
        subprocess.run(
            [python, "-m", "pip", "-q", "install", "aegra-api==0.11.*", "setuptools<81"], check=True
        )
    return python


@contextmanager
def aegra(python, move, *, with_auth):
    """Yields its URL. The same file is then Threadkeep's project."""
    config = "{" + GRAPHS + (', "auth": {"path": "./auth.py:auth"}' if with_auth else "") + "}"
    (move.folder / "auth.py").write_text(AUTH)
    (move.folder / "aegra.json").write_text(config)
    move.configure(config)
    env = {
        "DATABASE_URL": "postgresql://{user}@/{dbname}?host={host}".format(**conninfo_to_dict(move.source)),
        "AUTH_TYPE": "custom" if with_auth else "noop",
        "OTEL_TARGETS": "",
        "LANGSMITH_TRACING": "false",
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
    }
    command = [python, "-m", "uvicorn", "aegra_api.main:app", "--host", "127.0.0.1", "--port", "0"]
    log = move.folder / "aegra.log"
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, cwd=move.folder, env=clean_env() | env, stdout=file, stderr=file
        ) as process,
    ):

        def url():
            assert process.poll() is None, log.read_text()[-3000:]
            return re.search(r"running on (http://127.0.0.1:\d+)", log.read_text())

        try:
            yield until(url, timeout=300)[1]
        finally:
            process.terminate()


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def test_aegras_threads_owners_assistants_and_store_come_over(aegra_python, move, serve):
    with aegra(aegra_python, move, with_auth=True) as url:
        ann, bob = (get_sync_client(url=url, headers={"x-user": name}) for name in ("ann", "bob"))
        made = ann.assistants.create("support", name="desk", config={"configurable": {"user_id": "v1"}})
        assistant = made["assistant_id"]
        ann.assistants.update(assistant, graph_id="support", config={"configurable": {"user_id": "v2"}})
        waiting = ann.threads.create(metadata={"topic": "refunds"})["thread_id"]
        ann.runs.wait(waiting, assistant, input=saying("hello"))
        ann.runs.wait(waiting, assistant, input=saying("ask_and_refund 7"))
        empty = ann.threads.create(ttl=600)["thread_id"]
        bob.threads.create(thread_id="chat-1")
        bob.runs.wait("chat-1", "typed", input={"seen": []})
        ann.store.put_item(["memories"], "tea", {"likes": "tea"})
        bob.store.put_item(["memories"], "tea", {"likes": "coffee"})
        bob.store.put_item([], "bare", {})
        bob.crons.create("support", schedule="0 0 1 1 *", input=saying("hello"), enabled=False)
        old, history = ann.threads.get(waiting), ann.threads.get_history(waiting, limit=100)
    before = contents(move.source)
    output = move.adopt()
    assert "Threads: 3 copied." in output and "3 the same" in output and "crons don't come over" in output
    assert "Threads: 3 unchanged." in move.adopt() and contents(move.source) == before

    server = move.serve(serve, fork=False)
    ann, bob = (get_sync_client(url=server.url, headers={"x-user": name}) for name in ("ann", "bob"))
    assert {one["thread_id"] for one in ann.threads.search()} == {waiting, empty}
    new = ann.threads.get(waiting)
    assert new["status"] == "interrupted" and old["metadata"].items() <= new["metadata"].items()
    assert datetime.fromisoformat(new["created_at"]) == datetime.fromisoformat(old["created_at"])
    assert [(one["values"], one["next"]) for one in ann.threads.get_history(waiting, limit=100)] == [
        (one["values"], one["next"]) for one in history
    ]
    assert server.sql("SELECT ttl_minutes FROM threads WHERE thread_id = %s", [empty]) == [(600,)]
    values = ann.runs.wait(waiting, assistant, command={"resume": "yes"})
    assert values["messages"][-1]["content"] == "heard refunded 7 for v2" and move.effects == ["7"]
    assert [one["version"] for one in ann.assistants.get_versions(assistant)] == [2, 1]
    with pytest.raises(httpx.HTTPStatusError, match="not found"):
        bob.assistants.get(assistant)
    [typed] = bob.threads.search(metadata={"adopted_from": "chat-1"})
    assert bob.runs.wait(typed["thread_id"], "typed", input={})["seen"] == ["Order", "Address"]
    likes = [one.store.get_item(["memories"], "tea")["value"]["likes"] for one in (ann, bob)]
    assert likes == ["tea", "coffee"] and bob.store.get_item(["users", "bob"], "bare")

    ann.assistants.update(assistant, name="renamed here")
    assert "Assistants: 1 changed here." in move.adopt()
    sql(move.source, "UPDATE assistant SET name = 'renamed there' WHERE assistant_id = %s", [assistant])
    assert "changed both here and at the source" in move.adopt(code=3)
    assert ann.assistants.get(assistant)["name"] == "renamed here"


def test_an_aegra_without_auth_comes_over_while_it_runs(aegra_python, move, serve):
    with aegra(aegra_python, move, with_auth=False) as url, get_sync_client(url=url) as client:
        assistant = client.assistants.create("support", name="desk", assistant_id="desk")["assistant_id"]
        thread = client.threads.create()["thread_id"]
        client.runs.wait(thread, assistant, input=saying("hello"))
        client.store.put_item(["memories"], "tea", {"likes": "tea"})
        move.adopt()
        client.runs.wait(thread, assistant, input=saying("refund 7"), interrupt_before=["tools"])
        client.assistants.update(assistant, graph_id="support", name="front desk")
        output = move.adopt()
    assert "Threads: 1 updated." in output and "Assistants: 1 updated." in output
    server = move.serve(serve)
    assert server.get("/store/items", namespace="memories", key="tea")["value"] == {"likes": "tea"}
    [desk] = server.post("/assistants/search", {"metadata": {"adopted_from": "desk"}})
    assert desk["name"] == "front desk" and server.get(f"/threads/{thread}")["status"] == "interrupted"
    assert server.wait(thread, desk["assistant_id"])["messages"][-1]["content"].startswith("heard refunded 7")


def test_an_encrypted_thread_comes_over_with_its_key(move, serve, tmp_path_factory, monkeypatch):
    site, key = tmp_path_factory.mktemp("site"), "k" * 32
    pip("install", "--target", site, "pycryptodome")
    monkeypatch.syspath_prepend(site)
    move.configure(f"{SUPPORT}dependencies: ['{site}']\n")
    with move.stock(serde=EncryptedSerializer.from_pycryptodome_aes(key=key.encode())) as graph:
        graph.invoke(saying("ask_and_refund 7"), at("1"))
    assert "--decrypt copies it" in move.adopt(code=3)
    assert "doesn't decrypt it" in move.adopt("--decrypt", env={"LANGGRAPH_AES_KEY": "x" * 32}, code=3)
    assert "1 the same" in move.adopt("--decrypt", env={"LANGGRAPH_AES_KEY": key})
    server = move.serve(serve)
    assert server.resume(new_id(server, "1"), "yes").status_code == 200 and move.effects == ["7"]


EMBED = """
from pathlib import Path

def embed(texts):
    if "too long" in texts:
        raise ValueError("too many tokens")
    with Path(__file__).with_name("embedded.log").open("a") as file:
        file.write("x" * len(texts))
    return [[1, 0] if "tea" in text else [0, 1] for text in texts]
"""


@pytest.mark.parametrize(("dims", "embedded"), [(2, 0), (3, 2)])
def test_vectors_are_copied_if_they_fit_and_made_anew_otherwise(tmp_path_factory, serve, dims, embedded):
    with private_cluster(tmp_path_factory.mktemp("vectors"), pgvector=True) as url:
        sql(url, "CREATE DATABASE source")
        project = SUPPORT + "store: {index: {embed: ./drinks.py:embed, dims: 2, fields: [text]}}"
        move = Move(tmp_path_factory.mktemp("shop"), url.replace("/threadkeep?", "/source?"), url, project)
        (move.folder / "drinks.py").write_text(EMBED)
        (move.folder / "embedded.log").touch()

        def embed(texts):
            return [([1.0, 0.0, 0.0] if "tea" in text else [0.0, 1.0, 0.0])[:dims] for text in texts]

        with move.store(index={"embed": embed, "dims": dims, "fields": ["text"]}) as store:
            for drink in ("coffee", "tea"):
                store.put(("menu",), drink, {"text": drink})
        assert "Store items: 2 copied." in move.adopt() and "2 unchanged" in move.adopt()
        assert len((move.folder / "embedded.log").read_text()) == embedded
        server = move.serve(serve)
        for drink in ("coffee", "tea"):
            found = server.post("/store/items/search", {"namespace_prefix": ["menu"], "query": drink})
            assert (found["items"][0]["key"], found["items"][0]["score"]) == (drink, 1)
        server.stop()
        if embedded:
            with move.store() as store:
                for text in ("too long", "water"):
                    store.put(("menu",), text, {"text": text})
            assert "the embedding model failed on it" in move.adopt(code=3)
            assert sql(url, "SELECT max(key), count(*) FROM store") == [("water", 3)]
