"""Exports threads from a server, and runs `threadkeep replay` on them as a process of its own."""

import json
import re
import uuid
from dataclasses import dataclass

from desk.driver import as_user
from support.forking import Forked
from support.server import clean_env


def export(case, name, folder="exports"):
    document = case.get("/export", user="root")
    path = case.server.folder / folder / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return path


@dataclass
class Replayed:
    code: int
    output: str

    def about(self, name):
        """All that it says of one export."""
        found = re.search(rf"^\w+ +\S*\b{name}\.json.*\n(?: .*\n)*", self.output, re.MULTILINE)
        assert found, self.output
        return found[0]

    def verdict(self, name):
        return self.about(name).split()[0]

    @property
    def verdicts(self):
        found = re.findall(r"^(\w+) +\S*?(\w+)\.json", self.output, re.MULTILINE)
        return {name: verdict for verdict, name in found}


def start_replay(folder, *arguments, env, project=None):
    """With `project`, that stands for the project file."""
    name = uuid.uuid4().hex[:8]
    if project is not None:
        (folder / f"{name}.yaml").write_text(json.dumps(project, indent=1))
        arguments = [*arguments, "--config", f"{name}.yaml"]
    log = folder / f"{name}.log"
    return Forked(["replay", *map(str, arguments)], folder, {**clean_env(), **env}, log), log


def replay(folder, *arguments, env, project=None):
    process, log = start_replay(folder, *arguments, env=env, project=project)
    try:
        code = process.wait(200)
    finally:
        process.kill()
    print(log.read_text())
    return Replayed(code, log.read_text())


def sign_in_as_admin(server):
    server.http.headers.update(as_user("root"))
