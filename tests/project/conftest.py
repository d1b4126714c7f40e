import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import dedent
from unittest import mock

import pytest

from support.server import clean_env


@pytest.fixture
def write(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[[str, str | bytes], Path]]:
    """Writes files into a fresh working folder, and undoes what loading them does to this process."""

    def write(name: str, content: str | bytes) -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(content).lstrip("\n").encode() if isinstance(content, str) else content)
        return path

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    before = set(sys.modules)
    with mock.patch.dict(os.environ):
        yield write
    for name in set(sys.modules) - before:
        names = vars(sys.modules[name])
        if str(tmp_path) in f"{names.get('__file__')} {names.get('__path__')}":
            del sys.modules[name]


@pytest.fixture
def threadkeep(tmp_path: Path) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs the command in the test's folder."""

    def run(*args: str, typed: str = "", **env: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-P", "-m", "threadkeep", *args]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=clean_env() | env,
            input=typed,
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
