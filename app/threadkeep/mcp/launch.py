"""The command line, folder and environment that a child starts with."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import dotenv_values

from threadkeep.errors import CallNotSent
from threadkeep.settings.mcp import McpServerConfig

# Who and where the user is, and which certificates to trust. Proxy settings can hold passwords.
_INHERITED = (
    *("HOME", "LOGNAME", "USER", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)


@dataclass(frozen=True)
class Launch:
    argv: list[str] = field(repr=False)
    folder: Path
    inherited: dict[str, str]
    own_env: dict[str, str] = field(repr=False)


def plan_launch(command: str, config: McpServerConfig, root: Path) -> Launch:
    """Raises CallNotSent with the reason why the child can't start."""
    folder = root.absolute() / os.path.expanduser(config.cwd or ".")
    if not folder.is_dir():
        raise CallNotSent(f"can't start: its folder {folder} doesn't exist. Create it, or correct cwd")
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # As if Threadkeep's environment were activated: `python` is the one that has the project's packages.
    inherited["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    own_env = _read_env_file(root / os.path.expanduser(config.env_file)) if config.env_file else {}
    own_env |= {name: value.get_secret_value() for name, value in config.env.items()}

    path = own_env.get("PATH", inherited["PATH"])
    words = [command]
    if not _find(command, folder, path) and not config.args:
        words = _split(command)
    if not (program := _find(words[0], folder, path)):
        raise CallNotSent(
            f'can\'t start: the command "{words[0]}" was not found or is not executable. '
            "Install it, or give its full path"
        )
    return Launch([program, *words[1:], *config.args], folder, inherited, own_env)


def _find(program: str, folder: Path, path: str) -> str | None:
    program = os.path.expanduser(program)
    return shutil.which(str(folder / program) if os.sep in program else program, path=path)


def _split(command: str) -> list[str]:
    """Cursor lets `command` hold a whole command line."""
    try:
        return shlex.split(command) or [command]
    except ValueError:
        return [command]


def _read_env_file(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise CallNotSent(f"can't start: its env_file {path} doesn't exist. Create it, or correct the path")
    return {
        name: value for name, value in dotenv_values(path, interpolate=False).items() if value is not None
    }
