"""A derived table follows every kind of write, and pays only for what has changed."""

import random
import shutil

import lance
import lancedb
import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER, TIMED_OUT
from harness.derived import Chunks, expected
from harness.tables import LAYOUTS, Database

NO_CALLS = ([], [])


@pytest.mark.every_judge
def test_lancedb_reads_and_changes_what_we_commit(chunks):
    docs = chunks.create_docs("a bb", None, "", "ccc d a")
    chunks.configure()
    with docs.untouched():
        done = chunks.once()
    assert (done.rows_computed, done.rows_written, done.state) == (4, 5, "current")
    chunks.check()
    assert "chunks" in lancedb.connect(chunks.db.path).list_tables().tables
    assert chunks.table.open().schema.names[:6] == [
        *("id", "title", "chunk", "start", "chunk_index", "source_fingerprint")
    ]

    stale = chunks.table.open()
    docs.update("id = 0", {"text": "bb e"})
    chunks.once()
    docs.delete("id = 3")
    chunks.once()
    chunks.check()
    # A writer that has missed our commits must be able to judge them.
    stale.delete("id = 0 AND chunk = 'bb'")
    assert [row[3] for row in chunks.rows()] == ["e"]
    chunks.table.compact()
    chunks.once()
    chunks.check()


def test_transactions_say_what_changed(chunks):
    docs = chunks.create_docs("a b", "c", "d")
    entry = chunks.entry()
    del entry["columns"]
    chunks.configure(entry)
    chunks.once()
    docs.update("id = 0", {"text": "e"})
    chunks.once()
    docs.delete("id < 2")
    chunks.once()

    create, append, update, delete = chunks.table.operations_after(0)
    assert isinstance(create, lance.LanceOperation.Overwrite)
    assert [f.physical_rows for f in append.fragments] == [4]
    assert [f.physical_rows for f in update.new_fragments] == [1]
    assert [(f.id, f.num_deletions) for f in update.updated_fragments] == [(0, 2)]
    assert [(f.id, f.num_deletions) for f in delete.updated_fragments] == [(0, 3)]
    assert delete.deleted_fragment_ids == [1]
    seen = [sorted(version["chunk"].to_pylist()) for version in chunks.table.history()]
    assert seen == [[], ["a", "b", "c", "d"], ["c", "d", "e"], ["d"]]


def test_only_changed_inputs_are_paid_for(chunks):
    docs = chunks.create_docs("a bb", "", "ccc", None, other=[0, 1, 2, 3])
    chunks.configure()
    chunks.once()
    chunks.calls()

    docs.update("id = 0", {"text": "new a bb"})
    chunks.once()
    assert chunks.calls() == (["new a bb"], ["new"])

    for change in (
        lambda: docs.update("id < 2", {"title": "renamed"}),
        lambda: docs.upsert_in_place({"id": [2], "title": ["in place"]}),
        docs.compact,
        chunks.table.compact,
        chunks.keeper.forget,
        lambda: docs.open().add(docs.read(), mode="overwrite"),
    ):
        change()
        chunks.once()
        chunks.check()
        assert chunks.calls() == NO_CALLS
    with chunks.table.untouched():
        chunks.keeper.forget()
        chunks.once()

    chunks.configure(chunks.entry(function=chunks.split(version="2")))
    chunks.once()
    assert chunks.calls() == (["", "None", "ccc", "new a bb"], [])


def test_a_damaged_state_costs_no_call(chunks):
    docs = chunks.create_docs("a", "", "b")
    chunks.configure()
    chunks.once()
    for keys in chunks.keeper.state_dir.rglob("*.keys"):
        keys.write_bytes(bytes(keys.stat().st_size))
    chunks.calls()
    docs.update("id = 0", {"text": "c"})
    chunks.once()
    chunks.check()
    assert chunks.calls() == (["c"], ["c"])


def test_a_copy_needs_no_function(chunks):
    nested = [{"a": [1]}, None, {"a": None}]
    docs = chunks.create_docs("a", "bb", "cc", nested=nested)
    derive = {"from": str(docs.path), "key": "id", "carry": "nested", "where": "length(text) = 2"}
    chunks.configure({"path": str(chunks.table.path), "derive": derive})
    chunks.once()
    assert chunks.table.read() == docs.read().select(["id", "nested"]).slice(1)

    docs.update("id = 0", {"text": "aa"})
    docs.update("id = 1", {"text": "b"})
    assert chunks.once().rows_written == 1
    assert chunks.table.read() == docs.read().select(["id", "nested"]).take([0, 2])


def test_values_of_any_type_are_stored_as_they_are(chunks):
    """A value that changed on its way would not match its fingerprint, and be paid for again."""
    carried = {
        "nan": pa.array([float("nan"), -0.0], pa.float32()),
        "category": pa.array(["x", None]).dictionary_encode(),
        "lists": pa.array([[[], None, [1]], None]),
        "money": pa.array([1, None], pa.decimal128(20, 2)),
        "when": pa.array([1, None], pa.timestamp("ms", "Europe/Paris")),
        "half": pa.array([[1, 2], None], pa.list_(pa.float32(), 2)),
        "json": pa.array(['{"a":1}', None], pa.json_()),
        "uuid": pa.array([b"u" * 16, b"v" * 16], pa.uuid()),
    }
    docs = chunks.db.create({"pdf": lance.blob_array([b"abc", b"de"]), **carried}, {}, "docs")
    chunks.functions.define("""
def pages(pdfs):
    record(pdfs.to_pylist())
    page = lambda byte: {"byte": byte, "box": [0.5, byte], "words": [None, ""], "meta": {"a": None}}
    return [[*map(page, pdf), {}, None] for pdf in pdfs.to_pylist()]
""")
    members = "byte: uint8, box: vector<2>, words: list<string>, meta: struct<a: bool>"
    function = chunks.functions.column("pages", inputs="pdf", type=f"list<struct<{members}>>")
    carry = [name for name in carried if name != "uuid"]
    derive = {"from": str(docs.path), "key": "uuid", "carry": ["id", *carry], **function}
    chunks.configure({"path": str(chunks.table.path), "derive": derive})
    chunks.once()
    chunks.table.compact()
    chunks.once()
    assert len(chunks.functions.calls()) == 2

    rows = chunks.table.read()
    assert rows["byte"].to_pylist() == [*b"abc", None, None, *b"de", None, None]
    source = docs.dataset().to_table(columns=list(carried)).take([0] * 5 + [1] * 4)
    assert rows.select(list(carried)).schema.types == source.schema.types
    assert repr(rows.select(list(carried)).to_pylist()) == repr(source.to_pylist())


def test_other_writers_changes_to_our_columns_are_undone(chunks):
    chunks.create_docs("a b c", "d e", "f", "g")
    chunks.configure()
    chunks.once()
    table = chunks.table.open()
    table.add_columns({"note": "cast(null as string)"})
    table.update("chunk = 'g'", {"note": "mine"})
    table.update("chunk = 'b'", {"chunk": "x"})
    table.delete("chunk = 'e'")
    table.add([{"id": 9, "chunk": "stray"}])
    assert chunks.report("verify", expect=LEFT_OVER).rows_differing == 3
    chunks.calls()

    chunks.docs.update("id = 3", {"text": "g h"})
    chunks.once()
    chunks.check()
    assert chunks.calls() == (["a b c", "d e", "g h"], ["b", "e", "h"])
    assert chunks.table.dataset().to_table(filter="note = 'mine'")["chunk"].to_pylist() == ["g"]


def test_a_table_that_we_did_not_create_stays_as_it_is(chunks):
    chunks.create_docs("a")
    theirs = chunks.db.create({"chunk": ["theirs"]}, {}, "chunks")
    chunks.configure()
    with theirs.untouched():
        assert "did not derive" in chunks.keeper.once(expect=LEFT_OVER).table("chunks").reason


def test_rows_stay_while_the_source_is_gone(chunks, tmp_path):
    docs = chunks.create_docs("a b")
    chunks.configure()
    chunks.once()
    chunks.calls()
    shutil.move(docs.path, tmp_path / "away")
    with chunks.table.untouched():
        assert "is not there" in chunks.once(expect=LEFT_OVER).reason
    shutil.move(tmp_path / "away", docs.path)
    assert chunks.once().state == "current"
    assert chunks.calls() == NO_CALLS


def test_a_changed_definition_adds_columns_but_drops_none(chunks):
    chunks.create_docs("a b", "c", author=["x", "y"])
    chunks.configure()
    chunks.once()
    chunks.calls()
    chunks.configure(chunks.entry(carry=["title", "author"], where="id = 0"))
    assert chunks.once("--dry-run").change == "replace"
    chunks.once()
    assert chunks.table.values("author") == ["x", "x"]
    assert chunks.calls() == NO_CALLS

    chunks.configure(chunks.entry(where="id = 0"))
    assert 'no longer makes its column "author"' in chunks.once(expect=LEFT_OVER).reason
    chunks.table.open().drop_columns(["author"])
    chunks.once()
    chunks.check(1)
    assert chunks.calls() == NO_CALLS

    chunks.table.open().drop_columns(["title"])
    chunks.keeper.call("wait", chunks.table, "--timeout", "0", expect=TIMED_OUT)
    chunks.once()
    chunks.check(1)
    assert chunks.calls() == NO_CALLS

    chunks.table.open().alter_columns({"path": "id", "rename": "doc"})
    assert "rename it back" in chunks.once(expect=LEFT_OVER).reason
    chunks.configure(chunks.entry(key="title", carry=[]))
    assert "another key" in chunks.once(expect=LEFT_OVER).reason


@pytest.mark.parametrize("seed", [1, 2])
def test_random_writes(tmp_path, functions, seed):
    chunks = Chunks(Database(tmp_path / "db", LAYOUTS[seed % len(LAYOUTS)]), functions)
    rng = random.Random(seed)

    def text():
        return " ".join(rng.choices(["a", "bb", "ccc", "d", "ee"], k=rng.randrange(4)))

    def rows(ids):
        return pa.table({"id": ids, "title": [text() for _ in ids], "text": [text() for _ in ids]})

    def upsert():
        merge = docs.open().merge_insert("id").when_matched_update_all()
        merge.when_not_matched_insert_all().execute(rows(rng.sample(range(12), 3)))

    def restore(table):
        handle = table.open()
        handle.restore(rng.choice([v["version"] for v in handle.list_versions()][-4:]))

    def clean_up(table):
        table.dataset().cleanup_old_versions(retain_versions=1, delete_unverified=True)

    docs = chunks.create_docs(*(text() for _ in range(8)))
    chunks.configure()
    chunks.once()
    writes = [
        lambda: docs.open().add(rows([rng.randrange(16)])),  # the key may exist
        lambda: docs.update(f"id % 4 = {rng.randrange(4)}", {"text": text()}),
        lambda: docs.update(f"id = {rng.randrange(12)}", {"title": text()}),
        lambda: docs.delete(f"id = {rng.randrange(16)}"),
        lambda: docs.open().add(rows(rng.sample(range(12), 6)), mode="overwrite"),
        lambda: restore(docs),
        lambda: restore(chunks.table),
        lambda: clean_up(docs),
        lambda: clean_up(chunks.table),
        upsert,
        docs.compact,
        chunks.table.compact,
        chunks.keeper.forget,
    ]
    for _ in range(12):
        for write in rng.sample(writes, 3):
            write()
        now = docs.read().to_pylist()
        ids = [doc["id"] for doc in now]
        unique = [doc for doc in now if ids.count(doc["id"]) == 1]
        done = chunks.once(expect=LEFT_OVER * (unique != now))
        assert done.rows_failed == len(now) - len(unique)
        assert chunks.rows() == expected(unique)


def test_a_long_carried_value_is_repeated_in_pieces(chunks):
    docs = chunks.create_docs("a " * 50, "b", "c d " * 30)
    docs.update("id <> 1", {"title": "long" * 100_000})
    chunks.configure(memory="64MiB")
    chunks.once()
    chunks.check()


def test_equal_chunks_keep_their_own_values(chunks):
    docs = chunks.create_docs("a a")
    chunks.configure()
    chunks.once()
    table = chunks.table.open()
    table.add_columns({"note": "cast(null as string)"})
    table.update("chunk_index = 0", {"note": "first"})
    docs.update("id = 0", {"text": "a a b"})
    chunks.once()
    assert chunks.table.values("note") == ["first", None, None]
