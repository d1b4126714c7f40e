import time


def house_rules() -> str:
    """Nearly the same at each step, so that a later request carries the change as a note."""
    rules = " ".join(f"Rule {number}: be kind 🙂." for number in range(40))
    return f"{rules} The clock reads {time.time()}."


def look_up_order(order: str) -> dict:
    """An order's items and what was paid."""
    return {"order": order, "items": {"desk lamp": 48, "bulb": 6}, "paid": 54}


def refund(order: str, amount: int, reason: str = "") -> str:
    """Refund a part of an order."""
    return f"Refunded {amount} of {order}."


def echo(text: str) -> str:
    """Return the text."""
    return text


def track_parcel(order: str) -> str:
    """Where an order's parcel is."""
    raise ValueError(f"The carrier doesn't know {order}.")


def never_thirteen(args: dict) -> str | None:
    return "13 is unlucky" if args["amount"] == 13 else None
