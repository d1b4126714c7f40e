from pathlib import Path


def look_up(order: str) -> str:
    """Say what an order cost."""
    return f"Order {order} cost 30 euros."


def refund(order: str) -> str:
    """Pay an order back."""
    with Path("refunds").open("a") as refunds:
        refunds.write(f"{order}\n")
    return f"Order {order} is refunded."


def report() -> str:
    """Give the day's report."""
    return "Nothing happened. " * 30 + "The code word is HERON."


tools = [look_up, refund, report]


def clock(request):
    return f"The shop's clock shows {len(request.messages)}."
