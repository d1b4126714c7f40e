"""Reading what the servers tell an operator."""

import json

from prometheus_client.parser import text_string_to_metric_families

from support.server import until

ADMIN_KEY = "admin-key-7361"
USER = {"x-api-key": "user-key-9204"}
MODEL_KEY = "sk-model-5f2a90c1"


def log_lines(server):
    # The last piece is empty, or a line that is still being written.
    return [json.loads(line) for line in server.log.split("\n")[:-1] if line.startswith("{")]


def lines_of_run(worker, thread):
    """Waits for the thread's first run to end."""

    def finished():
        lines = [line for line in log_lines(worker) if line.get("thread_id") == thread]
        return any(line["event"] == "run finished" for line in lines) and lines

    return until(finished)


class Scrape:
    def __init__(self, server):
        response = server.http.get(f"{server.url}/metrics")
        assert response.status_code == 200, response.text
        self.text = response.text
        self.samples = [one for family in text_string_to_metric_families(self.text) for one in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for sample in self.samples
            if sample.name == f"threadkeep_{name}" and labels.items() <= sample.labels.items()
        )
