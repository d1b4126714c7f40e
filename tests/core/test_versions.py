from collections import Counter

import pytest

from support.core import paused
from threadkeep.errors import ConfigError
from threadkeep.settings.loader import load_project

GRAPHS = """
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    def build(node):
        ask = lambda state: {"by": node, "answer": interrupt("go on?")}
        return StateGraph(dict).add_node(node, ask).add_edge(START, node).compile()

    old, renamed = build("old"), build("renamed")
"""


def project(**versions):
    entries = "".join(
        f"  {name}: {{path: ./graphs.py:{graph}, version: '{version}'}}\n"
        for name, (graph, version) in versions.items()
    )
    return f"graphs:\n{entries}"


def test_paused_threads_meet_a_deploy(serve):
    first = ("old", "1.0")
    server = serve(
        {
            "graphs.py": GRAPHS,
            "threadkeep.yaml": project(patched=first, changed=first, broken=first, kept=first),
        }
    )
    threads = {name: paused(server, name)[0] for name in ("patched", "changed", "broken", "kept")}
    server.stop()
    (server.folder / "threadkeep.yaml").write_text(
        project(
            patched=("old", "1.1"),
            changed=("renamed", "1.1"),
            broken=("old", "2.0"),
            v1=first,
            v2=("renamed", "2.0"),
            v3=("old", "3.0"),
        )
        + "versions:\n  kept: {v1: 0, v2: 75, v3: 25}\n"
    )
    server.start()

    assert server.resume(threads["patched"], 1).json() == {"by": "old", "answer": 1}
    assert [run["graph_version"] for run in server.get(f"/threads/{threads['patched']}/runs")] == [
        "1.1",
        "1.0",
    ]
    for name, version in (("changed", "1.1"), ("broken", "2.0")):
        refused = server.resume(threads[name], 1)
        assert refused.status_code == 409
        assert (
            "version 1.0" in refused.json()["message"] and f"version {version}" in refused.json()["message"]
        )
        assert len(server.get("/approvals", thread_id=threads[name])) == 1
        server.wait(threads[name], name, {"new": "message"})
        assert server.resume(threads[name], 2).json()["answer"] == 2

    assert server.resume(threads["kept"], 1).json()["by"] == "old"
    assert server.get(server.create_run(threads["kept"], "kept", {}))["graph_version"] == "1.0"
    ids = [server.thread(thread_id=f"00000000-0000-4000-8000-{number:012d}") for number in range(80)]
    shares = Counter(server.get(server.create_run(thread, "kept", {}))["graph_version"] for thread in ids)
    assert shares.keys() == {"2.0", "3.0"} and 50 <= shares["2.0"] <= 70


@pytest.mark.parametrize(
    ("shares", "cause"), [("{v1: 60, v3: 40}", '"v3"'), ("{v1: 60, v2: 60}", "add up to 120")]
)
def test_a_mistake_in_the_shares_is_named_with_its_line(tmp_path, shares, cause):
    file = tmp_path / "threadkeep.yaml"
    file.write_text(project(v1=("old", "1"), v2=("old", "2")) + f"versions:\n  both: {shares}\n")
    with pytest.raises(ConfigError, match=f"threadkeep.yaml:5: .*{cause}"):
        load_project(file)
