import pytest

from support.adopting import Move


@pytest.fixture
def move(new_database, tmp_path):
    return Move(tmp_path, new_database(migrated=False), new_database())
