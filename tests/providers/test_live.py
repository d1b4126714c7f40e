"""The shared scenario on a real provider, for whoever has a key. It makes about 20 small requests.

TEST_MODEL='{provider: anthropic, name: claude-sonnet-5-5}' scripts/test-providers -k live
"""

import os

import pytest
from ruamel.yaml import YAML

from providers import scenario

pytestmark = [
    pytest.mark.optin,
    pytest.mark.timeout(900),
    pytest.mark.skipif("TEST_MODEL" not in os.environ, reason="TEST_MODEL gives no `model` entry"),
]


def test_live_model_passes_the_scenario(serve):
    model = YAML(typ="safe").load(os.environ["TEST_MODEL"])
    # Other providers' variables are inherited anyway.
    keys = {name: value for name, value in os.environ.items() if name.startswith("OPENAI_")}
    server = serve(scenario.project(model), env=keys)
    thread = server.thread()

    for part in (
        scenario.refund_with_a_restart,
        scenario.read_a_cut_result,
        scenario.reach_a_limit,
        scenario.go_on_past_a_summary,
    ):
        part(server, thread, lambda *_: None)

    assert "content left out" not in server.log
