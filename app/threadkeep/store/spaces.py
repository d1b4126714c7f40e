"""Whose items a request or a graph reaches.

With auth, a user's namespaces are stored below the label `user:<name>`, which they never see.
"""

import asyncio
from collections.abc import Iterable
from functools import partial
from urllib.parse import quote

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchOp,
    TTLConfig,
)
from langgraph.store.postgres.base import PostgresIndexConfig

from threadkeep.auth.user import User
from threadkeep.db.pool import Database
from threadkeep.settings.project import StoreTtl
from threadkeep.tasks import running_loop
from threadkeep.upstream.postgres_store import StockStore

SHARED = "shared"
"""Namespaces that start with this label are the same for everyone."""
_USER = "user:"


class Space(BaseStore):
    supports_ttl = True

    def __init__(self, items: StockStore, label: str | None = None, *, reaches_others: bool = False) -> None:
        """Without a label, it is the whole store."""
        self.ttl_config = items.ttl_config
        self._items = items
        self._label = label
        self._reaches_others = reaches_others
        self._loop = asyncio.get_running_loop()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        if running_loop() is self._loop:
            raise asyncio.InvalidStateError(
                "A blocking call to the store would stop the server. In async code, use `await "
                "store.aget(...)`, `aput` and so on."
            )
        return asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop).result()

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        # A sync node may run a loop of its own, and the pool belongs to ours.
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop))
        if self._label is None:
            return await self._items.abatch(ops)
        asked = [(op, self._is_private(op)) for op in ops]
        results = await self._items.abatch([_below(self._label, op) if own else op for op, own in asked])
        return [
            _unlabelled(result) if own else result for result, (_, own) in zip(results, asked, strict=True)
        ]

    def _is_private(self, op: Op) -> bool:
        root = next(iter(_prefix_of(op)), "")
        return not (root == SHARED or (self._reaches_others and root.startswith(_USER)))


class Spaces:
    def __init__(
        self, db: Database, ttl: StoreTtl, index: PostgresIndexConfig | None, *, by_user: bool
    ) -> None:
        """`by_user` is false where the project's own handlers say who reaches which namespace."""
        self.by_user = by_user
        self._db = db
        # An item and its vectors are two statements.
        connect = partial(db.transaction, idle_seconds=60) if index else db.read_committed
        limits = TTLConfig(
            default_ttl=ttl.default_ttl, refresh_on_read=ttl.refresh_on_read, omit_expired=True
        )
        self._items = StockStore(db.pool, connect, limits, index)
        self._whole = Space(self._items)

    def of(self, user: User | None, *, reaches_others: bool = False) -> BaseStore:
        if user is None or not self.by_user:
            return self._whole
        return Space(self._items, label_of(user.identity), reaches_others=reaches_others)

    async def sweep(self) -> None:
        """Reads leave out expired items already; this frees their space."""
        await self._db.purge("store", "expires_at < now()")


def label_of(identity: str) -> str:
    """The label below which a user's namespaces are stored."""
    return _USER + quote(identity, safe="@").replace(".", "%2E")


def _prefix_of(op: Op) -> tuple[str, ...]:
    if isinstance(op, GetOp | PutOp):
        return op.namespace
    if isinstance(op, SearchOp):
        return op.namespace_prefix
    return next((one.path for one in op.match_conditions or () if one.match_type == "prefix"), ())


def _below(label: str, op: Op) -> Op:
    if isinstance(op, GetOp | PutOp):
        return op._replace(namespace=(label, *op.namespace))
    if isinstance(op, SearchOp):
        return op._replace(namespace_prefix=(label, *op.namespace_prefix))
    conditions = [MatchCondition("prefix", (label,))]
    for one in op.match_conditions or ():
        if one.match_type == "prefix":
            conditions.append(MatchCondition("prefix", (label, *one.path)))
        else:
            # The second keeps a suffix that starts with a wildcard from matching the label.
            conditions += [one, MatchCondition("prefix", (label, *"*" * len(one.path)))]
    return ListNamespacesOp(tuple(conditions), op.max_depth and op.max_depth + 1, op.limit, op.offset)


def _unlabelled(result: Result) -> Result:
    if isinstance(result, list) and (namespaces := [one[1:] for one in result if isinstance(one, tuple)]):
        return namespaces
    for item in result if isinstance(result, list) else [result]:
        if isinstance(item, Item):
            item.namespace = item.namespace[1:]
    return result
