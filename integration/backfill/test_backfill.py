"""`backfill` adds columns from outside data."""

import random
from datetime import date

import lance
import pyarrow as pa
import pytest

import lancekeeper
from harness.backfill import FORMATS, backfill, refusal, write_source
from harness.tables import Database, Layout


@pytest.fixture
def table(db):
    return three_fragments(db)


def three_fragments(db):
    """Has the ids 0 to 8 without 4."""
    table = db.create({"x": [0, 10, 20]}, {})
    table.append({"x": [30, 40, 50]})
    table.append({"x": [60, 70, 80]})
    table.delete("id = 4")
    return table


def test_columns_appear_in_one_commit_beside_the_old_files(keeper, any_db):
    table = three_fragments(any_db)
    before, files = table.version, table.data_files()
    source = {
        "id": [5, 99, 0, 4, 2],
        "s": ["five", "?", "", "gone", None],
        "l": [[5], [], [], [], None],
    }
    report = backfill(keeper, table, write_source(keeper, source), "--on", "id")

    assert table.values("s") == ["", None, None, None, "five", None, None, None]
    assert table.values("l") == [[], None, None, None, [5], None, None, None]
    assert table.operation_names_after(before) == ["Merge"]
    assert {id: now[:1] for id, now in table.data_files().items()} == files
    assert (report["rows_matched"], report["source_rows_unmatched"]) == (3, 2)
    assert report["fragments_written"] == 2

    table.append({"x": [90], "s": ["new"], "l": [[9]]})
    table.compact()
    assert table.values("s") == ["", None, None, None, "five", None, None, None, "new"]


def test_format_2_0(keeper, tmp_path):
    table = three_fragments(Database(tmp_path / "old", Layout("2.0", False, False)))
    backfill(keeper, table, write_source(keeper, {"id": [8, 1], "s": ["b", "a"]}), "--on", "id")
    backfill(keeper, table, write_source(keeper, {"id": [2], "s": ["c"]}), "--on", "id", "--update")
    assert table.values("s") == [None, "a", "c", None, None, None, None, "b"]


def test_a_struct_in_format_2_0_needs_every_row_but_the_deleted(keeper, tmp_path):
    table = three_fragments(Database(tmp_path / "old", Layout("2.0", False, False)))
    points = [{"at": {"n": n}, "tags": ["a"]} for n in table.values("id")]
    one_fragment = write_source(keeper, {"id": [0, 1, 2], "p": points[:3]})
    assert "format 2.0 may not be null" in refusal(keeper, table, one_fragment, "--on", "id")

    source = write_source(keeper, {"id": table.values("id"), "p": points})
    backfill(keeper, table, source, "--on", "id")
    table.declare({"copy": "p"})
    keeper.once(table)
    table.compact()
    assert table.values("p") == table.values("copy") == points


@pytest.mark.parametrize("kind", FORMATS)
def test_json_is_stored_as_lance_stores_it(keeper, db, kind):
    documents = pa.array(['{"b": [1, -2.5, null], "a": "é"}', None, "7"], pa.json_())
    table = db.create({"theirs": documents}, {})
    is_text = kind in ("csv", "jsonl")
    source = {"id": [0, 1, 2], "j": documents.storage if is_text else documents}
    flags = ["--type", "j=json"] if is_text else []
    backfill(keeper, table, write_source(keeper, source, kind), "--on", "id", *flags)
    assert table.read()["j"].equals(table.read()["theirs"])

    source = write_source(keeper, {"id": [1], "theirs": ['{"a": "new"}']}, kind)
    backfill(keeper, table, source, "--on", "id", "--update")
    assert table.open().count_rows("json_get_string(theirs, 'a') = 'new'") == 1


# A Lance table cannot have a column named _rowaddr.
@pytest.mark.parametrize(
    ("kind", "key"),
    [(kind, "id") for kind in FORMATS]
    + [(kind, "_rowaddr") for kind in FORMATS if kind != "lance"],
)
def test_every_format_by_key_and_by_address(keeper, table, kind, key):
    rows = table.dataset().to_table(with_row_address=True)
    rows = rows.take(random.Random(1).sample(range(len(rows)), len(rows)))
    ids = rows["id"].to_pylist()
    source = {key: rows[key], "score": [n + 0.5 for n in ids], "tag": [f"t{n}" for n in ids]}
    if key == "_rowaddr":
        source["_fragid"] = [address >> 32 for address in rows[key].to_pylist()]
        source["__index_level_0__"] = ids  # as pandas adds
    flags = ["--on", "id"] if key == "id" else []
    backfill(keeper, table, write_source(keeper, source, kind), *flags)

    assert table.read().column_names == ["id", "x", "score", "tag"]
    assert table.values("score") == [n + 0.5 for n in sorted(ids)]
    assert table.values("tag") == [f"t{n}" for n in sorted(ids)]


def test_rows_that_share_a_key_all_match_and_null_matches_nothing(keeper, db):
    table = db.create({"k": ["a", None, "b", "a", ""]}, {})
    source = write_source(keeper, {"k": ["a", None, None, ""], "n": [1, 2, 3, 4]})
    report = backfill(keeper, table, source, "--on", "k")
    assert table.values("n") == [1, None, None, 1, 4]
    assert (report["rows_matched"], report["source_rows_unmatched"]) == (3, 2)


def test_columns_picks_a_subset_and_the_rest_is_not_read(keeper, table):
    source = keeper.home / "source.jsonl"
    source.write_text('{"id": 0, "a": 1, "x": "clash"}\n{"id": 1, "a": 2, "x": [true]}\n')
    backfill(keeper, table, source, "--on", "id", "--columns", "a")
    assert table.read().column_names == ["id", "x", "a"]
    assert table.values("a")[:3] == [1, 2, None]


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_column_of_only_nulls_waits_for_its_type(keeper, table, kind):
    source = write_source(keeper, {"id": [0], "note": [None], "n": [1]}, kind)
    said = keeper.call("backfill", table, "--from", source, "--on", "id").stdout
    assert "left out note" in said
    assert table.read().column_names == ["id", "x", "n"]

    backfill(keeper, table, source, "--on", "id", "--columns", "note", "--type", "note=string")
    table.append({"x": [90], "n": [2], "note": ["hello"]})
    assert table.values("note") == [*[None] * 8, "hello"]


def test_a_vector_of_nans_is_no_search_result(keeper, table):
    source = write_source(keeper, {"id": [0, 1], "v": [[None, float("nan")], [3.0, 4.0]]})
    backfill(keeper, table, source, "--on", "id", "--type", "v=vector(2)")
    assert [row["id"] for row in table.open().search([0.5, 0.5]).to_list()] == [1]


def test_a_column_that_may_not_be_null(keeper, table):
    ids, flags = table.values("id"), ("--on", "id", "--not-null", "n")
    partial = write_source(keeper, {"id": ids[1:], "n": ids[1:]})
    assert "1 of the rows of fragment 0" in refusal(keeper, table, partial, *flags)
    with_null = write_source(keeper, {"id": ids, "n": [None, *ids[1:]]})
    assert 'row 1, column "n": the value is missing' in refusal(keeper, table, with_null, *flags)

    backfill(keeper, table, write_source(keeper, {"id": ids, "n": ids}), *flags)
    assert not table.open().schema.field("n").nullable
    table.compact()
    assert table.values("n") == ids


@pytest.mark.parametrize("file_format", ["2.0", "2.1", "2.2"])
def test_deleted_rows_leave_no_null_in_columns_that_may_have_none(keeper, db, file_format):
    table = db.create_with_pylance({"x": [0, 1, 2]}, data_storage_version=file_format)
    table.delete("id = 1")
    columns = {
        "text": ["a", "b"],
        "list": [[1], []],
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "struct": [{"a": 1, "m": {"b": True}}, {"a": 2, "m": {"b": False}}],
    } | ({"blob": [b"a", b"b"]} if file_format == "2.2" else {})
    flags = ["--on", "id", "--not-null", ",".join(columns)]
    flags += ["--type", "blob=blob"] * ("blob" in columns)

    backfill(keeper, table, write_source(keeper, {"id": [0, 2]} | columns), *flags)
    table.compact()

    assert table.fragment_ids() != [0]
    stored = table.dataset().scanner(list(columns), blob_handling="all_binary").to_table()
    assert stored.to_pydict() == pa.table(columns).to_pydict()


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        ({"id": [1], "x": [1]}, ["--on", "id"], "--update"),
        ({"id": [1], "n": [1]}, ["--on", "id", "--update"], 'no column "n" to update'),
        ({"id": [1, 2, 1], "n": [1, 2, 3]}, ["--on", "id"], "duplicate key id = 1"),
        ({"id": [99, 99], "n": [1, 2]}, ["--on", "id"], "duplicate key id = 99"),
        ({"id": [1], "n": [1]}, [], "--on"),
        ({"id": [1], "n": [1]}, ["--on", "key"], 'no column "key"'),
        ({"id": [1], "n": [1]}, ["--on", "id", "--columns", "m"], 'no column "m"'),
        ({"id": [1]}, ["--on", "id"], "no column besides"),
        ({"id": [1.5], "n": [1]}, ["--on", "id"], "1.5"),
        ({"id": [1], "a.b": [1]}, ["--on", "id"], "dot"),
        ({"id": [1], "a`b": [1]}, ["--on", "id"], "backtick"),
        ({"id": [1], "_distance": [1]}, ["--on", "id"], "reserved"),
        ({"id": [99], "n": [1], " n": [1]}, ["--on", "id"], 'both be "n"'),
        ({"id": [1], "n": [300]}, ["--on", "id", "--type", "n=int8"], "300"),
        ({"id": [1], "n": [1]}, ["--on", "id", "--type", "n=whole"], "whole"),
        ({"id": [1], "n": [None]}, ["--on", "id"], "--type"),
        ({"id": [1], "m": [1], "n": [None]}, ["--on", "id", "--columns", "m,n"], "--type"),
        ({"id": [1], "m": [1], "n": [[]]}, ["--on", "id"], "--type"),
        ({"id": [1], "n": [{"a": 1, "b": None}]}, ["--on", "id"], "--type"),
        ({"_rowaddr": [1], "n": [1]}, ["--at-version", "99"], "no version 99"),
    ],
)
def test_what_does_not_fit_is_refused(keeper, table, source, flags, message):
    assert message in refusal(keeper, table, write_source(keeper, source), *flags)


def test_addresses_belong_to_a_version(keeper, table):
    exported = ("--at-version", str(table.version))
    source = write_source(keeper, {"_rowaddr": [1 << 32, 2], "n": [3, 2]})
    compacted, overwritten = table.copy(), table.copy()

    table.append({"x": [90]})
    backfill(keeper, table, source, *exported)
    assert table.values("n") == [None, None, 2, 3, *[None] * 5]

    compacted.dataset().optimize.compact_files()
    assert "compacted" in refusal(keeper, compacted, source, *exported)
    assert "compacted" in refusal(keeper, compacted, source)

    overwritten.open().add(pa.table({"id": [7, 8, 9], "x": [7, 8, 9]}), mode="overwrite")
    assert "nothing was changed" in refusal(keeper, overwritten, source, *exported)


def test_a_spreadsheet_gives_the_clean_result(keeper, db):
    table = db.create({"code": ["007", "7", "070"]}, {})
    source = keeper.home / "export.csv"
    text = 'Agents, May\r\n\r\n Code ;note;zip\r\n007;"two\nlines";01234\r\n;;\r\n070;plain;99\r\n'
    source.write_bytes(text.encode("utf-8-sig"))
    backfill(keeper, table, source, "--on", "code", "--type", "zip=string")
    assert table.values("note") == ["two\nlines", None, "plain"]
    assert table.values("zip") == ["01234", None, "99"]


def test_a_file_that_needs_its_encoding_and_date_order_stated(keeper, table):
    source = keeper.home / "export.csv"
    source.write_bytes("id;café;day\r\n0;5 €;01.02.2026\r\n".encode("cp1252"))
    flags = ["--on", "id"]
    assert "--encoding" in refusal(keeper, table, source, *flags)
    assert "is unknown" in refusal(keeper, table, source, *flags, "--encoding", "ansi")
    assert "not in the encoding" in refusal(keeper, table, source, *flags, "--encoding", "utf-8")
    flags += ["--encoding", "cp1252", "--type", "café=string"]
    assert "--date-order" in refusal(keeper, table, source, *flags)

    backfill(keeper, table, source, *flags, "--date-order", "dmy")
    assert (table.values("café")[0], table.values("day")[0]) == ("5 €", date(2026, 2, 1))


def test_a_dry_run_reports_and_changes_nothing(keeper, table):
    source = write_source(keeper, {"id": [1, 99], "n": [1, 2]}, "csv")
    with table.untouched():
        said = keeper.call("backfill", table, "--from", source, "--on", "id", "--dry-run").stdout
    assert "would add n (int64)" in said
    assert "1 row matched" in said
    assert "line 3" in said


def test_an_append_that_was_prepared_before_still_lands(keeper, table):
    fragments = lance.fragment.write_fragments(pa.table({"id": [9], "x": [90]}), table.path)
    before = table.version
    backfill(keeper, table, write_source(keeper, {"id": [0], "n": [1]}), "--on", "id")
    lance.LanceDataset.commit(table.path, lance.LanceOperation.Append(fragments), before)
    assert table.values("n") == [1, *[None] * 8]


def test_progress_bar_on_a_terminal(keeper, table):
    source = write_source(keeper, {"id": [1], "n": [1]})
    stdout, shown = keeper.call_on_terminal("backfill", table, "--from", source, "--on", "id")
    assert "8 of 8 rows" in shown
    assert "added n" in stdout
    assert "\x1b" not in stdout


def test_a_source_beyond_the_memory_budget(keeper, db):
    rows = 200_000
    table = db.create_with_pylance({"x": range(rows)}, max_rows_per_file=70_000)
    ids = random.Random(2).sample(range(rows), rows - 1000)
    source = write_source(keeper, {"id": ids, "s": [f"{n:0200}" for n in ids]})
    config, spills = keeper.configure("memory: 32MiB"), keeper.home / "spills"
    spills.mkdir()
    backfill(keeper, table, source, "--on", "id", "--config", config, "--temp-dir", spills)

    given = set(ids)
    assert table.values("s") == [f"{n:0200}" if n in given else None for n in range(rows)]
    assert not list(spills.iterdir())


def test_python_has_the_same_options_and_warns_of_nulls(keeper, table, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(keeper.state_dir))
    source = keeper.home / "export.csv"
    source.write_bytes("id,café\n0,01/02/2026\n".encode("cp1252"))
    with pytest.raises(lancekeeper.UsageError, match="date_order="):
        lancekeeper.backfill(table.path, source, on="id", encoding="cp1252")
    lancekeeper.backfill(table.path, source, on="id", encoding="cp1252", date_order="mdy")
    assert table.values("café")[0] == date(2026, 1, 2)

    with pytest.warns(UserWarning, match="note"):
        lancekeeper.backfill(table.path, pa.table({"id": [0], "n": [1], "note": [None]}), on="id")
