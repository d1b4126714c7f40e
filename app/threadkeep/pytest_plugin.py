"""The pytest plugin: the fixture `threadkeep`.

pytest imports this file in every run of an environment that has Threadkeep, however old that pytest is. So it
imports the rest, and adds its hook, only once a test asks for the fixture.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from threadkeep.testing.harness import Harness
    from threadkeep.testing.servers import ServerPool


@pytest.fixture
def threadkeep(request: pytest.FixtureRequest, _threadkeep_servers: ServerPool) -> Iterator[Harness]:
    """Serves the project with a scripted model, on a database that holds nothing of other tests."""
    from threadkeep.testing.harness import Harness
    from threadkeep.testing.verdict import USES_THE_FIXTURE

    request.node.stash[USES_THE_FIXTURE] = True
    yield Harness(_threadkeep_servers, request.path.parent)
    _threadkeep_servers.release()


@pytest.fixture(scope="session")
def _threadkeep_servers(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[ServerPool]:
    from threadkeep.testing.servers import ServerPool
    from threadkeep.testing.verdict import VerdictHook

    with closing(ServerPool(tmp_path_factory.mktemp("threadkeep"))) as servers:
        pytestconfig.pluginmanager.register(hook := VerdictHook(servers))
        yield servers
        pytestconfig.pluginmanager.unregister(hook)
