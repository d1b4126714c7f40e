"""What the steps of an adoption share."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass

from threadkeep.adoption.encodings import Encodings
from threadkeep.adoption.naming import Naming
from threadkeep.adoption.options import Options
from threadkeep.adoption.report import Report
from threadkeep.adoption.source import Source
from threadkeep.db.pool import Connection, Database
from threadkeep.settings.project import Project


@dataclass(frozen=True)
class Adoption:
    source: Source
    db: Database | None
    """None in a dry run for which there is no database yet."""
    project: Project
    options: Options
    naming: Naming
    encodings: Encodings
    report: Report

    def reading(self) -> AbstractAsyncContextManager[Connection | None]:
        return self.db.connection() if self.db else nullcontext()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Connection]:
        assert self.db is not None and not self.options.dry_run
        async with self.db.transaction(idle_seconds=60) as conn:
            yield conn
