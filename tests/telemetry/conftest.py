"""Two processes: one that only answers requests, and one that only executes runs."""

import sys
from pathlib import Path

import pytest

from support.model import ScriptedModel
from support.receiver import Receiver
from telemetry.watching import ADMIN_KEY, MODEL_KEY

HERE = Path(__file__).parent
FILES = [*(HERE / "project").glob("*.*"), HERE.parent / "mcp_supervisor" / "raw_server.py"]


@pytest.fixture(scope="package")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="package")
def collector():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def servers(serve_session, model, collector):
    env = {
        "TEST_PYTHON": sys.executable,
        "TEST_MODEL_URL": model.url,
        "TEST_MODEL_KEY": MODEL_KEY,
        "THREADKEEP_MAX_ACTIVE_RUNS": "1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
        "no_proxy": "127.0.0.1",
    }
    api = serve_session({path.name: path for path in FILES}, env=env, args=["--role", "api"], start=False)
    worker = serve_session(like=api, args=["--role", "worker"], start=False)
    for server in [api.launch(), worker.launch()]:
        server.wait_until_serving()
        server.http.base_url = f"{server.url}/agents"
        server.http.headers["x-api-key"] = ADMIN_KEY
    yield api, worker
    api.kill()
    worker.kill()


@pytest.fixture
def api(servers):
    return servers[0]


@pytest.fixture
def worker(servers):
    return servers[1]
