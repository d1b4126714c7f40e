"""`totals` and `unique` count across the exports, in the order and at the times of the record."""

import json
from datetime import datetime, timedelta

import pytest

from replay.driver import Shop, files, settings
from threadkeep.threads import archive

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]


def counting(above, **more):
    return {"totals": [{"sum": "amount", "per": "user", "within": "1d", "above": above, **more}]}


def move_back(file, days):
    content = json.loads(file.read_text())["content"]
    for checkpoint in (row["checkpoint"] for row in content["checkpoints"]):
        checkpoint["ts"] = (datetime.fromisoformat(checkpoint["ts"]) - timedelta(days=days)).isoformat()
    file.write_text(json.dumps(archive.sealed(content)))


def test_new_totals_and_unique_count_as_they_would_have_then(shop):
    shop.thread("last_week", "plain", "refund W 90")
    late = shop.thread("a_begun_first", "desk", "refund A 40")
    shop.thread("b_between", "plain", "refund B 40")
    late.run("refund C 40")
    shop.thread("c_other_user", "desk", "refund D 90", owner="bea")
    shop.thread("d_repeat", "desk", "refund b 1", owner="bea")
    shop.export()
    move_back(shop.folder / "last_week.json", days=7)

    replayed = shop.replay(
        "--recorded-model", project=settings(refund={**counting(100), "unique": ["order"]})
    )

    assert [name for name, verdict in replayed.verdicts.items() if verdict != "same"] == [
        "a_begun_first",
        "d_repeat",
    ]
    assert "turn 1" not in replayed.about("a_begun_first")
    assert "total of amount within 1d to 120, above the limit of 100" in replayed.about("a_begun_first")
    assert "refund has already run with the same order" in replayed.about("d_repeat")


def test_a_question_that_rested_on_threads_that_are_left_out_is_no_difference(serve, model, tmp_path):
    policy = {**counting(100), "unique": ["order"]}
    env = {"TEST_MODEL_URL": model.url, "OPENAI_API_KEY": "x"}
    shop = Shop(serve(files(settings(refund=policy)), env=env), tmp_path)
    shop.thread("left_out", "desk", "refund A 90")
    shop.thread("total", "desk", "refund B 20").answer(user="ann")
    shop.thread("unique", "desk", "refund A 1", owner="bea").answer({"type": "reject"}, user="bea")
    del shop.cases["left_out"]

    replayed = shop.replay("--recorded-model")
    assert replayed.verdicts == {"total": "same", "unique": "same"}
    assert replayed.output.count("asked because of a call that wasn't replayed") == 2

    loosened = shop.replay("--recorded-model", project=settings(refund=counting(1000)))
    assert loosened.verdicts == {"total": "differs", "unique": "differs"}


def test_a_copy_of_a_thread_and_a_second_export_are_counted_once(shop):
    original = shop.thread("original", "desk", "refund A 5")
    shop.export()
    original.run("refund B 5")
    shop.cases |= {"later": original, "copy": original.copy()}
    shop.cases["copy"].run("refund C 5")
    replayed = shop.replay("--recorded-model", project=settings(refund={"unique": ["order"]}))
    assert (replayed.code, replayed.verdicts) == (0, {"original": "skipped", "later": "same", "copy": "same"})


def test_a_policy_is_told_the_recorded_user(shop):
    shop.thread("known", "desk", "refund A 5")
    shop.thread("stranger", "desk", "refund A 5", owner="bea")
    project = settings(refund={"approval": "./shop.py:is_for_a_stranger"})
    assert shop.replay("--recorded-model", project=project).verdicts == {
        "known": "same",
        "stranger": "differs",
    }


def test_a_call_or_a_recorded_edit_that_a_new_limit_refuses_differs(shop):
    shop.thread("call", "desk", "refund A 500").answer()
    edited = {"name": "refund", "args": {"order": "A", "amount": 450}}
    shop.thread("edit", "plain", "refund A 200").answer({"type": "edit", "edited_action": edited})
    policy = {"approval": "amount > 100", "role": "finance", "args": {"amount": {"maximum": 400}}}
    replayed = shop.replay("--recorded-model", project=settings(refund=policy))
    assert "now: was refused: Not run: amount: 500" in replayed.about("call")
    assert "a recorded answer is no longer accepted" in replayed.about("edit")
