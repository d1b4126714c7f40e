"""The image does the main job, and images built from it add a project. scripts/test-image runs this."""

import os
import shutil
import textwrap
import uuid
from pathlib import Path

import pytest

from deploy import manifests
from deploy.containers import BUILDAH, Container, ServerInImage, built
from deploy.manifests import ROOT
from support.model import Hold, Reply, ScriptedModel, call
from support.relay import DatabaseRelay
from support.server import until
from test_main_job import the_main_job

pytestmark = [
    pytest.mark.optin,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not BUILDAH, reason="run scripts/test-image"),
]

EXAMPLE = ROOT / "examples/guarded"
PROJECT = """
    mcpServers:
      files:
        command: npx
        args: [-y, "@modelcontextprotocol/server-filesystem@2026.8.31", /mnt]
        required: true
        start_timeout: 5m
    agents:
      clerk:
        model: {name: scripted, base_url: "${MODEL_URL}", api_key: unused}
        tools: [files__edit_file]
        policies:
          files__edit_file: {approval: always}
"""
LITTER = [".env", ".env.production", ".threadkeep/cluster/data/PG_VERSION", ".venv/pyvenv.cfg"]
# What the manual has people write in their project's folder.
LITTER += ["production.env", "threads/refund.json", "approvals.csv", "backup.dump"]


@pytest.fixture(scope="module")
def image():
    with Container("threadkeep") as container:
        yield container


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def database(new_database):
    name = f"image_{uuid.uuid4().hex}"
    with DatabaseRelay(new_database(migrated=False, name=name)) as relay:
        yield f"postgresql://threadkeep@127.0.0.1:{relay.port}/{name}"


@pytest.fixture
def start(tmp_path):
    servers = []

    def start(container, env, options=(), args=None):
        servers.append(ServerInImage(container, tmp_path, env, options, args))
        return servers[-1].start()

    yield start
    for server in servers:
        server.kill()
        print(server.log[-4000:])


class Clerk:
    """A project whose one tool, from an npx server, adds a line to a file each time that it runs."""

    def __init__(self, folder, model):
        self._model, self._ledger = model, folder / "mnt/ledger.txt"
        self.env = {"MODEL_URL": model.url}
        self.mounts = [f"--volume={folder}/project:/project:ro", f"--volume={folder}/mnt:/mnt"]
        write(folder, {"project/threadkeep.yaml": PROJECT, "mnt/ledger.txt": "END\n"})
        self._ledger.parent.chmod(0o777)
        self._ledger.chmod(0o666)

    def pays_once(self, server):
        edits = [{"oldText": "END", "newText": "paid\nEND"}]
        script = self._model.script(
            call("files__edit_file", path="/mnt/ledger.txt", edits=edits), "It has been paid."
        )
        asked, _ = the_main_job(server, "clerk", script.prompt)
        assert asked["name"] == "files__edit_file"
        assert self._ledger.read_text() == "paid\nEND\n"


@pytest.fixture
def clerk(tmp_path, model):
    return Clerk(tmp_path, model)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def users_of(server):
    return {uid for process in server.processes() for uid in process.uids()}


@pytest.mark.parametrize("kind", ["by URL", "private"])
def test_the_main_job_as_its_own_user_and_then_sigterm(image, start, clerk, model, tmp_path, request, kind):
    # A quarter of this time is for runs to finish, which the one below must on a busy machine too.
    env = {**clerk.env, "THREADKEEP_DRAIN_TIMEOUT": "4m"}
    if kind == "by URL":
        env["DATABASE_URL"] = request.getfixturevalue("database")
    server = start(image, env, [*clerk.mounts, image.new_volume(tmp_path / "data", "/data")])
    clerk.pays_once(server)
    assert (tmp_path / "data/cluster/data/PG_VERSION").exists() == (kind == "private")
    assert users_of(server) == {10001}
    assert server.is_healthy()

    script = model.script(Reply("Not cut short.", hold=(hold := Hold())))
    run = server.create_run(server.thread(), "clerk", script.prompt)
    hold.wait()
    with server.http.stream("GET", f"{run}/join") as joined:
        server.terminate()
        until(lambda: not server.is_healthy())
        hold.release()
        assert b"Not cut short." in joined.read()
    assert server.outcome() == (0, [])


def test_the_demo_needs_only_a_volume_even_with_a_read_only_root(image, start, tmp_path):
    server = start(image, {}, [*image.read_only(), image.new_volume(tmp_path / "data", "/data")])
    asked, _ = the_main_job(server, "notes", "delete the note ideas")
    assert asked["name"] == "notes__delete_note"
    server.terminate()
    assert server.outcome() == (0, [])


def test_the_pods_of_the_manifests_with_a_read_only_root_and_any_uid(image, start, clerk, database, tmp_path):
    uvx = "  time: {command: uvx, args: [mcp-server-time], required: true, start_timeout: 5m}\nagents:"
    project = tmp_path / "project/threadkeep.yaml"
    project.write_text(project.read_text().replace("agents:", uvx))

    pods = {}
    for role in manifests.ROLES:
        own = manifests.container(role)
        options = ["--user=54321:0", *clerk.mounts, "--cap-drop=all"]
        options += [option for option in image.read_only() if ":/project:" not in option]
        for mount in own["volumeMounts"]:
            (empty := tmp_path / f"{role}-{mount['name']}").mkdir()
            empty.chmod(0o777)
            options.append(f"--volume={empty}:{mount['mountPath']}")
        env = manifests.environment(role, {"DATABASE_URL": database, **clerk.env})
        pods[role] = start(image, env, options, own["args"])
        assert manifests.probes(pods[role], role) == {"startup", "readiness", "liveness"}
        assert users_of(pods[role]) == {54321}
        assert "Read-only" in image.run("touch", "/var/tmp/file", options=options, check=False).stderr

    clerk.pays_once(pods["api"])
    image.run(manifests.container("api")["lifecycle"]["preStop"]["exec"]["command"][0], "0")
    for server in pods.values():
        server.terminate()
        assert server.outcome() == (0, [])


def test_it_refuses_to_listen_beyond_loopback_without_auth(image):
    command = [*image.config["Entrypoint"], *image.config["Cmd"]]
    done = image.run(*command, options=["--env=THREADKEEP_PORT=0"], check=False)
    assert done.returncode and "Refusing to listen on 0.0.0.0 without auth" in done.stderr


def test_it_holds_nothing_of_the_machine_that_built_it(image):
    own = [file.read_text().strip() for file in Path("/usr/local/share/ca-certificates").glob("*.crt")]
    trusted = (image.root / "etc/ssl/certs/ca-certificates.crt").read_text()
    assert "CERTIFICATE" in trusted and not [one for one in own if one in trusted]
    assert (image.root / "etc/resolv.conf").read_text() != Path("/etc/resolv.conf").read_text()
    assert not [one for one in image.config["Env"] if "proxy" in one.lower() or "://" in one]
    assert [*(image.root / "data").iterdir(), *(image.root / "project").iterdir()] == []


def test_no_secret_or_local_database_reaches_the_builder(tmp_path):
    shutil.copy(ROOT / ".dockerignore", tmp_path)
    litter = [*LITTER, *(f"app/threadkeep/{name}" for name in LITTER[:3])]
    write(tmp_path, dict.fromkeys([*litter, "app/kept.py"], "") | {"Dockerfile": "FROM scratch\nCOPY . /"})
    with built(tmp_path, "context") as container:
        assert [path.name for path in container.root.rglob("*") if path.is_file()] == ["kept.py"]


def test_the_example_builds_with_a_package_of_its_own_and_pays_once(start, database, tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "project", ignore=shutil.ignore_patterns(".*", "*.log"))
    shutil.copy(EXAMPLE / ".dockerignore", project)
    write(project, dict.fromkeys(LITTER, ""))
    for name, line in (("requirements.txt", "humanize"), ("support.py", "import humanize")):
        with (project / name).open("a") as file:
            print(line, file=file)

    with built(project, "guarded") as container:
        assert not [name for name in LITTER if (container.root / "project" / name).exists()]
        server = start(container, {"DATABASE_URL": database})
        thread = server.thread()
        server.wait(thread, "support", "refund 900 for B2")
        server.kill()
        server.start()
        assert server.resume(thread, {"type": "approve"}).status_code == 200
        assert server.resume(thread, {"type": "approve"}).status_code == 409
        assert (container.root / "project/payments.log").read_text() == "B2 900\n"
        assert users_of(server) == {10001}
        server.terminate()
        assert server.outcome() == (0, [])


def test_pip_and_uv_add_requirements_a_pyproject_or_a_lock_file_without_root(tmp_path):
    def pyproject(name, *needs):
        return {
            f"{name}/pyproject.toml": f"[project]\nname = '{name}'\nversion = '1'\ndependencies = {[*needs]}",
            f"{name}/{name}.py": "",
        }

    dockerfile = """
        FROM threadkeep
        COPY --chown=threadkeep . .
        RUN pip install -r /opt/threadkeep/requirements.txt ./by_pip
        RUN uv pip install -r /opt/threadkeep/requirements.txt -r requirements.txt
        RUN uv pip install -r /opt/threadkeep/requirements.txt --no-sources ./by_uv
        WORKDIR locked
        RUN uv lock
        RUN uv export --frozen --no-dev --no-emit-package threadkeep -o locked.txt
        RUN uv pip install -r /opt/threadkeep/requirements.txt -r locked.txt
    """
    files = {"Dockerfile": dockerfile, "requirements.txt": "inflection"}
    # The second takes mcp 2, and so another version of a package that only Threadkeep asks for.
    files |= pyproject("by_pip", "humanize", "langchain[mcp]")
    files |= pyproject("by_uv", "tabulate") | pyproject("locked", "toolz")
    write(tmp_path, files)
    with built(tmp_path, "packages") as container:
        container.run("python", "-I", "-c", "import by_pip, by_uv, humanize, inflection, tabulate, toolz")
        container.run("python", "-I", "-c", "import threadkeep.process.serving")
        container.run("pip", "check")
        assert os.listdir(container.root / "data") == []


@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_a_version_that_threadkeep_cannot_run_on_is_refused(image, installer):
    done = image.run(*installer.split(), "install", "--dry-run", "langgraph<1.2", check=False)
    assert done.returncode and "langgraph" in done.stderr and ">=1.2.20" in done.stdout + done.stderr
