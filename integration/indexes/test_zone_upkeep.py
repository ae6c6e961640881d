"""What a pass harvests, scans, creates and refuses, and what `status`, `verify` and `run` say."""

import signal

import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER, OK
from harness.judges import MAIN_JUDGE, THIS_JUDGE, run_under
from harness.report import parse_report
from harness.tables import Table
from harness.tamper import DAMAGE, damage
from harness.zonemaps import (
    add_zone_map,
    append_without_seeds,
    as_of,
    check_filters,
    index_file,
    optimized_copies,
    sample_table,
    strings,
    zones,
)


@pytest.fixture
def behind(db):
    """Ten rows under a zone map on `s`, and two seeded fragments of ten that it lacks."""
    table = db.create(strings(0, 10), {})
    add_zone_map(table, "s")
    table.append(strings(10, 20))
    table.append(strings(20, 30))
    return table


def work(report, name="s_idx"):
    index = report.table().indexes[name]
    return index.fragments_harvested, index.fragments_scanned


def edit_data_file(table: Table, fragment, old, new):
    path = table.path / "data" / table.data_files()[fragment][0].path
    data = path.read_bytes()
    assert old in data
    assert len(old) == len(new)
    path.write_bytes(data.replace(old, new))


def test_harvest_equals_that_of_lance_13(keeper, db):
    sample = sample_table(db, "types-lance13")
    ours, theirs = as_of(sample, 11), as_of(sample, 12)

    indexes = keeper.once(ours).table().indexes.values()

    assert {(i.fragments_harvested, i.fragments_scanned) for i in indexes} == {(1, 0)}
    columns = ["f", "s", "i", "b", "dec", "ts", "bin", "vec"]
    assert {c: zones(ours, c) for c in columns} == {c: zones(theirs, c) for c in columns}
    keeper.call("verify", ours)


def test_seeds_of_lance_10_do_not_say_which_rows_are_null(keeper, db):
    table = sample_table(db, "strings-lance10")

    assert work(keeper.once(table)) == (0, 2)

    for each in (table, *optimized_copies(table)):
        check_filters(each, "s")


def test_only_the_fragment_without_a_seed_is_scanned(keeper, behind):
    append_without_seeds(behind, strings(30, 40))
    assert work(keeper.once(behind)) == (2, 1)
    check_filters(behind, "s")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"\x031:4", b"\x031:5"),
        (b"\x031:4", b"\x039:4"),
        (b"\x031:4", b"\x030:4"),
        (b"ARROW1", b"ARROW?"),
        (b"zone_length", b"zone_lengtH"),
        (b"seed_null_bitmap", b"seed_null_bitmaP"),
        (b"3a300000", b"3a30000?"),
    ],
    ids=["zone size", "no buffer", "other buffer", "magic", "column", "no nulls", "bad nulls"],
)
def test_only_the_fragment_with_a_damaged_seed_is_scanned(keeper, behind, old, new):
    edit_data_file(behind, 1, old, new)
    assert work(keeper.once(behind)) == (1, 1)
    check_filters(behind, "s")


@pytest.mark.every_judge
def test_only_the_fragment_with_a_stale_seed_is_scanned(keeper, behind):
    behind.upsert_in_place({"id": [13, 14], "s": ["was null", None]})
    # From Lance 14 on, the new file has a seed of its own.
    assert work(keeper.once(behind)) == ((2, 0) if THIS_JUDGE == MAIN_JUDGE else (1, 1))
    check_filters(behind, "s")


def test_seeds_follow_columns_that_swap_names(keeper, db):
    table = db.create({"a": ["a"], "b": ["b"]}, {})
    add_zone_map(table, "a")
    add_zone_map(table, "b")
    table.append({"a": ["aa", None], "b": [None, "bb"]})
    for old, new in (("a", "spare"), ("b", "a"), ("spare", "b")):
        table.dataset().alter_columns({"path": old, "name": new})

    assert work(keeper.once(table), "a_idx") == (1, 0)

    assert [zone["min"] for zone in zones(table, "a")] == ["'a'", "'aa'"]
    keeper.call("verify", table)


@pytest.mark.parametrize("how", DAMAGE)
def test_damaged_index_file_is_rebuilt(keeper, behind, how):
    damage(index_file(behind, "s"), how)
    assert work(keeper.once(behind)) == (2, 1)
    check_filters(behind, "s")


def test_one_segment_holds_only_current_zones_and_settles(keeper, behind):
    behind.delete("id < 10")
    version = behind.version

    keeper.once(behind)

    assert behind.operation_names_after(version) == ["CreateIndex"]
    assert {zone["fragment_id"] for zone in zones(behind, "s")} == {"1", "2"}
    with behind.untouched():
        assert work(keeper.once(behind)) == (0, 0)
        keeper.forget()
        assert work(keeper.once(behind)) == (0, 0)


def test_zones_that_lance_made_around_deleted_rows_are_kept(keeper, db):
    table = db.create({"s": ["gone", None, "gone", None, None, None, "gone", "a"]}, {})
    table.delete("s = 'gone'")
    add_zone_map(table, "s")
    with table.untouched():
        assert work(keeper.once(table)) == (0, 0)


def test_switched_off_or_dry(keeper, behind):
    with behind.untouched():
        assert "lacks" in keeper.once(behind, "--dry-run").table().indexes["s_idx"].reason
        keeper.configure("defaults: {zone_maps: off}")
        index = keeper.once(behind).table().indexes["s_idx"]
    assert (index.kept, index.rows_unindexed) == (False, 20)


def test_created_beside_an_index_of_the_same_name(keeper, db):
    table = db.create(strings(0, 10), {"c": "upper(s)"})
    table.index("s")
    keeper.configure(f"tables: [{{path: {table.path}, zone_maps: [s, c, absent]}}]")

    indexes = keeper.once(expect=LEFT_OVER).table().indexes

    assert {name: (index.kind, index.state) for name, index in indexes.items()} == {
        "s_idx": ("btree", "current"),
        "s_idx_zonemap": ("zonemap", "current"),
        "c_idx": ("zonemap", "current"),
        "absent_idx": ("zonemap", "blocked"),
    }
    check_filters(table, "c")
    keeper.forget()
    assert keeper.once(expect=LEFT_OVER).table().commits == 0


def test_created_with_the_first_rows(keeper, db):
    keeper.configure("defaults: {zone_maps: [s]}")
    table = db.create({"s": pa.array([], pa.string())}, {})
    assert keeper.once(table).table().commits == 0
    table.append({"s": ["a", None]})
    keeper.once(table)
    check_filters(table, "s")


def test_status_shows_how_far_behind_each_index_is(keeper, behind):
    behind.index("n")
    behind.append(strings(30, 35))
    behind.delete("id IN (0, 31)")

    with behind.untouched():
        lines = [line.split() for line in keeper.call("status", behind).stdout.splitlines()]

    assert ["s_idx", "pending", "zonemap", "s", "9", "24", "lancekeeper"] in lines
    assert ["n_idx", "pending", "btree", "n", "29", "4", "optimize"] in lines


def test_verify_names_the_rows_that_a_zone_rules_out(keeper, behind):
    keeper.once(behind)
    assert "zone map s_idx: 30 rows checked, none" in keeper.call("verify", behind).stdout
    assert "s_idx: 7 rows checked" in keeper.call("verify", behind, "--sample", "7").stdout
    edit_data_file(behind, 1, b"k0015", b"x0015")

    with behind.untouched():
        done = keeper.call("verify", behind, "--json", expect=LEFT_OVER)

    index = parse_report(done.stdout).table().indexes["s_idx"]
    assert [(row.fragment, row.offset) for row in index.differences] == [(1, 5)]


UPDATE = """
import sys, lancedb
lancedb.connect(sys.argv[1]).open_table("t").update(where="id = 0", values={"n": -1})
"""


def test_daemon_keeps_the_gap_between_index_commits_but_not_between_fills(keeper, db):
    table = db.create(strings(0, 10), {"c": "upper(s)"})
    keeper.configure("defaults: {zone_maps: [c], index_gap: 1h, catch_up: 'off'}")
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("fragments_harvested_total", index="c_idx") == 1)
        for start in (10, 20):
            table.append(strings(start, start + 10))
            daemon.wait_for_log("msg=filled", times=start // 10 + 1)
        daemon.wait_until(lambda: daemon.metric("unindexed_rows", index="c_idx") == 20)
        assert table.operation_names_after(1).count("CreateIndex") == 1

        keeper.configure("defaults: {index_gap: 300ms, catch_up: 'off'}")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: daemon.metric("fragments_harvested_total") == 3)
        # Within the gap, so that only the daemon's own timer brings the next commit.
        table.append(strings(30, 40))
        daemon.wait_until(lambda: daemon.metric("fragments_harvested_total") == 4)
        run_under("lancedb40", UPDATE, db)  # its new fragment has no seed
        daemon.wait_until(lambda: daemon.metric("fragments_scanned_total", index="c_idx") == 1)
        assert (daemon.metric("unindexed_rows"), daemon.metric("index_blocked")) == (0, 0)
        assert daemon.stop(signal.SIGTERM) == OK
    check_filters(table, "c")
