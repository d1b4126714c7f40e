"""Finds a graph's tools without running it, by following what its nodes hold and refer to."""

from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property, partial
from itertools import islice
from types import FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.graph.state import StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol

from threadkeep.graphs.factories import Factory
from threadkeep.secrets import described
from threadkeep.tools import paging
from threadkeep.tools.guard import ToolGuard
from threadkeep.tools.outside.code_reading import (
    Modules,
    attributes,
    closure_of,
    is_a,
    is_unfilled,
    place_of,
    read,
    replaces_tools,
)
from threadkeep.upstream.graph_parts import call_wrappers, nodes_of, routers_of

_MOST_OBJECTS = 50_000
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})
_MAPPINGS = (dict, MappingProxyType)
_SEQUENCES = (list, tuple, set, frozenset, deque)
_ENTRIES = ("run", "arun", "invoke", "ainvoke")
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__", "model_post_init"}
_OPERATORS = {"__call__", "__getitem__", "__getattr__", "__iter__", "__enter__", "__aenter__"}


@dataclass
class FoundTools:
    tools: list[BaseTool] = field(default_factory=list)
    """Two may share a name, as those of two subagents do."""
    unseen: list[str] = field(default_factory=list)
    """Why the graph may have more tools when it runs. Each is a clause that can stand alone."""
    out_of_reach: dict[str, str] = field(default_factory=dict)
    """What each name is that looks like a tool's, but that no guard can be put around."""
    of_provider: list[str] = field(default_factory=list)
    """The tools that the model's provider runs."""
    bypasses: list[str] = field(default_factory=list)
    """Ways in which a call of one of `tools` may get past a guard, each as a clause."""
    guards: dict[ToolGuard, list[BaseTool]] = field(default_factory=dict)
    """Those of `guards()` and `guarded_tool_node` in the graph's own code, each with its tools."""

    @property
    def names(self) -> list[str]:
        return sorted({tool.name for tool in self.tools})


def find_tools(*sources: Any, package: str | None = None, has_lifespan: bool = False) -> FoundTools:
    """`sources` are graphs or factories. With `has_lifespan`, the project's code may yet add to a list."""
    walk = _Walk(Modules(package), has_lifespan)
    walk.follow(sources)
    found = walk.found
    found.unseen, found.bypasses = list(dict.fromkeys(found.unseen)), list(dict.fromkeys(found.bypasses))
    found.of_provider = sorted(set(found.of_provider))
    found.out_of_reach |= dict.fromkeys(found.of_provider, "a tool that the provider runs")
    return found


class _Walk:
    def __init__(self, modules: Modules, has_lifespan: bool) -> None:
        self.found = FoundTools()
        self._has_lifespan = has_lifespan
        self._modules = modules
        # The objects are kept, so that no id is used twice.
        self._seen: dict[int, Any] = {}
        self._waiting: deque[Any] = deque()
        self._classes: set[type] = set()
        self._used: set[str] = set()
        self._members: dict[str, list[Any]] = {}
        """Those of the classes so far, by name, until some code uses that name."""

    def follow(self, values: Iterable[Any]) -> None:
        self._add(values)
        for _ in range(_MOST_OBJECTS):
            if not self._waiting:
                return
            value = self._waiting.popleft()
            try:
                self._visit(value)
            # The project's objects may raise anything, and a graph that can't be searched can still run.
            except Exception as error:
                self.found.unseen.append(f"a {type(value).__name__} can't be searched ({described(error)})")
        self.found.unseen.append(f"the search stopped after {_MOST_OBJECTS:,} objects")

    def _add(self, values: Iterable[Any]) -> None:
        for value in islice(values, _MOST_OBJECTS):
            if type(value) not in _PLAIN and id(value) not in self._seen:
                self._seen[id(value)] = value
                # Code first, so that a big table of data can't use up the search.
                is_code = callable(value) or is_a(value, (Runnable, AgentMiddleware))
                (self._waiting.appendleft if is_code else self._waiting.append)(value)

    def _add_named(self, named: Iterable[tuple[Any, Any]]) -> None:
        for name, value in list(islice(named, _MOST_OBJECTS)):
            self._add([value])
            if type(name) is str and name.lower().endswith("tools") and is_a(value, (list, tuple)):
                for schema in (one for one in value if type(one) is dict):
                    self._note_offer(schema)

    def _visit(self, value: Any) -> None:
        if is_a(value, _MAPPINGS):
            self._add_named(value.items())
        elif is_a(value, _SEQUENCES):
            self._add(value)
        elif is_a(value, FunctionType):
            self._visit_function(value)
        elif is_a(value, MethodType):
            self._add([value.__func__, value.__self__])
        elif is_a(value, partial):
            self._add([value.func, *value.args, value.keywords])
        elif is_a(value, (staticmethod, classmethod)):
            self._add([value.__func__])
        elif is_a(value, (property, cached_property)):
            self._add([value.fget if is_a(value, property) else value.func])
        elif is_a(value, type):
            self._visit_class(value)
            # Code that names a class may make one.
            own = filter(self._modules.has_read, value.__mro__)
            self._add(vars(base).get(name) for base in own for name in _CONSTRUCTORS)
        elif is_a(value, (Pregel, StateGraph)):
            self._visit_graph(value)
        elif is_a(value, PregelProtocol):
            self.found.out_of_reach[str(value.name)] = "a graph on another server"
        elif is_a(value, ToolNode):
            self._visit_tool_node(value)
        elif is_a(value, BaseTool):
            self._visit_tool(value)
        elif not is_a(value, (ModuleType, BaseLanguageModel)):
            self._visit_object(value)

    def _visit_graph(self, graph: Any) -> None:
        nodes = nodes_of(graph)
        self.found.out_of_reach |= dict.fromkeys(nodes, "a node")
        self._add([*nodes.values(), *routers_of(graph)])

    def _visit_tool_node(self, node: ToolNode) -> None:
        tools = list(node.tools_by_name.values())
        self._add([*tools, *call_wrappers(node)])
        self._visit_class(type(node))
        around = _GuardSearch(self._modules, has_lifespan=False)
        around.follow(call_wrappers(node))
        for guard in around.found.guards:
            self.found.guards.setdefault(guard, []).extend(tools)

    def _visit_tool(self, tool: BaseTool) -> None:
        if tool is paging.read_result:
            return
        self.found.tools.append(tool)
        # It may hold other tools, or a graph, as the one that starts a subagent does.
        self._add(held for name, held in attributes(tool).items() if name != "args_schema")
        self._visit_class(type(tool))
        kinds = type(tool).__mro__
        for kind in kinds[: kinds.index(BaseTool)]:
            for name in (name for name in _ENTRIES if name in vars(kind)):
                code = getattr(vars(kind)[name], "__code__", None)
                if name in ("run", "arun") or not (code and set(code.co_names) & set(_ENTRIES)):
                    self.found.bypasses.append(f'the class of the tool "{tool.name}" overrides {name}()')

    def _visit_function(self, function: FunctionType) -> None:
        held = [*(function.__defaults__ or ()), function.__kwdefaults__, vars(function).get("__wrapped__")]
        self._add(held)
        self._add_named(closure_of(function).items())
        if not self._modules.is_read(function.__globals__):
            return
        reading, place = read(function), place_of(function)
        self.found.out_of_reach.setdefault(function.__name__, "a plain function")
        self._add_named(reading.values)
        self._use(reading.names)
        signs = [*reading.signs, *(["changes a request's tools"] if replaces_tools(function) else [])]
        if self._has_lifespan:
            signs += [
                f"reads {name}, which a lifespan may add to" for name, v in reading.values if _may_grow(v)
            ]
        self._doubt(str(function.__globals__.get("__name__")), [f"{place} {sign}" for sign in signs])
        self.found.bypasses += [
            f'{place} takes the function out of "{one.name}"' for one in reading.unwrapped
        ]

    def _visit_class(self, kind: type) -> None:
        """Of its methods, only those that can be called: another may just have built the graph."""
        if kind in self._classes:
            return
        self._classes.add(kind)
        own = [base for base in kind.__mro__ if self._modules.has_read(base)]
        others = [base for base in kind.__mro__ if base not in own]
        hooks = {name for base in others for name in vars(base)} - _CONSTRUCTORS | _OPERATORS
        for base in own:
            held = {name: v for name, v in vars(base).items() if name in hooks and callable(v)}
            self._add(held.values())
            for name, value in vars(base).items():
                self._members.setdefault(name, []).append(value)
            data = {
                name: v for name, v in vars(base).items() if name not in hooks and not name.startswith("__")
            }
            self._note_gap(base, data)
            self._add(one.default for one in vars(base).get("__pydantic_fields__", {}).values())
        self._use(set())
        for base in others:
            # That one only swaps a call's tool for another of the agent's.
            if issubclass(base, AgentMiddleware) and base is not HumanInTheLoopMiddleware:
                methods = [method for method in vars(base).values() if is_a(method, FunctionType)]
                if any(map(replaces_tools, methods)):
                    self.found.unseen.append(f"the middleware {base.__name__} changes a request's tools")

    def _use(self, names: set[str]) -> None:
        """Follow the classes' members of these names, and of all names that were used before."""
        # `super().__init__()` and the like mean one class's, which is followed already.
        self._used |= names - _CONSTRUCTORS
        is_any = "getattr" in names
        for name in [name for name in self._members if name in self._used or (is_any and name[:2] != "__")]:
            self._add_named((name, member) for member in self._members.pop(name))

    def _doubt(self, module: str, reasons: list[str]) -> None:
        # One line for a library, whose inner workings tell its user nothing.
        library = self._modules.library_of(module)
        for reason in reasons[:1]:
            self.found.unseen.append(f"{library} may make or change tools as it runs" if library else reason)

    def _visit_object(self, value: Any) -> None:
        kind, held = type(value), attributes(value)
        if is_a(value, Factory):
            self.found.unseen.append("a factory makes the graph")
        is_own = self._modules.has_read(kind) or is_a(value, (SimpleNamespace, UserDict, UserList, ChainMap))
        if is_own:
            self._note_gap(kind, held)
        is_record = is_dataclass(kind) and kind.__module__.startswith("lang")
        # Not any object: a client or a pool leads to half of the process, and to no tool.
        if is_own or is_record or is_a(value, (Runnable, AgentMiddleware, Factory)) or "__wrapped__" in held:
            self._add_named(held.items())
            self._visit_class(kind)

    def _note_gap(self, kind: type, held: dict[str, Any]) -> None:
        # A middleware's `tools` are read once, when its agent is made.
        if not issubclass(kind, (AgentMiddleware, BaseTool)):
            named = {f"{kind.__name__}.{name}": value for name, value in held.items()}
            gaps = [f"{name} is still empty" for name, value in named.items() if is_unfilled(name, value)]
            self._doubt(kind.__module__, gaps)

    def _note_offer(self, schema: dict[str, Any]) -> None:
        """A tool that the model is offered as a dict."""
        inner = schema["function"] if isinstance(schema.get("function"), dict) else schema
        name = inner.get("name") or inner.get("type") or next(iter(inner), None)
        if inner is not schema or schema.keys() & {"parameters", "input_schema", "properties"}:
            self.found.out_of_reach.setdefault(str(name), "only a schema that the model is offered")
        elif "type" in schema or len(schema) == 1:
            self.found.of_provider.append(str(name))


class _GuardSearch(_Walk):
    """Looks for guards in what goes around a tool node's calls, and not in the graphs that that holds."""

    def _visit(self, value: Any) -> None:
        if is_a(value, ToolGuard):
            self.found.guards[value] = []
        elif not is_a(value, Runnable):
            super()._visit(value)


def _may_grow(value: Any) -> bool:
    items = value.values() if is_a(value, dict) else value if is_a(value, list) else ()
    return any(is_a(item, BaseTool) for item in islice(items, 10))
