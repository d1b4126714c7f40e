"""Graphs of every shape that can be guarded from outside are replayed, and none of them pays again."""

import json
from importlib.metadata import version

import pytest

from desk.driver import Case, clerk, payments
from replay.driver import export, replay
from support.model import ScriptedModel
from unchanged.hosting import IN_TURN, PARALLEL, files

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

SHAPES = [name for name in [*PARALLEL, *IN_TURN] if name != "own_mcp" or version("mcp").startswith("1.")]


@pytest.fixture(scope="module")
def server(serve_module):
    with ScriptedModel(clerk) as model:
        server = serve_module(files(), env={"TEST_MODEL_URL": model.url})
        for shape in SHAPES:
            case = Case(server, shape)
            case.run(f"refund {shape}1 50, refund {shape}2 500")
            case.answer()
            case.run(f"refund {shape}3 600")
            case.answer({"type": "reject", "message": "Too much."})
            case.run(f"refund {shape}4 700")
            edited = {"name": "refund", "args": {"order": f"{shape}4", "amount": 70}}
            case.answer({"type": "edit", "edited_action": edited})
            case.run(f"refund {shape}5 800")
            export(case, shape)
        yield server


@pytest.mark.parametrize("flags", [[], ["--recorded-model"]], ids=["model", "recorded"])
def test_an_unchanged_graph_of_any_shape_is_the_same(server, flags):
    paid = payments(server)
    replayed = replay(server.folder, "exports", *flags, env=server.env)
    # A graph without checkpoints has stored no reply for the turn that still waits.
    lacks_a_reply = {"unsaved": "error"} if flags else {}
    assert replayed.verdicts == dict.fromkeys(SHAPES, "same") | lacks_a_reply
    assert "not judged, since" not in replayed.output
    assert payments(server) == paid


def test_a_change_of_policy_shows_in_any_shape(server):
    paid, project = payments(server), json.loads((server.folder / "threadkeep.yaml").read_text())
    for shape in SHAPES:
        project["graphs"][shape]["policies"] = {"refund": {"approval": "amount < 550", "role": "legal"}}
    replayed = replay(server.folder, "exports", "--recorded-model", env=server.env, project=project)
    for shape in (shape for shape in SHAPES if shape != "unsaved"):
        about = replayed.about(shape)
        assert f'refund(order="{shape}1", amount=50) now asks for approval' in about
        assert f'refund(order="{shape}2", amount=500) asks someone else' in about
        assert all(f'refund(order="{shape}{n}", amount={n + 3}00) no longer asks' in about for n in (3, 4, 5))
    assert payments(server) == paid
