"""Starts a server as a fork of a process that has done the imports, which are most of a start."""

import multiprocessing
import os
import subprocess
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "threadkeep.cli.serve",
        "threadkeep.process.serving",
        "threadkeep.agent.build",
        "langchain.agents",
        "mcp",
    ]
)


class Forked:
    """A process of its own, with as much of Popen as the tests use."""

    def __init__(self, arguments, cwd, env, log):
        self._process = _context.Process(target=_become_threadkeep, args=(arguments, cwd, env, log))
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("threadkeep", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _become_threadkeep(arguments, cwd, env, log):
    from threadkeep.cli.entry import main

    with open(log, "ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    # multiprocessing has handed down pytest's path, on which a project would find the tests' modules.
    sys.path[:] = [entry for entry in sys.path if entry.startswith((sys.prefix, sys.base_prefix))]
    main(arguments)
