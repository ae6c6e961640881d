"""Zone maps keep their index version, and an index that we do not understand stops no fill."""

import math
import struct

import pytest

from harness.binary import LEFT_OVER
from harness.judges import MAIN_JUDGE, THIS_JUDGE, run_under
from harness.report import parse_report
from harness.tables import Table
from harness.zonemaps import (
    add_old_zone_map,
    add_zone_map,
    append_with_pylance,
    check_filters,
    optimized_copies,
    rewrite_entry,
    seed_of,
    segments,
    strings,
    versions,
    wrong_filters,
    zones,
)

NAN = math.nan
ZONES_WITH_NANS = [
    [1.0, -NAN, NAN, None],
    [-NAN, -NAN, None, -NAN],
    [NAN, NAN, None, NAN],
    [3.0, -NAN, 2.0, 2.0],
    [3.0, NAN, -0.0, 2.0],
    [-5.0, 7.0],
]
WITH_NANS = [value for zone in ZONES_WITH_NANS for value in zone]
NAN_FILTERS = [
    "f < 0",
    "f <= 1",
    "f > 5",
    "f >= 3",
    "f = 2",
    "f BETWEEN 0 AND 9",
    "f = CAST('NaN' AS double)",
    "f IS NULL",
]

OLD_READER = """
import sys, lancedb
query = lancedb.connect(sys.argv[1]).open_table("t").search().where("s = 'k0015'")
print("@s_idx" in query.explain_plan(), query.to_arrow()["id"].to_pylist())
"""
OLD_WRITER = """
import sys, lancedb
lancedb.connect(sys.argv[1]).open_table("t").add([{"id": -1, "s": "old", "n": 0}])
"""


def work(report, name):
    index = report.table().indexes[name]
    return index.fragments_harvested, index.fragments_scanned


def rebuilt_zones(table: Table, column, add=add_zone_map):
    copy = table.copy()
    add(copy, column)
    return zones(copy, column)


@pytest.mark.parametrize(("add", "version"), [(add_old_zone_map, 0), (add_zone_map, 1)])
def test_nans_of_both_signs(keeper, db, add, version):
    table = db.create({"f": WITH_NANS}, {})
    add(table, "f")
    append_with_pylance(table, {"f": WITH_NANS})
    table.append({"f": [1.0, None, 9.0]})

    # Only version 1 needs the signs, which the seed with NaNs does not tell.
    assert work(keeper.once(table), "f_idx") == (2 - version, version)

    assert versions(table, "f") == [version]
    assert zones(table, "f") == rebuilt_zones(table, "f", add)
    for each in (table, *optimized_copies(table)):
        assert list(wrong_filters(each, NAN_FILTERS, "@f_idx")) == []
        keeper.call("verify", each)
        assert keeper.once(each).table().commits == 0


def test_filled_nans_are_indexed_alike_by_us_and_by_pylance(keeper, db):
    table = db.create({"x": WITH_NANS}, {"f": "x"})
    add_zone_map(table, "f")
    table.append({"x": [1.0, 2.0]})
    by_pylance = table.copy()

    assert work(keeper.once(table), "f_idx") == (1, 1)
    keeper.configure("defaults: {zone_maps: off}")
    keeper.once(by_pylance)
    by_pylance.dataset().optimize.optimize_indices()

    assert zones(table, "f") == zones(by_pylance, "f") == rebuilt_zones(table, "f")
    assert [zone["negative_nan_count"] for zone in zones(table, "f")] == list("1301000")


@pytest.mark.parametrize(("add", "version"), [(add_old_zone_map, 0), (add_zone_map, 1)])
def test_seeds_of_version_1_are_harvested_with_their_nans(keeper, db, add, version):
    table = db.create({"f": WITH_NANS}, {"c": "id + 1"})
    add(table, "f")
    expected = table.copy()
    table.dataset().update_config({"lance.zone_write_seeds.version": "1"})
    for each in (table, expected):
        append_with_pylance(each, {"f": WITH_NANS})
    assert "negative_nan_count" in seed_of(table, 1, "f")[0][0]

    assert work(keeper.once(table), "f_idx") == (1, 0)

    assert versions(table, "f") == [version]
    assert zones(table, "f") == rebuilt_zones(expected, "f", add)
    assert table.values("c") == [n + 1 for n in table.values("id")]
    for each in (table, *optimized_copies(table)):
        assert list(wrong_filters(each, NAN_FILTERS, "@f_idx")) == []


def test_verify_names_a_nan_of_a_sign_that_its_zone_does_not_count(keeper, db):
    table = db.create({"f": [1.0, NAN, 2.0]}, {})
    add_zone_map(table, "f")
    path = table.path / "data" / table.data_files()[0][0].path
    path.write_bytes(path.read_bytes().replace(struct.pack("<d", NAN), struct.pack("<d", -NAN)))

    done = keeper.call("verify", table, "--json", expect=LEFT_OVER)

    index = parse_report(done.stdout).table().indexes["f_idx"]
    assert [(row.fragment, row.offset) for row in index.differences] == [(0, 1)]


def test_older_readers_go_on_using_a_map_of_version_0(keeper, db):
    table = db.create(strings(0, 10), {})
    add_old_zone_map(table, "s")
    table.append(strings(10, 20))

    keeper.once(table)

    assert table.dataset().describe_indices()[0].num_rows_indexed == 20
    for judge in ("lancedb38", "lancedb40"):
        assert run_under(judge, OLD_READER, db).strip() == "True [15]"


def test_segments_of_both_versions_are_merged_into_the_older(keeper, db):
    table = db.create({"f": WITH_NANS}, {})
    add_old_zone_map(table, "f")
    append_with_pylance(table, {"f": WITH_NANS})
    dataset = table.dataset()
    added = dataset.create_index_uncommitted(
        "f", "ZONEMAP", name="f_idx", replace=True, fragment_ids=[1]
    )
    dataset.commit_existing_index_segments("f_idx", "f", [added])
    assert sorted(versions(table, "f")) == [0, 1]

    assert work(keeper.once(table), "f_idx") == (0, 0)

    assert versions(table, "f") == [0]
    assert zones(table, "f")[-1]["max"] == "nan"
    assert list(wrong_filters(table, NAN_FILTERS, "@f_idx")) == []


@pytest.mark.every_judge
def test_new_map_has_the_version_of_the_tables_writer(keeper, db):
    table = db.create(strings(0, 10), {"c": "upper(s)"})
    keeper.once(table)  # so that the newest commits are ours
    keeper.configure("defaults: {zone_maps: [c]}")

    keeper.once(table)

    assert versions(table, "c") == [1 if THIS_JUDGE == MAIN_JUDGE else 0]
    check_filters(table, "c")


@pytest.mark.parametrize("judge", ["lancedb38", "lancedb40"])
def test_new_map_serves_the_oldest_of_several_writers(keeper, db, judge):
    keeper.configure("defaults: {zone_maps: [s]}")
    table = db.create(strings(0, 10), {})
    run_under(judge, OLD_WRITER, db)
    table.append(strings(10, 20))

    keeper.once(table)

    assert run_under(judge, OLD_READER, db).strip() == "True [15]"


def test_map_that_lancedb_38_drops_comes_back_in_version_0(keeper, db):
    keeper.configure("defaults: {zone_maps: [s]}")
    table = db.create(strings(0, 20), {})
    keeper.once(table)
    assert run_under("lancedb40", OLD_READER, db).strip() == "False [15]"
    run_under("lancedb38", OLD_WRITER, db)
    assert versions(table, "s") == []

    keeper.once(table)

    assert versions(table, "s") == [0]


def test_fills_go_on_when_optimize_raises_the_version(keeper, any_db):
    table = any_db.create(strings(0, 10), {"c": "upper(s)"})
    add_old_zone_map(table, "c")
    keeper.once(table)
    assert versions(table, "c") == [0]
    table.append(strings(10, 20))
    table.compact()
    table.append(strings(20, 30))

    assert keeper.once(table).table().indexes["c_idx"].rows_unindexed == 0

    assert versions(table, "c") == [1]
    assert table.values("c") == [s and s.upper() for s in table.values("s")]
    for each in (table, *optimized_copies(table)):
        check_filters(each, "c")


def refreshed_under(add, db):
    """LanceDB 0.40 takes fragment 1 out of the map's coverage, and leaves its null rows."""
    table = db.create(strings(0, 10), {"c": "upper(s)"})
    table.refresh("c")
    table.append(strings(10, 20))
    add(table, "c")
    table.refresh("c")
    assert set(segments(table, "c")[0].fragment_ids) == {0}
    return table


def test_stale_nulls_that_lance_15_carries_over_are_repaired(keeper, db):
    table = refreshed_under(add_old_zone_map, db)
    extend = "import sys, lance; lance.dataset(sys.argv[1]).optimize.optimize_indices()"
    run_under("lancedb40", extend, table)
    assert list(wrong_filters(table, ["c IS NULL"])) != []
    table.append(strings(20, 30))
    table.dataset().optimize.optimize_indices()

    keeper.once(table)

    assert versions(table, "c") == [1]
    check_filters(table, "c")


@pytest.mark.parametrize("add", [add_old_zone_map, add_zone_map])
def test_lance_15_drops_the_stale_nulls_of_a_map_that_it_extends(db, add):
    """A fill relies on this where it cannot rewrite a map, since its version is unknown."""
    for each in optimized_copies(refreshed_under(add, db)):
        check_filters(each, "c")


def half_filled(keeper, db):
    """Fragment 0 is filled, and fragment 1 is not."""
    table = db.create(strings(0, 10), {"c": "upper(s)"})
    keeper.once(table)
    table.append(strings(10, 20))
    return table


def check_filled(table: Table):
    assert table.values("c") == [s and s.upper() for s in table.values("s")]
    check_filters(table, "c", covered=False)


def test_unknown_index_version_blocks_that_index_alone(keeper, db):
    table = half_filled(keeper, db)
    add_zone_map(table, "c")
    (segment,) = segments(table, "c")
    rewrite_entry(table, "c", index_version=2)

    report = keeper.once(table, expect=LEFT_OVER).table()

    index = report.indexes["c_idx"]
    assert (index.state, index.rows_indexed, index.rows_unindexed) == ("blocked", 10, 10)
    assert "index version 2" in index.reason
    assert report.columns["c"].state == "current"
    check_filled(table)
    assert seed_of(table, 1, "c") is None
    assert [path.name for path in (table.path / "_indices").iterdir()] == [segment.uuid]


def test_unknown_index_kind_loses_the_filled_fragment(keeper, db):
    table = half_filled(keeper, db)
    table.index("c")
    rewrite_entry(table, "c", index_details=("/lance.table.NovelIndexDetails", b""))

    index = keeper.once(table).table().indexes["c_idx"]

    assert (index.kind, index.rows_indexed, index.rows_unindexed) == ("novel", 10, 10)
    check_filled(table)


@pytest.mark.every_judge
def test_map_that_we_cannot_rewrite_is_left_for_optimize_to_rebuild(keeper, db):
    table = half_filled(keeper, db)
    add_zone_map(table, "c", rows_per_zone=2**32, use_seeds=False)

    index = keeper.once(table, expect=LEFT_OVER).table().indexes["c_idx"]

    assert (index.state, index.rows_indexed) == ("blocked", 0)
    check_filled(table)
    table.dataset().optimize.optimize_indices()
    check_filters(table, "c")


@pytest.mark.every_judge
@pytest.mark.parametrize("zone_maps", ["on", "off"])
def test_shallow_clone_gets_a_map_of_its_own(keeper, db, zone_maps):
    source = half_filled(keeper, db)
    add_zone_map(source, "c")
    clone = Table(db.path / "clone.lance", 20)
    source.dataset().shallow_clone(clone.path, source.version)
    clone.append(strings(20, 30))
    keeper.configure(f"defaults: {{zone_maps: {zone_maps}}}")

    with source.untouched():
        assert "20 rows checked" in keeper.call("verify", clone, expect=LEFT_OVER).stdout
        index = keeper.once(clone).table("clone").indexes["c_idx"]

    assert (index.rows_indexed, index.fragments_scanned) == (30 if zone_maps == "on" else 10, 0)
    check_filled(clone)
    for optimized in optimized_copies(clone):
        check_filters(optimized, "c")
