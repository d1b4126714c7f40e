"""A tool's input schema, cut down to the plain JSON Schema that model providers share.

The result only guides the model, so where it can't say the same as the original it allows more.
"""

from typing import Any
from urllib.parse import unquote

from threadkeep.json_schema import Schema

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_FORMATS = ("date-time", "date", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_TYPE_OF_VALUE = {str: "string", bool: "boolean", int: "integer", float: "number"}
_DEEPEST = 24
# Inlining references can make a small schema exponentially large.
_MOST_REFERENCES = 500


def portable(schema: Schema) -> Schema:
    """An object schema with `properties`, no references, and no alternatives at its top."""
    top = _Simplifier(schema).simplify(schema, ("#",), 0)
    properties, required = top.get("properties", {}), top.get("required", [])
    if branches := top.get("anyOf"):
        for name in dict.fromkeys(name for branch in branches for name in branch.get("properties", {})):
            options = [b["properties"][name] for b in branches if name in b.get("properties", {})]
            properties.setdefault(name, _any_of(options))
        required += [name for name in properties if all(name in b.get("required", ()) for b in branches)]
    result: Schema = {"type": "object", "properties": properties}
    if required:
        result["required"] = list(dict.fromkeys(required))
    if "additionalProperties" in top and not branches:
        result["additionalProperties"] = top["additionalProperties"]
    return result


class _Simplifier:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._references_left = _MOST_REFERENCES

    def simplify(self, node: Any, inside: tuple[str, ...], depth: int) -> Schema:
        if not isinstance(node, dict) or depth > _DEEPEST:
            return {}

        def below(child: Any) -> Schema:
            return self.simplify(child, inside, depth + 1)

        result = _plain_keywords(node)
        if isinstance(properties := node.get("properties"), dict):
            result["properties"] = {name: below(child) for name, child in properties.items()}
            result.setdefault("type", "object")
        if isinstance(extra := node.get("additionalProperties"), dict):
            result["additionalProperties"] = below(extra) or True
        elif isinstance(extra, bool) and "patternProperties" not in node:
            result["additionalProperties"] = extra
        items = node.get("items")
        members = [
            *_as_list(node.get("prefixItems")),
            *([items] if isinstance(items, dict) else _as_list(items)),
        ]
        if members:
            result["items"] = _any_of([below(member) for member in members])
            result.setdefault("type", "array")
        if branches := _as_list(node.get("anyOf")) or _as_list(node.get("oneOf")):
            result = _merged(result, _any_of([below(branch) for branch in branches]))
        for part in _as_list(node.get("allOf")):
            result = _merged(result, below(part))
        if isinstance(reference := node.get("$ref"), str):
            result = _merged(result, self._inline(reference, inside, depth))

        types = _as_list(result.get("type")) or [result.get("type")]
        if "array" in types:
            result.setdefault("items", {})
        if "object" in types:
            result.setdefault("properties", {})
        required = [*_as_list(node.get("required")), *result.pop("required", [])]
        if known := [name for name in result.get("properties", ()) if name in required]:
            result["required"] = known
        return result

    def _inline(self, reference: str, inside: tuple[str, ...], depth: int) -> Schema:
        target = self._resolve(reference)
        self._references_left -= 1
        if reference in inside or self._references_left < 0:
            is_object = isinstance(target, dict) and target.get("type") == "object"
            return {"type": "object"} if is_object else {}
        return self.simplify(target, (*inside, reference), depth + 1)

    def _resolve(self, reference: str) -> Any:
        document, *steps = unquote(reference).split("/")
        node: Any = self._root if document == "#" else None
        for step in steps:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node


def _plain_keywords(node: Schema) -> Schema:
    """Those that hold no schema, where their values are well formed."""
    result: Schema = {key: node[key] for key in _BOUNDS if type(node.get(key)) in (int, float)}
    result |= {key: node[key] for key in ("description", "pattern") if isinstance(node.get(key), str)}
    if node.get("default") is not None:
        result["default"] = node["default"]
    if node.get("format") in _FORMATS:
        result["format"] = node["format"]
    declared = _as_list(node.get("type")) or [node.get("type")]
    if values := [node["const"]] if "const" in node else _as_list(node.get("enum")):
        result["enum"] = values
        if "type" not in node and all(type(value) in _TYPE_OF_VALUE for value in values):
            declared = [_TYPE_OF_VALUE[type(value)] for value in values]
    if types := [name for name in _TYPES if name in declared]:
        result["type"] = types[0] if len(types) == 1 else types
    return result


def _merged(own: Schema, other: Schema) -> Schema:
    result = other | own
    if "properties" in own and "properties" in other:
        mine, theirs = own["properties"], other["properties"]
        result["properties"] = {name: theirs.get(name, {}) | mine.get(name, {}) for name in mine | theirs}
        result["required"] = [*own.get("required", []), *other.get("required", [])]
    return result


def _any_of(options: list[Schema]) -> Schema:
    distinct = list({repr(option): option for option in options}.values())
    if {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
