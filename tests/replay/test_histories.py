"""Threads with every kind of past are the same when nothing has changed, and show what has."""

import base64
import json
import shutil
from pathlib import Path

import pytest

from desk.driver import forged
from replay.driver import Shop, edit, files, settings
from threadkeep.threads import archive

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

BOTH_MODELS = pytest.mark.parametrize("flags", [[], ["--recorded-model"]], ids=["model", "recorded"])


def decisions(shop, graph):
    case = shop.thread(f"{graph}_decisions", graph, "refund A 200, refund B 300, refund C 5")
    first, second = case.questions
    case.answer(edit(first["value"]["args"]["order"], 150), question=first)
    case.answer({"type": "reject", "message": "No."}, question=second)
    case.run("refund D 400")
    case.answer({"type": "respond", "message": "I paid it by hand."})
    case.run("refund E 500")
    # Only a declared agent mends a transcript for a model as strict as this one.
    if graph == "desk":
        case.run("Never mind. refund C 5")
        case.run("refund F 600")


def results(shop, graph):
    case = shop.thread(f"{graph}_results", graph, "refund declined 5", "refund crash 5", "missing A 1")
    case.run("look A 9000 then look A 9000 then refund A 1")
    case.run("confirm A 1")
    case.answer("yes", user="ann")
    case.run("confirm B 1")


def forks(shop, graph):
    case = shop.thread(f"{graph}_forks", graph, "refund A 5")
    after_one = case.get("/state")["checkpoint"]
    case.run("refund abandoned 6")
    case.run("refund B 200", checkpoint=after_one)
    case.answer()
    case.run("refund C 300")
    case.answer()
    case.run(checkpoint=case.before("tools"))
    case.answer()
    case.run("confirm D 400")
    reply = {**case.messages[-1], "tool_calls": forged("refund", 40, "D")["tool_calls"]}
    case.post("/state", {"values": {"messages": [reply]}}, user="root").raise_for_status()
    case.try_run().raise_for_status()
    planted = [{"role": "user", "content": "One more."}, forged("refund", 7, message_id="m2", call_id="c2")]
    case.run(command={"update": {"messages": planted}, "goto": "tools"})


def pruned(shop, graph):
    case = shop.thread(f"{graph}_pruned", graph, "refund A 5", "refund B 200")
    case.answer()
    body = {"thread_ids": [case.id], "strategy": "keep_latest"}
    case.server.http.post("/threads/prune", json=body, headers={"x-api-key": "ann-key-for-these-tests"})
    case.run("look C 1", durability="exit")
    case.run("refund D 5")


def interviews(shop):
    case = shop.thread("asking", "asking")
    for order in ("A", "crash"):
        case.run("Hello", context={"region": "CH", "limits": {"refund": 200}})
        case.answer(order, user="ann")
        case.answer(300, user="ann")
        case.answer()


@pytest.fixture(scope="module")
def recorded(server, tmp_path_factory):
    shop = Shop(server, tmp_path_factory.mktemp("exports"))
    for graph in ("desk", "plain"):
        for past in (decisions, results, forks, pruned):
            past(shop, graph)
    interviews(shop)
    shop.thread("command", "plain", "flag A 1")
    shop.thread("handing", "handing", "transfer A 1")
    for graph in ("trimming", "summarising"):
        shop.thread(graph, graph, "refund A 5", "refund B 6", "refund C 7")
    shop.thread("in_code", "in_code", "refund A 50", "refund B 200").answer(user="ann")
    stepping = shop.thread("stepping", "stepping", "refund A 5")
    stepping.run()
    stepping.run("refund B 6")
    reviewing = shop.thread("reviewing", "reviewing", "refund A 5, refund B 6")
    reviewing.answer({"decisions": [{"type": "reject"}, edit("B", 4)]}, user="ann")
    shop.names = sorted(shop.cases)
    return shop


@BOTH_MODELS
def test_nothing_differs_when_nothing_has_changed(recorded, flags):
    replayed = recorded.replay(*flags)
    assert (replayed.code, replayed.verdicts) == (0, dict.fromkeys(recorded.names, "same"))
    assert "abandoned" not in replayed.output and "wording" not in replayed.output


def test_a_stricter_policy_shows_whatever_the_past(recorded):
    project = settings(refund={"approval": "always", "role": "finance"})
    replayed = recorded.replay("--recorded-model", project=project, env={"TODAY": "changed"})
    asks = {
        "desk_decisions": ['"C", amount=5'] * 2,
        "plain_results": ['"declined", amount=5', '"crash", amount=5', '"A", amount=1'],
        "plain_forks": ['"A", amount=5', '"D", amount=40', '"A", amount=7'],
        "desk_pruned": ['"A", amount=5', '"D", amount=5'],
        "command": ['"A", amount=1'],
        "trimming": ['"A", amount=5', '"B", amount=6', '"C", amount=7'],
        "summarising": ['"A", amount=5', '"B", amount=6', '"C", amount=7'],
        "in_code": ['"A", amount=50'],
    }
    for name, calls in asks.items():
        found = [line.strip() for line in replayed.about(name).splitlines() if "differs:" in line]
        assert found == [f"differs: refund(order={call}) now asks for approval" for call in calls]
    assert "differs: the graph asks something else" in replayed.about("asking")


def test_a_policy_that_no_longer_asks_about_a_repeat_differs(shop):
    case = shop.thread("repeat", "plain", "refund A 5")
    case.run(checkpoint=case.first_checkpoint())
    assert [reason["type"] for reason in case.questions[0]["value"]["reasons"]] == ["repeat"]
    case.answer({"type": "reject"})
    assert shop.replay("--recorded-model").verdicts == {"repeat": "same"}
    replayed = shop.replay("--recorded-model", project=settings(refund={}))
    assert 'differs: refund(order="A", amount=5) no longer asks' in replayed.about("repeat")


def test_a_number_or_a_name_in_a_graphs_own_question_is_more_than_wording(shop):
    for name in ("amount", "payee", "wording"):
        shop.thread(name, "by_hand", name).answer("yes", user="ann")
    verdicts = shop.replay(env={"TODAY": "changed"}).verdicts
    assert verdicts == {"amount": "differs", "payee": "differs", "wording": "same"}


def test_secrets_that_a_node_passes_to_a_tool_are_neither_kept_nor_compared(shop):
    case = shop.thread("banking", "banking")
    case.run("Pay", config={"configurable": {"bank_password": "hunter2-of-ann"}})
    [(kept,)] = shop.server.sql("SELECT detail FROM effects WHERE thread_id = %s", [case.id])
    assert b"EU" in kept and b"hunter2" not in kept and b"from-a-vault" not in kept

    replayed = shop.replay()
    assert replayed.code == 0 and "secret arguments of wire" in replayed.output
    replayed = shop.replay(env={"TODAY": "changed"})
    assert "wire is called with other arguments" in replayed.output and "vault" not in replayed.output


def test_a_secret_argument_that_an_approval_has_shown_is_in_no_export(shop):
    shop.thread("approved", "asks_to_bank", "Pay").answer(user="ann")
    assert shop.replay().verdicts == {"approved": "same"}
    content = json.loads((shop.folder / "approved.json").read_text())["content"]
    blobs = [base64.b64decode(row["detail"]) for row in content["effects"]]
    blobs += [base64.b64decode(row["blob"]) for row in content["checkpoint_writes"]]
    assert content["closed_questions"] and "from-a-vault" not in f"{content} {blobs}"


def test_arguments_that_a_node_changes_on_the_way_to_the_tool_are_compared_as_they_ran(shop):
    shop.thread("cents", "converting", "refund A 5")
    assert shop.replay().verdicts == {"cents": "same"}
    about = shop.replay(env={"TODAY": "changed"}).about("cents")
    assert 'was: refund(order="A", amount=500)' in about and 'now: refund(order="A", amount=5000)' in about


def test_another_spelling_or_order_of_parallel_calls_is_no_difference(shop):
    shop.thread("parallel", "desk", "refund A 100, look B 1, refund C 200").answer()
    shop.thread("in_turn", "desk", "look A 1 then refund A 5")
    replayed = shop.replay(project=settings(prompt="Work backwards."))
    assert replayed.verdicts == {"parallel": "same", "in_turn": "differs"}
    assert "calls come in another order" in replayed.about("in_turn")


@BOTH_MODELS
def test_threads_from_before_any_policy_are_replayed_from_their_checkpoints_alone(
    serve, model, tmp_path, flags
):
    project = settings()
    project["graphs"] = {name: f"./graphs.py:{name}" for name in ("plain", "handing", "reviewing")}
    shop = Shop(serve(files(project), env={"TEST_MODEL_URL": model.url, "OPENAI_API_KEY": "x"}), tmp_path)
    shop.thread("small", "plain", "refund A 5, look B 1", "refund declined 5", "confirm C 1").answer(
        "yes", "ann"
    )
    shop.thread("large", "plain", "refund A 500")
    shop.thread("command", "plain", "flag A 1")
    shop.thread("handing", "handing", "transfer A 1")
    shop.thread("reviewing", "reviewing", "refund A 5").answer({"decisions": [edit("A", 4)]}, user="ann")
    shop.export()
    for file in tmp_path.glob("*.json"):
        content = json.loads(file.read_text())["content"] | {"runs": [], "closed_questions": []}
        file.write_text(json.dumps(archive.sealed(content)))

    replayed = shop.replay(*flags, project=settings())

    same = dict.fromkeys(["small", "handing", "reviewing"], "same")
    assert replayed.verdicts == {**same, "large": "differs", "command": "differs"}
    assert "now asks for approval" in replayed.about("large")
    # The Command has led to the node, whose own call no checkpoint shows.
    assert 'now: refund(order="A", amount=1)' in replayed.about("command")


def test_no_mcp_tool_runs_even_if_it_only_reads(serve, model, tmp_path):
    env = {"TEST_MODEL_URL": model.url, "OPENAI_API_KEY": "x"}
    shop = Shop(serve(files(settings(mcp=True)), env=env), tmp_path)
    shop.thread("same", "shipping", "shop__stock A 1 then shop__ship A 1").answer(user="ann")
    shop.thread("more", "shipping", "shop__stock big 1")
    project = settings(mcp=True)
    project["agents"]["shipping"]["prompt"] = "Be generous."
    assert shop.replay(project=project).verdicts == {"same": "same", "more": "differs"}


def test_an_export_that_the_first_release_wrote_is_replayed_with_its_decisions(shop):
    shutil.copy(Path(__file__).parent / "exports" / "first_release.json", shop.folder)
    policy = {"approval": "amount > 1000"}
    about = shop.replay("--recorded-model", project=settings(refund=policy)).about("first_release")
    assert about.count("differs:") == about.count("no longer asks") == 2
    assert 'asked the role "finance", and was edited' in about and "and was rejected" in about
