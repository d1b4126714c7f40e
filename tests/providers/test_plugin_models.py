"""The pytest plugin's script answers for each provider's real class, with no key set."""

import pytest

from threadkeep.testing import call

pytestmark = [pytest.mark.optin, pytest.mark.xdist_group("plugin")]

MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "bedrock_converse": "anthropic.claude-sonnet-4-5",
    "deepseek": "deepseek-chat",
    "google_genai": "gemini-2.5-pro",
    "mistralai": "mistral-large",
    "ollama": "llama3",
    "openai": "gpt-5.6",
    "openrouter": "anthropic/claude",
}
GRAPHS = f'''
from langchain.agents import create_agent
from langchain_core.tools import tool

@tool
def refund(order: str) -> str:
    """Pay an order back."""
    return "Paid."

for provider, name in {MODELS}.items():
    globals()[provider] = create_agent(f"{{provider}}:{{name}}", [refund])
'''


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("providers")
    (folder / "shop.py").write_text(GRAPHS)
    graphs = [f"  graph_{provider}: ./shop.py:{provider}" for provider in MODELS]
    agents = [
        f"  agent_{provider}: {{model: {{provider: {provider}, name: {name}}}, tools: [./shop.py:refund]}}"
        for provider, name in MODELS.items()
    ]
    (folder / "threadkeep.yaml").write_text("\n".join(["graphs:", *graphs, "agents:", *agents]))
    return folder


@pytest.mark.parametrize("kind", ["graph", "agent"])
@pytest.mark.parametrize("provider", MODELS)
def test_the_script_calls_a_tool_and_answers(threadkeep, project, provider, kind):
    threadkeep.serve(project, env={"AWS_REGION": "us-east-1"})
    threadkeep.script(call("refund", order="A1"), "Done.")
    assert threadkeep.send("Refund A1", agent=f"{kind}_{provider}")["messages"][-1]["content"] == "Done."
    assert threadkeep.effects("refund") == [{"order": "A1"}]
    assert "refund" in [tool["function"]["name"] for tool in threadkeep.requests[0]["tools"]]
