"""Checks values against JSON Schemas, and words the problems so that a model or a person can act on them."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pydantic_core
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry

Schema = dict[str, Any]
_MOST_PROBLEMS = 5
_LONGEST_PROBLEM = 300


@functools.lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], object]:
    """Rust's engine first: it knows \\p{L}, its \\w covers Hindi's vowel signs, and it can't hang."""
    try:
        return pydantic_core.SchemaValidator({"type": "str", "pattern": pattern}).isinstance_python
    except pydantic_core.SchemaError:
        return re.compile(pattern).search


def _pattern(_: Validator, pattern: str, instance: Any, __: Schema) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not matcher(pattern)(instance):
        yield ValidationError(f"{instance!r} does not match the pattern {pattern}")


@functools.cache
def _with_unicode_patterns(draft: type[Validator]) -> type[Validator]:
    extended: type[Validator] = validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    return extended


def validator(schema: Schema) -> Validator:
    draft = validators.validator_for(schema, default=Draft202012Validator)
    # An empty registry, or a $ref in a server's schema would make us fetch its URL.
    return _with_unicode_patterns(draft)(schema, registry=Registry())


def checked_schema(schema: Schema) -> Schema:
    """The schema, if it is one. Raises ValueError."""
    # Only our own test of a pattern: the stock one would refuse \p{L}.
    formats = FormatChecker(())
    formats.checks("regex", re.error)(lambda pattern: not isinstance(pattern, str) or bool(matcher(pattern)))
    draft: Any = validators.validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema, formats)
    except SchemaError as error:
        cause = f"{error.instance!r} is not a regular expression: {error.cause}" if error.cause else None
        raise ValueError(cause or f"not a JSON Schema: {error.message}") from None
    return schema


def problems(checker: Validator, value: Any) -> list[str]:
    errors = (best_match([error]) or error for error in checker.iter_errors(value))
    return [located(error.absolute_path, error.message) for error in errors]


def located(path: Iterable[Any], message: str) -> str:
    if len(message) > _LONGEST_PROBLEM:
        # The offending value comes first and the rule last.
        message = f"{message[:80]}…{message[-200:]}"
    place = ".".join(map(str, path))
    return f"{place}: {message}" if place else message


def summary(found: list[str]) -> str:
    rest = len(found) - _MOST_PROBLEMS
    return "; ".join(found[:_MOST_PROBLEMS]) + (f"; and {rest} more" if rest > 0 else "")


def definition(node: Schema, whole: Schema) -> Schema | None:
    """What `node` refers to among the `$defs` of `whole`."""
    found: Schema | None = whole.get("$defs", {}).get(str(node.get("$ref")).removeprefix("#/$defs/"))
    return found


def root(schema: Schema) -> Schema:
    """Without its definitions. A type that refers to itself has its own shape among them."""
    return {key: value for key, value in (definition(schema, schema) or schema).items() if key != "$defs"}


def embedded(schema: Schema, pointer: str) -> Schema:
    """`schema` as it must read at `pointer` inside another, for any validator of the current draft.

    What can't be carried over is left out. The guard checks edited arguments in full by itself.
    """
    if not validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
        return {}
    moved: Schema = _moved(schema, pointer)
    return moved


def _moved(node: Any, pointer: str) -> Any:
    if isinstance(node, list):
        return [_moved(item, pointer) for item in node]
    if not isinstance(node, dict):
        return node
    moved = {}
    for key, value in node.items():
        if not isinstance(value, str):
            moved[key] = _moved(value, pointer)
        elif key == "$ref":
            if value == "#" or value.startswith("#/"):
                moved[key] = pointer + value[1:]
        elif key not in ("$id", "$schema") and (key != "pattern" or _means_the_same_to_re(value)):
            moved[key] = value
    return moved


def _means_the_same_to_re(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return "\\w" not in pattern
