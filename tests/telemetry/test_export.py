import base64
import json
import pickle

import ormsgpack
import pytest

from support.model import Hold, Reply, call
from telemetry.watching import ADMIN_KEY, MODEL_KEY, USER
from threadkeep.auth.caller import Caller
from threadkeep.cli.entry import main
from threadkeep.errors import Conflict
from threadkeep.service.transfer import TransferService
from threadkeep.threads.archive import sealed


@pytest.fixture
def threadkeep(api, capsys, monkeypatch, tmp_path):
    """Runs a command. Returns its exit code, and what it printed: its errors if it failed."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, args), "--url", f"{api.url}/agents", "--api-key", ADMIN_KEY])
        printed = capsys.readouterr()
        return stop.value.code, (printed.err if stop.value.code else printed.out).strip()

    return run


@pytest.fixture(scope="module")
def exported(servers, model):
    """The text of an export."""
    api, thread = servers[0], servers[0].thread()
    api.wait(thread, "agent", model.script(call("echo", text="Grüße"), "Done.").prompt)
    return json.dumps(api.get(f"/threads/{thread}/export"), indent=1)


def history(api, thread):
    states = api.post(f"/threads/{thread}/history", {"limit": 100})
    return [(state["checkpoint"]["checkpoint_id"], state["values"], state["next"]) for state in states]


def test_an_imported_thread_has_its_history_and_asks_its_approval_afresh(api, model, threadkeep, tmp_path):
    receipts, file = tmp_path / "receipts", tmp_path / "thread.json"
    script = model.script(call("echo", text="nul \0"), call("pay", receipts=str(receipts)), "Paid.")
    thread = api.thread(metadata={"ticket": 7})
    api.wait(thread, "agent", script.prompt)
    before, [asked] = history(api, thread), api.get("/approvals", thread_id=thread)
    ledger = "SELECT key, starts, finished, detail FROM effects WHERE thread_id = %s ORDER BY key"
    effects = api.sql(ledger, [thread])
    assert threadkeep("export", thread, file)[0] == 0
    assert file.stat().st_mode & 0o777 == 0o600
    api.http.delete(f"/threads/{thread}").raise_for_status()

    code, copy = threadkeep("import", file)
    assert code == 0 and history(api, copy) == before
    assert effects and api.sql(ledger, [copy]) == effects
    assert api.get(f"/threads/{copy}")["metadata"].items() >= {"ticket": 7, "imported_from": thread}.items()
    [afresh] = api.get("/approvals", thread_id=copy)
    assert afresh["value"] == asked["value"] and not receipts.exists()
    assert api.resume(copy, {"type": "approve"}).json()["messages"][-1]["content"] == "Paid."
    assert receipts.read_text() == "paid\n"


def test_a_failed_run_fails_the_same_way_when_replayed(api, model):
    thread = api.thread()
    api.get(f"{api.create_run(thread, 'plain', model.script(call('leak', note='the bug')).prompt)}/join")
    copy = api.post("/threads/import", api.get(f"/threads/{thread}/export"))
    replay = api.create_run(copy["thread_id"], "plain")
    api.get(f"{replay}/join")
    assert copy["status"] == "error" and "the bug" in api.get(replay)["error"]["message"]


def test_an_export_holds_no_secret_even_where_a_tool_quoted_one(api, model):
    script, thread = model.script(call("leak", note="kept"), call("pay", receipts="none")), api.thread()
    api.wait(thread, "agent", script.prompt, config={"configurable": {"crm_token": "crm-83d1e6"}})
    document = api.get(f"/threads/{thread}/export")
    rows = [row for part in document["content"].values() if isinstance(part, list) for row in part]
    blobs = [base64.b64decode(row.get("blob") or row.get("detail") or "") for row in rows]
    everything = json.dumps(document).encode() + b"".join(blobs)

    assert not [one for one in (MODEL_KEY, ADMIN_KEY, "crm-83d1e6", "hunter2") if one.encode() in everything]
    assert "kept ***" in api.post("/threads/import", document)["values"]["messages"][2]["content"]


def test_an_export_masks_a_secret_in_the_metadata_of_a_run_that_brought_an_answer(api, model, tmp_path):
    pay = call("pay", receipts=str(tmp_path / "receipts"))
    thread, script = api.thread(), model.script(pay, call("echo", text="kept crm-5c07b2"), "Done.")
    api.wait(thread, "agent", script.prompt)
    api.wait(thread, "agent", command={"resume": {"type": "approve"}}, metadata={"password": "crm-5c07b2"})
    imported = api.post("/threads/import", api.get(f"/threads/{thread}/export"))
    assert imported["values"]["messages"][-2]["content"] == "kept **********"


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_an_import_of_any_format_takes_no_owner_run_or_past_question_from_the_file(api, exported, version):
    content = json.loads(exported)["content"]
    [run] = content["runs"]
    question = {"interrupt_id": "i", "task_id": "t", "run_id": run["run_id"], "graph_id": "agent"}
    question |= {"checkpoint_id": None, "value": {"type": "tool_approval"}, "response_schema": None}
    content |= {"owner": "mallory", "closed_questions": [question]}
    # A name that looks like a key is left out of an export.
    del run["user"]
    document = {**sealed(content), "version": version}
    if version < 4:
        older = {key: content[key] for key in content.keys() - {"owner", "runs", "closed_questions"}}
        document = {**sealed(older), "version": version}

    copy = api.post("/threads/import", document)["thread_id"]

    owners = "SELECT owner FROM threads WHERE thread_id = %s"
    assert api.sql(owners, [copy]) == api.sql(owners, [api.thread()])
    assert api.get(f"/threads/{copy}/runs") == api.get("/approvals", thread_id=copy, status="all") == []
    assert api.messages(copy)[-1]["content"] == "Done."


def test_an_export_keeps_a_setting_that_is_only_named_like_a_key(api, model):
    script = model.script(call("echo", text="by created_at"), call("pay", receipts="none"))
    thread = api.thread(metadata={"sort_key": "created_at"})
    settings = {"sort_key": "created_at", "jwt": "hush-of-the-caller"}
    api.wait(thread, "agent", script.prompt, config={"configurable": settings})
    document = api.get(f"/threads/{thread}/export")

    assert document["content"]["thread"]["paused_with"]["kwargs"]["config"]["configurable"] == {
        "sort_key": "created_at"
    }
    imported = api.post("/threads/import", document)
    assert imported["values"] == api.get(f"/threads/{thread}")["values"]
    assert imported["metadata"]["sort_key"] == "created_at"
    assert "hush" not in json.dumps(document)


def test_an_empty_thread_makes_the_trip(api):
    copy = api.post("/threads/import", api.get(f"/threads/{api.thread()}/export"))
    assert (copy["status"], api.messages(copy["thread_id"])) == ("idle", [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_that_an_editor_saved_again_gives_the_same_thread(
    api, threadkeep, exported, tmp_path, encoding
):
    text = json.dumps(json.loads(exported), indent="\t", ensure_ascii=False, sort_keys=True)
    (tmp_path / "saved").write_text(text, encoding=encoding, newline="\r\n")
    code, copy = threadkeep("import", "saved")
    assert code == 0 and [message["content"] for message in api.messages(copy)[2:]] == ["Grüße", "Done."]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[]", "not an exported thread"),
        (lambda text: text.replace('"version": 4', '"version": 99', 1), "format version 99"),
        (lambda text: text.replace('"cut_short": false', '"cut_short": true'), "checksum"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(threadkeep, exported, tmp_path, damage, cause):
    (tmp_path / "damaged").write_text(damage(exported))
    code, error = threadkeep("import", "damaged")
    assert code == 1 and cause in error


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda content: content["checkpoint_messages"].pop(), "can't be read"),
        (lambda content: content["checkpoint_messages"][0].update(blob="wQ=="), "can't be read"),
        (lambda content: content["checkpoints"].clear(), "latest checkpoint"),
        (lambda content: content["checkpoints"].append(content["checkpoints"][0]), "twice"),
        (lambda content: content["thread"].update(graph_id="gone"), 'ran on "gone"'),
        (
            lambda content: content["checkpoint_blobs"][0].update(
                type="pickle", blob=base64.b64encode(pickle.dumps(1)).decode()
            ),
            "checkpoint_blobs.0.type",
        ),
    ],
)
def test_an_export_that_makes_no_sense_leaves_no_thread(api, exported, edit, cause):
    content, count = json.loads(exported)["content"], api.sql("SELECT count(*) FROM threads")
    edit(content)
    response = api.http.post("/threads/import", json=sealed(content))
    assert response.status_code in (409, 422) and cause in response.json()["message"]
    assert api.sql("SELECT count(*) FROM threads") == count


def test_a_class_that_an_export_names_is_not_revived(api, exported, tmp_path):
    content, folder = json.loads(exported)["content"], tmp_path / "made-by-the-import"
    constructor = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(folder)])))
    for row in (row for row in content["checkpoint_blobs"] if row["channel"] == "messages"):
        row.update(type="msgpack", blob=base64.b64encode(constructor).decode())
    copy = api.post("/threads/import", sealed(content))["thread_id"]
    assert api.messages(copy) == str(folder) and not folder.exists()


async def test_a_server_that_revives_any_class_imports_nothing(exported):
    transfer = TransferService(None, None, None, None, set(), revives_any_class=True)
    with pytest.raises(Conflict, match="allowed_msgpack_modules"):
        await transfer.import_(Caller(), json.loads(exported))


def test_only_an_admin_exports_or_imports(api, exported):
    own = api.http.post("/threads", json={}, headers=USER).json()["thread_id"]
    assert api.http.get(f"/threads/{own}/export", headers=USER).status_code == 403
    assert api.http.post("/threads/import", content=exported, headers=USER).status_code == 403


def test_a_busy_thread_is_not_exported(api, model, threadkeep, tmp_path):
    hold, thread = Hold(), api.thread()
    run = api.create_run(thread, "agent", model.script(Reply("a b", hold=hold)).prompt)
    hold.wait()
    code, error = threadkeep("export", thread, "thread.json")
    hold.release()
    api.get(f"{run}/join")
    assert code == 1 and "is busy" in error and not (tmp_path / "thread.json").exists()
