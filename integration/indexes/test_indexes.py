"""Filters through an index give what a scan gives."""

import pytest

from harness.tables import Table

pytestmark = pytest.mark.every_judge


def matching_ids(table: Table, where):
    return sorted(table.open().search().where(where).limit(None).to_arrow()["id"].to_pylist())


def indexed_rows(table: Table, column):
    return table.open().index_stats(f"{column}_idx").num_indexed_rows


def test_btree_built_before_the_fill(keeper, any_db):
    table = any_db.create({"x": range(30)}, {"c": "x * 2"})
    table.index("c")

    keeper.once(table)

    assert matching_ids(table, "c = 10") == [5]
    assert matching_ids(table, "c IS NULL") == []
    table.compact()
    assert indexed_rows(table, "c") == 30
    assert matching_ids(table, "c >= 56") == [28, 29]
    assert matching_ids(table, "c IS NULL") == []


def test_only_filled_fragments_leave_only_that_index(keeper, any_db):
    table = any_db.create({"x": range(30)}, {"c": "x * 2"})
    keeper.once(table)
    table.append({"x": range(30, 40)})
    table.index("c")
    table.index("x")

    keeper.once(table)

    assert (indexed_rows(table, "c"), indexed_rows(table, "x")) == (30, 40)
    assert "ScalarIndexQuery" in table.open().search().where("c = 4").explain_plan()
    assert matching_ids(table, "c BETWEEN 58 AND 60") == [29, 30]
    assert matching_ids(table, "c IS NULL") == []
    assert matching_ids(table, "x = 35") == [35]


def test_btree_forgets_a_recomputed_value(keeper, any_db):
    keeper.configure("defaults: {on_input_change: recompute}")
    table = any_db.create({"x": range(30), "other": range(30)}, {"c": "x * 2"})
    keeper.once(table)
    table.index("c")
    table.upsert_in_place({"id": [5], "x": [500]})

    keeper.once(table)

    assert (matching_ids(table, "c = 10"), matching_ids(table, "c = 1000")) == ([], [5])
