"""What can't be judged is never called the same or different, and a replay reports to nobody."""

import json
import signal

import pytest

from replay.driver import settings, start_replay
from support.model import Hold, Reply, ScriptedModel
from support.receiver import Receiver

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]


def test_a_model_that_is_out_of_reach_is_an_error_even_if_the_graph_makes_excuses(shop):
    for graph in ("desk", "plain", "forgiving"):
        shop.thread(graph, graph, "Hello", "refund A 5")
    replayed = shop.replay(env={"TEST_MODEL_URL": "http://127.0.0.1:1/v1"})
    assert (replayed.code, set(replayed.verdicts.values())) == (2, {"error"})
    assert replayed.output.count("error: a call of scripted failed") == 6
    assert "differs:" not in replayed.output


def test_files_as_editors_save_them_are_read_and_damaged_ones_are_named(shop):
    encodings = {"bom": "utf-8-sig", "wide": "utf-16", "cut": "ascii", "edited": "ascii", "gone": "ascii"}
    for name in encodings:
        shop.thread(name, "trimming" if name == "gone" else "desk", "Grüße \x1b[2J [bold]\nrefund big 5")
    shop.export()
    for name, encoding in encodings.items():
        file = shop.folder / f"{name}.json"
        text = json.dumps(json.loads(file.read_text()), indent=2, ensure_ascii=encoding == "ascii")
        text = {"cut": text[:900], "edited": text.replace("desk", "dusk")}.get(name, text)
        file.write_text(text, encoding, newline="\r\n")
    (shop.folder / "other.json").write_text("[]")
    project = settings(refund={"approval": "always"})
    del project["graphs"]["trimming"]

    replayed = shop.replay(shop.folder / "missing.json", project=project)

    assert (replayed.code, replayed.verdict("bom"), replayed.verdict("wide")) == (2, "differs", "differs")
    causes = {
        "cut": "cut short, damaged or not JSON",
        "edited": "doesn't match its checksum",
        "other": "not an exported thread",
        "missing": "No such file",
        "gone": 'ran on "trimming", which this project lacks. Name one with --graph',
    }
    for name, cause in causes.items():
        assert replayed.verdict(name) == "error" and cause in replayed.about(name)
    assert "Grüße" in replayed.output and "\x1b" not in replayed.output


def test_a_folder_gives_every_export_in_it_and_no_hidden_file(shop):
    shop.thread("lower", "plain", "Hello")
    shop.thread("upper", "plain", "Hello")
    shop.export()
    for folder in ("older.json", ".ipynb_checkpoints", "empty"):
        (shop.folder / folder).mkdir()
    (shop.folder / "upper.json").rename(shop.folder / "older.json" / "UPPER.JSON")
    # macOS leaves the first beside each file in an archive.
    for name in ("._lower.json", ".ipynb_checkpoints/lower.json", "README.md"):
        (shop.folder / name).write_bytes(b"\0\5\x16\7")

    replayed = shop.replay()
    assert replayed.code == 0 and "2 threads, 2 turns: 2 same" in replayed.output
    replayed = shop.replay(shop.folder / "empty")
    assert replayed.code == 2 and "empty has no .json files" in replayed.output


def test_nothing_goes_to_the_projects_destinations_and_their_secrets_are_not_needed(shop):
    case = shop.thread("asks", "plain", "refund A 500")
    case.answer()
    with Receiver() as receiver:
        project = settings() | {
            "approvals": {"notify": [{"url": receiver.url.replace("http", "json")}, {"url": "${UNSET_URL}"}]},
            "webhooks": {"secret": "${UNSET_SECRET}", "approvals": [receiver.url], "runs": [receiver.url]},
        }
        env = {
            "DATABASE_URL": "postgresql://nobody@127.0.0.1:1/none",
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "LANGSMITH_ENDPOINT": receiver.url,
            "LANGSMITH_TRACING": "true",
            "LANGSMITH_API_KEY": "unused",
        }
        assert shop.replay("--graph", "forgiving", project=project, env=env).code == 0
        assert receiver.requests == []


def test_a_replay_that_is_stopped_leaves_no_database(shop, tmp_path_factory):
    shop.thread("held", "desk", "Hello")
    shop.export()
    hold, temporary = Hold(), tmp_path_factory.mktemp("temporary")
    with ScriptedModel(lambda body: Reply("one two", hold=hold)) as model:
        env = {**shop.server.env, "TEST_MODEL_URL": model.url, "TMPDIR": str(temporary)}
        process, _ = start_replay(shop.server.folder, shop.folder, env=env)
        try:
            hold.wait(200)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 130
        finally:
            hold.release()
            process.kill()
    assert list(temporary.iterdir()) == []


def test_a_graph_that_takes_the_function_out_of_a_tool_is_refused(shop):
    shop.thread("any", "plain", "Hello")
    project = settings()
    project["graphs"]["plain"] = {"path": "./graphs.py:unwrapping", "policies": {}}
    replayed = shop.replay(project=project)
    assert replayed.code == 2 and "could run a tool for real" in replayed.output
