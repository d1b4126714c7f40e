"""`totals` and `unique`: counts a tool's calls across threads and replicas, in rows that outlive threads."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

from threadkeep.db import codec
from threadkeep.db.pool import Connection, Database, fetch_all, fetch_one
from threadkeep.settings.policies import Policy, Total
from threadkeep.tools.contract import Refusal, value_at
from threadkeep.tools.ledger import Entry, Reason, digest, when
from threadkeep.wire import Json

_OTHERS = "counted_calls WHERE name = %(name)s AND (thread_id, key) <> (%(thread)s, %(key)s)"
_PER = {"user": "requester = %(user)s", "thread": "thread_id = %(thread)s", "all": "true"}
_WHOSE = {"user": "this user's", "thread": "this thread's", "all": "the overall"}
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


async def lock(conn: Connection, name: str) -> None:
    """Until the transaction ends, no other call of the tool can be counted."""
    await conn.execute("SELECT pg_advisory_xact_lock(2, hashtext(%s))", [name])


async def remove(conn: Connection, thread_id: UUID, key: UUID) -> None:
    await conn.execute("DELETE FROM counted_calls WHERE thread_id = %s AND key = %s", [thread_id, key])


async def sweep(db: Database) -> None:
    await db.purge("counted_calls", "expires_at <= now()")


async def age(db: Database, seconds: float) -> None:
    """Make every counted call this much older, as a replay does to let the recorded time pass."""
    await db.execute(
        "UPDATE counted_calls SET started_at = started_at - %s::float8 * interval '1 second'", [seconds]
    )


def is_still_exceeded(policy: Policy, told: str) -> bool:
    """Whether the figure that an earlier question or refusal has told of passes one of these totals too."""
    found = [(total, re.search(rf"{re.escape(_named(total))} to ([\d.]+),", told)) for total in policy.totals]
    return any(figure and Decimal(figure[1]) > Decimal(str(total.above)) for total, figure in found)


def comparable(value: Any) -> Any:
    """Models spell one value in many ways. To take two for the same only ever costs a question."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split()).casefold()


@dataclass(frozen=True)
class CountedCall:
    entry: Entry
    policy: Policy
    values: Json
    thread_id: UUID
    requester: str | None

    async def reasons_to_ask(self, conn: Connection) -> list[Reason]:
        """Raises Refusal if a total forbids the call."""
        found = [await self._duplicate(conn)] if self.policy.unique else []
        found += [await self._excess(conn, total) for total in self.policy.totals]
        return [reason for reason in found if reason]

    async def add(self, conn: Connection) -> None:
        """Safe to repeat. Of the arguments it keeps only the amounts, and a digest."""
        amounts = {total.sum: str(self._amount(total) or 0) for total in self.policy.totals if total.sum}
        identity = self._identity()
        seconds = None if identity else max((total.within for total in self.policy.totals), default=0)
        await conn.execute(
            """
            INSERT INTO counted_calls (thread_id, key, name, requester, amounts, identity, expires_at)
            VALUES (%(thread)s, %(key)s, %(name)s, %(user)s, %(amounts)s, %(identity)s,
                    clock_timestamp() + %(seconds)s::float8 * interval '1 second')
            ON CONFLICT (thread_id, key) DO UPDATE
            SET amounts = excluded.amounts, identity = excluded.identity, started_at = excluded.started_at,
                expires_at = excluded.expires_at
            """,
            self._params(amounts=codec.as_jsonb(amounts), identity=identity, seconds=seconds),
        )

    async def _duplicate(self, conn: Connection) -> Reason | None:
        names = " and ".join(self.policy.unique)
        if (identity := self._identity()) is None:
            return Reason(type="unclear", text=f"Without a value for {names}, it may repeat an earlier call.")
        row = await fetch_one(
            conn,
            f"SELECT * FROM {_OTHERS} AND identity = %(identity)s ORDER BY started_at DESC LIMIT 1",
            self._params(identity=identity),
        )
        if row is None:
            return None
        at = row["started_at"]
        text = f"{self.entry.name} has already run with the same {names}, at {when(at)}."
        call = digest(row["thread_id"], row["key"]).hex
        return Reason(type="unique", text=text, call=call, started_at=at.isoformat())

    async def _excess(self, conn: Connection, total: Total) -> Reason | None:
        if (amount := self._amount(total)) is None:
            return Reason(type="unclear", text=f"{total.sum} is not a number, so its total can't be checked.")
        each = "(amounts ->> %(path)s::text)::numeric" if total.sum else "1::numeric"
        whose = "requester IS NULL" if total.per == "user" and self.requester is None else _PER[total.per]
        [row] = await fetch_all(
            conn,
            f"""
            SELECT coalesce(sum({each}), 0) AS so_far FROM {_OTHERS} AND {whose}
              AND started_at > now() - %(seconds)s::float8 * interval '1 second'
            """,
            self._params(path=total.sum, seconds=total.within),
        )
        reached, limit = row["so_far"] + amount, Decimal(str(total.above))
        if reached <= limit:
            return None
        what = _named(total)
        # The thread's owner reads this, and must learn nothing of other users' payments.
        is_own = total.per != "all"
        how_far = (
            f"to {reached.normalize():f}, above the limit of {limit.normalize():f}"
            if is_own
            else "above its limit"
        )
        if total.then == "refuse":
            raise Refusal(f"this call would bring {what} {how_far}")
        reason = Reason(type="total", text=f"This call would bring {what} {how_far}.")
        return {**reason, "so_far": float(row["so_far"]), "above": total.above} if is_own else reason

    def _amount(self, total: Total) -> Decimal | None:
        """By its size, or one negative amount would make room for any others."""
        value = value_at(self.values, total.sum) if total.sum else 1
        is_number = type(value) is int or (type(value) is float and math.isfinite(value))
        return abs(Decimal(str(value))) if is_number else None

    def _identity(self) -> UUID | None:
        chosen = {path: value_at(self.values, path) for path in self.policy.unique}
        if not chosen or None in chosen.values():
            return None
        return digest(self.entry.name, comparable(chosen))

    def _params(self, **more: Any) -> Json:
        own = {"thread": self.thread_id, "key": self.entry.key, "name": self.entry.name}
        return {**own, "user": self.requester, **more}


def _named(total: Total) -> str:
    return f"{_WHOSE[total.per]} total of {total.sum or 'calls'} within {_spelled(total.within)}"


def _spelled(seconds: float) -> str:
    whole = (f"{seconds / size:g}{unit}" for unit, size in _UNITS.items() if seconds % size == 0)
    return next(whole, f"{seconds:g}s")
