"""A project that has run on LangGraph's stock saver and store, and `threadkeep adopt` on it."""

import importlib.util
import itertools
import shutil
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.postgres import PostgresStore

from support.forking import Forked
from support.server import clean_env

GRAPHS = Path(__file__).parents[1] / "adoption" / "project" / "old_shop.py"
SUPPORT = "graphs:\n  support: ./old_shop.py:support\n"
EVERY_GRAPH = "graphs:\n" + "".join(
    f"  {name}: ./old_shop.py:{name}\n"
    for name in ("support", "signatures", "typed", "deltas", "held", "held_after")
)


def sql(url, query, params=None):
    with psycopg.connect(url, autocommit=True) as conn:
        cursor = conn.execute(query, params)
        return cursor.fetchall() if cursor.description else None


def contents(url):
    """Every row of every table."""
    with psycopg.connect(url) as conn:
        tables = conn.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        return {name: sorted(conn.execute(f"SELECT t::text FROM {name} t")) for (name,) in tables}


class Move:
    def __init__(self, folder, source, target, project=SUPPORT):
        self.folder, self.source, self.target = folder, source, target
        self._numbers = itertools.count()
        shutil.copy(GRAPHS, folder)
        self.configure(project)
        spec = importlib.util.spec_from_file_location("old_shop", folder / "old_shop.py")
        self.shop = sys.modules["old_shop"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.shop)

    def configure(self, project):
        (self.folder / "threadkeep.yaml").write_text(textwrap.dedent(project))

    @contextmanager
    def stock(self, name="support", serde=None):
        """The graph as its own application runs it."""
        with PostgresSaver.from_conn_string(self.source) as saver:
            saver.serde = serde or JsonPlusSerializer(allowed_msgpack_modules=True)
            saver.setup()
            yield getattr(self.shop, name).copy({"checkpointer": saver})

    @contextmanager
    def store(self, **options):
        with PostgresStore.from_conn_string(self.source, **options) as store:
            store.setup()
            yield store

    def say(self, thread, text, **configurable):
        with self.stock() as graph:
            return graph.invoke({"messages": [("user", text)]}, at(thread, **configurable), durability="sync")

    def start(self, *flags, source=None, env=None):
        log = self.folder / f"adopt-{next(self._numbers)}.log"
        given = {**clean_env(), **({"DATABASE_URL": self.target} if self.target else {}), **(env or {})}
        return Forked(["adopt", source or self.source, *flags], self.folder, given, log), log

    def adopt(self, *flags, code=0, **more):
        """Returns what it printed."""
        process, log = self.start(*flags, **more)
        try:
            assert process.wait(100) == code, log.read_text()
        finally:
            process.kill()
        return log.read_text()

    def serve(self, serve, **more):
        server = serve(database=self.target, start=False, **more)
        server.folder = self.folder
        return server.start()

    @property
    def effects(self):
        return self.shop.EFFECTS.read_text().split() if self.shop.EFFECTS.exists() else []


def at(thread, **configurable):
    return {"configurable": {"thread_id": thread, **configurable}}


def new_id(server, old):
    [found] = server.post("/threads/search", {"metadata": {"adopted_from": old}})
    return found["thread_id"]
