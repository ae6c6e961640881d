"""Several fillers on one table agree, and stop committing."""

import pytest

from harness.binary import Lancekeeper
from harness.tables import Table

COMPUTED = {"c": "x * 2", "d": "x + 1"}
RESTLESS = """
defaults: {on_input_change: recompute, settle: 0s, commit_gap: 0s, catch_up: "@every 1s"}
"""


@pytest.fixture
def rival(tmp_path):
    return Lancekeeper(tmp_path / "rival")


@pytest.fixture
def alias(tmp_path, db):
    """The same database by another path."""
    link = tmp_path / "alias"
    link.symlink_to(db.path)
    return link


def assert_right_and_quiet(table, *daemons):
    def is_right():
        rows = table.read().to_pylist()
        return all((row["c"], row["d"]) == (row["x"] * 2, row["x"] + 1) for row in rows)

    def is_quiet():
        version = table.version
        # The first of two passes may have begun before that version.
        goals = [(daemon, daemon.metric("passes_total") + 2) for daemon in daemons]
        daemons[0].wait_until(lambda: all(d.metric("passes_total") >= n for d, n in goals))
        return table.version == version

    daemons[0].wait_until(is_right)
    daemons[0].wait_until(is_quiet)
    assert is_right()
    assert all("level=ERROR" not in daemon.log for daemon in daemons)
    table.dataset().validate()


@pytest.mark.parametrize("same_path", [True, False], ids=["same path", "different paths"])
def test_two_daemons(keeper, rival, db, alias, same_path):
    table = db.create({"x": [1, 2]}, COMPUTED)
    keeper.configure(RESTLESS)
    rival.configure(RESTLESS)
    with (
        keeper.run(db, "--listen", "0") as first,
        rival.run(db if same_path else alias, "--listen", "0") as second,
    ):
        first.wait_for_log("msg=watching")
        second.wait_for_log("msg=watching")
        for step in range(6):
            table.append({"x": [step]})
            table.update(f"id = {step}", {"x": 100 + step})
        assert_right_and_quiet(table, first, second)
    assert table.values("x") == [100, 101, 102, 103, 104, 105, 4, 5]


def test_once_beside_run_with_one_state_folder(keeper, db):
    table = db.create({"x": [1]}, COMPUTED)
    keeper.configure(RESTLESS)
    with keeper.run(db, "--listen", "0") as daemon:
        for step in range(5):
            table.append({"x": [step]})
            keeper.once(db)
            assert table.values("c")[-1] == step * 2
        assert_right_and_quiet(table, daemon)


@pytest.mark.parametrize("url", ["{alias}", "file://{alias}", None])
def test_url_signs_for_the_path_that_writers_use(keeper, db, alias, url):
    table = db.create({"x": [1, 2]}, COMPUTED)
    setting = f", url: '{url.format(alias=alias)}'" if url else ""
    keeper.configure(f"tables: [{{path: {db.path}{setting}}}]")

    keeper.once()

    assert table.values("c") == [2, 4]
    assert Table(alias / "t.lance").refresh("c") == (0 if url else 2)
