import pytest

from harness.derived import Chunks


@pytest.fixture
def chunks(db, functions):
    return Chunks(db, functions)
