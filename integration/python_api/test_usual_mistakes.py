"""A new user's first mistakes get an answer that says what to do."""

import pytest

import lancekeeper
from harness.binary import FAILED, USAGE


@pytest.mark.parametrize(
    ("command", "code", "advice"),
    [
        ("status db/docs", FAILED, "did you mean docs.lance?"),
        ("once config.yaml", FAILED, "give a config with --config"),
        ("declare db/docs.lance n", USAGE, "Usage: lancekeeper declare TABLE NAME SQL"),
        ("stauts", USAGE, "Did you mean this?\n  status\n"),
    ],
)
@pytest.mark.usefixtures("docs")
def test_commands(keeper, command, code, advice):
    (keeper.home / "config.yaml").touch()
    done = keeper.call(*command.split(), expect=code)
    assert advice in done.stdout + done.stderr


def test_a_function_in_place_of_sql(docs):
    with pytest.raises(lancekeeper.UsageError, match="goes in the config"):
        lancekeeper.declare(docs, n=len)
