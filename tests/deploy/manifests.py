"""Reads deploy/kubernetes as the kubelet would, so that tests can start what a pod starts."""

from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/kubernetes"
ROLES = ["api", "worker"]


def read(path):
    return list(YAML(typ="safe").load_all(path))


[KUSTOMIZATION] = read(FOLDER / "kustomization.yaml")
OBJECTS = {
    (one["kind"], one["metadata"]["name"]): one
    for name in KUSTOMIZATION["resources"]
    for one in read(FOLDER / name)
}


def template(role):
    return OBJECTS["Deployment", f"threadkeep-{role}"]["spec"]["template"]


def container(role):
    [only] = template(role)["spec"]["containers"]
    return only


def environment(role, secret):
    """A pod's variables, given the data of the Secret called threadkeep."""
    sources = {("secretRef", "threadkeep"): secret}
    for made in KUSTOMIZATION["configMapGenerator"]:
        sources["configMapRef", made["name"]] = dict(line.split("=", 1) for line in made["literals"])
    env = {}
    for source in container(role)["envFrom"]:
        [(kind, reference)] = source.items()
        env |= sources[kind, reference["name"]]
    for variable in container(role)["env"]:
        reference = variable["valueFrom"]["secretKeyRef"]
        env[variable["name"]] = sources["secretRef", reference["name"]][reference["key"]]
    return env


def probes(server, role):
    """Which of a pod's probes pass. The kubelet sends no credentials."""

    def passes(probe):
        return server.http.get(probe["httpGet"]["path"], headers={"x-api-key": ""}).status_code == 200

    return {kind for kind in ("startup", "readiness", "liveness") if passes(container(role)[f"{kind}Probe"])}
