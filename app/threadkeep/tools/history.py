"""Holds a call against those that have started before it: on its thread's other branches, and on any thread.

What it finds is a reason to ask a person. It looks again in the transaction that records the call's start, so
that two calls can't each miss the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from threadkeep.checkpoints import tables
from threadkeep.db.pool import Connection
from threadkeep.graphs.scope import RunScope, current_scope
from threadkeep.tools import ledger, tally
from threadkeep.tools.ledger import Entry, Reason, digest, when
from threadkeep.tools.results import message_in
from threadkeep.tools.rules import Rules
from threadkeep.tools.transcript import ModelReply
from threadkeep.wire import Json

_NO_COUNT = Reason(type="unclear", text="Without a server, nothing keeps count of earlier calls.")


def as_repeated(earlier: Entry, thread_id: UUID) -> Reason:
    text, call = (
        "This call has already run, on another branch of the thread",
        digest(thread_id, earlier.key).hex,
    )
    if (at := earlier.started_at) is None:  # An earlier release recorded no time.
        return Reason(type="repeat", text=f"{text}.", call=call)
    return Reason(type="repeat", text=f"{text}, at {when(at)}.", call=call, started_at=at.isoformat())


def _unheard(reasons: list[Reason], heard: Sequence[Reason] | None) -> list[Reason]:
    """All of them, if a person has yet to hear of any."""
    # An approval answers for any total, but not for an earlier payment that its approver never saw.
    known = {reason.get("call") for reason in heard or ()} | {None}
    return reasons if heard is None or any(reason.get("call") not in known for reason in reasons) else []


@dataclass(frozen=True)
class CallHistory:
    rules: Rules
    entry: Entry
    asked_args: Json
    """As the model wrote them."""
    messages: Sequence[Any]

    async def reasons_to_ask(self, args: Json) -> list[Reason]:
        """Raises Refusal if a total forbids the call."""
        if (scope := current_scope.get()) is None:
            return [_NO_COUNT] if self.rules.is_counted else []
        if not self.rules.looks_back:
            return []
        return await scope.read(lambda conn: self._reasons(conn, scope, args))

    async def record_first_start(
        self, args: Json, heard: Sequence[Reason] | None, also: ledger.Work | None
    ) -> list[Reason]:
        """Records it, unless a person has yet to hear of something: then it returns all the reasons to ask.

        `heard` is what the call's approver was told, if it has one. Raises Refusal.
        """
        scope, entry = current_scope.get(), self.entry
        started = replace(entry, starts=1, started_at=datetime.now(UTC))
        if scope is None or not self.rules.looks_back:
            reasons = [] if heard is not None else await self.reasons_to_ask(args)
            if not reasons:
                await ledger.current_ledger().save(started, also)
        else:
            started.fingerprints = [
                *filter(None, {self._fingerprint(args), self._fingerprint(self.asked_args)})
            ]
            if self.rules.is_counted or also is not None:
                reasons = await scope.fenced(
                    lambda conn: self._claim(conn, scope, started, args, heard, also)
                )
            # Only this thread's calls count, and nobody but this attempt adds to those.
            elif not (reasons := _unheard(await self.reasons_to_ask(args), heard)):
                await ledger.current_ledger().save(started)
        if not reasons:
            vars(entry).update(vars(started))
        return reasons

    async def record_further_start(self, args: Json, also: ledger.Work | None) -> None:
        """A retry of a `once` call may be a second effect, so totals count it. Raises Refusal."""
        started, scope = replace(self.entry, starts=self.entry.starts + 1), current_scope.get()

        async def count_too(conn: Connection) -> None:
            if scope and self.rules.policy.totals and self.rules.effect == "once":
                retry = replace(started, key=digest(started.key, started.starts))
                counted = replace(self._counted(scope, args), entry=retry)
                await tally.lock(conn, started.name)
                # The person who allowed the retry has answered for all but a refusal.
                await counted.reasons_to_ask(conn)
                await counted.add(conn)
            if also is not None:
                await also(conn)

        await ledger.current_ledger().save(started, count_too)
        self.entry.starts = started.starts

    async def _claim(
        self,
        conn: Connection,
        scope: RunScope,
        started: Entry,
        args: Json,
        heard: Sequence[Reason] | None,
        also: ledger.Work | None,
    ) -> list[Reason]:
        if self.rules.is_counted:
            await tally.lock(conn, started.name)
        if reasons := _unheard(await self._reasons(conn, scope, args), heard):
            return reasons
        await ledger.write(conn, scope.thread_id, started)
        if self.rules.is_counted:
            await self._counted(scope, args).add(conn)
        if also is not None:
            await also(conn)
        return []

    async def _reasons(self, conn: Connection, scope: RunScope, args: Json) -> list[Reason]:
        reasons = await self._counted(scope, args).reasons_to_ask(conn) if self.rules.is_counted else []
        if self.rules.effect == "none" or (fingerprint := self._fingerprint(args)) is None:
            return reasons
        for earlier in await ledger.equal_calls(conn, scope.thread_id, self.entry, fingerprint):
            if not (self._is_in_the_transcript(earlier) or await self._led_here(conn, scope, earlier)):
                repeat = as_repeated(earlier, scope.thread_id)
                return [repeat, *(one for one in reasons if one.get("call") != repeat["call"])]
        return reasons

    async def _led_here(self, conn: Connection, scope: RunScope, earlier: Entry) -> bool:
        """For calls that a node makes itself, which no transcript need show."""
        now, then = self.entry.root_step, earlier.root_step
        return bool(
            now and then and (now == then or await tables.follows_step(conn, scope.thread_id, now, then))
        )

    def _is_in_the_transcript(self, earlier: Entry) -> bool:
        """Whether the model knew of the earlier call, and of what came of it, when it made this one."""
        for age, reply in enumerate(ModelReply.newest_first(self.messages)):
            for call in reply.message.tool_calls:
                if (
                    call["name"] == earlier.name
                    and reply.ref(call) == earlier.call_ref != self.entry.call_ref
                ):
                    shown, recorded = (
                        reply.answered.get(call["id"] or ""),
                        message_in(earlier.result, call["id"]),
                    )
                    return age == 0 or bool(shown and recorded and shown.content == recorded.content)
        return False

    def _counted(self, scope: RunScope, args: Json) -> tally.CountedCall:
        values = self.rules.contract.values(args)
        return tally.CountedCall(self.entry, self.rules.policy, values, scope.thread_id, scope.requester)

    def _fingerprint(self, args: Json) -> UUID | None:
        values = self.rules.contract.values_if_valid(args)
        return None if values is None else digest(self.entry.name, tally.comparable(values))
