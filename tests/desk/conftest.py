import os

import pytest

from desk.driver import FINANCE, Case, agent, clerk, files, settings, with_unchanged_graphs
from support.model import ScriptedModel


def with_newer_keys(project):
    policies = {
        "look": {"effect": "none"},
        "note": {"effect": "once"},
        "credit": {"unique": ["order"], "approval": "amount > 100", "role": "finance"},
        "tip": {
            "role": "finance",
            "totals": [{"sum": "amount", "per": "user", "within": "1d", "above": 250}],
        },
        "voucher": {"totals": [{"per": "thread", "within": "1h", "above": 2, "then": "refuse"}]},
        "bonus": {"totals": [{"sum": "amount", "per": "all", "within": "1h", "above": 0.3}]},
        "wire": {**FINANCE, "on_message": "wait"},
        "brief": {**FINANCE, "on_message": "wait", "expires_after": "1h"},
        "personal": {
            "check": "./till.py:own_orders_only",
            "approval": "./till.py:above_the_users_limit",
            "recheck": "./till.py:who_asks",
        },
    }
    project["agents"]["strict"] = agent(policies)
    project["agents"]["twin"] = project["agents"]["desk"]
    project["agents"]["desk2"]["direct"] = False
    return {**with_unchanged_graphs(project), "approvals": {"keep": "365d"}}


@pytest.fixture(scope="package")
def model():
    with ScriptedModel(clerk) as scripted:
        yield scripted


@pytest.fixture(scope="package")
def server(serve_session, new_database, model):
    """TEST_RELEASE_PYTHON serves an installed release in its place, to see which tests that fails."""
    release = os.environ.get("TEST_RELEASE_PYTHON")
    project = settings() if release else with_newer_keys(settings())
    database = new_database(migrated=False) if release else "new"
    env = {"TEST_MODEL_URL": model.url, "THREADKEEP_SWEEP_INTERVAL": "500ms"}
    started = serve_session(files(project), env=env, database=database, start=False)
    started.python = release or started.python
    yield started.start()
    started.stop()


@pytest.fixture
def graph():
    return "desk"


@pytest.fixture
def case(server, graph):
    return Case(server, graph)
