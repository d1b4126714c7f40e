"""The Kubernetes manifests and the Compose file agree with the image and the server."""

import re

import pytest

from deploy.manifests import OBJECTS, ROLES, ROOT, container, environment, probes, read, template
from support.model import Hold, Reply, ScriptedModel
from support.relay import DatabaseRelay, socket_of
from support.server import until
from threadkeep.settings.env import Settings

# After the drain: 5 s to hand runs over, 3 s for uvicorn to end requests, and 10 s for an MCP server to end.
SECONDS_AFTER_DRAIN = 18
ALL = {"startup", "readiness", "liveness"}
PROJECT = """
    auth:
      api_keys: [{key: "${SUPPORT_KEY}", user: support}]
    http: {mount_prefix: /agents}
    agents:
      chat:
        model: {name: scripted, base_url: "${MODEL_URL}", api_key: unused}
"""


def settings_of(env, monkeypatch):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    return Settings()


@pytest.mark.parametrize("role", ROLES)
def test_a_pod_has_time_to_stop_and_to_be_blocked(role, monkeypatch):
    env = environment(role, {"DATABASE_URL": "postgresql://"})
    assert {name.removeprefix("THREADKEEP_").lower() for name in env} - {"database_url"} <= set(
        Settings.model_fields
    )
    settings, own = settings_of(env, monkeypatch), container(role)
    assert own["args"] == ["serve", "--role", role] and "command" not in own

    before = settings.drain_timeout
    if role == "api":
        before = int(own["lifecycle"]["preStop"]["exec"]["command"][1])
    assert template(role)["spec"]["terminationGracePeriodSeconds"] > before + SECONDS_AFTER_DRAIN
    liveness = own["livenessProbe"]
    assert liveness["periodSeconds"] * (liveness["failureThreshold"] - 1) > settings.max_blocked


@pytest.mark.parametrize("role", ROLES)
def test_a_pod_is_probed_on_the_images_port_which_no_service_link_can_change(role):
    [port], own = container(role)["ports"], container(role)
    assert f"THREADKEEP_PORT={port['containerPort']} " in (ROOT / "Dockerfile").read_text()
    assert {own[f"{kind}Probe"]["httpGet"]["port"] for kind in ALL} == {port["name"]}
    assert template(role)["spec"]["enableServiceLinks"] is False


def test_the_service_leads_to_the_api_alone_and_each_role_has_a_budget():
    def selected(labels):
        return [role for role in ROLES if labels.items() <= template(role)["metadata"]["labels"].items()]

    service = OBJECTS["Service", "threadkeep"]["spec"]
    assert selected(service["selector"]) == ["api"]
    assert [one["targetPort"] for one in service["ports"]] == [container("api")["ports"][0]["name"]]
    for role in ROLES:
        budget = OBJECTS["PodDisruptionBudget", f"threadkeep-{role}"]["spec"]
        assert selected(budget["selector"]["matchLabels"]) == [role]


def test_compose_gives_the_server_time_to_stop(monkeypatch):
    server = read(ROOT / "docker-compose.yml")[0]["services"]["server"]
    drain = settings_of(server["environment"], monkeypatch).drain_timeout
    assert int(re.fullmatch(r"(\d+)s", server["stop_grace_period"])[1]) > drain + SECONDS_AFTER_DRAIN


@pytest.mark.long
def test_the_pods_own_commands_share_a_run_outlive_an_outage_and_drain(serve, new_database):
    database = new_database()
    with ScriptedModel() as model, DatabaseRelay(database) as relay:
        secret = {"DATABASE_URL": relay.url, "SUPPORT_KEY": "a-key-for-this-test", "MODEL_URL": model.url}

        def start(role):
            args, env = container(role)["args"][1:], environment(role, secret)
            return serve({"threadkeep.yaml": PROJECT}, args=args, env=env, database=relay.url)

        api = start("api")
        api.http.headers["x-api-key"] = secret["SUPPORT_KEY"]

        def send(script):
            thread = api.post("/agents/threads")["thread_id"]
            body = {"assistant_id": "chat", "input": {"messages": script.prompt}}
            run = api.post(f"/agents/threads/{thread}/runs", body)["run_id"]
            return f"/agents/threads/{thread}/runs/{run}"

        run = send(model.script("Hello."))
        assert api.get(run)["status"] == "pending"
        worker = start("worker")
        assert api.get(f"{run}/join")["messages"][-1]["content"] == "Hello."
        pods = {"api": api, "worker": worker}

        def passing():
            return [probes(server, role) for role, server in pods.items()]

        assert passing() == [ALL, ALL]
        relay.target = "/nowhere"
        relay.swallow()
        until(lambda: passing() == [{"startup", "liveness"}] * 2)
        relay.target = socket_of(database)
        until(lambda: passing() == [ALL, ALL])

        run = send(model.script(Reply("Not cut short.", hold=(hold := Hold()))))
        hold.wait()
        worker.process.terminate()
        until(lambda: probes(worker, "worker") == {"startup", "liveness"})
        hold.release()
        assert worker.process.wait(template("worker")["spec"]["terminationGracePeriodSeconds"]) == 0
        start("worker")
        assert api.get(f"{run}/join")["messages"][-1]["content"] == "Not cut short."
        assert api.stop() == 0
