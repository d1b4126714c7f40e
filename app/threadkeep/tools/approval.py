"""Gets a person's approval for a call that needs one.

Each question is written to the ledger before it is asked. So it stands until it is decided, whatever the
approval rule, the check or the recheck would say by then.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage

from threadkeep.approvals import binding, decisions, dialects
from threadkeep.approvals.kinds import TOOL_APPROVAL
from threadkeep.json_schema import Schema
from threadkeep.settings.policies import Policy
from threadkeep.tools.asking import Asking
from threadkeep.tools.contract import Refusal
from threadkeep.tools.history import CallHistory
from threadkeep.tools.ledger import ApprovalRequest, Entry, Ledger, Reason
from threadkeep.tools.results import answer, rejection, unreported
from threadkeep.tools.rules import Rules
from threadkeep.wire import Json

_CHANGED = "The facts changed after this call was shown for approval."
_STARTED = "This call was approved and has already started, so it may have happened."
_NOT_THIS_CALL = "The answer was given before this version of the call was shown."


@dataclass
class CallApproval:
    """The approval of one call, in one pass through its node."""

    call: ToolCall
    rules: Rules
    entry: Entry
    ledger: Ledger
    asking: Asking
    history: CallHistory
    _settled = 0
    """How many of the entry's questions this pass has been through."""
    _has_added = False

    @property
    def reasons_heard(self) -> Sequence[Reason] | None:
        """What the person who approved the call was told. None if nobody was asked."""
        return self.entry.questions[-1].get("reasons", []) if self.entry.questions else None

    async def cleared_args(self) -> Json | ToolMessage:
        """The arguments that may run, or the message that takes the call's place. Raises Refusal."""
        entry = self.entry
        is_new = not (entry.questions or entry.starts)
        if is_new and (reasons := await self.rules.reasons_to_ask(await self.rules.admit(self._args))):
            await self.ask(self._args, reasons + await self.history.reasons_to_ask(self._args))
        while self._settled < len(entry.questions):
            question = entry.questions[self._settled]
            self._settled += 1
            if entry.starts:
                question = {**question, "problem": _STARTED}
            if self._settled < len(entry.questions):
                self.asking.pass_over(self._request(question), self._decisions)
            elif message := await self._settle(question):
                return message
        return self._args

    async def ask(self, args: Json, reasons: list[Reason], problem: str | None = None) -> None:
        """Add a question, which `cleared_args` will put."""
        facts = await self.rules.facts(args)
        await self._add(ApprovalRequest(args=args, facts=facts, problem=problem, reasons=reasons))

    async def _add(self, question: ApprovalRequest) -> None:
        self.entry.questions.append(question)
        self._has_added = True
        spent, why = [*self.asking.approval_ids], _warning_of(question)
        self.asking.approval_ids.clear()
        await self.ledger.save(
            self.entry, (lambda conn: binding.report_asked_again(conn, spent, why)) if spent else None
        )

    @property
    def _args(self) -> Json:
        return self.call["args"] if self.entry.edited_args is None else self.entry.edited_args

    async def _settle(self, question: ApprovalRequest) -> ToolMessage | None:
        """A final message; or None, with the call cleared or a further question added."""
        request = self._request(question)
        if self.entry.starts and self.entry.by_position:
            self.asking.pass_over(request, self._decisions)
            return None
        decision = await self.asking.decision(self._settled, request, self._decisions, is_new=self._has_added)
        if self.entry.starts:
            # Asked again only in a copy or under other settings, and too late for an edit.
            approved = {"type": "edit", "edited_action": {"name": self.call["name"], "args": self._args}}
            is_cleared = decision["type"] == "approve" and question["args"] == self._args
            return None if is_cleared or approved.items() <= decision.items() else unreported(self.call)
        # Without a server, an answer to a question just put means a new process, which has lost the facts.
        has_lost_facts = self._has_added and self._settled == 1 and self.rules.policy.recheck
        if has_lost_facts and not _is_rejection(decision):
            await self._add({**question, "problem": _NOT_THIS_CALL})
            return None
        return await self._judge(decision, question)

    async def _judge(self, decision: Any, question: ApprovalRequest) -> ToolMessage | None:
        call, rules, args, problem = self.call, self.rules, question["args"], None
        match decision:
            # Always honoured, since it is also how an expired approval arrives.
            case {"type": "reject"}:
                return rejection(call, decision.get("message"))
            case {"type": kind} if kind not in rules.policy.decisions:
                problem = f"The decision must be one of: {', '.join(rules.policy.decisions)}."
            case {"type": "respond", "message": str(message)}:
                return answer(call, "responded", message or "(no output)")
            case {"type": "approve"}:
                await rules.admit(args)
            case {"type": "edit", "edited_action": {"name": name, "args": dict(edited)}} if (
                name == call["name"]
            ):
                try:
                    await rules.admit(edited)
                    args = edited
                except Refusal as refusal:
                    problem = f"The edited arguments were refused: {refusal}"
            case _:
                problem = "The answer doesn't fit the response schema."

        if problem:
            await self._add({**question, "problem": problem})
        elif await rules.facts(question["args"]) != question["facts"]:
            await self.ask(args, question.get("reasons", []), _CHANGED)
        else:
            self.entry.edited_args = None if args == call["args"] else args
        return None

    def _request(self, question: ApprovalRequest) -> Json:
        name, args, policy = self.call["name"], question["args"], self.rules.policy
        reasons, problem = question.get("reasons", []), _warning_of(question)
        description = f"{problem} Run {name} with {json.dumps(args, ensure_ascii=False)}?".lstrip()
        terms = terms_of(policy)
        optional = {"policy": terms or None, "facts": question["facts"], "problem": problem or None}
        return {
            "type": TOOL_APPROVAL,
            "tool_call_id": self.call["id"],
            "name": name,
            "args": args,
            "description": description,
            **{key: value for key, value in optional.items() if value is not None},
            "reasons": reasons,
            **dialects.fields_for_frontends(name, args, description, policy.decisions),
        }

    def _decisions(self) -> Schema:
        return decisions.schema(
            self.rules.policy.decisions, self.rules.tool.name, self.rules.contract.schema_at
        )


def _warning_of(question: ApprovalRequest) -> str:
    # The rule that held is plain from the arguments. What the server has seen before is not.
    seen = [one["text"] for one in question.get("reasons", []) if one["type"] != "rule"]
    return " ".join(filter(None, [question["problem"], *seen]))


def _is_rejection(decision: Any) -> bool:
    return isinstance(decision, dict) and decision.get("type") == "reject"


def terms_of(policy: Policy) -> Json:
    """What a policy says of any question about its tool."""
    keys = ("role", "not_requester", "expires_after", "on_message")
    return {key: value for key in keys if (value := getattr(policy, key))}
