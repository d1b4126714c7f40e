"""What the steps of an adoption share."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import psycopg

from threadkeep.adoption.encodings import Encodings
from threadkeep.adoption.naming import Naming
from threadkeep.adoption.options import Options
from threadkeep.adoption.records import Verdict
from threadkeep.adoption.report import AdoptionReport, Skip
from threadkeep.adoption.source import SourceDatabase
from threadkeep.db.pool import Connection, Database, is_transient
from threadkeep.settings.project import Project

T = TypeVar("T")


@dataclass(frozen=True)
class Adoption:
    source: SourceDatabase
    db: Database | None
    """None in a dry run for which there is no database yet."""
    project: Project
    options: Options
    naming: Naming
    encodings: Encodings
    report: AdoptionReport

    def reading(self) -> AbstractAsyncContextManager[Connection | None]:
        return self.db.connection() if self.db else nullcontext()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Connection]:
        assert self.db is not None and not self.options.dry_run
        async with self.db.transaction(idle_seconds=60) as conn:
            yield conn

    async def write_each(
        self, wanted: Sequence[T], write: Callable[[Connection, Sequence[T]], Awaitable[list[Verdict]]]
    ) -> list[Verdict]:
        """Together, unless PostgreSQL refuses one of them."""
        if not wanted:
            return []
        try:
            async with self.writing() as conn:
                return await write(conn, wanted)
        except (psycopg.DataError, psycopg.IntegrityError, psycopg.OperationalError) as error:
            if is_transient(error):
                raise
            if len(wanted) == 1:
                return [Skip(f"PostgreSQL refused it ({str(error).splitlines()[0]}).")]
        return [verdict for one in wanted for verdict in await self.write_each([one], write)]
