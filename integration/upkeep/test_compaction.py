"""What `once` makes of a table, as LanceDB sees it afterwards."""

import sys
from contextlib import closing

import lance
import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER
from harness.bucket import Bucket
from harness.judges import interpreter, run_under
from harness.report import parse_report
from harness.signatures import check_signed
from harness.tables import LAYOUTS, Database, Table, numbered
from harness.upkeep import (
    check_searches,
    documents,
    index_everything,
    segments,
    strays,
    unindexed,
)
from harness.zonemaps import add_zone_map, check_filters

OLD_SEARCH = """
import sys, lancedb
found = lancedb.connect(sys.argv[1]).open_table("t").search("word3", query_type="fts")
print(sorted(found.limit(10_000).to_arrow()["id"].to_pylist()))
"""


def append(table, times, rows=10):
    for _ in range(times):
        table.append(documents(rows, seed=table.version))


def actions(steps):
    return [step.action for step in steps]


@pytest.mark.parametrize("layout", LAYOUTS[2:], ids=str)
def test_every_kind_of_write_leaves_searches_right(keeper, upkeep, tmp_path, layout):
    db = Database(tmp_path / "db", layout)
    table = db.create(documents(3000, seed=0), {})
    index_everything(table.dataset())
    large = segments(table.dataset())
    upkeep.configure(table)

    def tidy():
        stable = ["_rowid", "_row_created_at_version", "_row_last_updated_at_version"]
        columns = table.read().column_names + (stable if layout.stable_row_ids else [])
        before = table.dataset().to_table(columns=columns).sort_by("id")
        report = keeper.once().table()
        assert (report.state, report.upkeep.due) == ("current", [])
        assert table.dataset().to_table(columns=columns).sort_by("id") == before
        assert not unindexed(table.dataset())
        table.dataset().validate()
        check_searches(table.open())
        wanted = [row["id"] for row in before.to_pylist() if "word3" in row["text"].split()]
        assert run_under("lancedb40", OLD_SEARCH, db).strip() == str(wanted)

    append(table, 12)
    tidy()
    assert len(table.fragment_ids()) == 2
    assert all(ids[0] == large[name][0] for name, ids in segments(table.dataset()).items())

    append(table, 3)
    table.delete("id % 7 = 0")
    table.update("id % 50 = 1", {"text": "word3", "shelf": 1})
    tidy()

    # Lance answers from stale entries if such a fragment merely gets another segment.
    table.upsert_in_place({"id": [2, 3, 4, 5], "text": ["other"] * 4, "shelf": [1] * 4})
    table.open().merge_insert("id").when_matched_update_all().execute(
        table.read().filter(pa.compute.field("text") == "word3 common").select(["id"])
        .append_column("text", [["changed"] * table.values("text").count("word3 common")])
    )  # fmt: skip
    tidy()

    table.delete("id < 2500")
    tidy()
    assert keeper.once().table().upkeep.rows_deleted < 100
    assert not strays(table)
    with table.untouched():
        keeper.forget()
        assert keeper.once().table().commits == 0


OLD_INDEXES = """
import sys, lance, pyarrow as pa
def rows(ids): return pa.table({name: ids for name in ("id", "two", "one", "new")})
table = lance.write_dataset(rows(range(2000)), sys.argv[1], enable_stable_row_ids=True)
table.create_scalar_index("id", "BTREE")
table.create_scalar_index("two", "BITMAP")
table.insert(rows(range(2000, 2010)))
table.optimize.optimize_indices(num_indices_to_merge=0)
table.create_scalar_index("one", "BTREE")
table.insert(rows([2010]))
table.insert(rows([2011]))
"""


def test_an_older_index_of_stable_row_ids_is_never_mixed_with_a_newer(keeper, upkeep, db):
    """pylance 15 writes addresses in place of the ids, which takes a feature flag."""
    path = db.path / "t.lance"
    run_under("lancedb40", OLD_INDEXES, path)
    upkeep.configure(str(path), indexes={"new": "btree"})
    indexes = keeper.once(expect=LEFT_OVER).table().indexes
    assert all("would stop the writes" in indexes[name].reason for name in ("id_idx", "new_idx"))
    run_under("lancedb40", "import sys, lance; lance.dataset(sys.argv[1]).delete('id = 0')", path)

    lance.dataset(path).create_scalar_index("new", "BTREE")
    assert keeper.once().table().state == "current"
    assert not unindexed(lance.dataset(path))
    for column in "id", "two", "one":
        found = lance.dataset(path).to_table(filter=f"{column} >= 1999")
        assert sorted(found["id"].to_pylist()) == list(range(1999, 2012))
    assert not strays(Table(path))


def test_a_vector_index_keeps_its_model_when_all_its_rows_move(keeper, upkeep, any_db):
    table = any_db.create(documents(80, seed=0), {})
    append(table, 4, rows=80)
    table.dataset().create_index("vector", "IVF_FLAT", num_partitions=3)
    upkeep.configure(table)
    assert actions(keeper.once().table().upkeep.done) == ["compact"]
    (segment,) = table.dataset().stats.index_stats("vector_idx")["indices"]
    assert [sum(part["size"] for part in segment["partitions"]), segment["num_partitions"]] == [
        400,
        3,
    ]


def test_stale_writers_get_past_our_commits(keeper, upkeep, db):
    table = db.create(documents(300, seed=0), {})
    index_everything(table.dataset())
    append(table, 5)
    appender, deleter, updater = table.open(), table.open(), table.open()
    upkeep.configure(table)
    version = table.version
    keeper.once()
    assert table.operation_names_after(version)[1:] == ["Rewrite", "CreateIndex"]

    appender.add(numbered(documents(1, seed=1), 350))
    deleter.delete("id = 310")
    updater.update(where="id = 320", values={"shelf": 77})
    assert table.values("id") == [i for i in range(351) if i != 310]
    assert table.values("shelf").count(77) == 1
    table.compact()
    check_searches(table.open())


def test_a_dry_run_and_status_say_what_is_due_and_start_nothing(keeper, upkeep, db):
    table = db.create(documents(10, seed=0), {})
    table.index("id")
    append(table, 40, rows=1)
    with table.untouched():
        text = keeper.call("status", table).stdout
        assert "41 fragments, 0 deleted rows, 1 index segment" in text
        assert "upkeep would help: 41 small fragments can be merged; set upkeep: on" in text
        assert keeper.once(table).table().state == "current"
        text = keeper.call("once", "--dry-run", "--upkeep", table).stdout
        assert "upkeep due: compact: 41 small fragments can be merged (about " in text
        config = upkeep.configure(table, {"compact": "off"})
        report = parse_report(keeper.call("status", "--json", "-c", config).stdout).table()
        assert (report.state, actions(report.upkeep.due)) == ("pending", ["extend"])
        assert report.indexes["id_idx"].kept
    assert not upkeep.calls()


def test_compaction_evaluates_nothing_again(keeper, upkeep, functions, db):
    table = db.create({"text": ["a", "bad"], "n": ["1", "x"]}, {"number": "cast(n as int)"})
    for text in "cdef":
        table.append({"text": [text, "bad", ""], "n": ["x", "2", "3"]})
    columns = {"loud": functions.column()}
    upkeep.configure(table, "off", columns=columns)
    keeper.once(expect=LEFT_OVER)
    table.delete("id in (0, 2)")
    add_zone_map(table, "id")
    before, _ = table.read(), functions.calls()

    upkeep.configure(table, columns=columns)
    report = keeper.once(expect=LEFT_OVER).table()
    assert len(table.fragment_ids()) == 1
    assert table.read() == before
    assert functions.calls() == []
    assert [column.rows_computed for column in report.columns.values()] == [0, 0]
    assert report.indexes["id_idx"].state == "current"
    check_filters(table, "id")
    keeper.forget()
    checked = keeper.once(expect=LEFT_OVER).table()
    assert checked.commits == 0
    assert report.columns["number"].failures == checked.columns["number"].failures
    assert [row.offset for row in report.columns["loud"].failures] == [0, 1, 4, 7, 10]


def test_the_merged_fragment_is_signed_and_seeded(keeper, upkeep, db):
    table = db.create({"text": ["a"]}, {"size": "length(text)"})
    add_zone_map(table, "text", use_seeds=True)
    for text in "bcde":
        table.append({"text": [text]})
    keeper.once(table)
    upkeep.configure(table)
    index = keeper.once().table().indexes["text_idx"]
    assert (index.fragments_harvested, index.fragments_scanned) == (1, 0)
    check_signed(db.path, "t", "size", {})


def test_blobs_are_copied_and_outlive_cleanup(keeper, upkeep, db):
    payloads = [b"", None, b"small", b"m" * 100_000, b"l" * 5_000_000]
    schema = pa.schema([("id", pa.int64()), lance.blob_field("blob")])
    path = db.path / "t.lance"
    for first in range(0, 20, 5):
        rows = pa.table(
            [pa.array(range(first, first + 5)), lance.blob_array(payloads)], schema=schema
        )
        lance.write_dataset(
            rows, path, mode="append" if first else "create", data_storage_version="2.2"
        )
    upkeep.configure(str(path), {"keep_versions": "0s"})
    assert keeper.once("--dry-run").table().upkeep.due[0].bytes > 20_000_000
    done = keeper.once().table().upkeep.done
    assert actions(done) == ["compact", "clean"]
    assert done[0].bytes > 20_000_000
    assert len(list(path.glob("data/*"))) == 2
    blobs = lance.dataset(path).take_blobs("blob", indices=range(20))
    assert [blob and blob.read() for blob in blobs] == payloads * 4


@pytest.mark.parametrize(
    ("python", "advice"),
    [
        ("/no/such/python", "name it in upkeep.interpreter"),
        (sys._base_executable, 'pip install "pylance>=15"'),
        ("lancedb40", "pylance 14"),
    ],
)
def test_without_pylance_fills_go_on(keeper, upkeep, db, python, advice):
    table = db.create({"x": [1]}, {"doubled": "x * 2"})
    for x in range(2, 6):
        table.append({"x": [x]})
    upkeep.configure(table, {"interpreter": python if "/" in python else interpreter(python)})
    report = keeper.once(expect=LEFT_OVER).table()
    assert report.upkeep.state == "blocked"
    assert advice in report.upkeep.reason
    assert table.values("doubled") == [2, 4, 6, 8, 10]
    assert not strays(table)


def test_upkeep_on_s3(keeper, upkeep):
    with closing(Bucket()) as bucket:
        keeper.environment |= bucket.environment
        url = f"{bucket.url}/db/t.lance"
        table = bucket.connect(f"{bucket.url}/db").create_table("t", numbered(documents(300, 0), 0))
        index_everything(bucket.dataset(url))
        for first in range(300, 350, 10):
            table.add(numbered(documents(10, first), first))
        table.delete("id = 305")
        upkeep.configure(url, {"keep_versions": "0s"})
        report = keeper.once().table()
        assert actions(report.upkeep.done) == ["compact", "clean"]
        table.checkout_latest()
        assert table.count_rows() == 349
        check_searches(table)
        assert not unindexed(bucket.dataset(url))
        names = bucket.names(url)
        assert sum(name.startswith("data/") for name in names) == report.upkeep.fragments
        assert not any(name.startswith("_lancekeeper") for name in names)
        assert not list(keeper.state_dir.glob("*.upkeep/*"))
