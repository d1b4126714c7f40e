"""A tool's policy: its limits, approval rule and kind of effect, from the project file or a `@skill`."""

import ast
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from jsonschema import Draft202012Validator
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from threadkeep.json_schema import checked_schema
from threadkeep.settings.base import Duration, Section, is_unset

Effect = Literal["none", "idempotent", "once"]
OnMessage = Literal["supersede", "wait"]
Decision = Literal["approve", "edit", "reject", "respond"]

TIERS = {"local": 5.0, "api": 30.0, "heavy": 60.0}

_IMPORT_SPEC = re.compile(r"[^<>=\"']+:[\w.]+")
_COMPARISON = re.compile(r"\s*([\w.-]+)(\s*(?:>=|<=|==|!=|>|<)|\s+not in\b|\s+in\b)\s*(.+)")


class Comparison(NamedTuple):
    path: str
    operator: str
    value: Any


def is_import_spec(text: str) -> bool:
    return _IMPORT_SPEC.fullmatch(text) is not None


def parse_comparison(text: str) -> Comparison:
    mistake = ValueError(
        f"{text!r} is not an approval rule. Write always, never, a function as ./checks.py:name, "
        'or a comparison such as amount > 100 or currency not in ["EUR", "USD"]'
    )
    if not (match := _COMPARISON.fullmatch(text)):
        raise mistake
    path, operator, literal = match[1], match[2].strip(), match[3].strip()
    try:
        value = literal == "true" if literal in ("true", "false") else ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        raise mistake from None
    if operator.endswith("in") != isinstance(value, list):
        raise mistake
    return Comparison(path, operator, value)


def _approval(value: Any) -> Any:
    if isinstance(value, bool):
        return "always" if value else "never"
    if callable(value) or value in ("always", "never") or (isinstance(value, str) and is_import_spec(value)):
        return value
    for rule in value if isinstance(value, list) and value else [value]:
        parse_comparison(str(rule))
    return value


def _hook(value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and is_import_spec(value)):
        return value
    raise ValueError(f"{value!r} doesn't name a function. Write it as ./checks.py:name")


def _limits(schema: dict[str, Any]) -> dict[str, Any]:
    # JSON Schema ignores keywords that it doesn't know, so `max: 100` would limit nothing.
    known = {*Draft202012Validator.VALIDATORS, "description", "then", "else", "$defs"}
    if unknown := sorted(set(schema) - known):
        raise ValueError(
            f"{unknown[0]!r} is not a JSON Schema keyword. "
            "Use minimum, maximum, minLength, maxLength, pattern, enum, maxItems and the like"
        )
    return checked_schema(schema)


def _tier(value: Any) -> Any:
    if isinstance(value, str) and value.isalpha():
        if value not in TIERS:
            raise ValueError(
                f"{value!r} is not a timeout. Write {', '.join(TIERS)} or a duration such as 10s"
            )
        return TIERS[value]
    return value


Function = Annotated[Callable[..., Any], WithJsonSchema({"type": "string"})]
Hook = Annotated[str | Function, BeforeValidator(_hook)]


class RateLimit(Section):
    calls: int = Field(ge=1)
    per: Duration = 1.0
    burst: int | None = Field(None, ge=1)
    """How many calls may start at once after a quiet spell. Unset, `calls`."""


class Total(Section):
    sum: str | None = Field(None, min_length=1)
    """The argument to add up. Unset, calls are counted."""
    per: Literal["user", "thread", "all"]
    within: Duration = Field(le=100 * 365 * 86400)
    above: float = Field(ge=0, allow_inf_nan=False)
    """The most that the total, with the new call, may come to."""
    then: Literal["ask", "refuse"] = "ask"


def _one_as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


class Policy(Section):
    """When several policies match a tool, each key comes from the most specific one that sets it."""

    args: dict[str, Annotated[dict[str, Any], AfterValidator(_limits)]] = Field(default_factory=dict)
    """JSON Schema keywords for each argument, on top of the tool's own schema."""
    check: Hook | None = None
    """Gets the arguments. Refuses the call by returning a reason or False, or by raising."""
    output_schema: Annotated[dict[str, Any], AfterValidator(checked_schema)] | None = None
    """A JSON Schema that the result must fit."""

    approval: Annotated[str | list[str] | Function | None, BeforeValidator(_approval)] = None
    """`always`, `never`, a comparison such as `amount > 100`, a list of them (any), or a function."""
    decisions: list[Decision] = Field(["approve", "edit", "reject", "respond"], min_length=1)
    expires_after: Duration | None = None
    role: str | None = None
    """Only someone with this role may decide."""
    not_requester: bool = False
    """Whoever started the run may not decide."""
    recheck: Hook | None = None
    """Gets the arguments and returns the facts that an approval rests on. If they change, it asks again."""
    on_message: OnMessage | None = Field(None, exclude_if=is_unset)
    """Whether a new message waits for the decision, or closes the approval. Unset, as under `approvals`."""
    unique: Annotated[list[str], BeforeValidator(_one_as_list)] = Field([], exclude_if=is_unset)
    """A call asks if one with the same values of these arguments has run, on any thread."""
    totals: Annotated[list[Total], BeforeValidator(_one_as_list)] = Field([], exclude_if=is_unset)
    """A call that would pass one of these asks, or is refused."""

    effect: Effect | None = None
    """Unset: `once`, or `none` for an MCP tool that is marked read-only."""
    timeout: Annotated[Duration, BeforeValidator(_tier)] = TIERS["api"]
    """`local` (5 s), `api` (30 s), `heavy` (60 s) or a duration."""
    retries: int = Field(2, ge=0, le=10)
    """After a transient failure, where `effect` allows it."""
    max_failures: int = Field(3, ge=1)
    """After this many in one turn, the tool is withdrawn until the next."""
    concurrency: int = Field(10, ge=1)
    """Calls at once in each process. 1 for a tool that isn't thread-safe."""
    rate_limit: RateLimit | None = None
    """Counted by each process for itself."""
    max_wait: Duration = 60.0
    """A call that `concurrency`, `rate_limit` or `alone` would hold up for longer is not run."""
    alone: bool = False
    """No other call of the same reply runs at the same time."""
    after: list[str] = Field(default_factory=list)
    """Tools, or globs, whose calls in the same reply must succeed first."""

    max_result_chars: int = Field(8000, ge=200)
    """The model sees an excerpt of a longer result, and can page through the rest."""
    result_fields: list[str] = Field(default_factory=list)
    """The model sees only these fields of a structured result. Dots reach nested ones."""
