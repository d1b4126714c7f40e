import asyncio
import os
import signal

import psutil
import pytest

from mcp_supervisor.helpers import alive, begin, call, call_json, lines, raw, status, supervise, tool, until
from threadkeep.errors import CallLost, CallNotSent
from threadkeep.mcp.health import Breaker


async def test_a_crash_fails_calls_in_flight_though_grandchildren_hold_the_pipes(tmp_path):
    async with supervise(tmp_path, s=raw()) as supervisor:
        family = await call_json(supervisor, "s__spawn")
        waiting = await begin(supervisor, tmp_path, "s__wait", "never")
        with pytest.raises(CallLost, match="exited with code 3"):
            await call(supervisor, "s__crash")
        with pytest.raises(CallLost):
            await waiting
        assert "going down" in status(supervisor).last_error
        await until(lambda: not any(map(alive, family)))


async def test_a_call_during_a_restart_waits_for_it_and_the_tools_stay_the_same(tmp_path):
    (gate := tmp_path / "gate").touch()
    async with supervise(tmp_path, s=raw(env={"START_GATE": "gate"}, restart_wait=60)) as supervisor:
        before = tool(supervisor, "s__echo")
        gate.unlink()
        os.kill(status(supervisor).pid, signal.SIGKILL)
        await until(lambda: status(supervisor).state == "restarting")
        waiting = asyncio.create_task(call_json(supervisor, "s__echo", a=1))
        await until(lambda: len(lines(tmp_path / "starts")) == 2)
        assert supervisor.unavailable("s") is None
        gate.touch()
        assert await waiting == {"a": 1}
        assert tool(supervisor, "s__echo") is before
        assert status(supervisor).restarts == 1
        assert "signal 9" in status(supervisor).last_error


async def test_a_call_gives_up_on_a_slow_restart_without_being_sent(tmp_path):
    (gate := tmp_path / "gate").touch()
    async with supervise(tmp_path, s=raw(env={"START_GATE": "gate"}, restart_wait=0.1)) as supervisor:
        gate.unlink()
        with pytest.raises(CallLost):
            await call(supervisor, "s__crash")
        with pytest.raises(CallNotSent, match="was not made"):
            await call(supervisor, "s__echo")
        gate.touch()


async def test_a_crash_loop_opens_the_breaker_and_a_probe_closes_it(tmp_path):
    # With this much patience, only an open breaker can fail the call before the test times out.
    async with supervise(tmp_path, s=raw(required=True, restart_wait="1h")) as supervisor:
        (tmp_path / "broken").touch()
        with pytest.raises(CallLost):
            await call(supervisor, "s__crash")
        with pytest.raises(CallNotSent, match="exited with code 1"):
            await call(supervisor, "s__echo")
        assert (status(supervisor).state, supervisor.ready()) == ("failed", False)
        (tmp_path / "broken").unlink()
        await until(supervisor.ready)
        assert await call_json(supervisor, "s__echo") == {}


def test_pauses_between_starts_grow_to_a_cap_and_vary():
    breaker, pauses = Breaker(), []
    for _ in range(2000):
        breaker.note_failure(started=True, hung=False)
        pauses.append(breaker.pause())
    assert pauses[:9] == sorted(pauses[:9])
    assert 15 <= min(pauses[10:]) < max(pauses) <= 30
    assert breaker.is_open


async def test_an_idle_server_that_stops_answering_pings_is_replaced(tmp_path):
    async with supervise(tmp_path, s=raw(ping_interval=0.05, ping_timeout=0.5)) as supervisor:
        frozen = status(supervisor).pid
        os.kill(frozen, signal.SIGSTOP)
        await until(lambda: status(supervisor).restarts and status(supervisor).state == "ready")
        assert "didn't answer a ping" in status(supervisor).last_error
        assert not alive(frozen)


async def test_a_server_that_ignores_pings_but_works_is_left_alone(tmp_path):
    async with supervise(
        tmp_path, s=raw(env={"IGNORE_PINGS": 1}, ping_interval=0.05, ping_timeout=3)
    ) as supervisor:
        await until(lambda: len(lines(tmp_path / "ignored-pings")) >= 2)
        assert status(supervisor).restarts == 0


async def test_a_server_that_is_busy_in_a_long_call_may_miss_pings(tmp_path):
    settings = raw(ping_interval=0.05, ping_timeout=1, cancel_grace=1)
    async with supervise(tmp_path, s=settings) as supervisor:
        busy = await begin(supervisor, tmp_path, "s__block", "gate")
        pid = status(supervisor).pid
        # Nor does it matter that another run gives up on a call that is queued behind it.
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call(supervisor, "s__echo"), 1.3)
        assert not (await asyncio.wait([busy], timeout=1.3))[0]
        assert (status(supervisor).state, status(supervisor).pid) == ("ready", pid)
        (tmp_path / "gate").touch()
        assert (await busy).content == str(pid)


async def test_a_server_that_stays_stuck_is_replaced_and_a_later_call_is_unharmed(tmp_path):
    async with supervise(tmp_path, s=raw(cancel_grace=0.3)) as supervisor:
        stuck_pid = status(supervisor).pid
        stuck = await begin(supervisor, tmp_path, "s__block", "never")
        stuck.cancel()
        await asyncio.wait([stuck])
        assert (await call_json(supervisor, "s__inspect"))["pid"] != stuck_pid
        assert "still stuck" in status(supervisor).last_error
        assert not alive(stuck_pid)


async def test_a_stuck_server_lives_on_until_the_calls_queued_in_it_are_over(tmp_path):
    async with supervise(tmp_path, s=raw(cancel_grace=0.3)) as supervisor:
        old = status(supervisor).pid
        stuck = await begin(supervisor, tmp_path, "s__block", "gate")
        queued = asyncio.create_task(call_json(supervisor, "s__inspect"))
        await until(lambda: status(supervisor).calls_in_flight == 2)
        stuck.cancel()
        await asyncio.wait([stuck])
        assert (await call_json(supervisor, "s__inspect"))["pid"] != old
        (tmp_path / "gate").touch()
        assert (await queued)["pid"] == old
        await until(lambda: not alive(old))


async def test_a_restart_on_request_lets_calls_in_flight_finish(tmp_path):
    async with supervise(tmp_path, s=raw()) as supervisor:
        old = status(supervisor).pid
        waiting = await begin(supervisor, tmp_path, "s__wait", "gate")
        after = await supervisor.restart("s")
        assert (after.state, after.restarts, after.last_error) == ("ready", 1, None)
        assert after.pid != old
        (tmp_path / "gate").touch()
        assert (await waiting).content == str(old)
        await until(lambda: not alive(old))


async def test_a_server_whose_keeper_is_killed_is_replaced(tmp_path):
    async with supervise(tmp_path, s=raw()) as supervisor:
        old = status(supervisor).pid
        psutil.Process(old).parent().kill()
        await until(lambda: status(supervisor).restarts and status(supervisor).state == "ready")
        await until(lambda: not alive(old))


@pytest.mark.optin
async def test_stopping_ends_a_blocked_server_and_grandchildren_that_ignore_sigterm(tmp_path):
    async with supervise(tmp_path, s=raw(env={"STUBBORN": 1})) as supervisor:
        family = await call_json(supervisor, "s__spawn")
        blocked = await begin(supervisor, tmp_path, "s__block", "never")
    assert not any(map(alive, family))
    with pytest.raises(CallLost, match="was stopped"):
        await blocked
    with pytest.raises(CallNotSent, match="is stopped"):
        await call(supervisor, "s__echo")
