"""Which policy applies to a tool, and what it says about a call's arguments."""

import copy
import inspect
import operator
import sys
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import structlog
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from pydantic_core import to_jsonable_python

from threadkeep.errors import ConfigError, Superseded
from threadkeep.graphs.scope import current_scope
from threadkeep.settings.document import Location
from threadkeep.settings.policies import Comparison, Effect, Policy, is_import_spec, parse_comparison
from threadkeep.tasks import call_function
from threadkeep.tools.contract import Contract, Refusal, value_at
from threadkeep.tools.failures import describe
from threadkeep.tools.ledger import Reason
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

Policies = Mapping[str, Policy | Mapping[str, Any]]
Resolve = Callable[[str], Any]

SKILL_POLICY = "__threadkeep_policy__"
"""The attribute of a skill's function that holds its policy."""

_MISSING = object()
_OPERATORS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}


class Rules:
    """One tool's policy, ready to apply.

    `as_written` leaves the tool as its graph's author wrote it: only the keys that the policy sets apply.
    """

    def __init__(self, tool: BaseTool, policy: Policy, *, as_written: bool = False) -> None:
        def applies(key: str) -> bool:
            return not as_written or key in policy.model_fields_set

        marks = tool.metadata or {}
        read_only = bool(marks.get("read_only") or (as_written and marks.get("readOnlyHint")))
        self.tool, self.policy, self.as_written = tool, policy, as_written
        self.contract = Contract(tool, policy.args)
        self.effect: Effect = policy.effect or ("none" if read_only else "once")
        asks_unless_told = "mcp_server" in marks and not read_only and not as_written
        self._approval = policy.approval or ("always" if asks_unless_told else "never")
        self.timeout = policy.timeout if applies("timeout") else None
        self.retries = policy.retries if applies("retries") else 0
        self.concurrency = policy.concurrency if applies("concurrency") else None
        self.max_failures = policy.max_failures if applies("max_failures") else None
        self.max_result_chars = policy.max_result_chars if applies("max_result_chars") else sys.maxsize
        self.shapes_results = any(map(applies, ("max_result_chars", "result_fields", "output_schema")))
        self.is_counted = bool(policy.unique or policy.totals)
        may_ask = self._approval != "never"
        self.uses_the_ledger = self.effect != "none" or may_ask or self.is_counted
        self.looks_back = self.is_counted or (self.effect != "none" and (may_ask or policy.effect == "once"))
        """Whether a call is held against earlier ones. Not by default, or a repeated search would pause."""
        self.checks_calls = bool(not as_written or may_ask or self.looks_back or policy.args or policy.check)

    async def admit(self, args: Json) -> Json:
        """The arguments' values, if they pass the schema, the limits and the check. Raises Refusal."""
        values = self.contract.values(args) if self.checks_calls else args
        if callable(self.policy.check):
            verdict = await self._call(self.policy.check, values)
            if verdict not in (None, True):
                raise Refusal(verdict or "the tool's check refused these arguments")
        return values

    async def reasons_to_ask(self, values: Json) -> list[Reason]:
        """What the `approval` rule says. It asks whenever it can't tell."""
        rule = self._approval
        if callable(rule):
            try:
                asks = await self._call(rule, values) is not False
            except Refusal:
                log.warning("an approval rule failed, so the call needs approval", tool=self.tool.name)
                asks = True
            texts = ["The tool's approval function asks for it."] if asks else []
        elif rule in ("always", "never"):
            texts = ["Every call of this tool needs approval."] if rule == "always" else []
        else:
            texts = [text for text in _listed(rule) if _may_hold(parse_comparison(text), values)]
        return [Reason(type="rule", text=text) for text in texts]

    async def facts(self, args: Json) -> Any:
        """What the policy's `recheck` sees now. Raises Refusal."""
        if not callable(self.policy.recheck):
            return None
        values = self.contract.values(args)
        try:
            found = await self._call(self.policy.recheck, values)
        except Refusal as failure:
            raise Refusal(f"the facts that its approval rests on couldn't be read ({failure})") from failure
        try:
            return to_jsonable_python(found, inf_nan_mode="strings")
        except ValueError:
            raise Refusal(
                f"the tool's recheck returned a {type(found).__name__}, which is not JSON"
            ) from None

    def require_known_arguments(self, policy: Policy) -> None:
        """A limit on a misspelt argument would limit nothing. Raises PolicyError."""
        names, compared = (
            self.contract.names,
            [] if callable(policy.approval) else _listed(policy.approval or []),
        )
        named: list[tuple[Location, str]] = [(("args", name), name) for name in policy.args]
        named += [
            (("approval",), parse_comparison(text).path.partition(".")[0])
            for text in compared
            if text not in ("always", "never")
        ]
        counted: list[tuple[Location, str]] = [(("unique", i), path) for i, path in enumerate(policy.unique)]
        counted += [(("totals", i, "sum"), total.sum) for i, total in enumerate(policy.totals) if total.sum]
        for place, name in [*named, *counted]:
            types = self.contract.types_at(name) if (place, name) in counted else None
            if names is not None and (name.partition(".")[0] not in names or types == set()):
                takes = ", ".join(names) or "none"
                raise self._misfit(place, f'names the argument "{name}", but the tool takes {takes}')
            if place[0] == "totals" and types and not types & {"number", "integer"}:
                kinds = " or ".join(sorted(types))
                raise self._misfit(place, f'sums "{name}", which is of type {kinds} and not a number')

    def _misfit(self, place: Location, problem: str) -> "PolicyError":
        name = self.tool.name
        return PolicyError(f'The policy for "{name}" {problem}. Correct the policy.', (name, *place))

    async def _call(self, hook: Callable[..., Any], values: Json) -> Any:
        try:
            # A copy, so that a hook can't alter what was shown for approval.
            return await call_function(
                _told_who_calls(hook), copy.deepcopy(values), seconds=self.policy.timeout
            )
        except (Superseded, GraphBubbleUp):
            raise
        except Exception as error:
            raise Refusal(describe(error)) from error


class PolicyError(ConfigError):
    """A policy doesn't fit its tool. `place` is where, below the key `policies`."""

    def __init__(self, message: str, place: Location) -> None:
        super().__init__(message)
        self.place = place


def _told_who_calls(hook: Callable[..., Any]) -> Callable[..., Any]:
    """By name, since a function's second parameter may be an optional one of its own."""
    scope = current_scope.get()
    known = {"user": scope and scope.user, "thread_id": scope and str(scope.thread_id)}
    wanted = (
        [] if inspect.isbuiltin(hook) or isinstance(hook, type) else [*inspect.signature(hook).parameters][1:]
    )
    return partial(hook, **{name: known[name] for name in wanted if name in known})


class PolicyBook:
    def __init__(self, policies: Policies | None, resolve: Resolve | None = None) -> None:
        self.policies = {
            pattern: with_functions(Policy.model_validate(policy), pattern, resolve)
            for pattern, policy in (policies or {}).items()
        }
        self._rules: dict[tuple[str, bool], Rules] = {}
        self._upper: PolicyBook | None = None

    def under(self, upper: "PolicyBook") -> "PolicyBook":
        """These policies, with each key that `upper` sets taken from there."""
        combined = PolicyBook(None)
        combined.policies, combined._upper = self.policies, upper
        return combined

    def verify(self, tools: list[BaseTool]) -> None:
        """Raises PolicyError. A glob's `unique` and `totals` must fit one of its tools, at the least."""
        known = [self.rules(tool) for tool in tools]
        for pattern, policy in self.policies.items():
            counts, errors = Policy(unique=policy.unique, totals=policy.totals), []
            matching = [rules for rules in known if fnmatchcase(rules.tool.name, pattern)]
            for rules in matching:
                try:
                    rules.require_known_arguments(counts)
                except PolicyError as error:
                    errors.append(error)
            if errors and len(errors) == len(matching):
                raise PolicyError(str(errors[0]), (pattern, *errors[0].place[1:]))

    def rules(self, tool: BaseTool, *, as_written: bool = False) -> Rules:
        """Raises ConfigError if the tool's own policy doesn't fit it."""
        rules = self._rules.get((tool.name, as_written))
        # An MCP server that restarts may bring a new tool under the same name.
        if rules is None or rules.tool is not tool:
            rules = Rules(tool, self.policy(tool.name, tool), as_written=as_written)
            if own := self.policies.get(tool.name):
                rules.require_known_arguments(own)
            self._rules[tool.name, as_written] = rules
        return rules

    def policy_by_name(self, name: str) -> Policy:
        known = self._rules.get((name, False))
        return self.policy(name, known.tool if known else None)

    def policy(self, name: str, tool: BaseTool | None) -> Policy:
        if (known := self._rules.get((name, False))) and known.tool is tool:
            return known.policy
        function = getattr(tool, "coroutine", None) or getattr(tool, "func", None)
        layers = self._layers(name, getattr(function, SKILL_POLICY, None))
        layers += self._upper._layers(name, None) if self._upper else []
        merged: Json = {}
        limits: dict[str, Json] = {}
        for layer in filter(None, layers):
            merged |= {key: getattr(layer, key) for key in layer.model_fields_set}
            for argument, keywords in layer.args.items():
                limits[argument] = limits.get(argument, {}) | keywords
        return _DEFAULT.model_copy(update={**merged, "args": limits})

    def _layers(self, name: str, of_skill: Policy | None) -> list[Policy | None]:
        """From weakest to strongest: short globs, long globs, the skill's decorator, the exact name."""
        globs = [pattern for pattern in self.policies if pattern != name and fnmatchcase(name, pattern)]
        globs.sort(key=lambda glob: len(glob.replace("*", "")))
        return [*(self.policies[pattern] for pattern in globs), of_skill, self.policies.get(name)]


_DEFAULT = Policy()


def import_specs(policy: Policy) -> dict[str, str]:
    """By the policy's field: those that name a function of the project."""
    given = {key: getattr(policy, key) for key in ("check", "recheck", "approval")}
    return {key: spec for key, spec in given.items() if isinstance(spec, str) and is_import_spec(spec)}


def with_functions(policy: Policy, owner: str, resolve: Resolve | None) -> Policy:
    """`policy`, with each import spec replaced by the function that it names."""
    functions = {}
    for key, spec in import_specs(policy).items():
        if resolve is None:
            raise ConfigError(f'The policy for "{owner}" gives {key} as "{spec}". Pass the function itself.')
        functions[key] = resolve(spec)
        if not callable(functions[key]):
            raise ConfigError(f'The policy for "{owner}" gives {key} as "{spec}", which is not a function.')
    return policy.model_copy(update=functions)


def _listed(rule: str | list[str]) -> list[str]:
    return [rule] if isinstance(rule, str) else rule


def _may_hold(comparison: Comparison, values: Json) -> bool:
    path, symbol, wanted = comparison
    if (value := value_at(values, path, _MISSING)) is _MISSING:
        return True
    if isinstance(wanted, list):
        return _kind(value) not in map(_kind, wanted) or (value in wanted) == (symbol == "in")
    return _kind(value) is not _kind(wanted) or bool(_OPERATORS[symbol](value, wanted))


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
