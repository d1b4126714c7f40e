"""Reads where a thread stands at the source: at its end, paused, or stopped in the middle of a step."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.prebuilt import ToolNode
from langgraph.types import Interrupt, StateSnapshot

from threadkeep.adoption.naming import Naming
from threadkeep.adoption.records import Copy
from threadkeep.adoption.report import Skip
from threadkeep.adoption.source import ListedThread
from threadkeep.approvals.records import Question
from threadkeep.auth.caller import user_of
from threadkeep.checkpoints.run_saver import in_order
from threadkeep.runs.spec import RunSpec
from threadkeep.tools.ledger import Entry, digest
from threadkeep.tools.transcript import ModelReply, messages_of
from threadkeep.upstream.graph_parts import nodes_of
from threadkeep.upstream.pregel import CONFIG_KEY_CHECKPOINTER, NULL_TASK_ID, Graph, is_sent_task
from threadkeep.upstream.source_saver import SourceSaver, task_path_str
from threadkeep.upstream.stored_steps import INTERRUPT, RESUME
from threadkeep.wire import as_plain

_UNFINISHED_IN_AEGRA = ("pending", "running", "error", "timeout")


@dataclass(frozen=True)
class Standing:
    state: StateSnapshot
    kind: Literal["ended", "paused", "stopped"]
    """A thread that has `stopped` was in a step when it failed, was killed, or was read."""
    questions: list[Question] = field(default_factory=list)
    calls: list[Entry] = field(default_factory=list)
    """For the ledger: the tool calls that may have had their effect, though they have no result."""
    lost_keys: list[str] = field(default_factory=list)
    """Of the state, which the graph no longer has."""


async def read_standing(naming: Naming, listed: ListedThread, copy: Copy, saver: SourceSaver) -> Standing:
    """Runs the graph's reducers, and its factory. Raises Skip, or whatever they do."""
    graph_id, spec = copy.terms["graph"], naming.spec(listed)
    user = user_of(naming.acting_for(listed, copy.terms["owner"]))
    names = {"thread_id": copy.place, "graph_id": graph_id}
    told = spec.graph_config({**names, "assistant_id": str(naming.assistant_id(listed, graph_id))}, user)
    config: RunnableConfig = {
        "configurable": {"thread_id": listed.id, "checkpoint_ns": "", CONFIG_KEY_CHECKPOINTER: saver}
    }
    hosted = naming.directory.graph(graph_id)
    async with naming.directory.open(hosted, told, user, "threads.read", spec.settings) as graph:
        state = await graph.aget_state(config, subgraphs=True)
        head = saver.heads[""]
        _require_tasks_for_questions(state, head, graph_id)
        values = head.checkpoint["channel_values"]
        lost = [
            key for key in values if key not in graph.channels and ":" not in key and key not in listed.nodes
        ]
        if not state.tasks:
            return Standing(state, "ended", lost_keys=lost)
        is_under_way = listed.aegra["run"].get("status") in _UNFINISHED_IN_AEGRA
        if is_under_way or await _was_answered(state, saver) or not _is_paused(state, graph, spec, saver):
            return Standing(state, "stopped", calls=await _cut_off_calls(state, saver), lost_keys=lost)
        calls = list(_calls_beside_a_question(state, graph))
    questions = [
        Question(
            one.id,
            task_id,
            as_plain(one.value),
            as_plain(one.response_schema),
            place=place,
        )
        for task_id, one, place in in_order(_raised(state))
    ]
    return Standing(state, "paused", questions, calls, lost)


def _require_tasks_for_questions(state: StateSnapshot, head: CheckpointTuple, graph_id: str) -> None:
    """LangGraph would drop the question without a word."""
    asking = {task for task, channel, _ in head.pending_writes or () if channel == INTERRUPT}
    if asking and not asking & {task.id for task in state.tasks}:
        raise Skip(
            f'it waits for an answer in a node that "{graph_id}" doesn\'t have. Answer it at the source, or '
            "host the graph as it was."
        )


async def _was_answered(state: StateSnapshot, saver: SourceSaver) -> bool:
    """Whether a run had taken up one of the questions that the state still shows, and was cut off.

    A question stays until its node ends or asks its next one, and a subgraph's stays in the parent until the
    whole subgraph does.
    """
    below = await saver.exchanges_below()
    asked: dict[bool, set[tuple[str, str]]] = {True: set(), False: set()}
    for exchange in below:
        if exchange.channel == INTERRUPT:
            asked[exchange.is_over] |= {(exchange.namespace, one.id) for one in exchange.value}
    if {one.id for one in state.interrupts} & {passed for _, passed in asked[True] - asked[False]}:
        return True
    # A plain answer is stored at once, and later among those of the task that took it. One that was given by
    # its interrupt's id leaves no trace before that.
    writes = saver.heads[""].pending_writes or ()
    answers = [(task, value) for task, channel, value in writes if channel == RESUME]
    of_tasks = [value for task, value in answers if task != NULL_TASK_ID]
    of_tasks += [one.value for one in below if one.channel == RESUME]
    taken = [value[-1] for value in of_tasks if type(value) is list and value]
    return any(task == NULL_TASK_ID and value not in taken for task, value in answers)


def _is_paused(state: StateSnapshot, graph: Graph, spec: RunSpec, saver: SourceSaver) -> bool:
    """Whether each of the tasks that are left waits for a person, so that none was cut off."""
    left = [task for task in state.tasks if task.result is None and task.name in state.next]
    if any(task.error for task in left):
        return False
    if state.interrupts and all(task.interrupts for task in left):
        return True
    inner = [(task.name, task.state) for task in left if isinstance(task.state, StateSnapshot)]
    if begun := [(name, one) for name, one in inner if one.next]:
        subgraphs: dict[str, Any] = dict(graph.get_subgraphs())
        return len(begun) == len(left) and all(
            _is_paused(one, subgraphs[name], spec, saver) for name, one in begun
        )
    if state.interrupts or len(left) < len(state.tasks):
        return False
    was_edited = (state.metadata or {}).get("source") == "update"
    ran = _ran_last(saver.heads[state.config["configurable"]["checkpoint_ns"]])
    return was_edited or spec.pauses_before(graph, state.next) or spec.pauses_after(graph, ran)


def _ran_last(head: CheckpointTuple) -> list[str]:
    """The nodes of the step that led to the checkpoint: those that have seen the latest versions."""
    steps = {
        node: max(int(str(version).partition(".")[0]) for version in seen.values())
        for node, seen in head.checkpoint["versions_seen"].items()
        if seen and node != INTERRUPT
    }
    return [node for node, step in steps.items() if step == max(steps.values())]


def _raised(state: StateSnapshot) -> Iterator[tuple[str, str, str, tuple[Interrupt, ...]]]:
    for task in state.tasks:
        if task.interrupts:
            namespace = state.config["configurable"]["checkpoint_ns"]
            yield namespace, task.id, task_path_str(task.path), task.interrupts
            if isinstance(task.state, StateSnapshot):
                yield from _raised(task.state)


def _calls_beside_a_question(state: StateSnapshot, graph: Graph) -> Iterator[Entry]:
    """A ToolNode has run all its calls though one of them asks, and the answer makes it run them all again.

    Which one has asked isn't stored, so that one counts as started too.
    """
    for task in state.tasks:
        if not task.interrupts:
            continue
        node = nodes_of(graph).get(task.name)
        if isinstance(task.state, StateSnapshot):
            subgraphs: dict[str, Any] = dict(graph.get_subgraphs())
            yield from _calls_beside_a_question(task.state, subgraphs[task.name])
        elif isinstance(node.runnable if isinstance(node, RunnableWithFallbacks) else node, ToolNode):
            calls = list(_open_calls(state.config, state.values))
            if len(calls) > 1 and not is_sent_task(task_path_str(task.path)):
                yield from calls


async def _cut_off_calls(state: StateSnapshot, saver: SourceSaver) -> list[Entry]:
    calls = {one.key: one for one in _open_calls_within(state)}
    seen = set(saver.heads)
    async for head in saver.heads_below():
        if head.config["configurable"]["checkpoint_ns"] not in seen:
            calls |= {one.key: one for one in _open_calls(head.config, head.checkpoint["channel_values"])}
    return list(calls.values())


def _open_calls_within(state: StateSnapshot) -> Iterator[Entry]:
    yield from _open_calls(state.config, state.values)
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            yield from _open_calls_within(task.state)


def _open_calls(config: RunnableConfig, values: Any) -> Iterator[Entry]:
    """Without an entry, the model would be told that the call didn't run, and the guard would run it."""
    step = config["configurable"].get("checkpoint_id")
    messages = messages_of(values)
    if step and isinstance(messages, list) and (reply := ModelReply.latest(messages)):
        for call in reply.message.tool_calls:
            if call["id"] not in reply.answered:
                ref = reply.ref(call)
                key = digest("adopted", ref)
                yield Entry(key, call["name"], step, ref, starts=1, by_position=False, call_id=call["id"])
