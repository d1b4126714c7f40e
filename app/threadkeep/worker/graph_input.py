"""Builds the config, context and input that a graph is started with, also after a crash."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import END
from langgraph.types import StateSnapshot

from threadkeep.approvals.dialects import is_placeholder_result
from threadkeep.auth.caller import user_of
from threadkeep.checkpoints.saver import Saver
from threadkeep.errors import NotFound
from threadkeep.graphs.contexts import fitted
from threadkeep.runs.attempts import Attempt
from threadkeep.runs.records import Run
from threadkeep.runs.spec import as_command
from threadkeep.tools.open_calls import answered_call, with_true_results
from threadkeep.upstream.pregel import Graph
from threadkeep.upstream.state_edits import end_what_follows
from threadkeep.wire import Json


def config_of(run: Run) -> RunnableConfig:
    """For the thread's latest checkpoint."""
    origin: Json = dict(run.origin or {})
    names = {
        "thread_id": str(run.thread_id),
        "run_id": str(run.run_id),
        "assistant_id": str(run.assistant_id),
        "graph_id": run.graph_id,
        "run_attempt": run.attempt,
        # No request lies behind a cron's run.
        "langgraph_request_id": origin.get("request_id") or str(run.run_id),
        "langgraph_api_url": origin.get("api_url"),
    }
    config = run.spec.with_metadata(above=run.metadata).graph_config(names, user_of(run.acting_for))
    return {**config, "run_id": run.run_id}


def context_of(run: Run, graph: Graph) -> Json | None:
    return fitted(graph.context_schema, run.spec.settings)


def _addressed(attempt: Attempt, config: RunnableConfig) -> RunnableConfig:
    """The config for the checkpoint that the run names, if it names one."""
    checkpoint = attempt.run.spec.checkpoint
    is_head = checkpoint and checkpoint.get("checkpoint_id") == attempt.head.checkpoint_id
    # Clients name the head with every message. That is no time travel, and needn't pay for it.
    # Nor is going on after a cancel or a failure, where a fork would hide the step's effects from `once`.
    goes_on = attempt.run.spec.input is not None or attempt.thread_cut_short
    if not checkpoint or (is_head and goes_on):
        return config
    return {**config, "configurable": {**config["configurable"], **checkpoint}}


async def start_of(
    attempt: Attempt, graph: Graph, saver: Saver, head: RunnableConfig
) -> tuple[Any, RunnableConfig]:
    """The input and the config that the graph is started with."""
    run, config = attempt.run, _addressed(attempt, head)
    named = config["configurable"].get("checkpoint_id")
    # It may have been pruned or rolled back since. LangGraph would start from nothing.
    if named and not await saver.aget_tuple(config):
        raise NotFound(f"Thread {run.thread_id} no longer has checkpoint {named}.")
    if not (run.spec.only_ends and attempt.thread_cut_short and not run.answers):
        return await _input_of(attempt, graph, config), config
    # As a Command it would leave the paused tasks to run, and to ask again.
    await graph.aupdate_state(config, None, as_node=END)
    ended = config if config["configurable"].get("checkpoint_ns") else head
    await end_what_follows(graph, ended)
    return None, ended


async def _input_of(attempt: Attempt, graph: Graph, config: RunnableConfig) -> Any:
    run = attempt.run
    if run.answers or run.spec.command:
        return as_command(run.spec.command or {}, graph, run.answers)
    given = run.spec.input
    if not (isinstance(given, dict) and given.get("messages")):
        return given
    new = given["messages"] if isinstance(given["messages"], list) else [given["messages"]]
    may_have_open_calls = attempt.thread_cut_short or "checkpoint_id" in config["configurable"]
    if not (may_have_open_calls or any(map(answered_call, new))):
        return given
    meant = [one for one in new if not is_placeholder_result(one)]
    truthful = await with_true_results(await graph.aget_state(config), meant)
    return given if truthful == new else {**given, "messages": truthful}


async def stopped_at_breakpoint(run: Run, graph: Graph, state: StateSnapshot, config: RunnableConfig) -> bool:
    """Whether an earlier attempt had reached a breakpoint. To continue from there would step over it."""
    if not state.next or (state.metadata or {}).get("source") != "loop":
        return False
    if run.spec.pauses_before(graph, state.next):
        return True
    if not run.spec.pauses_after(graph, list(graph.nodes)) or state.parent_config is None:
        return False
    before = await graph.aget_state(
        {"configurable": config["configurable"] | state.parent_config["configurable"]}
    )
    return run.spec.pauses_after(graph, [task.name for task in before.tasks])
