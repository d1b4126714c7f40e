"""Packages that opt-in tests fetch."""

import json
import subprocess
import sys


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def deepagents_in(folder):
    """An environment that can import it. Only what is missing is installed, into the folder."""
    pip("install", "--dry-run", "--report", folder / "plan.json", "deepagents>=0.6.2")
    plan = json.loads((folder / "plan.json").read_text())["install"]
    if missing := ["{name}=={version}".format(**one["metadata"]) for one in plan]:
        pip("install", "--no-deps", "--no-compile", "--target", folder / "site", *missing)
    return {"PYTHONPATH": str(folder / "site")}
