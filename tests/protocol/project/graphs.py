"""Small graphs that between them produce every kind of event."""

from uuid import uuid4

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel.remote import RemoteGraph
from langgraph.stream import StreamChannel, StreamTransformer
from langgraph.types import interrupt


def chain(*nodes, **options):
    builder = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0])
    return builder.compile(**options)


def saying(text):
    async def say(state):
        get_stream_writer()({"saying": text})
        return {"messages": [await GenericFakeChatModel(messages=iter([text])).ainvoke(state["messages"])]}

    return say


@tool
def double(number: int) -> int:
    """Double a number."""
    return number * 2


@tool
def pay(amount: int) -> str:
    """Pay."""
    return f"paid {amount}"


@tool
def sign() -> str:
    """Sign."""
    return "signed"


def plan(state):
    call = {"name": "double", "args": {"number": 21}, "id": f"call-{len(state['messages'])}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def asking(question):
    return lambda state: {"messages": [AIMessage(f"{question} {interrupt(question)}")]}


def fail(state):
    raise ValueError("it broke")


@tool
def blab(config: RunnableConfig) -> str:
    """Fail, and quote a secret."""
    raise ValueError(f"{config['configurable']['api_key']} was refused")


def plan_to_blab(state):
    return {"messages": [AIMessage("", tool_calls=[{"name": "blab", "args": {}, "id": "call-1"}])]}


async def ask_another_server(state, config):
    given = config["configurable"]
    remote = RemoteGraph("tour", url=given["url"], api_key="key-of-ann-0123456789")
    return await remote.ainvoke(state, {**config, "configurable": {**given, "thread_id": str(uuid4())}})


class Shouts(StreamTransformer):
    def init(self):
        self.channel = StreamChannel("shouts")
        return {"shouts": self.channel}

    async def aprocess(self, event):
        if event["method"] == "custom":
            self.channel.push(event["params"]["data"]["saying"].upper())
        return True


tour = chain(
    ("greet", saying("hello there")),
    ("plan", plan),
    ("tools", ToolNode([double])),
    ("inner", chain(("deep", saying("from below")))),
    transformers=[Shouts],
)
asks = chain(("greet", saying("one moment")), ("inner", chain(("ask", asking("Sure?")))))
fails = chain(("inner", chain(("fail", fail))))
blabs = chain(("inner", chain(("plan", plan_to_blab), ("tools", ToolNode([blab])))))
blabs_on = chain(("plan", plan_to_blab), ("tools", ToolNode([blab], handle_tool_errors=True)))
delegates = chain(("far", ask_another_server))
steps = chain(("first", saying("one")), ("second", saying("two")), interrupt_before=["second"])

asks_twice = StateGraph(MessagesState)
for name in ("left", "right"):
    asks_twice.add_node(name, asking(name)).add_edge(START, name)
