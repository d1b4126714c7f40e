"""A value is still of its class after a pause, wherever in the graph it was."""

import base64

import ormsgpack
import pytest

from support.model import call
from threadkeep.threads.archive import sealed

CLASSES = ["model", "validated", "dataclass", "enum", "namedtuple", "nested", "late"]
# langgraph dev gives these back as plain data.
HARDER_CLASSES = ["aliased", "generic", "root", "derived", "inner", "computed"]
SHOWN_BY_BOTH = {"address": "192.0.2.1", "network": "2001:db8::/32"}
# langgraph dev shows most of these as null, or as their constructor's arguments.
SHOWN_HERE = {
    "page": {"url": "https://example.com/a?b=c"},
    "url": "https://example.com/",
    "zone": "Europe/Oslo",
    "pattern": "a+b",
    "duration": 60,
    "decimal": "1.50",
    "path": "a/b",
    "fraction": "1/3",
    "array": [1, 2],
    "matrix": [[0, 2], [1, 3]],
    "score": 0.5,
}


def paused(server, graph, given):
    thread = server.thread()
    assert "__interrupt__" in server.wait(thread, graph, given)
    return thread


def seen(server, thread, graph):
    result = server.wait(thread, graph, command={"resume": "yes"})
    return result.get("seen", result)


@pytest.mark.parametrize("graph", ["untyped", "sending", "tasked"])
@pytest.mark.parametrize("kind", CLASSES + HARDER_CLASSES)
def test_a_class_that_no_schema_names_outlasts_a_pause(server, on_langgraph_dev, graph, kind):
    if on_langgraph_dev and kind in HARDER_CLASSES:
        pytest.skip("langgraph dev gives plain data")
    assert seen(server, paused(server, graph, {"kind": kind}), graph) == ["same"]


def test_a_structured_response_outlasts_a_pause(server, model):
    script = model.script(call("Order", item="tea", lines=[{"size": "s"}]))
    assert seen(server, paused(server, "ordering", script.prompt), "ordering") == ["same"]


def test_so_does_one_whose_class_a_factory_makes(server, model, threadkeep_only):
    script = model.script(call("Verdict", item="tea"))
    assert seen(server, paused(server, "structured", script.prompt), "structured") == ["Verdict"]


@pytest.mark.parametrize("kind", ["open", "partial", "renamed"])
def test_so_does_a_functions_model_that_is_not_dumped_field_for_field(server, threadkeep_only, kind):
    assert seen(server, paused(server, "untyped", {"kind": kind}), "untyped") == ["same"]


@pytest.mark.parametrize(("kind", "shown"), (SHOWN_BY_BOTH | SHOWN_HERE).items())
def test_an_everyday_type_is_kept_and_reaches_clients_as_its_text_or_list(
    server, on_langgraph_dev, kind, shown
):
    if on_langgraph_dev and kind in SHOWN_HERE:
        pytest.skip("langgraph dev shows something else")
    thread = paused(server, "untyped", {"kind": kind})
    for path in (f"/threads/{thread}", f"/threads/{thread}/state"):
        assert server.get(path)["values"]["anything"] == shown
    assert seen(server, thread, "untyped") == ["same"]


def as_admin(server, path, body=None):
    method = "GET" if body is None else "POST"
    response = server.http.request(method, path, json=body, headers={"Authorization": "Bearer root"})
    return response.raise_for_status().json()


def imported_and_resumed(server, export, graph):
    thread = as_admin(server, "/threads/import", export)["thread_id"]
    body = {"assistant_id": graph, "command": {"resume": "yes"}}
    return as_admin(server, f"/threads/{thread}/runs/wait", body)["seen"]


@pytest.mark.long
def test_classes_outlast_the_process_and_an_export(server, serve, threadkeep_only):
    kinds = [*CLASSES, *HARDER_CLASSES, "page"]
    threads = [paused(server, "sending", {"kind": kind}) for kind in kinds]
    exports = [as_admin(server, f"/threads/{thread}/export") for thread in threads]
    fresh = serve(like=server)
    assert [seen(fresh, thread, "sending") for thread in threads] == [["same"]] * len(kinds)
    assert [imported_and_resumed(fresh, one, "sending") for one in exports] == [["same"]] * len(kinds)


@pytest.mark.parametrize(("module", "name"), [("typed_state", "Trap"), ("typed_state_unused", "Trap")])
def test_an_imported_thread_cannot_name_code_to_run(server, threadkeep_only, module, name):
    thread = paused(server, "untyped", {"kind": "validated"})
    content = as_admin(server, f"/threads/{thread}/export")["content"]
    [row] = [row for row in content["checkpoint_blobs"] if row["channel"] == "anything"]
    *_, seal = ormsgpack.unpackb(
        base64.b64decode(row["blob"]), ext_hook=lambda _, data: ormsgpack.unpackb(data)
    )
    forged = ormsgpack.Ext(
        2, ormsgpack.packb([module, name, {"file": "sprung"}, seal.replace("Checked", name)])
    )
    row["blob"] = base64.b64encode(ormsgpack.packb(forged)).decode()

    assert imported_and_resumed(server, sealed(content), "untyped")[0].startswith("{'file': 'sprung'} is not")
    assert not (server.folder / "sprung").exists()
