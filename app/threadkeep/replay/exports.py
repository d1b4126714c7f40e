"""An exported thread as a replay needs it: with the graph, the settings and the user of each turn."""

from dataclasses import dataclass
from pathlib import Path

from threadkeep.replay.record import Turn
from threadkeep.runs.spec import RunSpec, settings_in
from threadkeep.settings.project import Project
from threadkeep.threads.archive import Archive
from threadkeep.wire import Json


@dataclass(frozen=True)
class Export:
    file: Path
    archive: Archive
    project: Project
    chosen_graph: str | None
    """From the command line, in place of the recorded one."""

    @property
    def graph(self) -> str | None:
        thread = self.archive.thread
        return self.chosen_graph or thread.graph_id or thread.metadata.get("graph_id")

    @property
    def graphs(self) -> set[str | None]:
        """Several may have taken turns on one thread."""
        return {self.graph, *(self._graph_of(row.metadata) for row in self.archive.checkpoints)}

    def setting_of(self, turn: Turn) -> tuple[str | None, RunSpec, str | None]:
        """The graph, the config and context, and the user's name."""
        metadata = turn.metadata
        for run in self.archive.runs:
            if str(run.run_id) == metadata.get("run_id"):
                return self._graph_of(metadata), RunSpec(config=run.config, context=run.context), run.user
        plain = settings_in(metadata)
        has_an_owner = "owner" in self.archive.model_fields_set
        user = self.archive.owner if has_an_owner else metadata.get("user_id")
        spec = RunSpec(config={"configurable": plain, "metadata": plain})
        return self._graph_of(metadata), spec, None if user is None else str(user)

    def _graph_of(self, metadata: Json) -> str | None:
        named = metadata.get("graph_id")
        return named if named in self.project.hosted_names and not self.chosen_graph else self.graph
