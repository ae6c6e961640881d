"""`status` and `verify`, which only read."""

import json
import time

import pytest

from harness.binary import FAILED, LEFT_OVER, OK, USAGE
from harness.report import parse_report
from harness.tamper import set_metadata


def ask(keeper, command, table, *flags, expect=OK):
    with table.untouched():
        return parse_report(keeper.call(command, table, "--json", *flags, expect=expect).stdout)


def test_pending_rows_are_exact_with_or_without_the_state(keeper, db):
    table = db.create({"x": [1, None, 3]}, {"c": "x * 2"})
    assert ask(keeper, "status", table).column("c").rows_pending == 2
    assert not keeper.state_dir.exists()

    keeper.once(table)
    column = ask(keeper, "status", table).column("c")
    assert (column.state, column.rows_pending, column.lag_seconds) == ("current", 0, 0)
    assert column.last_fill

    keeper.forget()
    assert ask(keeper, "status", table).column("c").state == "current"
    table.append({"x": [4]})
    table.compact()
    column = ask(keeper, "status", table).column("c")
    assert (column.state, column.rows_pending, column.estimated) == ("pending", 1, False)


def test_lag_is_the_age_of_the_oldest_pending_commit(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    keeper.once(table)
    before_oldest = time.time()
    table.append({"x": [2]})
    after_oldest = time.time()
    for _ in range(20):
        table.append({"x": [3]})

    asked = time.time()
    lag = ask(keeper, "status", table).column("c").lag_seconds
    assert asked - after_oldest <= lag <= time.time() - before_oldest


@pytest.mark.parametrize("with_state", [True, False])
def test_failed_rows_and_blocked_columns_are_explained(keeper, db, with_state):
    table = db.create({"x": [1, 0]}, {"c": "10 / x", "d": "c + 1", "odd": "x + 1"})
    set_metadata(table, "odd", {"computed_column.kind": "wasm"})
    keeper.once(table, expect=LEFT_OVER)
    if not with_state:
        keeper.forget()

    report = ask(keeper, "status", table, expect=LEFT_OVER)
    (failure,) = report.column("c").failures
    assert failure.row_address == table.system_values("_rowaddr")[1]
    assert report.column("d").rows_waiting == 1
    text = keeper.call("status", table, expect=LEFT_OVER).stdout
    for expected in ("PENDING", "LAST FILL", "c = 10 / x", failure.error, "wasm"):
        assert expected in text


def test_verify_names_a_kept_value_whose_input_has_changed(keeper, db):
    table = db.create({"x": [1, 2, 3]}, {"c": "x * 2", "d": "c + 1"})
    keeper.configure("defaults: {on_input_change: keep}")
    keeper.once(table)
    column = ask(keeper, "verify", table).column("c")
    assert (column.state, column.rows_checked) == ("current", 3)

    table.update("id = 1", {"x": 50})
    keeper.once(table)
    report = ask(keeper, "verify", table, expect=LEFT_OVER)
    for name, values in {"c": "stored 4, computed 100", "d": "stored 5, computed 101"}.items():
        (row,) = report.column(name).differences
        assert (row.row_address, row.error) == (table.system_values("_rowaddr")[1], values)
    assert "stored 4, computed 100" in keeper.call("verify", table, expect=LEFT_OVER).stdout


def test_verify_samples_live_rows_only(keeper, db):
    table = db.create({"x": range(5000)}, {"c": "x + 1"})
    table.append({"x": range(5000)})
    table.delete("x % 3 != 0")
    live = set(table.system_values("_rowaddr"))

    column = ask(keeper, "verify", table, "--sample", "15", expect=LEFT_OVER).column("c")
    named = {row.row_address for row in column.differences}
    assert column.rows_checked == len(named) == 15
    assert named <= live

    keeper.once(table)
    assert ask(keeper, "verify", table, "--sample", "99999").column("c").rows_checked == len(live)
    keeper.call("verify", table, "--sample", "0", expect=USAGE)


def test_among_many_tables_a_healthy_one_gets_one_line(keeper, db):
    tables = [db.create({"x": [i]}, {"c": "10 / x"}, f"t{i}") for i in range(6)]
    keeper.once(db, expect=LEFT_OVER)
    tables[5].append({"x": [1, 2]})

    lines = keeper.call("status", db, expect=LEFT_OVER).stdout.splitlines()
    assert lines[:4] == [f"{t.path}: current, version {t.version}" for t in tables[1:5]]
    assert lines[4].startswith(
        f"{tables[5].path}: pending, version {tables[5].version}, 2 rows, lag"
    )
    assert lines[5:] == [
        "",
        *keeper.call("status", tables[0], expect=LEFT_OVER).stdout.splitlines(),
    ]
    assert keeper.call("status", *tables[1:]).stdout.count("LAST FILL") == 5


def test_problems_leaves_out_what_needs_nobody(keeper, db):
    failing = db.create({"x": [0]}, {"c": "10 / x"}, "failing")
    pending = db.create({"x": [1]}, {"c": "10 / x"}, "pending")
    keeper.once(failing, expect=LEFT_OVER)

    text = keeper.call("status", db, "--problems", expect=LEFT_OVER).stdout
    assert str(failing.path) in text
    assert str(pending.path) not in text
    listed = keeper.call("status", db, "--problems", "--json", expect=LEFT_OVER).stdout
    assert [table.table for table in parse_report(listed).tables] == [str(failing.path)]

    assert keeper.call("status", pending, "--problems").stdout == "No problems in 1 table.\n"
    assert json.loads(keeper.call("status", pending, "--problems", "--json").stdout)["tables"] == []
    missing = keeper.call("status", db.path / "missing.lance", "--problems", expect=FAILED)
    assert "missing.lance" in missing.stdout
