"""`check` names the variable of the provider whose key is missing."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.optin

VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "mistralai": "MISTRAL_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
}


def test_check_names_each_providers_own_variable(tmp_path):
    agents = "".join(f"  {name}: {{model: {{provider: {name}, name: any}}}}\n" for name in VARIABLES)
    (tmp_path / "threadkeep.yaml").write_text(f"agents:\n{agents}")

    command = [sys.executable, "-P", "-m", "threadkeep", "check"]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=100)

    said = done.stdout + done.stderr
    assert [variable for variable in VARIABLES.values() if variable not in said] == [], said
    assert "OPENAI_API_KEY" not in said
