"""Function columns: how they are declared, and that no row is paid for twice."""

import json

import lance
import lancedb
import pyarrow as pa
from lancedb.pydantic import LanceModel, Vector

from harness.binary import LEFT_OVER
from harness.package import examples
from harness.report import parse_report
from harness.tables import Table


def test_each_row_is_paid_for_once(db, keeper, functions):
    texts = [f"t{i}" for i in range(99)] + [""]
    table = db.create({"text": texts, "n": [0] * 100}, {})
    functions.configure(table)
    assert keeper.once().column("loud").rows_written == 99
    assert functions.calls() == sorted(texts)
    assert not any(key.startswith("computed") for key in table.metadata("loud"))

    texts[7] = "changed"
    table.upsert({"id": range(100), "text": texts, "n": [1] * 100})
    table.append({"text": ["new"], "n": [0]})
    keeper.once()
    assert functions.calls() == ["changed", "new"]

    table.update("id < 50", {"n": 2})
    table.compact()
    keeper.forget()
    with table.untouched():
        assert keeper.once().column("loud").state == "current"
    assert functions.calls() == []
    assert table.values("loud") == [text.upper() or None for text in [*texts, "new"]]
    assert functions.checkpoints() == []
    table.dataset().validate()


def test_rewrites_in_place_and_erased_values_are_followed(db, keeper, functions):
    table = db.create({"text": ["a", "b", "c"], "n": [0] * 3}, {})
    functions.configure(table)
    keeper.once()
    functions.calls()
    table.upsert_in_place({"id": [0, 1], "text": ["a", "x"]})
    table.update("id = 2", {"loud": None})
    keeper.once()
    assert (functions.calls(), table.values("loud")) == (["c", "x"], ["A", "X", "C"])


def test_rows_that_come_back_from_a_data_frame_cost_nothing(db, keeper, functions):
    table = db.create({"text": ["a", "", "bad", *"bcdefg"]}, {})
    functions.configure(table)
    keeper.once(expect=LEFT_OVER)
    functions.calls()
    table.append({"text": ["new"]})
    assert table.merge_back_from_pandas().field("loud_fingerprint").type == pa.float64()
    assert keeper.once(expect=LEFT_OVER).column("loud").rows_failed == 1
    assert functions.calls() == ["new"]

    functions.configure(table, loud=functions.column(version="2"))
    done = keeper.call("once", "--config", functions.config, expect=LEFT_OVER)
    assert "called the function for 10 rows" in done.stdout


def test_the_documented_start_up_works_before_and_after_a_column_is_added(db, keeper, functions):
    class Model(LanceModel):
        id: int
        text: str

    (start_up,) = examples("docs/columns.md")
    table = Table(db.path / "docs.lance")
    functions.configure(table)
    for number, text in enumerate("ab"):
        names = {"db": lancedb.connect(db.path), "Model": Model}
        exec(start_up, names)
        names["docs"].add([Model(id=number, text=text)])
        keeper.once()
    assert table.values("loud") == ["A", "B"]


def test_empty_columns_of_an_applications_model_are_taken_as_ours(db, keeper, functions):
    class Model(LanceModel):
        id: int
        text: str
        vector: Vector(2) | None = None
        vector_fingerprint: int | None = None
        loud_fingerprint: int | None = None
        size: int | None = None
        size_fingerprint: int | None = None
        busy: str | None = None

    functions.define("def embed(texts): return [[len(text), 1] for text in texts.to_pylist()]")
    handle = lancedb.connect(db.path).create_table("t", schema=Model)
    handle.add([Model(id=0, text="a"), Model(id=1, text="bb", size_fingerprint=7, busy="mine")])
    functions.configure(
        table := Table(db.path / "t.lance"),
        vector=functions.column("embed", type="vector(2)"),
        loud=functions.column(),
        size=functions.column("size", type="int64"),
        busy=functions.column(),
    )
    assert "not ours" in keeper.once(expect=LEFT_OVER).column("busy").reason
    handle.add([Model(id=2, text="ccc")])
    keeper.once(expect=LEFT_OVER)
    assert table.read().column_names == [*Model.model_fields, "loud", "size_fingerprint_2"]
    assert table.values("vector") == [[1, 1], [2, 1], [3, 1]]
    assert (table.values("loud"), table.values("size")) == (["A", "BB", "CCC"], [1, 2, 3])
    assert table.values("size_fingerprint") == [None, 7, None]
    assert None not in table.values("vector_fingerprint") + table.values("loud_fingerprint")


def test_a_new_version_recomputes_while_old_values_stay_readable(db, keeper, functions):
    table = db.create({"text": ["a", "b"]}, {"length": "length(text)"})
    functions.configure(table)
    keeper.once()
    filled = table.version
    (functions.home / "suffix").write_text("!")
    functions.configure(table, loud=functions.column(version="2"))
    with table.untouched():
        assert functions.report("status").column("loud").rows_pending == 2
    keeper.once()
    later = [each["loud"].to_pylist() for each in list(table.history())[filled:]]
    assert later == [["A", "B"], ["A!", "B!"]]

    # The same values under a third version stay in their file, and so in their indexes.
    table.index("loud")
    functions.configure(table, loud=functions.column(version="3"))
    report = keeper.once()
    assert (report.column("loud").rows_computed, report.column("loud").rows_written) == (2, 0)
    assert report.table().indexes["loud_idx"].rows_unindexed == 0
    assert functions.report("verify").column("loud").rows_checked == 2


def test_keep_needs_no_sibling_and_leaves_values_alone(db, keeper, functions):
    table = db.create({"text": ["a", ""]}, {})
    functions.configure(table, loud=functions.column(on_input_change="keep"))
    keeper.once()
    table.update("id = 0", {"text": "z"})
    table.append({"text": ["c"]})
    keeper.once()
    assert table.read().column_names == ["id", "text", "loud"]
    assert (functions.calls(), table.values("loud")) == (["", "a", "c"], ["A", None, "C"])
    assert "--call-functions" in functions.report("verify").column("loud").reason

    functions.configure(table)
    assert "adopt: trust" in keeper.once(expect=LEFT_OVER).column("loud").reason
    functions.configure(table, loud=functions.column(adopt="recompute"))
    keeper.once()
    assert table.values("loud") == ["Z", None, "C"]


def test_a_column_that_is_not_ours_must_be_adopted(db, keeper, functions):
    table = db.create({"text": ["a", "b", "c"], "loud": ["mine", None, "too"]}, {"sql": "text"})
    keeper.call("once", table)
    functions.configure(
        table,
        loud=functions.column(),
        sql=functions.column(adopt="trust"),
        id=functions.column(adopt="trust"),
        lost=functions.column(inputs=["txet"]),
        odd=functions.column(where="length(text)"),
    )
    with table.untouched():
        reasons = keeper.once(expect=LEFT_OVER).table().reasons
    for reason in ("not ours", "of LanceDB's", "table has int64", '"txet" is not', "true or false"):
        assert reason in reasons

    functions.configure(table, loud=functions.column(adopt="trust"))
    keeper.once()
    assert (functions.calls(), table.values("loud")) == (["b"], ["mine", "B", "too"])
    table.update("id = 2", {"text": "d"})
    keeper.once()
    assert (functions.calls(), table.values("loud")) == (["d"], ["mine", "B", "D"])


def test_renames_and_copies_cost_nothing_and_a_drop_starts_afresh(db, keeper, functions):
    table = db.create({"gone": [0, 0], "text": ["a", ""]}, {})
    functions.configure(table)
    keeper.once()
    functions.calls()
    table.open().drop_columns(["gone"])
    lancedb.connect(db.path).create_table("copy", table.read())
    functions.configure(Table(db.path / "copy.lance"))
    assert keeper.once().column("loud").state == "current"

    functions.configure(table)
    table.open().alter_columns({"path": "text", "rename": "body"})
    table.append({"body": ["b"]})
    keeper.once()
    table.open().alter_columns({"path": "loud", "rename": "big"})
    assert 'renamed to "big"' in keeper.once(expect=LEFT_OVER).column("loud").reason
    functions.configure(table, big=functions.column())
    table.open().add_columns({"text": "'other'"})
    assert 'renamed to "body"' in keeper.once(expect=LEFT_OVER).column("big").reason
    functions.configure(table, loud=functions.column(inputs=["body"]))
    table.open().alter_columns({"path": "big", "rename": "loud"})
    keeper.once()
    assert functions.calls() == ["b"]

    table.open().drop_columns(["loud"])
    keeper.once()
    assert functions.calls() == ["", "a", "b"]
    assert table.read().column_names == ["id", "body", "loud_fingerprint", "text", "loud"]


def test_sql_and_functions_read_each_other(db, keeper, functions):
    table = db.create({"text": ["a", "bad", "ccc"]}, {"trimmed": "btrim(text)"})
    columns = {"loud": functions.column(inputs=["trimmed"])}
    functions.configure(table, **columns)
    keeper.once(expect=LEFT_OVER)
    table.declare({"framed": "concat('<', loud, '>')"})
    table.append({"text": [" dd "]})
    functions.configure(
        table, **columns, n=functions.column("size", inputs=["framed"], type="int8")
    )
    report = keeper.once(expect=LEFT_OVER)
    assert list(report.table().columns) == ["trimmed", "loud", "framed", "n"]
    assert (report.column("loud").rows_failed, report.column("n").rows_waiting) == (1, 1)
    assert table.values("framed") == ["<A>", None, "<CCC>", "<DD>"]
    assert table.values("n") == [3, None, 5, 4]


def test_without_its_config_nothing_runs_and_nothing_reads_its_nulls(db, keeper, functions):
    table = db.create({"text": ["a"]}, {"length": "length(text)"})
    functions.configure(table)
    keeper.once()
    assert "functions.py" not in json.dumps(table.metadata("loud"))
    table.declare({"framed": "concat('<', loud, '>')"})
    table.append({"text": ["bb"]})
    keeper.configure("")
    functions.calls()
    status = parse_report(keeper.call("status", "--json", table).stdout)
    assert [status.column(name).rows_pending for name in ("loud", "framed")] == [1, 2]
    report = keeper.once(table, expect=LEFT_OVER)
    assert "--config" in report.column("loud").reason
    assert report.column("framed").state == "blocked"
    assert (table.values("length"), table.values("framed")) == ([1, 2], [None, None])
    assert functions.calls() == []


def test_a_pilot_run_counts_later(db, keeper, functions):
    table = db.create({"text": ["a", "b", "c", "d"]}, {})
    functions.configure(table, loud=functions.column(where="id % 2 = 0"))
    assert keeper.once().column("loud").rows_filtered == 2
    table.declare({"framed": "concat('<', loud, '>')"})
    assert keeper.once().column("framed").state == "current"
    assert (functions.calls(), table.values("framed")) == (["a", "c"], ["<A>", None, "<C>", None])
    functions.configure(table)
    keeper.once()
    assert (functions.calls(), table.values("framed")) == (["b", "d"], ["<A>", "<B>", "<C>", "<D>"])
    assert table.refresh("framed") == 0


def test_commands_that_only_read_call_no_function_unasked(db, keeper, functions):
    table = db.create({"text": ["a", "b", "c"]}, {})
    functions.configure(table)
    with table.untouched():
        assert functions.report("status").column("loud").rows_pending == 3
        assert keeper.once("--dry-run").column("loud").plan[0].rows == 3
        assert functions.report("verify", expect=LEFT_OVER).column("loud").rows_differing == 3
    assert functions.calls() == []

    keeper.once()
    table.update("id = 0", {"loud": "tampered"})
    functions.calls()
    assert functions.report("verify").column("loud").rows_checked == 3
    assert functions.calls() == []
    found = functions.report("verify", "--call-functions", expect=LEFT_OVER).column("loud")
    assert [row.error for row in found.differences] == ["stored tampered, computed A"]
    table.delete("id = 0")
    functions.calls()
    functions.report("verify", "--call-functions", "--sample", "1")
    assert len(functions.calls()) == 1


def test_blobs_are_inputs(db, keeper, functions):
    payloads = [b"small", None, b"x" * 300_000]
    schema = pa.schema([lance.blob_field("image")])
    rows = pa.table([lance.blob_array(payloads)], schema=schema)
    table = db.create_with_pylance(rows, data_storage_version="2.2")
    functions.configure(table, n=functions.column("size", inputs=["image"], type="int64"))
    keeper.once()
    assert table.dataset().to_table(columns=["n"])["n"].to_pylist() == [5, None, 300_000]
    keeper.forget()
    assert keeper.once().column("n").rows_computed == 0


def test_a_folders_function_applies_to_the_tables_that_have_its_inputs(db, keeper, functions):
    tables = [db.create({"text": [name]}, {}, name) for name in "ab"]
    other = db.create({"x": [1]}, {}, "other")
    functions.configure(db.path)
    with other.untouched():
        keeper.once()
    assert [table.values("loud") for table in tables] == [["A"], ["B"]]
    assert len(functions.workers()) == 1


def test_nested_and_blob_results_in_old_and_new_formats(db, keeper, functions):
    functions.define("""
def split(texts, ids):
    pairs = zip(texts.to_pylist(), ids.to_pylist())
    return [{"words": text.split(), "id": id} for text, id in pairs]
def repeat(parts): return [part["words"][0].encode() * 100_000 for part in parts.to_pylist()]
""")
    parts = functions.column(
        "split", inputs=["text", "id"], type="struct<words: list<string>, id: int16>"
    )
    for version in ("2.0", "2.2"):
        rows = {"text": ["a b", "gone", "c"]}
        table = db.create_with_pylance(rows, f"v{version[-1]}", data_storage_version=version)
        table.delete("id = 1")
        table.append({"text": ["d"]})
    functions.configure(db.path, parts=parts)
    keeper.once()
    want = [{"words": ["a", "b"], "id": 0}, {"words": ["c"], "id": 2}, {"words": ["d"], "id": 3}]
    assert Table(db.path / "v0.lance").values("parts") == table.values("parts") == want

    functions.configure(
        table, parts=parts, big=functions.column("repeat", inputs=["parts"], type="blob")
    )
    keeper.once()
    blobs = table.dataset().take_blobs("big", indices=[0, 1, 2])
    assert [blob.read() for blob in blobs] == [letter * 100_000 for letter in (b"a", b"c", b"d")]
