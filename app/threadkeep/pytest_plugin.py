"""The pytest plugin: the fixture `threadkeep`.

pytest imports this file in every run of an environment that has Threadkeep. So it imports the rest, and adds
its hook, only once a test asks for the fixture.
"""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from threadkeep.testing.harness import Harness
    from threadkeep.testing.servers import ServerPool

_HARNESS = pytest.StashKey["Harness"]()


@pytest.fixture
def threadkeep(request: pytest.FixtureRequest, _threadkeep_servers: "ServerPool") -> Iterator["Harness"]:
    """Serves the project with a scripted model, on a database that holds nothing of other tests."""
    from threadkeep.testing.harness import Harness

    harness = request.node.stash[_HARNESS] = Harness(_threadkeep_servers, request.path.parent)
    yield harness
    _threadkeep_servers.release()


@pytest.fixture(scope="session")
def _threadkeep_servers(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["ServerPool"]:
    from threadkeep.testing.servers import ServerPool

    with closing(ServerPool(tmp_path_factory.mktemp("threadkeep"))) as servers:
        pytestconfig.pluginmanager.register(verdict := _Verdict(servers))
        yield servers
        pytestconfig.pluginmanager.unregister(verdict)


class _Verdict:
    """A hook, since a fixture's teardown could only add an error to a test that has passed."""

    def __init__(self, servers: "ServerPool") -> None:
        self._servers = servers

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if _HARNESS not in item.stash:
            return (yield)
        try:
            yield
            self._servers.script.require_played_out()
        except BaseException:
            item.add_report_section("call", "threadkeep server", self._servers.report())
            raise
