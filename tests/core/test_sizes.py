import json
import random

import pytest
from pydantic import TypeAdapter

import threadkeep.api.app  # noqa: F401 (defines every body)
from threadkeep.api import json_parsing
from threadkeep.api.models import Body
from threadkeep.errors import TooLarge


def keys(count):
    return dict.fromkeys(map(str, range(count)), 0)


def run(**more):
    return {"assistant_id": "box", **more}


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/runs/wait", run(stream_mode=["values"] * 1001), "at most 1000 items"),
        ("/runs/wait", run(command={"update": keys(1001)}), "at most 1000 items"),
        ("/runs/wait", run(input={"messages": [""] * 20_001}), "at most 20000 messages"),
        ("/runs/wait", run(config={"unheard of": [0] * 50_000}), "at most 50000 values"),
        ("/runs/batch", [run()] * 1001, "at most 1000 items"),
        ("/runs/batch", [run(command={"goto": [""] * 1000})] * 50, "at most 50000 values"),
        ("/threads", {"supersteps": [{"updates": [{}] * 1000}] * 50}, "at most 50000 values"),
        ("/threads", {"metadata": {"a": [0] * 50_000}}, "at most 50000 values"),
        ("/store/items/search", {"filter": keys(30_000)}, "at most 1000 values"),
        ("/store/items/search", {"filter": {"a": {"k" * 501: 1}}}, "at most 500 characters"),
        ("/threads/search", {"values": {"a": keys(1000)}}, "at most 1000 values"),
        ("/assistants/count", {"metadata": keys(1001)}, "at most 1000 values"),
        ("/runs/crons/search", {"metadata": keys(1001)}, "at most 1000 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_part_of_a_body_past_its_limit_is_refused_with_that_limit(server, path, body, cause):
    refused = server.http.post(path, json=body)
    assert (refused.status_code, cause in refused.json()["message"]) == (422, True), refused.text


def test_every_list_or_mapping_whose_items_are_checked_has_a_limit():
    def bodies(base):
        return [one for child in base.__subclasses__() for one in (child, *bodies(child))]

    def is_unbounded(schema):
        if not isinstance(schema, dict):
            return False
        items = schema.get("items") or schema.get("additionalProperties")
        if isinstance(items, dict) and not {"maxItems", "maxProperties"} & schema.keys():
            return True
        return any(map(is_unbounded, [items, *schema.get("anyOf", ())]))

    unbounded = []
    for body in bodies(Body):
        for name, schema in TypeAdapter(body).json_schema().get("properties", {}).items():
            unbounded += [f"{body.__name__}.{name}"] if is_unbounded(schema) else []
    assert unbounded == []


def test_values_are_counted_outside_strings_wherever_a_slice_ends(monkeypatch):
    choose = random.Random(1)
    for _ in range(300):
        monkeypatch.setattr(json_parsing, "_SLICE", choose.randint(1, 9))
        texts = ["".join(choose.choices('\\",[{é\n', k=choose.randint(0, 8))) for _ in range(5)]
        assert json_parsing.parse(json.dumps(texts), 5) == texts
        with pytest.raises(TooLarge):
            json_parsing.parse(json.dumps(texts), 4)
