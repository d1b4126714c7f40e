"""Large values are stored in parts, and come back as LangGraph's own serializer would give them."""

import copy
import random
from collections import deque
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send

from threadkeep.checkpoints import parts, tables
from threadkeep.checkpoints.savers import Savers
from threadkeep.checkpoints.splitting import Splitter, join
from threadkeep.db import codec
from threadkeep.db.pool import Database
from threadkeep.settings.project import SerdeConfig

STOCK = JsonPlusSerializer()
ALIKE = [1, True, 1.0, 0, False, 0.0, -0.0, None, "1", b"1"]


def leaf(rng):
    size = rng.choice([5, 300, 1500, 6000, 40_000])
    return rng.choice(
        [
            lambda: rng.choice(ALIKE),
            lambda: rng.randbytes(size // 2).hex(),
            lambda: "".join(f"zeile {rng.random()} ü😀\0\r\n" for _ in range(size // 30)),
            lambda: rng.randbytes(size),
            lambda: [rng.random() for _ in range(size // 9)],
            lambda: ["same"] * (size // 5),
            lambda: rng.choice([UUID(int=size), Decimal("1.10"), datetime(2020, 1, 2, tzinfo=UTC), {1, 2}]),
            lambda: Document("x" * size, metadata={"n": rng.choice(ALIKE)}),
        ]
    )()


def value(rng, depth=0):
    if depth > 2 or rng.random() < 0.3:
        return leaf(rng)
    items = [value(rng, depth + 1) for _ in range(rng.randrange(4))]
    keyed = {rng.choice([f"/{number}", number, ""]): item for number, item in enumerate(items)}
    message = ToolMessage("done", tool_call_id="c", id=str(rng.randrange(3)), artifact=rng.choice(ALIKE))
    message.additional_kwargs["note"] = rng.choice(["short", "long" * 2000])
    with_messages = [[message], {**keyed, "messages": [message]}] if depth == 0 else []
    return rng.choice(
        [items, items, tuple(items), deque(items), keyed, keyed, Send("n", keyed), *with_messages]
    )


def change(rng, old):
    """In place where it can, as a careless node would."""
    if isinstance(old, BaseMessage):
        old.artifact = rng.choice([*ALIKE, {"a": 1, "b": 2}, {"b": 2, "a": 1}, (1, 2)])
    elif isinstance(old, dict) and old:
        key = rng.choice(list(old))
        old[key] = change(rng, old.pop(key))
    elif isinstance(old, list) and old and (isinstance(old[0], BaseMessage) or rng.random() < 0.5):
        old[-1] = change(rng, old[-1])
    elif isinstance(old, list):
        old.insert(rng.randrange(len(old) + 1), leaf(rng))
    else:
        return old + "more" if isinstance(old, str) else rng.choice(ALIKE)
    return old


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


async def put(saver, config, values, changed=None, versions=None):
    new = {name: saver.get_next_version(None, None) for name in (values if changed is None else changed)}
    checkpoint = empty_checkpoint() | {
        "channel_values": values,
        "channel_versions": {**(versions or {}), **new},
    }
    return await saver.aput(config, checkpoint, {"run_id": config.get("run_id")}, new)


def new_thread():
    return {"configurable": {"thread_id": str(uuid4()), "checkpoint_ns": ""}}


@pytest.mark.parametrize("seed", range(4))
async def test_what_is_read_is_what_the_stock_serializer_gives_back(database, seed):
    rng, config, expected = random.Random(seed), new_thread(), []
    values = {f"c{number}": value(rng) for number in range(10)}
    async with Database(database, 2) as db:
        savers = Savers(db, SerdeConfig())
        async with db.transaction(idle_seconds=60) as conn:
            writer = savers.in_transaction(conn)
            for _ in range(6):
                values = {name: change(rng, one) for name, one in values.items()}
                config = await put(writer, config, values)
                await writer.aput_writes(config, list(values.items()), "task")
                stock = {name: STOCK.loads_typed(STOCK.dumps_typed(one)) for name, one in values.items()}
                expected.append((config, {name: repr(one) for name, one in stock.items()}))
            read_back = copy.deepcopy(await writer.aget_tuple(config))

        for saved, wanted in [
            (read_back, expected[-1][1]),
            *[(await savers.reader().aget_tuple(config), wanted) for config, wanted in expected],
        ]:
            assert {name: repr(one) for name, one in saved.checkpoint["channel_values"].items()} == wanted
            assert {name: repr(one) for _, name, one in saved.pending_writes} == wanted


@pytest.mark.parametrize(
    ("first", "second"),
    [(1, True), (1, 1.0), (0.0, -0.0), ({"a": 1, "b": 2}, {"b": 2, "a": 1}), ([1], [True]), ([1], (2,))],
)
async def test_an_edit_that_compares_equal_is_kept_and_types_are_those_of_a_fresh_read(
    database, first, second
):
    async with Database(database, 2) as db, db.transaction(idle_seconds=60) as conn:
        saver, config = Savers(db, SerdeConfig()).in_transaction(conn), new_thread()
        for artifact in (first, second):
            message = ToolMessage("", tool_call_id="c", id="m", artifact=artifact)
            config = await put(saver, config, {"messages": [message]})
        [read] = (await saver.aget_tuple(config)).checkpoint["channel_values"]["messages"]
    assert repr(read.artifact) == repr(STOCK.loads_typed(STOCK.dumps_typed(second)))


async def test_a_checkpoint_is_read_in_one_statement_with_its_messages_and_parts(database):
    values = {"messages": [HumanMessage("a" * 9000, id="a"), HumanMessage("b", id="b")], "text": "c" * 90_000}
    async with Database(database, 2) as db:
        savers, config = Savers(db, SerdeConfig()), new_thread()
        async with db.transaction(idle_seconds=60) as conn:
            await put(savers.in_transaction(conn), config, values)
        reader, connections = savers.reader(), []
        reader._connect = lambda: connections.append(1) or db.connection()
        assert (await reader.aget_tuple(config)).checkpoint["channel_values"] == values
    assert len(connections) == 1


async def test_long_text_that_lay_in_an_older_checkpoint_survives_the_next_one_and_its_rollback(database):
    values, config, run = {"text": "long " * 5000}, new_thread(), uuid4()
    async with Database(database, 2) as db, AsyncPostgresSaver.from_conn_string(database) as stock:
        savers, older = Savers(db, SerdeConfig()), await put(stock, config, values)
        versions = (await stock.aget_tuple(older)).checkpoint["channel_versions"]
        async with db.transaction(idle_seconds=60) as conn:
            saver = savers.in_transaction(conn)
            saver._run_id = run
            newer = await put(saver, {**older, "run_id": str(run)}, values, [], versions)
            assert (await saver.aget_tuple(newer)).checkpoint["channel_values"] == values
            await tables.delete_last_run(conn, UUID(config["configurable"]["thread_id"]), run, 0)
        head = await savers.reader().aget_tuple(config)
    assert (head.config, head.checkpoint["channel_values"]) == (older, values)


def growing(kind, rng):
    """The states of a value that gains about 2 KB in each step."""
    items = []
    for step in range(60):
        lines = [rng.randbytes(20).hex() for _ in range(50)]
        items.insert(0 if kind == "list, from the front" else step, lines)
        flat = [line for lines in items for line in lines]
        yield {
            "files": lambda: {f"/{n}": {"content": "\n".join(one), "at": n} for n, one in enumerate(items)},
            "files as lines": lambda: {f"/{n}": {"content": one} for n, one in enumerate(items)},
            "list": lambda flat=flat: flat,
            "list, from the front": lambda flat=flat: flat,
            "inside an object": lambda flat=flat: Document("", metadata={"lines": flat}),
        }[kind]()


@pytest.mark.parametrize(
    "kind", ["files", "files as lines", "list", "list, from the front", "inside an object"]
)
def test_a_growing_value_stores_only_a_few_parts_again_in_each_step(kind):
    splitter, stored = Splitter("thread"), {}
    for state in growing(kind, random.Random(1)):
        data = codec.STRICT.dumps_typed(state)[1]
        whole, made = splitter.split(data)
        stored |= made
        assert join(whole, stored) == data
    # Whole copies would take 60 KB a step.
    assert sum(len(part.blob) + 24 * len(part.uses) for part in stored.values()) < len(data) + 60 * 12_000


def test_a_secret_is_masked_wherever_the_text_around_it_is_cut():
    secret = b"the-secret-of-the-server"
    for place in range(16_384 - len(secret), 16_385):
        whole, made = Splitter("thread").split(
            codec.STRICT.dumps_typed([b"." * place + secret + b"." * 20_000])[1]
        )
        blobs = parts.masked(made, lambda data: data.replace(secret, b"*" * len(secret)))
        masked = join(whole, {key: part._replace(blob=blobs[key]) for key, part in made.items()})
        assert masked == join(whole, made).replace(secret, b"*" * len(secret))
