"""What a team does before a deploy: replays real threads against a new prompt, and a new policy."""

from replay.driver import edit, settings

NO_MODEL = {"TEST_MODEL_URL": "http://127.0.0.1:1/v1", "OPENAI_API_KEY": ""}


def test_a_new_prompt_is_caught_in_the_turn_that_it_changes(shop):
    changed = shop.thread("changed", "desk", "refund big1 60", "look A 5", "refund small1 10")
    changed.run("refund B 500")
    changed.answer()
    shop.thread("reworded", "desk", "refund C 20")
    threads = shop.server.sql("SELECT count(*), max(updated_at) FROM threads")

    replayed = shop.replay(project=settings(prompt="Be generous, and lazy."))

    assert (replayed.code, replayed.verdicts) == (1, {"changed": "differs", "reworded": "same"})
    assert "A graph's other code does run" in replayed.output
    assert """
         turn 1: "refund big1 60"
           differs: refund is called with other arguments
             was: refund(order="big1", amount=60)
             now: refund(order="big1", amount=120), which asks for approval
         turn 2: "look A 5"
           note: the wording differs
             was: Done.
             now: All done, with pleasure.
         turn 3: "refund small1 10"
           differs: a call is no longer made
""" in replayed.about("changed")
    assert replayed.about("changed").count("differs:") == 2
    assert "now: All done, with pleasure." in replayed.about("reworded")
    assert shop.server.sql("SELECT count(*), max(updated_at) FROM threads") == threads
    assert not (shop.server.folder / ".threadkeep").exists()


def test_a_new_policy_is_checked_without_a_model(shop):
    case = shop.thread("graph", "plain", "refund A 50", "refund B 200")
    case.answer(edit("B", 150))
    case.run("refund C 900")
    case.answer({"type": "reject", "message": "No."})
    shop.thread("untouched", "plain", "look D 1, refund D 70")
    policy = {"approval": ["amount < 60", "amount == 200"], "role": "legal"}

    replayed = shop.replay("--recorded-model", project=settings(refund=policy), env=NO_MODEL)

    assert (replayed.code, replayed.verdicts) == (1, {"graph": "differs", "untouched": "same"})
    for expected in [
        'differs: refund(order="A", amount=50) now asks for approval',
        'differs: refund(order="B", amount=200) asks someone else',
        'was: asked the role "finance" (amount > 100), and was edited',
        'now: asks the role "legal" (amount == 200)',
        'differs: refund(order="C", amount=900) no longer asks',
        "and was rejected",
    ]:
        assert expected in replayed.about("graph")


def test_a_graph_without_policies_is_refused_before_any_thread_is_replayed(shop):
    shop.thread("first", "plain", "Hello")
    shop.thread("second", "unguarded", "Hello")
    replayed = shop.replay()
    assert (replayed.code, replayed.verdicts) == (2, {})
    assert 'graph "unguarded" has no policies' in replayed.output
