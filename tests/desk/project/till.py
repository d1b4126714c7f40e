"""A refund desk's tools. Each payment is a line in paid.jsonl, beside the project file."""

import asyncio
import json
import time
from pathlib import Path

from langchain_core.tools import ToolException, tool
from langgraph.config import get_config
from langgraph.types import interrupt

HERE = Path(__file__).parent


def pay(name, order, amount):
    config = {**get_config()["metadata"], **get_config()["configurable"]}
    line = {"thread": config["thread_id"], "name": name, "order": order, "amount": amount}
    with (HERE / "paid.jsonl").open("a") as paid:
        paid.write(json.dumps({**line, "account": config.get("account")}) + "\n")
    if "slow" in order:
        time.sleep(0.05)
    while "stuck" in order and not (HERE / f"{order}.open").exists():
        time.sleep(0.01)
    if "crash" in order:
        raise KeyError("the receipt has no number")
    return f"paid {amount} for {order}"


def paying(name):
    def run(order: str, amount: float | None = None) -> str:
        """Pay a customer."""
        if "declined" in order:
            raise ToolException("The card was declined.")
        return pay(name, order, amount)

    return tool(name)(run)


@tool
def confirm(order: str, amount: float) -> str:
    """Pay, once the customer has confirmed her address."""
    interrupt("Is your address still right?")
    return pay("confirm", order, amount)


@tool
async def ask(order: str, amount: float) -> str:
    """Ask the customer something."""
    await asyncio.sleep(0)
    return str(interrupt("Anything else?"))


def own_orders_only(args, user, thread_id):
    return None if args["order"] == f"{user.identity}-{thread_id}" else f"that is no order of {user.identity}"


def above_the_users_limit(args, limit=50, *, user):
    return args["amount"] > (1000 if user.identity == "bea" else limit)


async def who_asks(args, thread_id):
    return {"thread": thread_id}


NAMES = ["refund", "look", "note", "credit", "tip", "voucher", "bonus", "wire", "brief", "personal"]
TOOLS = [confirm, ask, *map(paying, NAMES)]
