"""The project whose graphs are guarded from outside, and a thread on one of them."""

from pathlib import Path

from desk import driver as desk

PARALLEL = [
    *("tool_node", "async_tool_node", "sync_tool_node", "factory", "agent", "catching_agent", "react"),
    *("react_v1", "gather", "pool", "subgraph", "unsaved", "functional", "subagent", "own_mcp"),
]
IN_TURN = ["invoke", "invoke_in_async", "own_loop", "catching"]
HABITS = ["varied", "one_node", "own_errors", "retrying", "retrying_node"]
DETOURS = ["own_thread", "catches_a_subagent", "raises_its_own", "task_group", "insists", "chain"]
FINANCE = {"refund": desk.FINANCE}


def guarded(path, policies):
    return {"path": path, "policies": policies}


def graphs():
    for_habits = {
        **FINANCE,
        "transfer": desk.FINANCE,
        "dawdle": {"timeout": "50ms"},
        "look": {"effect": "none"},
    }
    for_nested = {**FINANCE, "carefully": {"effect": "idempotent"}, "pay_and_report": desk.FINANCE}
    return {
        **{name: guarded(f"./shapes.py:{name}", FINANCE) for name in [*PARALLEL, *IN_TURN]},
        **{name: guarded(f"./habits.py:{name}", for_habits) for name in HABITS},
        **{f"plain_{name}": f"./habits.py:{name}" for name in HABITS},
        "plain_unsaved": "./shapes.py:unsaved",
        "typed": guarded("./habits.py:typed", {"charge": desk.FINANCE}),
        "makes_up_an_id": guarded("./habits.py:makes_up_an_id", FINANCE),
        "unstorable": guarded("./habits.py:unstorable", {}),
        **{name: guarded(f"./detours.py:{name}", FINANCE) for name in [*DETOURS, "lazy_worker"]},
        "plain_lazy_worker": "./detours.py:lazy_worker",
        "nested": guarded("./detours.py:nested", for_nested),
        "opaque": guarded("./detours.py:opaque", {"wire": {"approval": "always"}}),
        "polling": guarded("./detours.py:polling", {"poll": {"effect": "none"}}),
        "both": guarded("./guarded_in_code.py:graph", {"refund": {"role": "finance"}}),
    }


def files(hosted=None):
    code = {path.name: path for path in (Path(__file__).parent / "project").glob("*.py")}
    project = {"auth": desk.settings()["auth"], "graphs": hosted or graphs()}
    return {**desk.files(project), **code}


def paid_for(server, *orders):
    return sorted(line["amount"] for line in desk.payments(server) if line["order"] in orders)
