import pytest

from support.core import project


@pytest.fixture(scope="session")
def replicas(serve_session):
    """Two processes on one database, which tests mustn't stop."""
    env = {
        "SHOP_TOKEN": "hush-of-the-server",
        "THREADKEEP_SWEEP_INTERVAL": "200ms",
        "THREADKEEP_STREAM_HEARTBEAT": "200ms",
        "THREADKEEP_MAX_WAITING_RUNS": "12",
    }
    first = serve_session(project(), env=env, start=False).launch()
    second = serve_session(like=first, start=False).launch()
    return first.wait_until_serving(), second.wait_until_serving()


@pytest.fixture
def server(replicas):
    return replicas[0]


@pytest.fixture
def other(replicas):
    return replicas[1]
