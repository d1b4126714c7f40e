"""What plain pip would install, beside the packages that users' projects have. It installs nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]

pytestmark = [pytest.mark.optin, pytest.mark.timeout(600)]

# pip settles a conflict by going back to old versions, so each case also says what it must end with.
CASES = {
    "alone": ([], ["langchain-mcp-adapters>=0.3.2", "mcp<2"]),
    "langgraph dev": (["langgraph-cli[inmem]"], ["langgraph-cli>=0.4.40", "langgraph-api>=0.16", "mcp<2"]),
    "LangGraph 1.2": (["langgraph<1.3"], ["langgraph>=1.2.20", "langchain>=1.5"]),
    "mcp 2": (["langchain[mcp]"], ["langchain>=1.7", "mcp>=2"]),
    "deepagents": (["deepagents"], ["deepagents>=0.7.32"]),
    "deepagents and our pins": (["deepagents", "-c", ROOT / "constraints.txt"], ["deepagents>=0.7.32"]),
}


@pytest.mark.parametrize(("beside", "expected"), CASES.values(), ids=CASES)
def test_pip_finds_current_versions_that_fit(beside, expected, tmp_path):
    report = tmp_path / "report.json"
    plan = ["install", "--quiet", "--dry-run", "--ignore-installed", "--report", report]
    subprocess.run([sys.executable, "-m", "pip", *plan, ROOT, *beside], check=True)

    packages = [entry["metadata"] for entry in json.loads(report.read_text())["install"]]
    chosen = {canonicalize_name(package["name"]): package["version"] for package in packages}
    for wanted in map(Requirement, expected):
        assert chosen[wanted.name] in wanted.specifier, wanted
