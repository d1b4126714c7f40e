"""A shop's support agent, in plain LangChain."""

import os
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from stand_in import StandIn

ORDERS = {"A1": "a lamp, 40 euros", "B2": "a sofa, 900 euros"}


@tool
def search(text: str) -> str:
    """Find orders by their number or by what was bought."""
    lines = [f"{order}: {what}" for order, what in ORDERS.items()]
    return "\n".join(line for line in lines if text.lower() in line.lower()) or "No order matches."


@tool
def refund(order: str, amount: int) -> str:
    """Pay an amount in euros back to the customer of an order."""
    if order not in ORDERS:
        return f"There is no order {order}."
    with Path("payments.log").open("a") as payments:
        payments.write(f"{order} {amount}\n")
    # A slow bank: the money has left, and the confirmation is still on its way.
    time.sleep(float(os.environ.get("BANK_DELAY", "0")))
    return f"Refunded {amount} euros for {order}."


model = ChatOpenAI(model=name) if (name := os.environ.get("SUPPORT_MODEL")) else StandIn()
graph = create_agent(model, [search, refund], system_prompt="You help a shop's customers. Be brief.")
