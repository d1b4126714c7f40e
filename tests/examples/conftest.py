import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def copy_example(tmp_path_factory):
    """A function that gives a copy of an example's folder, since its tools write there."""

    def copy(name):
        left_by_runs = shutil.ignore_patterns(".*", "__pycache__", "data", "*.log", "*.jsonl")
        return shutil.copytree(EXAMPLES / name, tmp_path_factory.mktemp(name) / name, ignore=left_by_runs)

    return copy
