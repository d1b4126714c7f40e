"""Works out the state and the questions that an attempt leaves its thread with."""

from dataclasses import dataclass, replace

import psycopg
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
from threadkeep.tools.failures import may_pass
from threadkeep.upstream.pregel import Graph
from threadkeep.worker import stopped_text
from threadkeep.worker.streaming import Streamer


@dataclass(frozen=True)
class FinalState:
    run: Run
    saver: RunSaver
    streamer: Streamer
    scope: RunScope

    async def cut_short(self, graph: Graph, config: RunnableConfig, outcome: Outcome) -> Outcome:
        """The outcome with the state that the checkpoints hold, which is all that will last of the run."""
        if self.streamer.values is None:
            # The graph didn't get going. A Command that its reducers refuse mustn't be left for the next run.
            self.saver.drop_held()
            outcome = replace(outcome, answer_refused=self.run.attempt == 1)
        state = await self._readable_state(graph, config)
        if outcome.status != "error" and await stopped_text.keep(
            graph, config, state, self.saver, self.streamer.drafts
        ):
            state = await self._readable_state(graph, config)
            self.streamer.add((), "values", state.values)
        self.streamer.values = state.values
        self.streamer.settle_drafts_now(state.values)
        self.saver.checkpoint_id = state.config["configurable"].get("checkpoint_id")
        return self.with_state(outcome)

    async def _readable_state(self, graph: Graph, config: RunnableConfig) -> StateSnapshot:
        """Go back over the run's writes until the graph's reducers and schema accept the state.

        LangGraph stores a value before anything checks it, and then fails every read and every later run.
        """
        run = self.run
        while True:
            try:
                return await graph.aget_state(config)
            except Exception as error:
                # An error that may pass says nothing against what is stored.
                if isinstance(error, psycopg.Error | Superseded | MemoryError | OSError) or may_pass(error):
                    raise
                self.saver.drop_held()
                if not await self.scope.fenced(
                    lambda conn: tables.undo_last_write(conn, run.thread_id, run.run_id)
                ):
                    raise

    def with_state(self, outcome: Outcome) -> Outcome:
        asked = self.saver.interrupts() if outcome.status == "success" else []
        questions = []
        for task_id, interrupt, place in asked:
            value, schema = wire.as_plain([interrupt.value, interrupt.response_schema])
            questions.append(Question(interrupt.id, task_id, value, schema, place=place))
        state = self.saver.pack(
            self.run.thread_id, {} if self.streamer.values is None else self.streamer.values
        )
        shown = [question.as_interrupt() for question in questions]
        return replace(
            outcome,
            state=state,
            checkpoint_id=self.saver.checkpoint_id,
            paused=outcome.paused or bool(questions),
            questions=questions,
            rows=self.saver.held_rows(),
            events=self.streamer.closing_events(state, shown) if outcome.status == "success" else [],
        )
