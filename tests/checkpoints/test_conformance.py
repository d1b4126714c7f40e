import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.capabilities import Capability

from threadkeep.checkpoints.savers import Savers
from threadkeep.db.pool import Database
from threadkeep.settings.project import SerdeConfig


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@pytest.mark.parametrize("capability", [capability.value for capability in Capability])
async def test_the_saver_passes_langgraphs_conformance_suite(database, capability):
    @checkpointer_test(name="Threadkeep")
    async def saver():
        async with Database(database, 1) as db, db.transaction(idle_seconds=60) as conn:
            yield Savers(db, SerdeConfig()).in_transaction(conn)

    result = (await validate(saver, capabilities={capability})).results[capability]
    assert result.failures == []
    assert result.tests_passed > 0
