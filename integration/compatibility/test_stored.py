"""What the release e83ef79 stored opens whole. make_fixture.py says how it was made."""

import hashlib
import shutil
import sys
from pathlib import Path

import pytest

from harness.binary import LEFT_OVER
from harness.report import parse_report
from harness.tables import Table

FIXTURE = Path(__file__).with_name("e83ef79")


@pytest.fixture(autouse=True)
def stored(keeper):
    """Copies the fixture, and names its state files as the release would in this folder."""
    shutil.copytree(FIXTURE, keeper.home, dirs_exist_ok=True)
    for file in list(keeper.state_dir.iterdir()):
        table = keeper.home / "db" / f"{file.stem}.lance"
        file.rename(file.with_stem(hashlib.sha256(bytes(table)).hexdigest()[:32]))
    keeper.environment["PYTHON"] = sys.executable


@pytest.fixture
def table(keeper):
    return Table(keeper.home / "db" / "t.lance", next_id=4)


def report(keeper, command, table, expect=LEFT_OVER):
    done = keeper.call(command, "--json", "--config", "config.yaml", table, expect=expect)
    return parse_report(done.stdout).table(table.path.stem)


def calls(keeper):
    log = keeper.home / "calls"
    return log.read_text().split() if log.exists() else []


def test_a_current_table_costs_no_work(keeper, table):
    version = table.version
    for command in ("status", "once"):
        found = report(keeper, command, table)
        states = {name: column.state for name, column in found.columns.items()}
        assert states == {"doubled": "current", "number": "failed_rows", "loud": "current"}
        assert [column.rows_computed for column in found.columns.values()] == [0, 0, 0]
        (failure,) = found.columns["number"].failures
        assert (failure.offset, "two" in failure.error) == (1, True)
        (index,) = found.indexes.values()
        assert (index.state, index.rows_indexed, index.fragments_scanned) == ("current", 4, 0)
    assert (table.version, calls(keeper)) == (version, [])
    assert table.values("doubled") == [0, 2, 4, 6]
    assert table.values("number") == [1, None, 3, 4]
    assert table.values("loud") == ["1", "TWO", "3", "4"]


def test_signatures_and_fingerprints_hold_without_the_state(keeper, table):
    keeper.forget()
    version = table.version
    columns = report(keeper, "once", table).columns
    # Only the state knew of the failed row.
    assert (columns["doubled"].rows_computed, columns["number"].rows_computed > 0) == (0, True)
    assert (table.version, calls(keeper)) == (version, [])


def test_values_and_the_zone_map_are_verified(keeper, table):
    found = report(keeper, "verify", table)
    checked = [*found.columns.values(), *found.indexes.values()]
    assert [(each.rows_checked, each.rows_differing) for each in checked] == [(4, 0)] * 4
    assert calls(keeper) == []


def test_only_new_rows_are_computed(keeper, table):
    table.append({"text": ["5"]})
    found = report(keeper, "once", table)
    assert [column.rows_computed for column in found.columns.values()] == [1, 1, 1]
    assert [index.rows_indexed for index in found.indexes.values()] == [5]
    assert (calls(keeper), table.dataset().count_rows("doubled >= 6")) == (["5"], 2)


def test_checkpointed_rows_are_reused(keeper):
    killed = Table(keeper.home / "db" / "killed.lance")
    assert report(keeper, "once", killed, expect=0).columns["loud"].rows_reused == 2
    assert (calls(keeper), killed.values("loud")) == (["c", "d"], ["A", "B", "C", "D"])
    assert list(keeper.state_dir.rglob("*.checkpoint")) == []
    assert list(killed.path.glob("_lancekeeper/*.journal")) == []


def test_fingerprints_that_went_through_floats_cost_no_call(keeper, table):
    before = table.values("loud_fingerprint")
    table.append({"text": ["5"]})
    table.merge_back_from_pandas()
    table.delete("text = '5'")
    assert table.values("loud_fingerprint") != before
    assert report(keeper, "once", table).columns["loud"].state == "current"
    assert calls(keeper) == []
