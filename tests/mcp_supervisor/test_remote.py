import asyncio
import socket
import subprocess
import sys

import pytest

from mcp_supervisor.helpers import SDK_SERVER, Person, begin, call, status, supervise, until
from threadkeep.errors import CallLost, CallNotSent

HEADERS = {"Authorization": "Bearer open-sesame"}


class Site:
    """A remote server. The test holds its socket, so that a restart gets the same port."""

    def __init__(self, mode, folder):
        self.mode, self.folder = mode, folder
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.start()

    def start(self):
        fd = self.listener.fileno()
        self.process = subprocess.Popen(
            [sys.executable, SDK_SERVER, self.mode, str(fd)], pass_fds=[fd], cwd=self.folder
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def entry(self, **settings):
        path = "/sse" if self.mode == "sse" else "/mcp"
        return {
            "url": self.origin + path,
            "headers": HEADERS,
            "restart_wait": 60,
            "cancel_grace": 60,
            **settings,
        }


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    sites = {mode: Site(mode, tmp_path_factory.mktemp(mode)) for mode in ("http", "json", "sse")}
    yield sites
    for site in sites.values():
        site.kill()
        site.listener.close()


@pytest.mark.parametrize("mode", ["http", "json", "sse"])
async def test_a_remote_server_answers_within_the_size_limit_and_hears_of_cancellations(sites, mode):
    site = sites[mode]
    async with supervise(site.folder, s=site.entry(max_message_size="100KiB")) as supervisor:
        assert (await call(supervisor, "s__add", a=1, b=2)).content == "3"
        assert "over the limit" in (await call(supervisor, "s__repeat", times=300_000)).content
        (await begin(supervisor, site.folder, "s__wait", "never")).cancel()
        await until((site.folder / "never.cancelled").exists)
        assert (await call(supervisor, "s__add", a=2, b=2)).content == "4"


@pytest.mark.parametrize("mode", ["http", pytest.param("sse", marks=pytest.mark.optin)])
async def test_a_remote_crash_fails_the_call_in_flight_and_the_next_call_reconnects(sites, mode):
    site = sites[mode]
    async with supervise(site.folder, s=site.entry(type=mode)) as supervisor:
        waiting = await begin(supervisor, site.folder, "s__wait", "crash")
        site.kill()
        site.start()
        with pytest.raises(CallLost):
            await waiting
        assert (await call(supervisor, "s__add", a=1, b=2)).content == "3"
        assert status(supervisor).restarts >= 1


async def test_one_failed_request_harms_no_other_call(sites):
    site = sites["http"]
    async with supervise(site.folder, s=site.entry(ping_interval="1h")) as supervisor:
        waiting = await begin(supervisor, site.folder, "s__wait", "gate")
        (site.folder / "fail-once").touch()
        with pytest.raises(CallLost, match="HTTP 502"):
            await call(supervisor, "s__add", a=1, b=2)
        (site.folder / "gate").touch()
        assert (await waiting).content == "released"


async def test_a_stream_that_the_server_closes_early_is_resumed(sites):
    async with supervise(sites["http"].folder, s=sites["http"].entry()) as supervisor:
        assert (await call(supervisor, "s__hang_up")).content == "sent later"


async def test_over_http_several_runs_can_be_asked_at_once(sites):
    site, people = sites["http"], {"red": Person(), "blue": Person()}
    async with supervise(site.folder, s=site.entry()) as supervisor:
        calls = [person.runs(call(supervisor, "s__ask", message=colour)) for colour, person in people.items()]
        await until(lambda: all(person.questions for person in people.values()))
        for person in people.values():
            person.answers.put_nowait({"colour": person.questions[0]["message"]})
        assert [message.content for message in await asyncio.gather(*calls)] == ["red", "blue"]


async def test_a_remote_server_can_change_its_tools(sites):
    site = sites["http"]
    async with supervise(site.folder, s=site.entry()) as supervisor:
        # The announcement is lost if it comes before the stream for announcements is open.
        while "s__fresh" not in status(supervisor).tools:
            await call(supervisor, "s__learn", name="fresh")
        assert (await call(supervisor, "s__fresh")).content == "fresh"


async def test_remote_failures_are_explained_without_secrets(sites):
    site = sites["http"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        servers = {
            "locked": site.entry(headers={"Authorization": "Bearer wrong-secret"}),
            "lost": site.entry(url=f"{site.origin}/nowhere?key=url-secret"),
            "moved": site.entry(url=f"{site.origin}/elsewhere"),
            "down": {"url": f"http://ann:url-secret@127.0.0.1:{closed.getsockname()[1]}/mcp"},
        }
        async with supervise(site.folder, **servers) as supervisor:
            errors = {each.name: each.last_error for each in supervisor.statuses()}
    assert "HTTP 401. Check its headers" in errors["locked"]
    assert "HTTP 404. Check its url" in errors["lost"]
    assert "another origin" in errors["moved"]
    assert "can't be reached at 127.0.0.1" in errors["down"]
    assert "secret" not in str(errors)


# Last, because it ends a site that this module shares.
async def test_a_call_to_a_remote_server_that_has_gone_is_known_not_to_be_sent(sites):
    site = sites["json"]
    async with supervise(site.folder, s=site.entry()) as supervisor:
        site.listener.close()
        site.kill()
        with pytest.raises(CallNotSent, match="can't be reached"):
            await call(supervisor, "s__add", a=1, b=2)
