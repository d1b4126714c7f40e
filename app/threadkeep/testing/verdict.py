"""Fails a test whose script wasn't played out, and adds the server's log to the report of any that fails."""

from collections.abc import Generator

import pytest

from threadkeep.testing.servers import ServerPool

USES_THE_FIXTURE = pytest.StashKey[bool]()


class VerdictHook:
    """A hook, since a fixture's teardown could only add an error to a test that has passed."""

    def __init__(self, servers: ServerPool) -> None:
        self._servers = servers

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if USES_THE_FIXTURE not in item.stash:
            return (yield)
        try:
            yield
            self._servers.script.require_played_out()
        except BaseException:
            item.add_report_section("call", "threadkeep server", self._servers.report())
            raise
