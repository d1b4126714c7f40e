"""Questions in the revision 2026-07-28: an answer asks for input, and the call is sent again with it."""

import asyncio
from typing import Any

from threadkeep.errors import CallLost
from threadkeep.mcp.call import McpCall
from threadkeep.mcp.elicitation import Unanswerable, put_to_a_person
from threadkeep.mcp.framing import Message, own_error
from threadkeep.pacing import backoff

_MOST_ROUNDS = 100


def asks_for_input(answer: Message) -> bool:
    return isinstance(result := answer.get("result"), dict) and result.get("resultType") == "input_required"


async def prepare_next_round(call: McpCall, answer: Message, seconds: float) -> Message | None:
    """Give the call what the server asked for. If that can't be done, returns an answer that ends it."""
    call.rounds += 1
    if call.rounds > _MOST_ROUNDS:
        raise CallLost(f"asked for input {_MOST_ROUNDS} times in one call, and was still asking")
    requests, state = answer["result"].get("inputRequests") or {}, answer["result"].get("requestState")
    try:
        if not isinstance(requests, dict) or not (requests or isinstance(state, str)):
            raise Unanswerable("it is malformed")
        # All are looked at first, so that nobody answers in vain.
        questions = {key: _question(request) for key, request in requests.items()}
        responses = {key: await put_to_a_person(one, [call], seconds) for key, one in questions.items()}
    except Unanswerable as why:
        return own_error(0, f"asked a question that Threadkeep can't pass on: {why}.")
    if not responses:
        # The server is only saying that it needs more time.
        await asyncio.sleep(backoff(call.rounds - 1, 0.05, 1))
    given = {"inputResponses": responses or None, "requestState": state}
    call.continuation = {name: value for name, value in given.items() if value is not None}
    return None


def _question(request: Any) -> Any:
    match request:
        case {"method": "elicitation/create", "params": params}:
            return params
        case {"method": str(method)}:
            raise Unanswerable(f"{method[:100]} isn't supported")
    raise Unanswerable("it is malformed")
