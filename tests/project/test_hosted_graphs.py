import asyncio
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph_sdk.runtime import ServerRuntime
from structlog.testing import capture_logs

from threadkeep.errors import ConfigError
from threadkeep.graphs.hosted import HostedGraph, load_graph
from threadkeep.graphs.importing import prepare_imports
from threadkeep.process.listener import first_request
from threadkeep.settings.loader import load_project

STORE = InMemoryStore()
CONFIG: RunnableConfig = {"configurable": {"step": 1}}


class State(TypedDict):
    n: int


@dataclass
class Context:
    step: int


def builder(step: int = 1) -> StateGraph:
    return StateGraph(State).add_node("add", lambda state: {"n": state["n"] + step}).add_edge(START, "add")


def blocking_factory():
    return asyncio.run(async_factory(CONFIG))


async def async_factory(settings):
    return builder(settings["configurable"]["step"]).compile()


@contextmanager
def sync_manager(config: RunnableConfig, /):
    yield builder(config["configurable"]["step"])


@asynccontextmanager
async def async_manager(server: ServerRuntime[Context], options: RunnableConfig):
    yield builder(server.execution_runtime.context.step * options["configurable"]["step"])


@pytest.mark.parametrize(
    "source",
    [builder().compile(), builder(), builder, blocking_factory, async_factory, sync_manager, async_manager],
)
async def test_every_kind_of_source_opens_as_a_graph_on_our_store(source):
    hosted = HostedGraph("count", source, version="1")
    async with hosted.open(CONFIG, store=STORE, context={"step": 1}) as graph:
        assert graph.store is STORE and graph.checkpointer is None
        assert await graph.ainvoke({"n": 1}) == {"n": 2}


async def test_a_static_graph_is_prepared_once():
    hosted = HostedGraph("count", builder(), version="1")
    async with hosted.open({}, store=STORE) as first, hosted.open({}, store=STORE) as second:
        assert first is second


async def test_a_graphs_own_checkpointer_is_set_aside_with_one_log_line():
    own = builder().compile(checkpointer=InMemorySaver(), store=InMemoryStore())
    hosted = HostedGraph("count", lambda: own, version="1")
    with capture_logs() as logs:
        for _ in range(2):
            async with hosted.open({}, store=STORE) as graph:
                assert graph.checkpointer is None and graph.store is STORE
    assert [entry["graph"] for entry in logs] == ["count"]
    assert own.checkpointer is not None


async def test_a_factory_learns_why_it_is_called_and_is_closed_after_a_failure():
    seen = []

    @asynccontextmanager
    async def factory(runtime):
        try:
            yield builder()
        finally:
            seen.extend([runtime.access_context, runtime.user, runtime.execution_runtime])

    with pytest.raises(ZeroDivisionError):
        async with HostedGraph("g", factory, version="1").open(
            {}, store=STORE, user="ann", access="threads.read"
        ):
            raise ZeroDivisionError
    assert seen == ["threads.read", "ann", None]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("graph = 3", 'graph "a" is of type int'),
        ("def graph(config, model): ...", 'its parameter "model" can\'t be filled'),
        ("from langgraph.graph import StateGraph\ngraph = StateGraph(dict)", "must have an entrypoint"),
    ],
)
def test_what_cannot_be_hosted_stops_the_start(write, code, expected):
    write("flow.py", code)
    with pytest.raises(ConfigError, match=r"^threadkeep\.yaml:2: can't host") as caught:
        load_graphs(load_project(write("threadkeep.yaml", "graphs:\n  a: ./flow.py:graph")))
    assert expected in str(caught.value)


def load_graphs(project):
    prepare_imports(project)
    return {name: load_graph(name, project) for name in project.graphs}


def test_the_version_follows_the_source_unless_it_is_given(write):
    text = "graphs:\n  a: ./flow.py:graph\n  b: {path: flow:graph, version: 2, description: Two}"
    project = load_project(write("threadkeep.yaml", text))
    versions = []
    for code in (b"graph = lambda: 1\n", b"graph = lambda: 1\r\n", b"graph = lambda: 2\n"):
        write("flow.py", code)
        graphs = load_graphs(project)
        versions.append(graphs["a"].version)
    assert versions[0] == versions[1] != versions[2]
    assert (graphs["b"].version, graphs["b"].description) == ("2", "Two")


def test_the_banner_greets_only_what_takes_messages_and_an_agent_first(write):
    talker = StateGraph(MessagesState).add_node("a", lambda state: {}).add_edge(START, "a")
    graphs = {"count": HostedGraph("count", builder(), version="1")}
    project = load_project(write("threadkeep.yaml", "graphs: {count: ./flow.py:graph}"))
    assert first_request("URL", project, graphs) == "curl URL/assistants/count/schemas"
    graphs["talk"] = HostedGraph("talk", talker, version="1")
    assert '"assistant_id": "talk"' in first_request("URL", project, graphs)
    project = load_project(write("threadkeep.yaml", "agents: {ops: {model: m}}"))
    assert '"assistant_id": "ops"' in first_request("URL", project, graphs)
