"""The flags, paths and output of `once`."""

import json

import pytest

from harness.binary import FAILED, LEFT_OVER, USAGE
from harness.judges import NATIVE_CONTRACT
from harness.report import ColumnReport, Report, TableReport, UpkeepReport
from harness.tables import Database


def test_json_report(keeper, db):
    table = db.create({"x": [1, None, 3]}, {"c": "x * 2"})
    before = table.version

    report = keeper.once("../db")

    column = ColumnReport(
        name="c",
        state="current",
        contract=NATIVE_CONTRACT,
        definition="x * 2",
        rows_computed=3,
        rows_written=2,
        fragments_written=1,
        rows_failed=0,
        rows_waiting=0,
        rows_pending=0,
        last_fill=report.column("c").last_fill,
    )
    expected = TableReport(
        table=str(table.path),
        state="current",
        version=table.version,
        commits=table.version - before,
        conflicts=0,
        rows_wasted=0,
        columns={"c": column},
        upkeep=UpkeepReport(on=False, state="current", fragments=1, rows_deleted=0),
    )
    assert report == Report(format=1, dry_run=False, tables=[expected])


def test_text_report_names_the_table_and_column(keeper, db):
    db.create({"x": range(123)}, {"doubled": "x * 2"}, "orders")
    text = keeper.call("once", db).stdout
    assert all(word in text for word in ("orders", "doubled", "123"))


def test_column_flag_repeats_and_brings_inputs(keeper, db):
    table = db.create({"x": [1]}, {"a": "x + 1", "b": "a + 1", "c": "x + 10", "d": "b + 100"})
    keeper.once(table, "--column", "b", "--column", "c")
    assert [table.values(name) for name in "abcd"] == [[2], [3], [11], [None]]


def test_dry_run_plans_and_changes_nothing(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.once(table)
    table.append({"x": [3, 4, 5]})

    with table.untouched():
        report = keeper.once(table, "--dry-run")
        text = keeper.call("once", table, "--dry-run").stdout

    assert report.dry_run
    assert report.table().state == report.column("c").state == "pending"
    (planned,) = report.column("c").plan
    assert (planned.fragment, planned.rows) == (1, 3)
    assert planned.reason
    assert planned.reason in text
    assert keeper.once(table).column("c").rows_written == 3
    assert keeper.once(table, "--dry-run").table().state == "current"


def test_dry_run_reports_known_failures(keeper, db):
    table = db.create({"x": [1, 0]}, {"c": "10 / x"})
    keeper.once(table, expect=LEFT_OVER)
    assert keeper.once(table, "--dry-run", expect=LEFT_OVER).column("c").rows_failed == 1


def test_database_folder_with_clutter(keeper, db):
    tables = [db.create({"x": [1]}, {"c": "x * 2"}, name) for name in ("one", "two")]
    (db.path / "notes.txt").write_text("not a table")
    (db.path / "failed_to_create.lance").mkdir()

    report = keeper.once(db)

    assert [each.table for each in report.tables] == [str(table.path) for table in tables]
    assert [table.values("c") for table in tables] == [[2], [2]]


def test_glob(keeper, db):
    tables = [db.create({"x": [1]}, {"c": "x * 2"}, name) for name in ("log1", "log2", "other")]
    keeper.once(db.path / "log*.lance")
    assert [table.values("c") for table in tables] == [[2], [2], [None]]


def test_table_named_twice_is_served_once(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    assert len(keeper.once(db, table).tables) == 1


def test_folder_with_spaces_and_accents(keeper, tmp_path):
    db = Database(tmp_path / "mes données 表")
    table = db.create({"x": [1]}, {"c": "x * 2"})
    assert keeper.once(db).table().table == str(table.path)
    assert table.values("c") == [2]


def test_missing_path_fails_and_is_not_created(keeper, db):
    missing = db.path / "misspelt.lance"
    done = keeper.call("once", missing, expect=FAILED)
    assert "misspelt.lance" in done.stdout + done.stderr
    assert not missing.exists()


@pytest.mark.parametrize(
    "args",
    [["once"], ["once", ".", "--no-such-flag"], ["run"], ["declare", "t.lance"], ["frobnicate"]],
    ids=" ".join,
)
def test_wrong_usage(keeper, args):
    done = keeper.call(*args, expect=USAGE)
    assert done.stderr
    assert not done.stdout


@pytest.fixture
def large_table(db):
    table = db.create_with_pylance({"x": range(1_000_000)}, "orders", max_rows_per_file=100_000)
    table.declare({"c": "concat('row ', cast(x as string))"})
    return table


def test_progress_bar_on_a_terminal(keeper, large_table):
    stdout, shown = keeper.call_on_terminal("once", large_table)
    assert "orders" in shown
    assert "%" in shown
    assert "\x1b" not in stdout


def test_json_stays_clean_beside_a_terminal(keeper, large_table):
    stdout, _ = keeper.call_on_terminal("once", large_table, "--json")
    assert json.loads(stdout)["tables"][0]["state"] == "current"


def test_no_progress_bar_on_a_pipe(keeper, large_table):
    done = keeper.call("once", large_table)
    assert not {"\x1b", "\r"} & set(done.stdout + done.stderr)
    assert "%" not in done.stderr
