"""The state folder is only a cache."""

import shutil

import pytest

from harness.binary import LEFT_OVER


def damage_state(keeper):
    files = [file for file in keeper.state_dir.rglob("*") if file.is_file()]
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:10] + b"\xff")


@pytest.mark.parametrize(
    "mishap", [lambda keeper: keeper.forget(), damage_state], ids=["lost", "damaged"]
)
def test_bad_state_costs_a_check_and_no_commit(keeper, db, mishap):
    computed = {"c": "10 / x", "after": "coalesce(c, -1)", "never": "nullif(x, x)"}
    table = db.create({"x": [1, None, 0]}, computed)
    keeper.once(table, expect=LEFT_OVER)
    mishap(keeper)

    with table.untouched():
        report = keeper.once(table, expect=LEFT_OVER)

    assert report.column("c").rows_failed == 1
    assert table.values("after") == [10, -1, None]


def test_table_made_again_at_the_same_path(keeper, db):
    table = db.create({"x": [0, 0]}, {"c": "nullif(x, 0)"})
    keeper.once(table)
    shutil.rmtree(table)
    table = db.create({"x": [1, 2]}, {"c": "nullif(x, 0)"})

    keeper.once(table)

    assert table.values("c") == [1, 2]


def test_restore_to_before_the_fill(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    declared = table.version
    keeper.once(table)
    table.open().restore(declared)
    assert table.values("c") == [None, None]

    keeper.once(table)

    assert table.values("c") == [2, 4]
