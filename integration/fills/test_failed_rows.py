"""A row whose expression fails costs only that row."""

import pytest

from harness.binary import LEFT_OVER


@pytest.fixture
def table(db):
    """Row 3, at offset 1 of fragment 1, divides by zero."""
    computed = {"c": "10 / x", "after": "coalesce(c, -1)", "apart": "x + 1"}
    table = db.create({"x": [1, 2], "other": [0, 0]}, computed)
    table.append({"x": [5, 0, 10], "other": [0, 0, 0]})
    return table


def test_bad_row_and_its_dependants_stay_null(keeper, table):
    report = keeper.once(table, expect=LEFT_OVER)

    assert table.values("c") == table.values("after") == [10, 5, 2, None, 1]
    assert table.values("apart") == [2, 3, 6, 1, 11]
    assert report.table().state == report.column("c").state == "failed_rows"
    assert (report.column("c").rows_written, report.column("c").rows_failed) == (4, 1)
    assert (report.column("after").rows_waiting, report.column("after").rows_failed) == (1, 0)
    assert report.column("apart").state == "current"


def test_report_gives_the_address_and_the_error(keeper, table):
    (failure,) = keeper.once(table, expect=LEFT_OVER).column("c").failures

    assert failure.row_address == table.system_values("_rowaddr")[3]
    assert (failure.fragment, failure.offset) == (1, 1)
    assert "zero" in failure.error.lower()


def test_text_report_gives_them_too(keeper, table):
    text = keeper.call("once", table, expect=LEFT_OVER).stdout
    assert str(table.system_values("_rowaddr")[3]) in text
    assert "zero" in text.lower()


def test_bad_row_is_remembered_and_not_retried(keeper, table):
    first = keeper.once(table, expect=LEFT_OVER).column("c")

    with table.untouched():
        report = keeper.once(table, expect=LEFT_OVER)

    assert (report.column("c").rows_computed, report.column("c").rows_failed) == (0, 1)
    assert report.column("c").failures == first.failures
    assert report.column("after").rows_waiting == 1


def test_unrelated_changes_do_not_retry_it(keeper, table):
    keeper.once(table, expect=LEFT_OVER)
    table.append({"x": [2], "other": [0]})
    table.delete("id = 2")

    column = keeper.once(table, expect=LEFT_OVER).column("c")

    assert (column.rows_computed, column.rows_failed) == (1, 1)


def test_dependant_declared_later_waits_too(keeper, table):
    keeper.once(table, expect=LEFT_OVER)
    table.declare({"late": "coalesce(after, -1)"})

    assert keeper.once(table, expect=LEFT_OVER).column("late").rows_waiting == 1
    assert table.values("late") == [10, 5, 2, None, 1]


@pytest.mark.parametrize("in_place", [False, True], ids=["moved", "in place"])
def test_bad_row_is_filled_once_its_input_is_mended(keeper, table, in_place):
    keeper.once(table, expect=LEFT_OVER)
    if in_place:
        table.upsert_in_place({"id": [3], "x": [1]})
    else:
        table.update("id = 3", {"x": 1})

    assert keeper.once(table).table().state == "current"
    assert table.values("c") == table.values("after") == [10, 5, 2, 10, 1]


def test_deleting_the_bad_row_clears_the_failure(keeper, table):
    keeper.once(table, expect=LEFT_OVER)
    table.delete("x = 0")
    assert keeper.once(table).column("c").rows_failed == 0


def test_recomputed_row_that_now_fails_loses_its_old_value(keeper, db):
    keeper.configure("defaults: {on_input_change: recompute}")
    table = db.create({"x": [1, 2]}, {"c": "10 / x", "after": "coalesce(c, -1)"})
    keeper.once(table)
    table.update("id = 1", {"x": 0})

    keeper.once(table, expect=LEFT_OVER)

    assert table.values("c") == table.values("after") == [10, None]


def test_many_failures_are_counted_and_a_few_listed(keeper, db):
    texts = [f"bad{row}" if row % 100 == 7 else str(row) for row in range(30_000)]
    table = db.create({"s": texts}, {"c": "cast(s as bigint)"})

    column = keeper.once(table, expect=LEFT_OVER).column("c")

    assert table.values("c") == [int(text) if text.isdigit() else None for text in texts]
    assert (column.rows_failed, len(column.failures)) == (300, 20)
    for failure in column.failures:
        assert texts[failure.offset] in failure.error


def test_stop_commits_nothing_for_that_column(keeper, table):
    keeper.configure("defaults: {on_error: stop}")

    for _ in range(2):
        column = keeper.once(table, expect=LEFT_OVER).column("c")

        assert column.state == "blocked"
        assert [(failure.fragment, failure.offset) for failure in column.failures] == [(1, 1)]
        assert table.values("c") == table.values("after") == [None] * 5
        assert table.values("apart") == [2, 3, 6, 1, 11]


def test_stop_holds_across_a_backlog_of_several_commits(keeper, db):
    keeper.configure("defaults: {on_error: stop}")
    table = db.create_with_pylance({"x": [1] * 599 + [0]}, max_rows_per_file=1)
    table.declare({"c": "10 / x"})
    with table.untouched():
        assert keeper.once(table, expect=LEFT_OVER).column("c").state == "blocked"


def test_stopped_column_is_filled_once_the_row_is_gone(keeper, table):
    keeper.configure("defaults: {on_error: stop}")
    keeper.once(table, expect=LEFT_OVER)
    table.delete("x = 0")

    keeper.once(table)

    assert table.values("c") == table.values("after") == [10, 5, 2, 1]
