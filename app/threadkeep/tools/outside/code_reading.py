"""Reads a function's bytecode for what it refers to, and for signs that it gets tools as it runs."""

import builtins
import dis
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from langchain_core.tools import BaseTool

from threadkeep.installed import is_installed
from threadkeep.settings.document import shown

_FRAMEWORK = re.compile(r"(langchain|langgraph|langsmith|pydantic|threadkeep)(_\w+)?(\.|$)")

# The builders of agents are among them, since they make tools of plain functions.
_MAKES_TOOLS = re.compile(
    r"a?(get|load|list|fetch)_(\w+_)?tools|mcp_tools|from_function|as_tool|(create|convert)_\w+_tool"
    r"|create_(\w+_)?agent|create_supervisor|ToolNode|guarded_tool_node|import_module|__import__"
)
_ABOUT_TOOLS = re.compile(r"tool|agent|graph|registry|mcp", re.IGNORECASE)
_RUNS = {"invoke", "ainvoke", "run", "arun", "stream", "astream", "batch", "abatch", "bind_tools"}
_ONLY_ADDS = {"append", "add", "extend", "update", "clear"}
_SKIPS_RUN = {"func", "coroutine", "_run", "_arun"}
_LOOKS_UP = {"getattr", "vars", "getmembers", "__dict__"}
_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


def is_a(value: Any, kinds: Any) -> bool:
    """Like isinstance(), which would wake a lazy proxy by asking for its class."""
    return issubclass(type(value), kinds)


def attributes(value: Any) -> dict[str, Any]:
    """What an object holds, read without running a property or a `__getattr__`."""
    found = {}
    with suppress(AttributeError):
        found = dict(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(slot).__name__ == "member_descriptor":
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def closure_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A variable that has no value yet.
            found[name] = cell.cell_contents
    # Only `super()` needs this one.
    found.pop("__class__", None)
    return found


def place_of(function: FunctionType) -> str:
    code = function.__code__
    return f"{code.co_name} ({shown(Path(code.co_filename))}:{code.co_firstlineno})"


def is_unfilled(name: str, value: Any) -> bool:
    """Whether this looks like a place for tools that something will fill later, such as a lifespan."""
    return _is_empty(value) and _ABOUT_TOOLS.search(name) is not None


def replaces_tools(function: FunctionType) -> bool:
    """Whether it changes the tools of a request, as middleware does with `request.override(tools=…)`."""
    for code in _with_inner(function.__code__):
        words = {word for one in code.co_consts for word in (one if isinstance(one, tuple) else [one])}
        if {"override", "replace"} & set(code.co_names) and words & {"tool", "tools"}:
            return True
    return False


class Modules:
    """Decides whose code is worth reading: the project's, and that of a library which builds on LangChain."""

    def __init__(self, package: str | None) -> None:
        """`package` is the project's, where it is installed like a library."""
        self._package = package
        self._verdicts: dict[int, bool] = {}

    def is_read(self, names: dict[str, Any]) -> bool:
        """`names` are a module's globals."""
        if id(names) not in self._verdicts:
            file = names.get("__file__") or next(iter(names.get("__path__", ())), None)
            name = str(names.get("__name__"))
            if name.partition(".")[0] == self._package:
                verdict = True
            elif file is None:
                verdict = name.partition(".")[0] not in sys.stdlib_module_names
            elif is_installed(file):
                verdict = not _FRAMEWORK.match(name) and any(map(_is_of_langchain, list(names.values())))
            else:
                verdict = name.partition(".")[0] != "threadkeep"
            self._verdicts[id(names)] = verdict
        return self._verdicts[id(names)]

    def library_of(self, module: str) -> str | None:
        """None if the module is the project's own."""
        top, file = module.partition(".")[0], attributes(sys.modules.get(module)).get("__file__")
        return top if top != self._package and file and is_installed(file) else None

    def has_read(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return module is None or self.is_read(vars(module))


@dataclass
class Reading:
    values: list[tuple[str, Any]] = field(default_factory=list)
    """The globals, closures, imports and modules' attributes that the function names."""
    signs: list[str] = field(default_factory=list)
    """Each says how it may get tools as it runs, and follows the function's name in a sentence."""
    names: set[str] = field(default_factory=set)
    """All that it names, which includes the methods that it calls."""
    unwrapped: list[BaseTool] = field(default_factory=list)
    """Tools whose own function it takes out, as in `refund.func(…)`."""


def read(function: FunctionType) -> Reading:
    reading, closure = Reading(), closure_of(function)
    codes = list(_with_inner(function.__code__))
    names = reading.names = {name for code in codes for name in code.co_names}
    for code in codes:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            name, after = step.argval, steps[index + 1 : index + 2]
            then = after[0].argval if after and after[0].opname in _ATTRIBUTE else None
            if step.opname == "IMPORT_NAME":
                level, wanted = steps[index - 2].argval, steps[index - 1].argval
                _note_import(reading, "." * level + name, wanted or (), function)
            elif step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and name in closure):
                scope = function.__globals__ if step.opname == "LOAD_GLOBAL" else closure
                if name in scope or not hasattr(builtins, name):
                    _note_value(reading, name, scope.get(name), then, is_run=bool(names & _RUNS))
            elif index and _takes_tools_from_the_run(steps[index - 1], step, after):
                reading.signs.append("takes tools from its state, config or context")
            if step.opname in (*_ATTRIBUTE, "LOAD_GLOBAL", "IMPORT_FROM") and _MAKES_TOOLS.fullmatch(name):
                reading.signs.append(f"calls {name}()")
    if "globals" in names:
        reading.values += function.__globals__.items()
    _open_modules(reading, names)
    reading.signs += [f"makes a tool with {name}" for name, value in reading.values if _makes_a_tool(value)]
    return reading


def _note_value(reading: Reading, name: str, value: Any, then: str | None, *, is_run: bool) -> None:
    reading.values.append((name, value))
    holds_a_gap = type(value) is dict and any(is_unfilled(str(key), value[key]) for key in list(value)[:50])
    if holds_a_gap or (
        then not in _ONLY_ADDS and (is_unfilled(name, value) or (is_run and _is_empty(value)))
    ):
        reading.signs.append(f"reads {name}, which is still empty")
    if is_a(value, BaseTool) and then in _SKIPS_RUN:
        reading.unwrapped.append(value)


def _note_import(reading: Reading, name: str, wanted: tuple[str, ...], function: FunctionType) -> None:
    """An import inside the function. It isn't carried out: the author may have put it off for a reason."""
    with suppress(ImportError, ValueError):
        name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
        top = name.partition(".")[0]
        held = attributes(sys.modules.get(name))
        reading.values += [(one, sys.modules[one]) for one in (name, top) if one in sys.modules]
        reading.values += [(one, held[one]) for one in wanted if one in held]
        if name not in sys.modules or not held.keys() >= set(wanted):
            spec = importlib.util.find_spec(top)
            file = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
            is_own = file and top not in sys.stdlib_module_names and not is_installed(file)
            if is_own or _ABOUT_TOOLS.search(" ".join([name, *wanted])):
                reading.signs.append(f"imports {name} only then")


def _open_modules(reading: Reading, names: set[str]) -> None:
    """Add what the function may take out of the modules that it names, as in `shop.tools.refund`."""
    opened = set()
    for prefix, value in reading.values:
        if is_a(value, ModuleType) and id(value) not in opened:
            opened.add(id(value))
            for name, held in attributes(value).items():
                if name in names or (names & _LOOKS_UP and is_a(held, BaseTool)):
                    reading.values.append((name, held))
                    if is_unfilled(name, held):
                        reading.signs.append(f"reads {prefix}.{name}, which is still empty")


def _takes_tools_from_the_run(
    before: dis.Instruction, step: dis.Instruction, after: list[dis.Instruction]
) -> bool:
    if not (isinstance(step.argval, str) and re.fullmatch(r"(\w+_)?tools?(_by_name)?", step.argval)):
        return False
    if step.opname in _ATTRIBUTE:
        return before.argval in ("context", "state", "ctx")
    is_key = before.argval == "get" or any(
        one.opname == "BINARY_SUBSCR" or one.argrepr == "[]" for one in after
    )
    return step.opname == "LOAD_CONST" and is_key and step.argval != "tool"


def _makes_a_tool(value: Any) -> bool:
    if is_a(value, type):
        return issubclass(value, BaseTool) and value is not BaseTool
    is_decorator = is_a(value, FunctionType) and value.__name__ in ("tool", "skill")
    return is_decorator and _FRAMEWORK.match(value.__module__) is not None


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _is_empty(value: Any) -> bool:
    return value is None or is_a(value, ContextVar) or (is_a(value, (list, dict, set)) and not value)


def _is_of_langchain(value: Any) -> bool:
    home = value.__module__ if is_a(value, (type, FunctionType)) else type(value).__module__
    return is_a(value, BaseTool) or str(home).startswith(("langchain", "langgraph"))
