import hashlib
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files

import psycopg
import pytest

from threadkeep.db.migrate import current_revision, known_revisions, migrate
from threadkeep.db.url import reachable
from threadkeep.errors import StartupError


def test_replicas_that_start_together_migrate_once(new_database):
    url = new_database(migrated=False)
    script = "import sys; from threadkeep.db.migrate import migrate; migrate(sys.argv[1])"
    replicas = [subprocess.Popen([sys.executable, "-c", script, url]) for _ in range(3)]
    assert [replica.wait() for replica in replicas] == [0, 0, 0]
    with psycopg.connect(url) as conn:
        assert current_revision(conn) == known_revisions()[-1]


def test_a_newer_schema_is_refused(new_database):
    url = new_database()
    with psycopg.connect(url) as conn:
        conn.execute("UPDATE threadkeep_schema SET version_num = '9999'")
    with pytest.raises(StartupError, match="schema 9999, from a newer Threadkeep"):
        migrate(url)


def test_a_clash_with_another_programs_table_is_explained_and_changes_nothing(new_database):
    url = new_database(migrated=False)
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute("CREATE TABLE runs (id int)")
        with pytest.raises(StartupError, match='"runs" already exists'):
            migrate(url)
        assert conn.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall() == [
            ("runs",)
        ]


@pytest.mark.parametrize(
    "password", ["hun@ter2", "hun/ter2", "hun%ter2", "hun ter2", "hu/n?ter2", "hun?ter2"]
)
def test_a_password_that_breaks_its_url_is_not_printed(password):
    with pytest.raises(StartupError) as refusal:
        reachable(f"postgresql://ann:{password}@127.0.0.1:1/db", "DATABASE_URL")
    assert "ter2" not in str(refusal.value)


def test_the_queues_schema_is_the_one_that_the_first_migration_was_released_with():
    schema = (files("procrastinate") / "sql" / "schema.sql").read_bytes()
    assert hashlib.sha256(schema).hexdigest()[:16] == "c70ec4b400a60ad9", (
        f"Procrastinate {version('procrastinate')} has another sql/schema.sql than 3.10.0, which migration "
        "0001 was released with. 0001 applies the installed file, so new databases would now differ from "
        "existing ones. Don't edit 0001, and don't just change this digest. Either pin "
        "procrastinate==3.10.0 again, or: (1) add a migration that applies Procrastinate's sql/migrations "
        "since 3.10.0, from copies kept in this repository, and that skips them where 0001 has just made the "
        "new schema; (2) test that an upgraded database and a new one end with the same schema; (3) run "
        "scripts/test-release; (4) put the new digest and version here."
    )
