"""The Python SDK's own integration suite, and a deepagents agent. Both are downloaded for the run."""

import subprocess
import sys
import tarfile
from xml.etree import ElementTree

import pytest

from compat.talking import texts
from support.downloads import pip
from support.model import call
from support.server import clean_env

pytestmark = [pytest.mark.optin, pytest.mark.timeout(900)]

SDK = "langgraph-sdk==0.4.17"
SUITE_SIZE = 55

DEEP_AGENT = """
    import os

    from deepagents import create_deep_agent
    from langchain_openai import ChatOpenAI

    def pay(amount: int) -> str:
        "Pay an amount."
        return f"paid {amount}"

    model = ChatOpenAI(model="scripted", base_url=os.environ["MODEL_URL"], api_key="none")
    graph = create_deep_agent(model, [pay], system_prompt="Be brief.", interrupt_on={"pay": True})
"""


@pytest.fixture
def sdk_source(tmp_path):
    pip("download", "--no-deps", "--no-binary", "langgraph-sdk", "--dest", tmp_path, SDK)
    [archive] = tmp_path.glob("*.tar.gz")
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path / archive.name.removesuffix(".tar.gz")


def test_the_sdks_integration_suite_passes(serve, with_deepagents, sdk_source):
    server = serve(env=with_deepagents, args=["--config", str(sdk_source / "integration" / "langgraph.json")])
    suite, report = sdk_source / "tests" / "integration", sdk_source / "report.xml"
    # One of its files has the usual port written in, where some other server may be listening.
    for file in suite.glob("*.py"):
        file.write_text(file.read_text().replace("http://localhost:2024", server.url))
    options = ["-m", "integration", "-o", "addopts=", "-o", "asyncio_mode=auto", "--timeout=60", "--tb=short"]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *options, f"--junitxml={report}", str(suite)],
        cwd=sdk_source,
        env={**clean_env(), "LANGGRAPH_INTEGRATION_URL": server.url},
        check=False,
    )
    cases = list(ElementTree.parse(report).iter("testcase"))
    # It skips everything if the server doesn't answer, so a skip counts as a miss.
    misses = {
        case.get("name") for case in cases if {part.tag for part in case} & {"failure", "error", "skipped"}
    }
    assert (len(cases), misses) == (SUITE_SIZE, set())


def test_a_deep_agent_keeps_its_files_and_its_pause_through_a_copy_a_prune_and_a_restart(
    serve, with_deepagents, model
):
    files = {"langgraph.json": '{"graphs": {"deep": "./deep.py:graph"}}', "deep.py": DEEP_AGENT}
    server = serve(files, env={**with_deepagents, "MODEL_URL": model.url})
    helper = model.script("The total is 5.")
    script = model.script(
        call("write_file", file_path="/plan.md", content="pay the total"),
        call("task", description=helper.prompt, subagent_type="general-purpose"),
        call("pay", amount=5),
        "Done.",
    )
    source = server.thread()
    assert "__interrupt__" in server.wait(source, "deep", script.prompt)
    thread = server.post(f"/threads/{source}/copy")["thread_id"]
    assert server.post("/threads/prune", {"thread_ids": [thread], "strategy": "keep_latest"})["pruned_count"]
    server.kill()
    server.start()

    values = server.resume(thread, {"decisions": [{"type": "approve"}]}).json()
    assert texts(values)[-4:] == ["The total is 5.", "", "paid 5", "Done."]
    assert "pay the total" in str(values["files"]["/plan.md"])
    assert server.get("/assistants/deep/graph")["nodes"]
    assert server.get("/assistants/deep/schemas")["input_schema"]
