"""What search by meaning needs: an embedding model, pgvector and a table."""

from collections.abc import Sequence

import psycopg
import structlog
from langchain_core.embeddings import Embeddings
from langgraph.store.base import ensure_embeddings
from langgraph.store.postgres.base import PostgresIndexConfig

from threadkeep.db.pool import Connection, Database, fetch_one
from threadkeep.errors import Unavailable
from threadkeep.graphs.importing import describe_failure, import_object
from threadkeep.settings.project import Project

log = structlog.get_logger(__name__)

_LOCK = int.from_bytes(b"tkvector")
# No approximate index: it picks its candidates before the namespace is checked, and so loses a user's items.
_TABLE = """
    CREATE TABLE IF NOT EXISTS store_vectors (
        prefix text NOT NULL,
        key text NOT NULL,
        field_name text NOT NULL,
        embedding vector({dims:d}),
        created_at timestamptz DEFAULT now(),
        updated_at timestamptz DEFAULT now(),
        PRIMARY KEY (prefix, key, field_name),
        FOREIGN KEY (prefix, key) REFERENCES store ON DELETE CASCADE
    )
"""
_DIMS = """
    SELECT atttypmod AS dims FROM pg_attribute
    WHERE attrelid = to_regclass('store_vectors') AND attname = 'embedding'
"""
_LOCATION = ("store", "index")


def load_index(project: Project) -> PostgresIndexConfig | None:
    """None if the project has no `store.index`. Raises ConfigError."""
    index = project.store.index
    if index is None:
        return None
    model = _load_model(index.embed, project)

    async def embed(texts: Sequence[str]) -> list[list[float]]:
        try:
            vectors = await model.aembed_documents(list(texts))
        # A provider's client may raise anything, and its message may quote a key.
        except Exception as error:
            log.exception("the embedding model failed")
            raise Unavailable(
                f"The embedding model failed with {type(error).__name__}. The server's log has the cause."
            ) from error
        if [len(vector) for vector in vectors] != [index.dims] * len(texts):
            raise Unavailable(
                f"The embedding model didn't return one vector of {index.dims} numbers for each text. "
                "Check store.index.dims."
            )
        return [[float(number) for number in vector] for vector in vectors]

    return {"dims": index.dims, "fields": index.fields, "embed": embed}


def _load_model(name: str, project: Project) -> Embeddings:
    location = ("store", "index", "embed")
    is_path = "." in name.partition(":")[0]
    source = import_object(name, project, location) if is_path else name
    if is_path and not (callable(source) or isinstance(source, Embeddings)):
        raise project.error(location, f"{name} is neither a function nor LangChain embeddings")
    try:
        return ensure_embeddings(source)
    # Each provider has its own way to miss a package or a key.
    except Exception as error:
        raise project.error(location, f"can't load {name}: {describe_failure(error, project)}") from error


async def stored_dims(conn: Connection) -> int | None:
    """None if the database has no table of vectors."""
    row = await fetch_one(conn, _DIMS)
    return int(row["dims"]) if row else None


async def require_pgvector(conn: Connection, project: Project) -> None:
    """Raises ConfigError if the database can't hold the vectors of `store.index`. It changes nothing."""
    if (index := project.store.index) is None:
        return
    if not await fetch_one(conn, "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        raise project.error(
            _LOCATION,
            "store.index needs pgvector, which this PostgreSQL doesn't have. Install it (Debian: "
            f"postgresql-{conn.info.server_version // 10000}-pgvector), point DATABASE_URL at a server "
            "that has it, or remove store.index: the rest of the store works without it.",
        )
    if (dims := await stored_dims(conn)) not in (None, index.dims):
        raise project.error(
            (*_LOCATION, "dims"),
            f"the stored vectors have {dims} dimensions, not {index.dims}. To change the model, run "
            "`DROP TABLE store_vectors` and put the items again.",
        )


async def create_table(db: Database, project: Project) -> None:
    """Raises ConfigError."""
    if (index := project.store.index) is None:
        return
    async with db.transaction() as conn:
        await conn.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        await require_pgvector(conn, project)
        try:
            await conn.execute("CREATE EXTENSION IF NOT EXISTS vector")
            await conn.execute(_TABLE.format(dims=index.dims))
        except psycopg.errors.InsufficientPrivilege:
            raise project.error(
                _LOCATION, "this role may not turn pgvector on. Run `CREATE EXTENSION vector` as a superuser."
            ) from None
        except psycopg.DataError as error:
            raise project.error((*_LOCATION, "dims"), str(error).splitlines()[0]) from None
