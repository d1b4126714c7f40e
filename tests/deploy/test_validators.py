"""A real Kubernetes API server takes the manifests, and Compose its file. Run scripts/test-manifests."""

import json
import os
import secrets
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deploy.manifests import FOLDER, OBJECTS, ROLES, ROOT
from support.server import until

PROGRAMS = os.environ.get("TEST_DEPLOY_PROGRAMS", "")
pytestmark = [
    pytest.mark.optin,
    pytest.mark.timeout(300),
    pytest.mark.skipif(not PROGRAMS, reason="run scripts/test-manifests"),
]


def free_ports(count):
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in taken]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """On an API server with no nodes, in a namespace that enforces the restricted Pod Security Standard."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    clients, peers, port = free_ports(3)
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    (folder / "kubeconfig").touch()
    (folder / "key.pem").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    etcd = f"""etcd --listen-client-urls=http://127.0.0.1:{clients} --listen-peer-urls=http://127.0.0.1:{peers}
        --advertise-client-urls=http://127.0.0.1:{clients} --unsafe-no-fsync"""
    api_server = f"""kube-apiserver --etcd-servers=http://127.0.0.1:{clients} --cert-dir=.
        --bind-address=127.0.0.1 --secure-port={port} --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --token-auth-file=tokens.csv
        --service-account-issuer=test --service-account-key-file=key.pem
        --service-account-signing-key-file=key.pem --authorization-mode=RBAC"""
    options = f"""--kubeconfig=kubeconfig --cache-dir=cache --server=https://127.0.0.1:{port} --token={token}
        --certificate-authority=apiserver.crt --namespace=agents --warnings-as-errors"""

    def kubectl(*args, given=None, check=True):
        line = [Path(PROGRAMS, "kubectl"), *options.split(), *args]
        done = subprocess.run(line, cwd=folder, input=given, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    with ExitStack() as stack:
        for line in (etcd, api_server):
            program, *args = line.split()
            process = stack.enter_context(subprocess.Popen([Path(PROGRAMS, program), *args], cwd=folder))
            stack.callback(process.kill)
        until(lambda: kubectl("get", "--raw=/readyz", check=False).returncode == 0, timeout=120)
        kubectl("create", "namespace", "agents")
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        kubectl("label", "namespace", "agents", *levels)
        # A controller would make this, and none runs.
        kubectl("create", "serviceaccount", "default")
        yield kubectl


@pytest.fixture(scope="module")
def applied(kubectl):
    made = json.loads(kubectl("apply", "--validate=strict", "--output=json", "-k", FOLDER).stdout)
    return {(one["kind"], one["metadata"]["name"]): one for one in made["items"]}


def pod_of(applied, role):
    spec = applied["Deployment", f"threadkeep-{role}"]["spec"]["template"]["spec"]
    return json.loads(
        json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": role}, "spec": spec})
    )


@pytest.mark.parametrize("role", ROLES)
def test_the_manifests_apply_without_a_warning_and_their_pods_are_admitted(kubectl, applied, role):
    [(kind, settings)] = applied.keys() - OBJECTS.keys()
    pod = pod_of(applied, role)
    [container] = pod["spec"]["containers"]
    assert kind == "ConfigMap" and {"configMapRef": {"name": settings}} in container["envFrom"]
    assert container["image"] == "registry.example.com/my-agent:1"
    kubectl("create", "--dry-run=server", "--filename=-", given=json.dumps(pod))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"securityContext": {}}, "violates PodSecurity"), ({"livenesProbe": {}}, "unknown field")],
)
def test_this_api_server_does_refuse_a_bad_pod(kubectl, applied, change, complaint):
    pod = pod_of(applied, "api")
    pod["spec"]["containers"][0] |= change
    refused = kubectl("create", "--dry-run=server", "--filename=-", given=json.dumps(pod), check=False)
    assert refused.returncode and complaint in refused.stderr


def test_compose_takes_its_file_without_a_warning():
    line = [Path(PROGRAMS, "docker-compose"), "--file", ROOT / "docker-compose.yml", "config", "--quiet"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
