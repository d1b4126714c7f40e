from datetime import UTC, datetime, timedelta

import pytest

from compat.talking import refused, say, texts
from support.server import until
from threadkeep.crons.schedule import next_time

YEARLY = "0 0 1 1 *"


def make_due(server, *crons, at="2020-01-01"):
    """As if the time had come. Returns once they have all been dealt with."""
    ids = [cron["cron_id"] for cron in crons]
    server.sql("UPDATE crons SET next_run_date = %s WHERE cron_id = ANY(%s::uuid[])", [at, ids])
    until(lambda: not server.sql("SELECT 1 FROM crons WHERE enabled AND next_run_date = %s", [at]))


def runs_of(server, cron):
    query = "SELECT thread_id::text, run_id::text FROM runs WHERE metadata->>'cron_id' = %s ORDER BY position"
    return server.sql(query, [cron["cron_id"]])


@pytest.mark.parametrize(
    ("schedule", "start", "expected"),
    [
        ("0 9 * * *", "2027-03-27T00:00Z", ["03-27 08:00", "03-28 07:00"]),
        ("30 2 * * *", "2027-03-27T00:00Z", ["03-27 01:30", "03-28 01:00", "03-29 00:30"]),
        ("30 2 * * *", "2027-10-30T00:00Z", ["10-30 00:30", "10-31 00:30", "11-01 01:30"]),
        ("0 * * * *", "2027-10-30T23:30Z", ["10-31 00:00", "10-31 01:00", "10-31 02:00"]),
    ],
    ids=["keeps its local time", "in the skipped hour", "in the repeated hour", "hourly"],
)
def test_a_schedule_fires_once_a_period_when_the_clocks_change(schedule, start, expected):
    time, seen = datetime.fromisoformat(start), []
    for _ in expected:
        time = next_time(schedule, "Europe/Paris", time)
        seen.append(f"{time:%m-%d %H:%M}")
    assert seen == expected


def test_a_cron_runs_on_its_thread_again_and_again(ann):
    thread = ann.threads.create()["thread_id"]
    cron = ann.crons.create_for_thread(thread, "echo", schedule="* * * * * *", input=say("tick"))
    until(lambda: len(ann.runs.list(thread, status="success")) >= 2)
    ann.threads.delete(thread)
    with refused(404):
        ann.crons.delete(cron["cron_id"])


def test_replicas_fire_each_cron_once_even_if_one_dies_before_crossing_it_off(server, serve, ann):
    replica = serve(like=server)
    crons = [ann.crons.create("echo", schedule=YEARLY, input=say("tick")) for _ in range(20)]
    make_due(server, *crons)
    make_due(server, *crons)
    replica.stop()
    assert [len(runs_of(server, cron)) for cron in crons] == [1] * 20


def test_a_cron_runs_as_its_user_with_the_settings_it_has_then(server, ann, bob, root):
    context = {"greeting": "Hi", "api_key": "!"}
    cron = ann.crons.create("echo", schedule=YEARLY, input=say("a"), context=context, on_run_completed="keep")
    updated = root.crons.update(
        cron["cron_id"], input=say("b"), context={"greeting": "Yo"}, timezone="Asia/Tokyo"
    )
    assert updated["next_run_date"].endswith("12-31T15:00:00+00:00")
    assert updated["payload"]["context"] == {"greeting": "Yo"}
    make_due(server, cron)
    [(thread, run)] = runs_of(server, cron)
    assert texts(ann.runs.join(thread, run)) == ["b", "Yo, b!"]
    assert ann.threads.count(metadata={"cron_id": cron["cron_id"]}) == 1
    assert bob.threads.count(metadata={"cron_id": cron["cron_id"]}) == 0


def test_a_disabled_cron_stays_quiet_and_a_refused_firing_is_explained(server, ann):
    thread = ann.threads.create()["thread_id"]
    ann.runs.create(thread, "echo", input=say("later"), after_seconds=3600)
    off = ann.crons.create("echo", schedule=YEARLY, enabled=False)
    blocked = ann.crons.create_for_thread(thread, "echo", schedule=YEARLY, multitask_strategy="reject")
    make_due(server, off, blocked)
    assert runs_of(server, off) == runs_of(server, blocked) == []
    assert "busy" in ann.crons.search(thread_id=thread)[0]["last_error"]
    ann.threads.delete(thread)


def test_a_cron_has_no_next_run_after_its_end_until_that_is_removed(ann):
    cron = ann.crons.create("echo", schedule=YEARLY, end_time=datetime.now(UTC) - timedelta(days=1))
    assert cron["next_run_date"] is None
    assert ann.crons.update(cron["cron_id"], end_time=None)["next_run_date"]


def test_another_users_cron_and_thread_are_out_of_reach(ann, bob):
    cron = ann.crons.create("echo", schedule=YEARLY)["cron_id"]
    assert bob.crons.search() == []
    for attempt in (
        lambda: bob.crons.update(cron, enabled=False),
        lambda: bob.crons.delete(cron),
        lambda: bob.http.get(f"/runs/crons/{cron}"),
        lambda: bob.crons.create_for_thread(ann.threads.create()["thread_id"], "echo", schedule=YEARLY),
    ):
        with refused(404):
            attempt()
