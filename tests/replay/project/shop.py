"""A shop's tools. Every body that runs adds a line to ran.log."""

from pathlib import Path
from typing import Annotated

from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.types import Command, interrupt


def ran(name):
    with Path(__file__).with_name("ran.log").open("a") as log:
        log.write(f"{name}\n")


@tool
def refund(order: str, amount: float, currency: str = "EUR") -> str:
    """Pay a customer."""
    ran("refund")
    if order == "declined":
        raise ToolException("The card was declined.")
    if order == "crash":
        raise ValueError("The receipt has no number.")
    return f"paid {amount:g} for {order}"


@tool(response_format="content_and_artifact")
def look(order: str, amount: float):
    """Find an order."""
    ran("look")
    return f"{order} " + "x" * int(amount), {"order": order}


@tool
def confirm(order: str, amount: float) -> str:
    """Ask the customer."""
    ran("confirm")
    return f"The customer says {interrupt('Is that right?')}."


@tool
def flag(order: str, amount: float, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Have an order audited."""
    ran("flag")
    told = ToolMessage("flagged", tool_call_id=call_id)
    return Command(update={"flagged": order, "messages": [told]}, goto="audit")


TOOLS = [refund, look, confirm]


def is_for_a_stranger(args, user):
    return user.identity != "ann"
