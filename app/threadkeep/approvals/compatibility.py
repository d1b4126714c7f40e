"""Whether a thread that paused in one version of a graph can go on in another."""

from langgraph.types import StateSnapshot

from threadkeep.assistants.directory import Directory
from threadkeep.auth.caller import Caller
from threadkeep.checkpoints.savers import Savers
from threadkeep.errors import Conflict
from threadkeep.graphs.versions import at_version, majors_differ
from threadkeep.runs.locking import Locked
from threadkeep.runs.values import NewRun
from threadkeep.store.spaces import Spaces


class Compatibility:
    def __init__(self, directory: Directory, checkpoints: Savers, spaces: Spaces) -> None:
        self._directory = directory
        self._checkpoints = checkpoints
        self._spaces = spaces

    async def check(self, locked: Locked, new: NewRun, caller: Caller) -> None:
        """Raises Conflict. Left to itself, LangGraph would drop the paused task and report success."""
        paused_in = locked.thread.graph_version
        if paused_in is None or paused_in == new.graph_version:
            return
        if majors_differ(paused_in, new.graph_version) or not await self._still_asks(locked, new, caller):
            raise Conflict(
                f'This thread paused in version {paused_in} of "{locked.thread.graph_id}", and version '
                f"{new.graph_version} can't continue it. Host the old version under `versions`, "
                "or send a new message.",
                paused_version=paused_in,
                hosted_version=new.graph_version,
            )

    async def _still_asks(self, locked: Locked, new: NewRun, caller: Caller) -> bool:
        hosted = at_version(self._directory.graph(new.graph_id), new.graph_version)
        place = {"thread_id": str(locked.thread.thread_id)}
        saver = self._checkpoints.in_transaction(locked.conn)
        async with hosted.open(
            {"configurable": place},
            store=self._spaces.of(caller.user),
            user=caller.user,
            access="threads.read",
        ) as graph:
            state = await graph.aget_state({"configurable": saver.configure(place)}, subgraphs=True)
        return _has_tasks(state) and set(new.answers or ()) <= {one.id for one in state.interrupts}


def _has_tasks(state: StateSnapshot) -> bool:
    inner = [task.state for task in state.tasks if task.interrupts and isinstance(task.state, StateSnapshot)]
    return bool(state.tasks) and all(_has_tasks(one) for one in inner if one.created_at)
