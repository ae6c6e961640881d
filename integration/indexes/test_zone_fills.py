"""No fill makes a zone map wrong, and one that Lance's own refresh has made wrong is repaired."""

import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER
from harness.tables import Table
from harness.zonemaps import (
    add_zone_map,
    as_of,
    check_filters,
    optimized_copies,
    sample_table,
    seed_of,
    segments,
    strings,
    wrong_filters,
    zones,
)

UPPER = {"c": "upper(s)"}


def check_even_after_optimize(table: Table, column="c"):
    check_filters(table, column, covered=False)
    for optimized in optimized_copies(table):
        check_filters(optimized, column)


def check_every_commit(keeper, table: Table):
    """Runs a pass, and checks what a kill after each of its commits would leave."""
    start = table.version
    keeper.once(table)
    assert table.version > start
    for version in range(start + 1, table.version + 1):
        killed = as_of(table, version)
        check_even_after_optimize(killed)
        keeper.once(killed)
        assert killed.values("c") == table.values("c")
        check_filters(killed, "c", covered=False)


def with_unfilled_fragment(keeper, db, computed=UPPER):
    """Fragment 0 is filled and indexed; the others are appended and unfilled."""
    table = db.create(strings(0, 10), computed)
    keeper.once(table)
    for column in computed:
        add_zone_map(table, column)
    table.append(strings(10, 15))
    table.append(strings(15, 20))
    return table


def compact_the_unfilled(table: Table):
    """Stores their nulls, with a seed of nulls, in the new fragment's first file."""
    table.dataset().optimize.compact_files(target_rows_per_fragment=10)
    filled, compacted = table.fragment_ids()
    assert filled == 0
    assert seed_of(table, compacted, "c")[1] == list(range(10))


def index_with_lancedb(table: Table):
    """LanceDB compacts first, but not fragments that different indexes cover."""
    fragments = table.fragment_ids()
    table.compact()
    assert table.fragment_ids() == fragments


@pytest.mark.parametrize("zone_maps", ["on", "off"])
@pytest.mark.parametrize("nulls_are_indexed", [False, True])
@pytest.mark.every_judge
def test_fill_of_a_compacted_fragment(keeper, db, zone_maps, nulls_are_indexed):
    table = with_unfilled_fragment(keeper, db)
    compact_the_unfilled(table)
    if nulls_are_indexed:
        table.dataset().optimize.optimize_indices()
    keeper.configure(f"defaults: {{zone_maps: {zone_maps}}}")

    check_every_commit(keeper, table)

    (segment,) = segments(table, "c")
    assert set(segment.fragment_ids) == ({0} if zone_maps == "off" else set(table.fragment_ids()))
    assert table.refresh("c") == 0


def test_fill_of_all_that_the_index_covers(keeper, any_db):
    table = any_db.create(strings(0, 10), UPPER)
    add_zone_map(table, "c")

    check_every_commit(keeper, table)

    check_filters(table, "c")


def test_recomputed_values_and_nulls(keeper, db):
    keeper.configure("defaults: {on_input_change: recompute}")
    table = with_unfilled_fragment(keeper, db)
    keeper.once(table)
    table.upsert_in_place({"id": [3, 4, 11], "s": ["was null", None, "zebra"]})

    check_every_commit(keeper, table)

    assert [table.values("c")[row] for row in (3, 4, 11)] == ["WAS NULL", None, "ZEBRA"]
    check_filters(table, "c")


@pytest.mark.every_judge
def test_stale_seed_stays_hidden_when_another_column_is_dropped(keeper, db):
    table = with_unfilled_fragment(keeper, db, UPPER | {"d": "lower(s)"})
    compact_the_unfilled(table)
    keeper.configure("defaults: {zone_maps: off}")
    keeper.once(table, "--column", "d")
    keeper.once(table, "--column", "c")

    table.open().drop_columns(["d"])

    check_even_after_optimize(table)


@pytest.mark.every_judge
def test_pylance_takes_our_seed(keeper, db):
    table = with_unfilled_fragment(keeper, db)
    keeper.configure("defaults: {zone_maps: off}")
    keeper.once(table)
    table.delete("id = 10")

    table.dataset().optimize.optimize_indices()

    # A scan would start the zone at the first live row, and leave the deleted value out.
    first = next(zone for zone in zones(table, "c") if zone["fragment_id"] == "1")
    assert (first["zone_start"], first["min"]) == ("0", "'K0010'")
    check_filters(table, "c")


def test_fill_is_harvested_from_its_own_seed(keeper, db):
    table = with_unfilled_fragment(keeper, db)

    index = keeper.once(table).table().indexes["c_idx"]

    assert (index.fragments_harvested, index.fragments_scanned, index.rows_unindexed) == (2, 0, 0)


# Lance 15 no longer makes these mistakes.
def check_repair(keeper, table: Table, where):
    assert list(wrong_filters(table, [where])) != []
    assert "zone map c_idx" in keeper.call("verify", table, expect=LEFT_OVER).stdout

    keeper.once(table)

    assert list(wrong_filters(table, [where])) == []
    check_even_after_optimize(table)


@pytest.mark.lancedb40
def test_index_made_from_a_stale_seed_is_repaired(keeper, db):
    table = with_unfilled_fragment(keeper, db)
    compact_the_unfilled(table)
    table.refresh("c")
    index_with_lancedb(table)

    check_repair(keeper, table, "c = 'K0015'")


@pytest.mark.lancedb40
def test_repair_finds_a_stale_seed_that_is_no_longer_first(keeper, db):
    table = with_unfilled_fragment(keeper, db, UPPER | {"d": "lower(s)"})
    compact_the_unfilled(table)
    table.refresh("c")
    index_with_lancedb(table)

    check_repair(keeper, table, "c = 'K0015'")


@pytest.mark.lancedb40
def test_index_with_stale_nulls_is_repaired(keeper, db):
    table = with_unfilled_fragment(keeper, db)
    table.dataset().optimize.optimize_indices()
    table.refresh("c")
    table.dataset().optimize.optimize_indices()

    check_repair(keeper, table, "c IS NOT NULL")


def tick(keeper):
    with keeper.run("--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("passes_total") > 0)


@pytest.mark.lancedb40
def test_repair_does_not_wait_for_a_scheduled_fill(keeper, db):
    table = with_unfilled_fragment(keeper, db)
    keeper.configure(
        f"tables: [{{path: {table.path}, columns: {{c: {{schedule: '0 2 29 2 *'}}}}}}]"
    )
    tick(keeper)  # a column that has never had a turn gets one at once
    table.append(strings(20, 25))
    table.dataset().optimize.optimize_indices()
    table.refresh("c")
    table.dataset().optimize.optimize_indices()
    table.append(strings(25, 30))
    assert list(wrong_filters(table, ["c IS NULL"])) != []

    tick(keeper)

    assert table.values("c")[25:] == [None] * 5
    check_filters(table, "c")


@pytest.mark.lancedb40
@pytest.mark.parametrize("already_wrong", [False, True])
def test_sample_with_a_stale_seed_is_repaired_for_good(keeper, db, already_wrong):
    table = sample_table(db, "computed-stale-seed-lance11")
    if already_wrong:
        table.compact()
        assert list(wrong_filters(table, ["c = 'K0015'"])) != []

    keeper.once(table)

    for each in (table, *optimized_copies(table)):
        assert list(wrong_filters(each, ["c = 'K0015'", "c IS NULL"], "@c_idx")) == []
    assert table.dataset().to_table(filter="c IS NULL")["id"].to_pylist() == [3, 13, 23]
    keeper.forget()
    assert keeper.once(table).table().commits == 0


def test_segments_with_and_without_null_rows_are_merged(keeper, db):
    table = sample_table(db, "strings-lance10")
    table.open().add(pa.table({"id": [30, 31], "s": ["k0030", None]}))
    dataset = table.dataset()
    added = dataset.create_index_uncommitted(
        "s", "ZONEMAP", name="s_idx", replace=True, fragment_ids=[3]
    )
    dataset.commit_existing_index_segments("s_idx", "s", [added])
    assert len(segments(table, "s")) == 2

    keeper.once(table)

    assert len(segments(table, "s")) == 1
    check_even_after_optimize(table, "s")
