import pytest

from harness.upkeep import Upkeep


@pytest.fixture
def upkeep(keeper):
    return Upkeep(keeper)
