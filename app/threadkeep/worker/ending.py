"""Works out the state and the questions that an attempt leaves its thread with."""

from dataclasses import replace

import orjson
import psycopg
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from threadkeep import wire
from threadkeep.approvals.records import Question
from threadkeep.checkpoints import tables
from threadkeep.checkpoints.run_saver import RunSaver
from threadkeep.errors import Superseded
from threadkeep.graphs.scope import RunScope
from threadkeep.runs.attempts import Outcome
from threadkeep.runs.records import Run
from threadkeep.upstream.pregel import Graph
from threadkeep.worker.streaming import Streamer

_AGENT_NODE = "model"


class Ending:
    def __init__(self, run: Run, saver: RunSaver, streamer: Streamer, scope: RunScope) -> None:
        self._run = run
        self._saver = saver
        self._streamer = streamer
        self._scope = scope

    async def cut_short(self, graph: Graph, config: RunnableConfig, outcome: Outcome) -> Outcome:
        """The outcome with the state that the checkpoints hold, which is all that will last of the run."""
        if self._streamer.values is None:
            # The graph didn't get going. A Command that its reducers refuse mustn't be left for the next run.
            self._saver.drop_held()
            outcome = replace(outcome, answer_refused=self._run.attempt == 1)
        state = await self._readable_state(graph, config)
        cut = self._streamer.drafts.unfinished_text(_AGENT_NODE) if outcome.status != "error" else None
        if cut and state.next == (_AGENT_NODE,) and "messages" in state.values:
            message = AIMessage(cut[1], id=cut[0], response_metadata={"finish_reason": "cancelled"})
            await graph.aupdate_state(config, {"messages": [message]}, as_node=_AGENT_NODE)
            state = await graph.aget_state(config)
            self._streamer.add((), "values", state.values)
        self._streamer.stop_at(state.values)
        self._saver.checkpoint_id = state.config["configurable"].get("checkpoint_id")
        return self.with_state(outcome)

    async def _readable_state(self, graph: Graph, config: RunnableConfig) -> StateSnapshot:
        """Go back over the run's writes until the graph's reducers and schema accept the state.

        LangGraph stores a value before anything checks it, and then fails every read and every later run.
        """
        run = self._run
        while True:
            try:
                return await graph.aget_state(config)
            # These say nothing against what is stored.
            except (psycopg.Error, Superseded, MemoryError):
                raise
            except Exception:
                self._saver.drop_held()
                if not await self._scope.fenced(
                    lambda conn: tables.undo_last_write(conn, run.thread_id, run.run_id)
                ):
                    raise

    def with_state(self, outcome: Outcome) -> Outcome:
        asked = self._saver.interrupts() if outcome.status == "success" else []
        questions = []
        for task_id, interrupt, place in asked:
            value, schema = orjson.loads(wire.dumps([interrupt.value, interrupt.response_schema]))
            questions.append(Question(interrupt.id, task_id, value, schema, place=place))
        state = self._saver.pack(
            self._run.thread_id, {} if self._streamer.values is None else self._streamer.values
        )
        shown = [question.as_interrupt() for question in questions]
        return replace(
            outcome,
            state=state,
            checkpoint_id=self._saver.checkpoint_id,
            paused=outcome.paused or bool(questions),
            questions=questions,
            rows=self._saver.held_rows(),
            events=self._streamer.closing_events(state, shown) if outcome.status == "success" else [],
        )
