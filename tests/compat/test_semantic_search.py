import asyncio

import pytest

from threadkeep.auth.caller import User
from threadkeep.db.pool import Database
from threadkeep.errors import ConfigError, Unavailable
from threadkeep.graphs.importing import import_module_of
from threadkeep.settings.document import Source
from threadkeep.settings.project import Project, StoreTtl
from threadkeep.store.spaces import Spaces
from threadkeep.store.vectors import create_table, load_index

EMBED = """
import asyncio

arrived, release = asyncio.Event(), asyncio.Event()

async def embed(texts):
    if texts == ["slow"]:
        arrived.set()
        await release.wait()
    if texts == ["fail"]:
        raise PermissionError("bad key sk-123")
    return [[text.count("a"), text.count("b"), 1] for text in texts]
"""


@pytest.fixture
async def db(new_database):
    async with Database(new_database(), 1) as db:
        yield db


@pytest.fixture
async def has_pgvector(db):
    return bool(await db.fetch_one("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "embedding.py").write_text(EMBED)

    def project(dims=3):
        index = {"embed": "./embedding.py:embed", "dims": dims, "fields": ["text"]}
        return Project(store={"index": index}).read_from(Source(tmp_path / "threadkeep.yaml"), [], [])

    return project


@pytest.fixture
async def spaces(db, has_pgvector, project):
    if not has_pgvector:
        pytest.skip("this PostgreSQL has no pgvector")
    await create_table(db, project())
    return Spaces(db, StoreTtl(), load_index(project()), by_user=True)


async def test_without_pgvector_an_index_is_refused_with_advice(db, has_pgvector, project):
    if has_pgvector:
        pytest.skip("this PostgreSQL has pgvector")
    with pytest.raises(ConfigError, match=r"needs pgvector.*or remove store\.index"):
        await create_table(db, project())


async def test_a_query_finds_the_users_closest_items_page_by_page(spaces):
    ann, bob = (spaces.of(User({"identity": name})) for name in ("ann", "bob"))
    await bob.aput(("notes",), "bob's", {"text": "a" * 6})
    for n in range(6):
        await ann.aput(("notes",), str(n), {"text": "a" * 6 + "b" * n})
    pages = [await ann.asearch(("notes",), query="a" * 6, limit=1, offset=offset) for offset in range(6)]
    assert [item.key for [item] in pages] == list("012345")
    assert pages[0][0].score == pytest.approx(1)


async def test_a_slow_embedding_holds_up_no_other_request(spaces, project):
    store = spaces.of(None)
    model = import_module_of("./embedding.py:embed", project(), ())
    slow = asyncio.create_task(store.aput(("notes",), "k", {"text": "slow"}))
    await model.arrived.wait()
    assert await store.aget(("notes",), "k") is None
    model.release.set()
    await slow


async def test_a_failed_embedding_stores_nothing_and_keeps_its_message_to_the_log(spaces):
    store = spaces.of(None)
    with pytest.raises(Unavailable, match=r"failed with PermissionError\. The server's log"):
        await store.aput(("notes",), "k", {"text": "fail"})
    assert await store.aget(("notes",), "k") is None


async def test_changing_the_number_of_dimensions_is_refused(spaces, db, project):
    with pytest.raises(ConfigError, match="have 3 dimensions, not 4"):
        await create_table(db, project(dims=4))
