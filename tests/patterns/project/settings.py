"""Graphs and factories that tell what the server gave them."""

import typing
from dataclasses import dataclass
from typing import Any

from langgraph.config import get_config, get_store
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from langgraph_sdk.runtime import ServerRuntime
from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict


class State(TypedDict, total=False):
    seen: Any


def graph_of(node, name="show", **options):
    return StateGraph(State, **options).add_node(name, node).add_edge(START, name).compile()


def plain(values):
    return {name: value for name, value in values.items() if isinstance(value, str | int | list)}


def show_settings(state, config, runtime):
    return {
        "seen": {"context": runtime.context, **{n: plain(config[n]) for n in ("configurable", "metadata")}}
    }


def show_user(state, config):
    user = config["configurable"]["langgraph_auth_user"]
    same = [dict(user), {**user}, user.dict(), user.model_dump(), dict(user.items())]
    assert all(one == same[0] for one in same)
    assert (len(user), list(user), list(user.values())) == (len(same[0]), [*same[0]], [*same[0].values()])
    seen = {
        "names": [user.identity, user["identity"], user.display_name],
        "team": user.team.id if "team" in user else user.get("team"),
        "office": getattr(user, "office", None),
        "permissions": list(config["configurable"]["langgraph_auth_permissions"]),
    }
    return {"seen": seen}


def ask_then_show(state, config, runtime):
    interrupt("Go on?")
    return show_settings(state, config, runtime)


shows_settings = graph_of(show_settings)
asks_then_shows = graph_of(ask_then_show)
shows_user = graph_of(show_user)


async def shaped(config):
    """Its node is named by a setting, and it is only a stub unless it is about to run."""
    given = config["configurable"]
    step = given.get("step", "unset")
    assert get_config()["configurable"].get("step", "unset") == step
    assert isinstance(config["metadata"].get("missing", ""), str)
    if not given["__is_for_execution__"]:
        return graph_of(lambda state: {"seen": "stub"}, step)
    await get_store().aput(("factory",), "last", {"step": step})
    return graph_of(lambda state: {"seen": interrupt("Go on?")}, step)


@dataclass
class Context:
    tone: str = "plain"


class StrictContext(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tone: str = "plain"


def with_tones(server, schema):
    made_with = server.execution_runtime and server.execution_runtime.context

    def show(state, runtime: Runtime):
        return {"seen": {"node": runtime.context.tone, "factory": getattr(made_with, "tone", made_with)}}

    return graph_of(show, context_schema=schema)


def typed(runtime: ServerRuntime[Context]):
    return with_tones(runtime, Context)


def strictly_typed(runtime: ServerRuntime[StrictContext]):
    return with_tones(runtime, StrictContext)


class Order(typing.TypedDict):
    item: str


@entrypoint()
def takes_an_order(order: Order) -> Order:
    return order
