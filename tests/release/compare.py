"""Finds what would break a program written against a release. Additions break nothing.

Each public function takes the release's value and then this code's, and returns a line for each break.
"""

import re

_LOWER_LIMITS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_LIMITS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_EMPTY = (None, [], {})
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


def data_breaks(old, new, where=""):
    """Compares two JSON values. An object may gain keys, and nothing else may change."""
    if isinstance(old, dict) and isinstance(new, dict):
        return _each_kept(old, new, f"{where}.", data_breaks)
    if isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            return [f"{where}: had {len(old)} items, and has {len(new)}"]
        return _each_kept(dict(enumerate(old)), dict(enumerate(new)), f"{where}.", data_breaks)
    # To Python, True is 1.
    same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if same else [f"{where}: was {old!r}, and is {new!r}"]


def _each_kept(old, new, prefix, compare):
    breaks = []
    for key, value in old.items():
        breaks += compare(value, new[key], f"{prefix}{key}") if key in new else [f"{prefix}{key}: is gone"]
    return breaks


def schema_breaks(old, new):
    """Compares two JSON Schemas of something that users write."""
    return _input_breaks(_inlined(old, old), _inlined(new, new), "")


def route_breaks(old, new):
    """Compares two OpenAPI documents."""
    return _each_kept(_operations(old), _operations(new), "", _operation_breaks)


def _inlined(node, document, within=()):
    """Replaces each $ref by its target, so that the names of components don't count."""
    if isinstance(node, list):
        return [_inlined(item, document, within) for item in node]
    if not isinstance(node, dict):
        return node
    rest = {key: _inlined(value, document, within) for key, value in node.items() if key != "$ref"}
    if "$ref" not in node or node["$ref"] in within:
        return rest
    target = document
    for key in node["$ref"].split("/")[1:]:
        target = target[key]
    return _inlined(target, document, (*within, node["$ref"])) | rest


def _operations(document):
    # A client never sends the name of a path's parameter, so only its place counts.
    return {
        f"{method.upper()} {re.sub('{[^}]*}', '{}', path)}": (_request(path, operation), _replies(operation))
        for path, methods in _inlined(document["paths"], document).items()
        for method, operation in methods.items()
    }


def _request(path, operation):
    """The parameters and the body, as the schema of one object."""
    parts = {}
    for parameter in operation.get("parameters", []):
        place, name = parameter["in"], parameter["name"]
        label = re.findall("{([^}]*)}", path).index(name) if place == "path" else name
        parts[f"{place} {label}"] = parameter["schema"], parameter.get("required")
    body = operation.get("requestBody", {})
    for media_type, content in body.get("content", {}).items():
        parts[f"body {media_type}"] = content["schema"], body.get("required")
    return {
        "properties": {name: schema for name, (schema, _) in parts.items()},
        "required": [name for name, (_, required) in parts.items() if required],
    }


def _replies(operation):
    return {
        f"{status} {media_type}": content.get("schema", {})
        for status, reply in operation["responses"].items()
        for media_type, content in reply.get("content", {"empty": {}}).items()
    }


def _operation_breaks(old, new, where):
    (old_request, old_replies), (new_request, new_replies) = old, new
    breaks = _input_breaks(old_request, new_request, where)
    return breaks + _each_kept(old_replies, new_replies, f"{where} reply ", _reply_breaks)


def _alternatives(schema):
    """Splits a schema into ones that have at most one type and one value."""
    if schema is False:
        return []
    if schema is True:
        return [{}]
    for key, single in [("anyOf", None), ("oneOf", None), ("enum", "const"), ("type", "type")]:
        if isinstance(schema.get(key), list):
            rest = {name: value for name, value in schema.items() if name != key}
            options = [{single: option} if single else option for option in schema[key]]
            return [one for option in options for one in _alternatives(rest | option)]
    return [schema]


def _type_includes(wide, narrow):
    types = wide.get("type"), narrow.get("type")
    return types[0] in (None, types[1]) or types == ("number", "integer")


def _includes(wide, narrow):
    same_value = "const" not in wide or ("const" in narrow and wide["const"] == narrow["const"])
    return same_value and _type_includes(wide, narrow)


def _label(alternative):
    return repr(alternative["const"]) if "const" in alternative else f"any {alternative.get('type', 'value')}"


def _input_breaks(old, new, where):
    """Whatever `old` accepted, `new` must accept, with the same defaults."""
    breaks = []
    for was in _alternatives(old):
        tries = [_narrowings(was, now, where) for now in _alternatives(new) if _includes(now, was)]
        breaks += min(tries, key=len, default=[f"{where}: no longer takes {_label(was)}"])
    return list(dict.fromkeys(breaks))


def _narrowings(was, now, where):
    tighter = [key for key in _LOWER_LIMITS if key in now and (key not in was or now[key] > was[key])]
    tighter += [key for key in _UPPER_LIMITS if key in now and (key not in was or now[key] < was[key])]
    tighter += [key for key in ("pattern", "format") if key in now and now[key] != was.get(key)]
    breaks = [f"{where}: has the new {key} {now[key]!r}" for key in tighter]
    breaks += [
        f"{where}.{name}: is now required"
        for name in now.get("required", [])
        if name not in was.get("required", [])
    ]
    # A default that a factory makes isn't in the schema, and the empty ones all mean "not given".
    if "default" in was and "default" in now and not (was["default"] in _EMPTY and now["default"] in _EMPTY):
        breaks += data_breaks(was["default"], now["default"], f"{where} default")
    breaks += _each_kept(_members(was), _members(now), f"{where}.", _input_breaks)
    for key in ("items", "additionalProperties"):
        if key in now:
            breaks += _input_breaks(was.get(key, True), now[key], f"{where}.*")
    return breaks


def _members(schema):
    return schema.get("properties", {}) | dict(enumerate(schema.get("prefixItems", [])))


def _reply_breaks(old, new, where):
    """A reply may be described more exactly, but may lose no field or value, and take no other type."""
    olds, news = _alternatives(old), _alternatives(new)
    breaks = [
        f"{where}: may now be {_label(now)}"
        for now in news
        if not any(_type_includes(was, now) for was in olds)
    ]
    for was in olds:
        tries = [_losses(was, now, where) for now in news if _includes(now, was) or _includes(was, now)]
        if was.get("type") != "null":
            breaks += min(tries, key=len, default=[f"{where}: is no longer {_label(was)}"])
    return breaks


def _losses(was, now, where):
    breaks = _each_kept(_members(was), _members(now), f"{where}.", _reply_breaks)
    breaks += [
        f"{where}.{name}: may now be missing"
        for name in was.get("required", [])
        if name in _members(now) and name not in now.get("required", [])
    ]
    for key in ("items", "additionalProperties"):
        if isinstance(was.get(key), dict):
            breaks += _reply_breaks(was[key], now.get(key, True), f"{where}.*")
    return breaks


def api_breaks(old, new):
    """Compares two Python APIs, as surface.py describes them."""
    return _each_kept(old, new, "", _name_breaks)


def _name_breaks(old, new, where):
    lost = [f"{where}: is no longer {trait}" for trait in old["traits"] if trait not in new["traits"]]
    return lost + _signature_breaks(old["parameters"], new["parameters"], where)


def _signature_breaks(old, new, where):
    breaks, matched = [], []
    for position, was in enumerate(old):
        now = _counterpart(was, position, new)
        matched.append(now)
        if now is None:
            breaks.append(f"{where}: no longer takes {was['name']} in the same way")
        elif was["default"] not in (None, now["default"]):
            breaks.append(f"{where}: {was['name']} no longer defaults to {was['default']}")
    for now in new:
        if now not in matched and now["default"] is None and not now["kind"].startswith("VAR_"):
            breaks.append(f"{where}: now requires {now['name']}")
    return breaks


def _counterpart(was, position, parameters):
    """The parameter that takes an argument in each way that `was` took it."""
    for place, now in enumerate(parameters):
        by_place = was["kind"] not in _POSITIONAL or (now["kind"] in _POSITIONAL and place == position)
        by_name = was["kind"] not in _BY_NAME or (now["kind"] in _BY_NAME and now["name"] == was["name"])
        collects = not was["kind"].startswith("VAR_") or now["kind"] == was["kind"]
        if by_place and by_name and collects:
            return now
    return None
