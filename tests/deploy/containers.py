"""Builds images and runs a server in one, through the buildah that scripts/test-image sets up.

With chroot isolation a container has its own files and user, and this machine's network and processes.
"""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support.server import Server, until

BUILDAH = os.environ.get("TEST_BUILDAH", "")
# Where that buildah mounts this machine's certificates.
_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def buildah(*args, check=True):
    done = subprocess.run([BUILDAH, *args], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout[-3000:] + done.stderr[-3000:]
    return done


class Container:
    def __init__(self, image):
        self.config = json.loads(buildah("inspect", "--type", "image", image).stdout)["Docker"]["config"]
        self.name = buildah("from", "--pull-never", image).stdout.strip()
        self.root = Path(buildah("mount", self.name).stdout.strip())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        buildah("rm", self.name)

    def run(self, *command, options=(), check=True):
        return buildah("run", *options, self.name, "--", *command, check=check)

    def new_volume(self, folder, path):
        """Docker gives a new volume the owner and mode of the folder that it covers."""
        covered = (self.root / path.lstrip("/")).stat()
        folder.mkdir()
        os.chown(folder, covered.st_uid, covered.st_gid)
        folder.chmod(covered.st_mode)
        return f"--volume={folder}:{path}"

    def read_only(self):
        """buildah has no --read-only, so this covers every folder in which a user may write, but /tmp."""
        return [f"--volume={self.root / top}:/{top}:ro" for top in ("home", "opt", "project", "usr", "var")]


@contextmanager
def built(folder, tag):
    buildah("build", "--pull-never", "--tag", tag, folder)
    try:
        with Container(tag) as container:
            yield container
    finally:
        buildah("rmi", tag)


class ServerInImage(Server):
    """The image's own entry point, on loopback and a free port. `process` is buildah."""

    def __init__(self, container, folder, env, options, args=None):
        super().__init__(folder, None, env, args or container.config["Cmd"], log_name=f"{id(self)}.log")
        self.container, self._options = container, options
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    @property
    def options(self):
        env = {"THREADKEEP_HOST": "127.0.0.1", "THREADKEEP_PORT": self.port, **self.env}
        env |= {"SSL_CERT_FILE": _BUNDLE, "NODE_EXTRA_CA_CERTS": _BUNDLE}
        return [*self._options, *(f"--env={name}={value}" for name, value in env.items())]

    def launch(self):
        self._log_start = len(self.log)
        command = [*self.container.config["Entrypoint"], *self.args]
        with self._log.open("ab") as log:
            line = [BUILDAH, "run", *self.options, self.container.name, "--", *command]
            self.process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def start(self):
        self.launch()
        # A first start downloads PostgreSQL and MCP servers, which may take longer than other tests allow.
        until(lambda: self.process.poll() is not None or "serving on" in self.log[self._log_start :], 600)
        return self.wait_until_serving()

    def processes(self):
        """The init process first. It adopts orphans, so no process of the container is missing."""
        started = psutil.Process(self.process.pid).children(recursive=True)
        init = next(one for one in started if one.name() == self.container.config["Entrypoint"][0])
        return [init, *init.children(recursive=True)]

    def is_healthy(self):
        kind, *command = self.container.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.container.run(*command, options=self.options, check=False).returncode == 0

    def kill(self):
        """As when a container is killed, every process in it gets SIGKILL."""
        if self.process.poll() is None:
            doomed = psutil.Process(self.process.pid).children(recursive=True)
            for one in doomed:
                with suppress(psutil.NoSuchProcess):
                    one.kill()
            self.process.wait()
            psutil.wait_procs(doomed, timeout=10)

    def terminate(self):
        self._running = self.processes()
        self._running[0].terminate()

    def outcome(self):
        """After `terminate`: the exit code, and the command lines of the processes that are left."""
        code, left = self.process.wait(60), []
        for one in self._running:
            with suppress(psutil.NoSuchProcess):
                if one.is_running() and one.status() != psutil.STATUS_ZOMBIE:
                    left.append(one.cmdline())
                    one.kill()
        return code, left
