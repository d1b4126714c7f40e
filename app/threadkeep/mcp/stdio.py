"""The transport to an MCP server that runs as a child process, under a keeper process."""

import asyncio
import io
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson
from dotenv import dotenv_values

from threadkeep import wire
from threadkeep.errors import CallNotSent, ConfigError
from threadkeep.mcp.framing import Frame, Message
from threadkeep.mcp.pipes import PipeReader, PipeWriter
from threadkeep.mcp.server_log import ServerLog
from threadkeep.mcp.transport import Receiver
from threadkeep.settings.document import read_text
from threadkeep.settings.mcp import McpServerConfig
from threadkeep.tasks import Tasks

_KEEPER = Path(__file__).with_name("keeper.py")
_LONGEST_STDERR_LINE = 2**16
_SECONDS_TO_DRAIN = 0.25
_SECONDS_TO_LEARN_EXIT_CODE = 2.0
_SECONDS_FOR_KEEPER = 10.0


class StdioTransport:
    def __init__(self, command: str, config: McpServerConfig, root: Path, server_log: ServerLog) -> None:
        self.pid: int | None = None
        self._command = command
        self._config = config
        self._root = root
        self._log = server_log
        self._keeper: subprocess.Popen[bytes] | None = None
        self._fate: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._open_files = ExitStack()
        self._tasks = Tasks()

    async def open(self, receiver: Receiver) -> None:
        launch = plan_launch(self._command, self._config, self._root)
        self._log.hide(launch.own_env)

        def deliver(frames: list[Frame]) -> None:
            for frame in frames:
                receiver.receive(frame)

        with ExitStack() as theirs:
            self._line, far_end = socket.socketpair()
            self._open_files.enter_context(self._line)
            theirs.enter_context(far_end)
            self._reports = PipeReader(os.dup(self._line.fileno()), _LONGEST_STDERR_LINE, self._note_reports)
            self._open_files.callback(self._reports.close)
            # Through the socket, so that `env` can't affect the keeper's own interpreter.
            orders = PipeWriter(os.dup(self._line.fileno()))
            self._open_files.callback(orders.close)

            stdin, ours = os.pipe()
            theirs.callback(os.close, stdin)
            self._stdin = PipeWriter(ours)
            self._open_files.callback(self._stdin.close)

            ours, stdout = os.pipe()
            theirs.callback(os.close, stdout)
            self._stdout = PipeReader(ours, self._config.max_message_size, deliver)
            self._open_files.callback(self._stdout.close)

            ours, stderr = os.pipe()
            theirs.callback(os.close, stderr)
            self._stderr = PipeReader(ours, _LONGEST_STDERR_LINE, self._log.stderr)
            self._open_files.callback(self._stderr.close)

            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", _KEEPER, str(far_end.fileno())],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[far_end.fileno()],
                cwd=launch.folder,
                env=launch.inherited,
                # Out of reach of a Ctrl-C or a kill that is meant for the service's process group.
                start_new_session=True,
            )
        orders.write(wire.dumps({"argv": launch.argv, "env": launch.inherited | launch.own_env}) + b"\n")
        self._tasks.spawn(self._watch(receiver))

    async def send(self, message: Message) -> None:
        if self._fate.done() or not self._stdin.write(wire.dumps(message) + b"\n"):
            raise CallNotSent("has stopped reading its input")

    async def close(self) -> None:
        with self._open_files:
            await self._tasks.cancel()
            if self._keeper is None:
                return
            self._stdin.close()
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_WR)
            await asyncio.wait([self._reports.closed], timeout=_SECONDS_FOR_KEEPER)
            if self.pid and not self._fate.done():
                # The keeper was killed, or is stuck, before it had done its work.
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
            self._keeper.kill()
            while self._keeper.poll() is None:
                await asyncio.sleep(0.005)

    def _note_reports(self, reports: list[Frame]) -> None:
        for report in reports:
            match orjson.loads(report) if isinstance(report, bytes) else None:
                case {"pid": pid}:
                    self.pid = pid
                case {"error": error}:
                    self._fate.set_result(f"can't start: running its command failed with: {error}")
                case {"exit": code} if code < 0:
                    self._fate.set_result(f"was killed by signal {-code} ({signal.strsignal(-code)})")
                case {"exit": code}:
                    self._fate.set_result(f"exited with code {code}")

    async def _watch(self, receiver: Receiver) -> None:
        # The end of stdout isn't enough: a grandchild can hold it open after the server has died.
        gone: list[asyncio.Future[str] | asyncio.Future[None]] = [self._fate, self._reports.closed]
        await asyncio.wait([*gone, self._stdout.closed, self._stdin.closed], return_when="FIRST_COMPLETED")
        await asyncio.wait(gone, timeout=_SECONDS_TO_LEARN_EXIT_CODE, return_when="FIRST_COMPLETED")
        # Its last answers and last words may still be in the pipes.
        await asyncio.wait([self._stdout.closed, self._stderr.closed], timeout=_SECONDS_TO_DRAIN)
        if self._fate.done():
            receiver.lose(self._fate.result())
        elif self._reports.closed.done():
            receiver.lose("lost its keeper process")
        else:
            receiver.lose("closed its input or output")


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
    try:
        values = dotenv_values(stream=io.StringIO(read_text(path)), interpolate=False)
    except ConfigError as error:
        raise CallNotSent(f"can't start: {error}") from None
    return {name: value for name, value in values.items() if value is not None}
