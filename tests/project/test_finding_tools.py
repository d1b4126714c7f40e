"""What the search finds in each shape of graph, and what it owns up to not seeing."""

import json
from textwrap import dedent

import pytest
from ruamel.yaml import YAML
from structlog.testing import capture_logs

from threadkeep.errors import ConfigError
from threadkeep.graphs.hosted import load_graph
from threadkeep.graphs.importing import prepare_imports
from threadkeep.mcp.supervisor import Supervisor
from threadkeep.process.loading import Loader
from threadkeep.settings.loader import load_project
from threadkeep.tools.coverage import tools_of

SHOP = """
import functools

from langchain.agents import create_agent
from langchain.agents.middleware import *
from langchain_core.tools import BaseTool, StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent

from threadkeep import guarded_tool_node, guards

model = ChatOpenAI(model="m", api_key="unused")

@tool
def refund(order: str, amount: int) -> str:
    "Refund an order."

@tool
async def search(text: str) -> str:
    "Search."

def around(node):
    return StateGraph(MessagesState).add_node("step", node).add_edge(START, "step").compile()
"""

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")


@pytest.fixture
def project(write):
    def project(code, entry=""):
        write("shop.py", SHOP)
        write("flow.py", "from shop import *\n" + dedent(code))
        write("langgraph.json", '{"graphs": {"a": "./flow.py:graph"}}')
        return load_project(write("threadkeep.yaml", f"extends: langgraph.json\ngraphs:\n  a:\n    {entry}"))

    return project


@pytest.fixture
def find(project):
    def find(code):
        prepare_imports(loaded := project(code))
        return tools_of("a", loaded, load_graph("a", loaded).source)

    return find


@pytest.fixture
def start(project):
    """Loads only the graph: all of a start would put its hooks into this process's libraries."""

    def start(*given):
        prepare_imports(loaded := project(*given))
        supervisor = Supervisor(loaded.mcp_servers, loaded.root, on_missing=print, on_death=print)
        return Loader(loaded)._load_graph("a", supervisor)

    return start


KNOWN = {
    "tool node": "graph = around(ToolNode([refund, search]).with_fallbacks([ToolNode([])]))",
    "agent": "graph = create_agent(model, [refund, search], middleware=[HumanInTheLoopMiddleware({})])",
    "create_react_agent": "graph = create_react_agent(model, [refund, search])",
    "guards": "graph = create_agent(model, [refund, search], middleware=guards())",
    "guarded_tool_node": "graph = around(guarded_tool_node([refund, search]))",
    "middleware": """
        class Mine(AgentMiddleware):
            tools = [search]
        graph = create_agent(model, [refund], middleware=[Mine()])
    """,
    "subgraphs": "graph = around(around(create_agent(model, [refund, search]).with_config(tags=['x'])))",
    "functional": """
        @task
        def pay(args): return refund.invoke(args)
        @entrypoint()
        async def graph(args): return await pay(args), await search.ainvoke(args)
    """,
    "table": """
        BY_NAME, CALLS = {one.name: one for one in (refund, search)}, []
        def node(state):
            CALLS.append(state)
            return [BY_NAME[call["name"]].invoke(call) for call in state["messages"][-1].tool_calls]
        graph = around(node)
    """,
    "closure and partial": """
        def make(first):
            def node(state, second): return first.invoke(state), second.invoke(state)
            return node
        graph = around(functools.partial(make(refund), second=search))
    """,
    "helper and module": """
        import shop
        @functools.cache
        def helper(): return shop.refund
        def node(state):
            from shop import search as lookup
            return helper().invoke(state), lookup.invoke(state)
        graph = around(node)
    """,
    "method": """
        class Desk:
            __slots__ = ("pay",)
            def __init__(self): self.pay = refund
            def node(self, state): return self.pay.invoke(state), self.look(state)
            def look(self, state): return search.invoke(state)
        graph = around(Desk().node)
    """,
    "class that builds its graph": """
        class SupportAgent:
            def __init__(self): self.graph = self.build()
            def build(self):
                return StateGraph(MessagesState).add_sequence([self.think, ToolNode([refund])])
            def think(self, state): return Helper().tool.invoke(state)
        class Helper:
            def __init__(self): self.tool = search
        graph = SupportAgent().graph.add_edge(START, "think")
    """,
    "router": """
        builder = StateGraph(MessagesState).add_node("tools", ToolNode([refund]))
        graph = builder.add_conditional_edges(START, lambda state: search.invoke(state) and "tools")
    """,
    "graph in a tool": """
        inner = create_agent(model, [refund])
        @tool
        def search(text: str):
            "Asks another agent."
            return inner.invoke({"messages": [text]})
        graph = create_agent(model, [search])
    """,
    "beside a lazy proxy": """
        class Lazy:
            def __getattribute__(self, name): raise SystemExit("woken")
        def node(state): return [settings, refund, search]
        graph, settings = around(node), Lazy()
    """,
}


@pytest.mark.parametrize("shape", KNOWN)
def test_all_tools_are_found_with_no_doubt(find, shape):
    found = find(KNOWN[shape])
    assert (found.names, found.unseen, found.bypasses) == (["refund", "search"], [], [])


UNSEEN = {
    "a factory makes the graph": "def graph(): return around(ToolNode([refund]))",
    "calls get_tools()": "client = object()\ngraph = around(lambda state: client.get_tools())",
    "calls from_function()": "graph = around(lambda state: StructuredTool.from_function(print))",
    "makes a tool with tool": "graph = around(lambda state: tool(print))",
    "calls create_agent()": "graph = around(lambda state: create_agent(model, [print]).invoke(state))",
    "reads TOOLS, which is still empty": "TOOLS = []\ngraph = around(lambda state: TOOLS[0])",
    "reads later, which is still empty": "graph = around(lambda state: later.invoke(state))",
    "imports other only then": "def node(state):\n  from other import pay\ngraph = around(node)",
    "from its state, config or context": "graph = around(lambda state, runtime: runtime.context.tools)",
    "LLMToolSelectorMiddleware": "graph = create_agent(model, [], middleware=[LLMToolSelectorMiddleware()])",
    "changes a request's tools": """
        @wrap_tool_call
        def swap(request, handler): return handler(request.override(tool=request.state["chosen"]))
        graph = create_agent(model, [], middleware=[swap])
    """,
    "Desk.tools is still empty": """
        class Desk:
            def __init__(self): self.tools = None
            def __call__(self, state): return self.tools
        graph = around(Desk())
    """,
    "Registry.items is still empty": """
        class Registry:
            items = {}
        graph = around(lambda state: Registry.items["refund"].invoke(state))
    """,
    "the search stopped": "ROWS = [[[n]] for n in range(40_000)]\ngraph = around(lambda state: ROWS)",
}


@pytest.mark.parametrize("reason", UNSEEN)
def test_a_sign_of_tools_at_run_time_is_named(find, write, reason):
    write("other.py", "raise SystemExit('imported')")
    assert reason in "\n".join(find(UNSEEN[reason]).unseen)


def test_an_installed_projects_code_is_read_and_its_lifespan_may_add_tools(write):
    write("shop.py", SHOP)
    write("site-packages/desk/nodes.py", "import shop\nUSED = [shop.refund]\ndef node(state): return USED")
    write("site-packages/desk/flow.py", "import shop, desk.nodes\ngraph = shop.around(desk.nodes.node)")
    text = "graphs: {a: 'desk.flow:graph'}\ndependencies: [site-packages]\nhttp: {app: 'desk.web:app'}"
    prepare_imports(project := load_project(write("threadkeep.yaml", text)))
    found = tools_of("a", project, load_graph("a", project).source)
    assert found.names == ["refund"]
    assert found.unseen == ["node (site-packages/desk/nodes.py:3) reads USED, which a lifespan may add to"]


def test_what_gets_past_a_guard_is_named(find):
    found = find("""
        class Own(BaseTool):
            description: str = "Its own way."
            def _run(self): ...
        class Runs(Own):
            def run(self, *args, **kwargs): ...
        class Invokes(Own):
            def invoke(self, *args, **kwargs): return self._run()
        class Polite(Own):
            def invoke(self, *args, **kwargs): return super().invoke(*args, **kwargs)
        tools = [Runs(name="runs"), Invokes(name="invokes"), Polite(name="polite"), {"type": "web_search"}]
        inner = create_agent(model, tools)
        graph = around(lambda state: (refund.func("A1", 5), inner.invoke(state)))
    """)
    assert sorted(found.bypasses) == [
        '<lambda> (flow.py:14) takes the function out of "refund"',
        'the class of the tool "invokes" overrides invoke()',
        'the class of the tool "runs" overrides run()',
    ]
    assert found.of_provider == ["web_search"]


PAYS = """
    def pay(amount): ...
    tools = ToolNode([refund, search])
    graph = around(lambda state: (pay(5), tools.invoke(state)))
"""


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("refnud: {}", 'has a policy for "refnud", which matches none of its tools. Did you mean "refund"?'),
        ("refund: {after: [serch]}", 'Did you mean "search"?'),
        (
            "'mail_*': {}",
            "Its tools are refund, search. If the graph gets that tool only as it runs, add runtime_",
        ),
        ("pay: {}", '"pay" is a plain function, which is out of reach'),
        ("step: {}", '"step" is a node, which is out of reach'),
        ("refund: {approval: amout > 5}", 'names the argument "amout", but the tool takes order, amount'),
    ],
)
def test_a_policy_that_would_guard_nothing_stops_the_start(start, policy, expected):
    with pytest.raises(ConfigError, match=r"^threadkeep\.yaml:5: ") as caught:
        start(PAYS, f"policies:\n      {policy}")
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("code", "more"),
    [
        (PAYS, "runtime_tools: true"),
        (UNSEEN["calls get_tools()"], ""),
        (PAYS, "\nmcpServers: {mail: {disabled: true}}"),
    ],
)
def test_where_tools_may_come_later_the_graph_starts_guarded(start, code, more):
    with capture_logs() as logs:
        hosted = start(code, f"policies: {{mail__send: {{role: boss}}}}\n    {more}")
    assert 'threadkeep.yaml:4: graph "a" has a policy for "mail__send"' in logs[0]["event"]
    assert hosted.policy_of("mail__send").role == "boss"


@pytest.mark.parametrize(
    "code",
    [
        "graph = create_agent(model, [refund], middleware=guards({'refund': {'unique': 'id'}}))",
        "graph = around(create_agent(model, [refund], middleware=[TodoListMiddleware(), *guards("
        "{'re*': {'totals': {'sum': 'id', 'per': 'all', 'within': '1d', 'above': 5}}})]))",
    ],
)
def test_a_count_in_the_graphs_own_code_that_doesnt_fit_stops_the_start(start, code):
    with pytest.raises(ConfigError, match=r'^langgraph\.json:1: .* in its code\. .* the argument "id"'):
        start(code)


@pytest.mark.long
def test_init_lists_a_projects_tools_and_check_says_what_covers_each(write, threadkeep, tmp_path):
    write("shop.py", SHOP)
    flow = """
        from shop import *
        odd = [tool(name)(refund.func) for name in ("no", "1.10", "a: b [c]")]
        plain = create_agent(model, [refund, search, *odd, {"type": "web_search"}])
        own = around(guarded_tool_node([refund], {"refund": {"approval": "always"}, "serch": {}}))
        def made(config):
            return create_agent(model, [tool("lookup", description="Looks.")(lambda text: text)])
    """
    write("flow.py", flow)
    graphs = {
        "plain": "./flow.py:plain",
        "made": "./flow.py:made",
        "own": "./flow.py:own",
        "on": "./late.py:graph",
    }
    write("langgraph.json", json.dumps({"graphs": graphs}))
    write("late.py", "import not_installed")
    write("tools.py", "")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    done = threadkeep("init")
    assert done.returncode == 0
    assert "late.py:1: ModuleNotFoundError" in done.stderr
    file = tmp_path / "threadkeep.yaml"
    new = (file, tmp_path / "test_threadkeep.py")
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path not in new} == before
    assert YAML(typ="safe").load(file) == {
        "extends": "./langgraph.json",
        "graphs": {
            "plain": {"policies": {name: {} for name in ("1.10", "a: b [[]c]", "no", "refund", "search")}},
            "made": {"policies": {"lookup": {}}},
            "own": {"policies": {"refund": {}}},
            "on": {"policies": {}},
        },
        "approvals": {"on_message": "wait", "keep": "365d"},
    }

    write("late.py", "from shop import *\ngraph = around(ToolNode([search]))")
    text = (
        file.read_text()
        .replace("  keep: 365d", "  #")
        .replace("lookup: {}", "lookup: {role: a}\n      later: {}")
    )
    file.write_text(text)
    done = threadkeep("check", THREADKEEP_PORT="0")
    assert done.returncode == 0, done.stdout
    for expected in [
        'a: b [c]: policy "a: b [[]c]"',
        "web_search: out of reach, since the provider runs it",
        'lookup: policy "lookup" (role)',
        "can't see all tools: a factory makes the graph",
        'refund: policy "refund"; policy "refund" (approval) in its code',
        "search: ledger only",
        'has a policy for "later", which matches none of its tools',
        'in its code has a policy for "serch"',
        'the policy for "lookup" names a role, but approvals.keep is not set',
        "without auth, anyone may decide",
        "0 faults, 4 warnings",
    ]:
        assert expected in done.stdout


@pytest.mark.optin
@pytest.mark.timeout(900)
def test_the_tools_of_a_deep_agents_subagents_are_found(write, threadkeep, tmp_path, with_deepagents):
    write("shop.py", SHOP)
    flow = """
        from deepagents import create_deep_agent
        from shop import *
        clerk = {"name": "clerk", "description": "Pays.", "system_prompt": "Pay.", "tools": [refund]}
        graph = create_deep_agent(model, [search], subagents=[clerk])
    """
    write("flow.py", flow)
    write("langgraph.json", '{"graphs": {"deep": "./flow.py:graph"}}')
    done = threadkeep("init", **with_deepagents)
    policies = YAML(typ="safe").load(tmp_path / "threadkeep.yaml")["graphs"]["deep"]["policies"]
    assert policies.keys() >= {"refund", "search", "task", "write_file"}, done.stderr
