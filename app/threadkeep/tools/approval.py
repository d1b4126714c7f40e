"""Asking a person whether a call may run.

LangGraph runs a resumed task from its start and hands answers to `interrupt()` by position. So each question
is written to the ledger before it is asked, and a replay asks the recorded ones again in the same order,
whatever the approval rule, the check or the recheck would say by then.
"""

import json
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.types import interrupt

from threadkeep.approvals import decisions
from threadkeep.json_schema import Schema
from threadkeep.settings.policies import Policy
from threadkeep.tools.contract import Refusal
from threadkeep.tools.ledger import ApprovalRequest, Entry, Ledger
from threadkeep.tools.results import answer
from threadkeep.tools.rules import Rules
from threadkeep.wire import Json

_CHANGED = "The facts changed after this call was shown for approval."
_STARTED = "This call was approved and has already started. No answer here starts it again."
_NOT_THIS_CALL = "The answer was given before this version of the call was shown."


async def cleared_args(call: ToolCall, rules: Rules, entry: Entry, ledger: Ledger) -> Json | ToolMessage:
    """The arguments that may run, or the message that takes the call's place. Raises Refusal."""
    first_time = not entry.questions
    if first_time:
        if entry.starts:
            return call["args"] if entry.edited_args is None else entry.edited_args
        if not await rules.needs_approval(await rules.admit(call["args"])):
            return call["args"]
        entry.questions.append(
            ApprovalRequest(args=call["args"], facts=await rules.facts(call["args"]), problem=None)
        )
        await ledger.save(entry)

    asked = 0
    while True:
        question = entry.questions[asked]
        if entry.starts:
            # Shown only if a cancel has lost the answer, whose place among the answers must still be filled.
            question = {**question, "problem": _STARTED}
        decision = interrupt(_request(call, question, rules.policy), response_schema=_decisions(rules))
        asked += 1
        if asked < len(entry.questions):
            continue
        if entry.starts:
            return question["args"] if entry.edited_args is None else entry.edited_args

        # An answer to a question that had not been put: the state was rewritten under a pending approval.
        # Without a server it more likely means a new process, which matters only if facts were lost.
        stale = first_time and asked == 1 and (ledger.durable or rules.policy.recheck is not None)
        verdict = await _judge(decision, question, call, rules, stale=stale)
        if isinstance(verdict, ToolMessage):
            return verdict
        args, again = verdict
        if again is None:
            entry.edited_args = None if args == call["args"] else args
            return args
        entry.questions.append(again)
        await ledger.save(entry)


async def _judge(
    decision: Any, question: ApprovalRequest, call: ToolCall, rules: Rules, *, stale: bool
) -> ToolMessage | tuple[Json, ApprovalRequest | None]:
    """A final message, or the arguments along with the next question, if there must be one."""
    args = question["args"]

    def again(problem: str) -> tuple[Json, ApprovalRequest]:
        return args, ApprovalRequest(args=question["args"], facts=question["facts"], problem=problem)

    match decision:
        # Always honoured, since it is also how an expired approval arrives.
        case {"type": "reject"}:
            reason = f"Reason: {decision['message']}" if decision.get("message") else "No reason was given."
            return answer(
                call, "rejected", f"Rejected, so not run. Don't try again unless asked to. {reason}"
            )
        case _ if stale:
            return again(_NOT_THIS_CALL)
        case {"type": kind} if kind not in rules.policy.decisions:
            return again(f"The decision must be one of: {', '.join(rules.policy.decisions)}.")
        case {"type": "respond", "message": str(message)}:
            return answer(call, "responded", message or "(no output)")
        case {"type": "approve"}:
            await rules.admit(args)
        case {"type": "edit", "edited_action": {"name": name, "args": dict(edited)}} if name == call["name"]:
            try:
                await rules.admit(edited)
            except Refusal as refusal:
                return again(f"The edited arguments were refused: {refusal}")
            args = edited
        case _:
            return again("The answer doesn't fit the response schema.")

    if await rules.facts(question["args"]) != question["facts"]:
        return args, ApprovalRequest(args=args, facts=await rules.facts(args), problem=_CHANGED)
    return args, None


def who_decides(policy: Policy) -> Json:
    terms = {"role": policy.role, "not_requester": policy.not_requester}
    return {key: value for key, value in terms.items() if value}


def _request(call: ToolCall, question: ApprovalRequest, policy: Policy) -> Json:
    shown = json.dumps(question["args"], ensure_ascii=False)
    terms = who_decides(policy) | ({"expires_after": policy.expires_after} if policy.expires_after else {})
    optional = {"policy": terms or None, "facts": question["facts"], "problem": question["problem"]}
    return {
        "type": "tool_approval",
        "tool_call_id": call["id"],
        "name": call["name"],
        "args": question["args"],
        "description": f"{question['problem'] or ''} Run {call['name']} with {shown}?".lstrip(),
        **{key: value for key, value in optional.items() if value is not None},
    }


def _decisions(rules: Rules) -> Schema:
    return decisions.schema(rules.policy.decisions, rules.tool.name, rules.contract.schema_at)
