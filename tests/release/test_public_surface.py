"""Whatever a program could use in a release, it can use in this code."""

import json
import re
import sys
from functools import cache
from pathlib import Path

import pytest

from release.client import run_python
from release.compare import api_breaks, route_breaks, schema_breaks
from release.releases import ROOT

pytestmark = [pytest.mark.optin, pytest.mark.timeout(300)]

# The one narrowing made on purpose: in the first release, one such list could end the process.
BOUNDED_SINCE = re.compile(
    r"\.(stream_mode|goto|update|updates|tags|interrupt_before|interrupt_after|checkpoint_map|select|index"
    r"|namespace|namespace_prefix|prefix|suffix|namespaces\.\*): has the new max(Items|Properties) 1000$"
)
# A corrected default: with the first release's, DeepSeek refuses every request after a tool call.
CORRECTED_DEFAULT = "model.send_reasoning default: was 'never', and is 'auto'"


@cache
def surface(python):
    return json.loads(run_python(python, Path(__file__).with_name("surface.py")))


@pytest.mark.xdist_group("surface")
def test_the_two_versions_under_test_are_the_release_and_the_work_tree(release_python):
    assert Path(surface(release_python)["installed_at"]).is_relative_to(release_python.parents[1])
    assert Path(surface(sys.executable)["installed_at"]).is_relative_to(ROOT / "app")


@pytest.mark.xdist_group("upgrade")
def test_every_route_takes_and_gives_what_it_did(upgrade, server):
    breaks = route_breaks(upgrade.old_openapi, server.get("/openapi.json"))
    assert [line for line in breaks if not BOUNDED_SINCE.search(line)] == []


@pytest.mark.xdist_group("upgrade")
@pytest.mark.parametrize("path", ["/", "/console", "/docs"])
def test_the_pages_that_openapi_leaves_out_are_still_served(server, path):
    assert "<title>" in server.http.get(path, follow_redirects=True).raise_for_status().text


@pytest.mark.xdist_group("surface")
def test_every_command_takes_the_flags_that_it_did(release_python):
    assert schema_breaks(surface(release_python)["commands"], surface(sys.executable)["commands"]) == []


def test_the_private_cluster_runs_the_clients_that_it_did(release_python):
    def clients(python):
        usage = run_python(python, "-m", "threadkeep.db.cluster", "--help")
        return set(re.search(r"\{(.*?)\}", usage)[1].split(","))

    assert clients(release_python) <= clients(sys.executable)


def test_the_project_file_takes_the_keys_that_it_did(release_python):
    def schema(python):
        return json.loads(run_python(python, "-m", "threadkeep", "schema"))

    breaks = schema_breaks(schema(release_python), schema(sys.executable))
    assert [line for line in breaks if not line.endswith(CORRECTED_DEFAULT)] == []


@pytest.mark.xdist_group("surface")
def test_every_setting_takes_the_values_that_it_did(release_python):
    assert schema_breaks(surface(release_python)["settings"], surface(sys.executable)["settings"]) == []


@pytest.mark.xdist_group("surface")
def test_the_python_api_takes_the_calls_that_it_did(release_python):
    assert api_breaks(surface(release_python)["api"], surface(sys.executable)["api"]) == []
