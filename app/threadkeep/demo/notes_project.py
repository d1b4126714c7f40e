"""The demo's project, on whichever model this machine has."""

import os
import sys
from pathlib import Path

from threadkeep.settings.agents import ModelConfig
from threadkeep.settings.env import Settings
from threadkeep.settings.loader import load_project
from threadkeep.settings.project import Project

DEMO_FILE = Path(__file__).with_name("threadkeep.yaml")
DEFAULT_MODEL = "gpt-4.1-mini"


def load_demo(settings: Settings) -> tuple[Project, list[str]]:
    """The project, and lines for the start-up banner."""
    variables = {
        "PYTHON": sys.executable,
        "NOTES_FILE": str(settings.data_dir.expanduser().absolute() / "demo-notes.db"),
    }
    project = load_project(DEMO_FILE, variables)
    notes = ['No project file here, so this is the demo agent "notes". `threadkeep init` starts your own.']
    if not (os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")):
        notes.append(
            "Model: offline and rule-based, not an LLM. Set OPENAI_API_KEY or OPENAI_BASE_URL for one."
        )
        return project, notes
    name = os.environ.get("THREADKEEP_DEMO_MODEL") or DEFAULT_MODEL
    agent = project.agents["notes"].model_copy(update={"model": ModelConfig(name=name)})
    notes.append(f"Model: {name}. THREADKEEP_DEMO_MODEL names another.")
    return project.model_copy(update={"agents": {"notes": agent}}), notes
