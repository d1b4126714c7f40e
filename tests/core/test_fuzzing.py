"""Schemathesis, in its own environment, sends every route what its schema allows and what it doesn't."""

import json
import subprocess
import sys

import pytest

from support.core import paused, project

# These stay open for as long as the client does.
ENDLESS = r"^/threads/\{thread_id\}/stream"


@pytest.mark.optin
@pytest.mark.timeout(1200)
def test_no_request_gets_a_500(serve, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "-q", "schemathesis"], check=True)
    server = serve(project())
    thread, _ = paused(server)
    [run] = server.get(f"/threads/{thread}/runs")

    # With random ids, nearly everything would stop at a 404.
    document = server.get("/openapi.json")
    schemas = document["components"]["schemas"]
    for schema in schemas.values():
        fields = schema.get("properties", {})
        fields |= {name: {"enum": ["asker", "echo"]} for name in fields.keys() & {"assistant_id", "graph_id"}}
        if "after_seconds" in fields:
            fields["after_seconds"] = {"enum": [0]}
    known = {"thread_id": thread, "run_id": run["run_id"]}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            for parameter in operation.get("parameters", ()):
                if parameter["name"] in known and method != "delete" and "prune" not in path:
                    parameter["schema"] = {"type": "string", "enum": [known[parameter["name"]]]}
    (tmp_path / "openapi.json").write_text(json.dumps(document))

    options = f"--checks not_a_server_error --phases fuzzing --max-examples 25 --seed 1 --url {server.url}"
    options += f" --suppress-health-check all --warnings off --exclude-path-regex {ENDLESS}"
    result = subprocess.run([tmp_path / "bin/st", "run", "openapi.json", *options.split()], cwd=tmp_path)
    assert result.returncode == 0
