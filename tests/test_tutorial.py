"""Runs the commands of docs/tutorial.md in one shell, and looks for what the page says that they print."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support.server import clean_env

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
END = "== end of block =="


def steps():
    """Each block of commands, with the block of output that follows it, if any."""
    return re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", PAGE, re.DOTALL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.long
@pytest.mark.timeout(300)
def test_its_commands_print_what_it_shows(tmp_path):
    script = "".join(f"{commands}echo '{END}'\n" for commands, _ in steps())
    script, ports = re.subn(r"^PORT=\d+$", f"PORT={free_port()}", script, flags=re.MULTILINE)
    assert ports == 1 and "2024" not in script
    env = {**clean_env(), "no_proxy": "127.0.0.1"}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"

    with subprocess.Popen(
        ["sh", "-e", "-c", script],
        cwd=tmp_path,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            printed, _ = shell.communicate(timeout=280)
        finally:
            # A step that fails leaves the server running.
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    assert shell.returncode == 0, printed
    for (_, shown), output in zip(steps(), printed.split(END)[:-1], strict=True):
        assert shown.strip() in output
    [policy] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert policy in (tmp_path / "notes/threadkeep.yaml").read_text()
