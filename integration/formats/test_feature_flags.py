"""Tables with the features of the newest Lance are served, or refused by name."""

import itertools
import json

import lance
import pyarrow as pa
import pytest

from harness import tamper
from harness.binary import LEFT_OVER
from harness.tables import numbered

ROW_ADDRESS_INDEX = 1 << 18
KNOWN_FLAGS = {
    6: "overlays",
    9: "fragment reuse",
    10: "fragment reuse",
    11: "row lineage",
    12: "fragment tree",
    13: "covering fields",
    14: "managed blobs",
    15: "field ids",
    17: "clustering",
}


def assert_indexed_answers_equal_scans(table, *filters):
    """Checks the table as it is, and a copy in which the indexes cover our fills again."""
    extended = table.copy()
    extended.dataset().optimize.optimize_indices()
    for dataset, where in itertools.product([table.dataset(), extended.dataset()], filters):
        assert "ScalarIndexQuery" in extended.dataset().scanner(filter=where).explain_plan(), where
        indexed, scanned = (
            sorted(dataset.to_table(["id"], where, use_scalar_index=use)["id"].to_pylist())
            for use in (True, False)
        )
        assert indexed == scanned != [], where


@pytest.mark.parametrize("kind", ["BTREE", "BITMAP", "BLOOMFILTER"])
def test_stable_row_ids_with_scalar_indexes(keeper, db, kind):
    table = db.create_with_pylance({"x": range(6), "y": range(6)}, enable_stable_row_ids=True)
    table.declare({"c": "x * 2"})
    table.dataset().create_scalar_index("x", kind)
    table.dataset().create_scalar_index("c", kind)
    row_ids = table.system_values("_rowid")

    for write in [
        lambda: None,
        lambda: table.append({"x": [2, 7], "y": [0, 0]}),
        lambda: table.update("id = 1", {"x": 2}),
        table.compact,
        lambda: table.upsert_in_place({"id": [0], "x": [2]}),
        table.compact,
    ]:
        write()
        keeper.once(table)
        assert table.values("c") == [x * 2 for x in table.values("x")]
        assert_indexed_answers_equal_scans(table, "c = 4", "x = 2", "c IN (6, 10)")
        assert tamper.manifest_integer(table, tamper.WRITER_FLAGS_FIELD) & ROW_ADDRESS_INDEX
    assert table.system_values("_rowid")[:6] == row_ids


@pytest.mark.parametrize("versions", [*itertools.permutations(["2.0", "2.1", "2.2"])], ids="-".join)
def test_mixed_file_versions(keeper, db, versions):
    def rows(first):
        xs = [first, first + 1, None]
        return {"x": xs, "m": [{"s": str(x), "l": [x, 1]} for x in xs]}

    table = db.create_with_pylance(rows(0), data_storage_version=versions[0])
    table.declare({"c": "x * 2", "s": "upper(m.s)", "copy": "m", "list": "m.l"})

    def check():
        keeper.once(table)
        table.dataset().validate()
        assert table.values("c") == [None if x is None else x * 2 for x in table.values("x")]
        assert table.values("copy") == table.values("m")
        assert table.values("s") == [m["s"].upper() for m in table.values("m")]
        assert table.values("list") == [m["l"] for m in table.values("m")]
        keeper.call("verify", table)

    for i, version in enumerate(versions[1:], 1):
        more = numbered(rows(10 * i), 3 * i)
        lance.write_dataset(more, table.path, mode="append", data_storage_version=version)
    check()
    table.index("c")
    table.dataset().optimize.compact_files(data_storage_version=versions[1])
    table.upsert_in_place({"id": [0], "x": [11]})
    check()
    assert_indexed_answers_equal_scans(table, "c = 22", "c IS NULL")


@pytest.mark.parametrize("first", ["2.0", "2.1"])
def test_blobs_of_both_versions_in_one_column(keeper, db, first):
    field = pa.field("b", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    old = pa.table({"b": [b"old", None]}, pa.schema([field]))
    table = db.create_with_pylance(old, data_storage_version=first)
    table.declare({"hex": "encode(b, 'hex')"})
    new = numbered(pa.table({"b": [b"new"]}, old.schema), 2)
    lance.write_dataset(new, table.path, mode="append", data_storage_version="2.2")

    keeper.once(table)

    assert table.dataset().to_table(["hex"])["hex"].to_pylist() == ["6f6c64", None, "6e6577"]


@pytest.mark.parametrize("bit", KNOWN_FLAGS)
def test_a_known_flag_is_refused_by_its_name(keeper, db, bit):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    tamper.set_manifest_integer(table, tamper.WRITER_FLAGS_FIELD, 1 << bit)
    with table.untouched():
        reason = keeper.once(table, expect=LEFT_OVER).table().reason
        keeper.call("declare", table, "d", "x", expect=LEFT_OVER)
    assert KNOWN_FLAGS[bit] in reason
    assert "unknown" not in reason


def test_a_flag_for_writers_stops_no_reading(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.once(table)
    behind = table.copy()
    behind.append({"x": [3]})
    for each in (table, behind):
        tamper.set_manifest_integer(each, tamper.WRITER_FLAGS_FIELD, 1 << 17)

    def report(command, of, **expect):
        (found,) = json.loads(keeper.call(command, "--json", of, **expect).stdout)["tables"]
        return found, found["columns"][0]

    assert report("status", table)[1]["state"] == "current"
    assert report("verify", table)[1]["rows_checked"] == 2
    stuck, column = report("status", behind, expect=LEFT_OVER)
    assert (stuck["state"], column["rows_pending"]) == ("blocked", 1)
    assert "clustering" in stuck["reason"]
