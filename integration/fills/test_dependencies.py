"""A column is never computed from a null that only means "not filled yet"."""

import pytest

from harness.tables import Table

CHAIN = {"a": "x + 1", "b": "coalesce(a, 0)"}


def assert_b_was_never_zero(table: Table):
    seen = {
        b for rows in table.history() if "b" in rows.schema.names for b in rows["b"].to_pylist()
    }
    assert 0 not in seen


def test_input_is_filled_before_its_dependant(keeper, any_db):
    table = any_db.create({"x": [1, 2]}, CHAIN)
    keeper.once(table)
    assert table.values("b") == [2, 3]
    assert_b_was_never_zero(table)


def test_null_that_was_computed_reaches_the_dependant(keeper, db):
    table = db.create({"x": [1, None]}, CHAIN)
    table.append({"x": [None]})
    keeper.once(table)
    assert (table.values("a"), table.values("b")) == ([2, None, None], [2, 0, 0])


@pytest.mark.parametrize("flags", [[], ["--column", "b"]], ids=["all", "only b"])
@pytest.mark.parametrize("compact", [False, True], ids=["appended", "compacted"])
def test_append_between_the_two(keeper, db, flags, compact):
    table = db.create({"x": [1, 2]}, CHAIN)
    keeper.once(table, "--column", "a")
    assert table.values("b") == [None, None]
    table.append({"x": [3]})
    if compact:
        table.compact()

    keeper.once(table, *flags)

    assert table.values("a") == table.values("b") == [2, 3, 4]
    assert_b_was_never_zero(table)


def test_appends_racing_the_daemon(keeper, db):
    table = db.create({"x": [1]}, CHAIN)
    with keeper.run(table) as daemon:
        daemon.wait_until(lambda: table.values("b") == [2])
        for x in range(2, 30):
            table.append({"x": [x]})
        daemon.wait_until(lambda: None not in table.values("b"))

    assert table.values("b") == list(range(2, 31))
    assert_b_was_never_zero(table)


def test_diamond(keeper, db):
    computed = {"z": "x + 1", "m": "z * 2", "n": "z * 3", "a": "coalesce(m, 0) + coalesce(n, 0)"}
    table = db.create({"x": [1, 2]}, computed)
    keeper.once(table, "--column", "a")
    assert table.values("a") == [10, 15]
