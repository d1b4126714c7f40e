"""The released commits, each installed in a virtual environment of its own. Run it to install them all."""

import subprocess
import sys
import tempfile
from pathlib import Path

# Add each release's commit here, and never remove one.
RELEASES = [
    "5959d1c0c51acbda7b1a9e10795d8b4afd835787",  # Database schema 0004, thread export 1.
]

ROOT = Path(__file__).parents[2]


def install(commit):
    """Returns the Python that has this commit, with the commit's own pins. Installs it the first time."""
    venv = ROOT / ".venv" / "releases" / commit
    python, finished = venv / "bin" / "python", venv / "installed"
    if finished.exists():
        return python

    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        sys.exit(
            f"Can't read the released commit {commit} from {ROOT}: {archive.stderr.decode().strip()}\n"
            "These tests need a clone with its history. In a shallow one, run `git fetch --unshallow`."
        )
    print(f"Installing release {commit[:7]} into {venv}. That takes a minute or two.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as source:
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--constraint", "constraints.txt", "."], cwd=source, check=True)
    finished.touch()
    return python


if __name__ == "__main__":
    for released in RELEASES:
        install(released)
