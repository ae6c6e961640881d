"""Under `keep`, a row that has a value is left alone."""

import pytest

SIGNATURE = "computed_refresh.source_signature"


@pytest.mark.parametrize("in_place", [False, True], ids=["moved", "in place"])
def test_filled_row_is_not_evaluated_again(keeper, any_db, in_place):
    keeper.configure("defaults: {on_input_change: keep}")
    table = any_db.create({"x": [5, None], "other": [0, 0]}, {"c": "10 / x"})
    keeper.once(table)
    change = {"id": [0, 1], "x": [0, 10]}
    if in_place:
        table.upsert_in_place(change)
    else:
        table.upsert(change)

    column = keeper.once(table).column("c")

    assert table.values("c") == [2, 1]
    assert (column.contract, column.rows_computed, column.rows_failed) == ("keep", 1, 0)


@pytest.mark.lancedb38
def test_column_declared_by_0_38_behaves_as_its_refresh_does(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.once(table)
    table.update("id = 0", {"x": 50})
    table.append({"x": [3]})
    reference = table.copy()
    reference.refresh("c")

    assert keeper.once(table).column("c").contract == "keep"

    assert table.values("c") == reference.values("c") == [2, 4, 6]
    assert SIGNATURE not in table.metadata("c")


def test_kept_values_are_not_signed(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.once(table)
    table.update("id = 0", {"x": 50})
    table.append({"x": [3]})
    keeper.configure("defaults: {on_input_change: keep}")

    keeper.once(table)
    assert table.values("c") == [2, 4, 6]

    table.refresh("c")
    assert table.values("c") == [100, 4, 6]
