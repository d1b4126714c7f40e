"""The internals of a StateGraph that an edit of its state needs: its keys, its edges and its routers."""

import copy
from collections.abc import Sequence
from typing import Any, TypeGuard

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import PULL
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.types import TASKS
from langgraph.constants import END, START
from langgraph.graph.state import _CHANNEL_BRANCH_TO, CompiledStateGraph
from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry
from langgraph.types import Overwrite, PregelTask

from threadkeep.upstream.pregel import Graph

KeyedGraph = CompiledStateGraph[Any, Any, Any, Any]
EDITOR = "__edit__"


def has_keys(graph: Graph) -> TypeGuard[KeyedGraph]:
    """Not so for the functional API, or for a state that is one bare value."""
    return isinstance(graph, CompiledStateGraph) and "__root__" not in graph.builder.channels


def has_reducer(graph: KeyedGraph, key: str) -> bool:
    return isinstance(graph.channels[key], BinaryOperatorAggregate | DeltaChannel)


def replacing(graph: KeyedGraph, key: str, value: Any) -> Any:
    """The write that sets the key to the value, past its reducer."""
    return Overwrite(value) if has_reducer(graph, key) else value


async def end_what_follows(graph: Graph, head: RunnableConfig) -> RunnableConfig | None:
    """For after a paused step was ended. Returns where that was stored, if there was more to end.

    Ending a step keeps its finished tasks' writes, which may lead on to another node.
    """
    if not (await graph.aget_state(head)).next:
        return None
    return await graph.aupdate_state(head, None, as_node=END)


def with_editor(
    graph: KeyedGraph, ran: Sequence[str], checkpoint: Checkpoint, due: Sequence[PregelTask]
) -> KeyedGraph:
    """A copy with the node EDITOR. An update as that node stands for the whole step in which `ran` ran.

    Their edges are followed again, so routers see the edit. Tasks that are `due` for another reason, such as
    a node's `Command(goto=...)`, stay due.
    """
    routed = _routers_targets(graph, ran)
    triggers = [
        _CHANNEL_BRANCH_TO.format(one.name) for one in due if one.path[0] == PULL and one.name not in routed
    ]
    kept = (
        *(ChannelWriteEntry(channel, None) for channel in triggers if channel in graph.channels),
        *(send for send in checkpoint["channel_values"].get(TASKS, ()) if send.node not in routed),
    )
    # A node's first writer writes the state, and the others are its edges. START's takes only input keys.
    template = next(node for name, node in graph.nodes.items() if name != START)
    edges = [writer for name in ran for writer in graph.nodes[name].writers[1:]]
    editing = copy.copy(graph)
    editor = template.copy({"triggers": [], "writers": [template.writers[0], ChannelWrite(kept), *edges]})
    editing.nodes = {**graph.nodes, EDITOR: editor}
    return editing


def _routers_targets(graph: KeyedGraph, ran: Sequence[str]) -> set[str]:
    """The nodes that the conditional edges of `ran` may lead to."""
    builder = graph.builder
    by_command = {end for name in ran if name in builder.nodes for end in builder.nodes[name].ends or ()}
    targets: set[str] = set()
    for name in ran:
        for router in builder.branches.get(name, {}).values():
            targets.update(router.ends.values() if router.ends else builder.nodes.keys() - by_command)
    return targets
