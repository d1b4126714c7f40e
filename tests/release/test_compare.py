"""The comparisons can fail, and let additions pass."""

import argparse

import pytest

from release.compare import api_breaks, data_breaks, route_breaks, schema_breaks
from release.surface import describe_name, describe_parser

pytestmark = pytest.mark.optin

TEXT, NULL = {"type": "string"}, {"type": "null"}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def choice(*values):
    return {"type": "string", "enum": list(values)}


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"runs": [{"done": True, "added": 1}]}, []),
        ({"runs": [{}]}, [".runs.0.done: is gone"]),
        ({"runs": [{"done": 1}]}, [".runs.0.done: was True, and is 1"]),
        ({"runs": []}, [".runs: had 1 items, and has 0"]),
    ],
)
def test_data_may_only_gain_fields(new, expected):
    assert data_breaks({"runs": [{"done": True}]}, new) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (fields("a", a=TEXT), fields(a={"anyOf": [TEXT, NULL]}, b=TEXT), []),
        (choice("x", "y"), {"anyOf": [choice("y", "z"), choice("x")]}, []),
        ({"type": "integer", "maximum": 5}, {"type": "number"}, []),
        (fields(a=TEXT), fields(b=TEXT), [".a: is gone"]),
        (fields(a=TEXT), fields("a", a=TEXT), [".a: is now required"]),
        (choice("x", "y"), choice("x"), [": no longer takes 'y'"]),
        (TEXT, choice("x"), [": no longer takes any string"]),
        ({"items": {"anyOf": [TEXT, NULL]}}, {"items": TEXT}, [".*: no longer takes any null"]),
        ({"maximum": 5}, {"maximum": 4}, [": has the new maximum 4"]),
        ({"default": 5}, {"default": 4}, [" default: was 5, and is 4"]),
        (fields(), fields() | {"additionalProperties": False}, [".*: no longer takes any value"]),
    ],
)
def test_a_schema_may_only_accept_more(old, new, expected):
    assert schema_breaks(old, new) == expected


def test_a_schema_that_refers_to_itself_is_compared():
    def tree(name, **more):
        reference = {"$ref": f"#/$defs/{name}"}
        return {**reference, "$defs": {name: fields(child=reference, **more)}}

    assert schema_breaks(tree("Node", label=TEXT), tree("Branch")) == [".label: is gone"]


BODY, REPLY = fields(name=TEXT), fields("status", status=choice("idle", "busy"))


def openapi(*, method="post", component="Reply", id_name="id", query="limit", body=BODY, reply=REPLY):
    operation = {
        "parameters": [
            {"name": id_name, "in": "path", "required": True, "schema": TEXT},
            {"name": query, "in": "query", "schema": TEXT},
        ],
        "requestBody": {"content": {"json": {"schema": body}}},
        "responses": {"200": {"content": {"json": {"schema": {"$ref": f"#/components/{component}"}}}}},
    }
    return {"paths": {f"/t/{{{id_name}}}": {method: operation}}, "components": {component: reply}}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"component": "Renamed", "id_name": "renamed"}, None),
        ({"reply": fields("status", "added", status=choice("idle", "busy", "new"), added=TEXT)}, None),
        ({"method": "put"}, ": is gone"),
        ({"query": "size"}, ".query limit: is gone"),
        ({"body": fields("name", name=TEXT)}, ".body json.name: is now required"),
        ({"reply": fields()}, " reply 200 json.status: is gone"),
        ({"reply": REPLY | {"required": []}}, " reply 200 json.status: may now be missing"),
        ({"reply": fields("status", status=choice("idle"))}, " reply 200 json.status: is no longer 'busy'"),
        ({"reply": {"anyOf": [REPLY, NULL]}}, " reply 200 json: may now be any null"),
    ],
)
def test_a_route_may_only_gain_or_rename_what_clients_never_see(change, expected):
    assert route_breaks(openapi(), openapi(**change)) == ([f"POST /t/{{}}{expected}"] if expected else [])


def test_a_command_may_not_lose_a_flag_or_a_choice_or_need_a_new_argument():
    def command_line(**arguments):
        parser = argparse.ArgumentParser()
        serve = parser.add_subparsers().add_parser("serve")
        for name, options in arguments.items():
            serve.add_argument(name, **options)
        return describe_parser(parser)

    old = command_line(**{"--port": {}, "--role": {"choices": ["api", "all"]}})
    new = command_line(**{"--host": {}, "--role": {"choices": ["all"]}, "folder": {}})
    assert schema_breaks(old, new) == [
        ".serve.argument 1: is now required",
        ".serve.--port: is gone",
        ".serve.--role: no longer takes 'api'",
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (lambda a, /, *, b=1: 0, lambda renamed, b=1, c=2, **more: 0, []),
        (lambda a: 0, lambda a, b: 0, ["f: now requires b"]),
        (lambda a=1: 0, lambda b=1: 0, ["f: no longer takes a in the same way"]),
        (lambda a=1: 0, lambda *, a=1: 0, ["f: no longer takes a in the same way"]),
        (lambda a=1: 0, lambda b=1, a=1: 0, ["f: no longer takes a in the same way"]),
        (lambda a=1: 0, lambda a=2: 0, ["f: a no longer defaults to 1"]),
        (lambda **policy: 0, lambda: 0, ["f: no longer takes policy in the same way"]),
        (
            KeyError,
            ValueError,
            ["f: is no longer a subclass of KeyError", "f: is no longer a subclass of LookupError"],
        ),
    ],
)
def test_a_python_name_must_take_every_call_that_it_did(old, new, expected):
    assert api_breaks({"f": describe_name(old)}, {"f": describe_name(new)}) == expected
