"""Derived tables whose inputs are computed or derived, under `once` and in the daemon."""

import shutil
from contextlib import closing

import lance
import pyarrow as pa

from harness.binary import LEFT_OVER, OK
from harness.bucket import Bucket
from harness.derived import as_tuples, expected
from harness.tables import Table


def chain(chunks):
    """Configures docs, which computes `text`, then chunks, then a copy of the long chunks."""
    rows = pa.table({"title": ["t", "t"], "raw": ["A BB", "CCC"]})
    chunks.docs = chunks.db.create(rows, {}, "docs")
    long = Table(chunks.db.path / "long.lance")
    derive = {"from": str(chunks.table.path), "key": ["id", "chunk_index"], "where": "size > 1"}
    middle = chunks.entry()
    middle["columns"]["size"] = {"sql": "length(chunk)"}
    chunks.configure(
        {"path": str(long.path), "derive": derive | {"carry": ["chunk", "vector"]}},
        middle,
        {"path": str(chunks.docs.path), "columns": {"text": {"sql": "lower(raw)"}}},
    )
    return long


def test_one_once_brings_a_chain_up_to_date(chunks):
    long = chain(chunks)
    assert len(chunks.keeper.once("--dry-run").tables) == 3
    chunks.keeper.once(long)
    chunks.check()
    assert long.values("vector") == [[2, ord("b")], [3, ord("c")]]
    assert chunks.calls() == (["a bb", "ccc"], ["a", "bb", "ccc"])

    chunks.docs.update("id = 0", {"raw": "DD A"})
    chunks.once()
    assert long.values("chunk") == ["dd", "ccc"]
    assert chunks.calls() == (["dd a"], ["dd"])


def test_inputs_are_not_used_before_they_are_filled(chunks):
    docs = chunks.docs = chunks.db.create({"title": ["t"] * 2, "n": [1, 2]}, {}, "docs")
    docs.declare({"text": "cast(10 / n as string)"})
    chunks.configure()  # nobody fills docs
    with docs.untouched():
        assert chunks.once().rows_pending == 2
    chunks.keeper.once(docs)
    chunks.once()
    chunks.check()

    chunks.calls()
    docs.update("id = 0", {"n": 5})
    docs.update("id = 1", {"n": 0})
    chunks.once()
    assert [row[3] for row in chunks.rows()] == ["10", "5"]
    chunks.keeper.once(docs, expect=LEFT_OVER)
    assert chunks.once(expect=LEFT_OVER).rows_waiting == 1
    chunks.check()
    assert chunks.calls() == (["2"], ["2"])


def test_a_commit_to_the_source_wakes_the_chain(chunks):
    long = chain(chunks)
    with chunks.keeper.run() as daemon:
        chunks.keeper.call("wait", "--config", chunks.functions.config)
        for raw in ("EE F", "GG EE", ""):
            chunks.docs.update("id = 1", {"raw": raw})
            chunks.keeper.call("wait", long)
            chunks.check()
            words = ["bb", *(word for word in raw.lower().split() if len(word) > 1)]
            assert sorted(long.values("chunk")) == sorted(words)
            assert None not in long.values("vector")

        shutil.rmtree(long.path)
        chunks.keeper.call("wait", "--config", chunks.functions.config)
        assert long.values("chunk") == ["bb"]
        assert "waiting for a path" not in daemon.log
        shutil.rmtree(chunks.docs.path)
        daemon.wait_for_log("docs.lance is not there")
        assert len(chunks.rows()) == 2


def test_a_source_that_the_config_does_not_list_is_only_read(chunks):
    docs = chunks.create_docs("a")
    docs.declare({"size": "length(text)"})
    chunks.configure()
    with chunks.keeper.run():
        docs.append({"title": ["t"], "text": ["b c"]})
        with docs.untouched():
            chunks.keeper.call("wait", "--config", chunks.functions.config)
    chunks.check()


def test_on_s3(chunks):
    with closing(Bucket()) as bucket:
        chunks.keeper.environment |= bucket.environment
        db = bucket.connect(f"{bucket.url}/derived")
        texts = ["a b", "", "c"]
        docs = db.create_table(
            "docs", [{"id": i, "title": "t", "text": texts[i]} for i in range(3)]
        )
        entry = chunks.entry(**{"from": f"{bucket.url}/derived/docs.lance"})
        chunks.configure(entry | {"path": f"{bucket.url}/derived/chunks.lance"})
        chunks.once()
        chunks.calls()
        docs.update("id = 0", {"text": "d a"})
        chunks.keeper.forget()
        chunks.once()
        rows = db.open_table("chunks").to_arrow().to_pylist()
        assert as_tuples(rows) == expected(docs.to_arrow().to_pylist())
        assert chunks.calls() == (["d a"], ["d"])


def test_wait_ends_although_every_pass_finds_unfilled_rows(chunks):
    docs = chunks.docs = chunks.db.create({"title": ["t"], "raw": ["A"]}, {"text": "raw"}, "docs")
    entry = chunks.entry(carry="text")
    del entry["columns"], entry["derive"]["function"]
    chunks.configure(entry)

    def fill_append_and_derive():
        chunks.keeper.once(docs)
        docs.append({"title": ["t"], "raw": ["B"]})
        assert chunks.once().rows_pending == 1

    fill_append_and_derive()
    with chunks.keeper.start("wait", chunks.table) as wait:
        for _ in range(10):
            fill_append_and_derive()
            if wait.process.poll() is not None:
                break
        assert wait.process.poll() == OK


def test_a_result_that_needs_no_commit_wakes_the_table(chunks):
    docs = chunks.db.create({"title": ["t"], "raw": ["a"]}, {}, "docs")
    text = chunks.functions.column(inputs="raw", on_input_change="keep")
    entry = chunks.entry(carry="text")
    del entry["columns"], entry["derive"]["function"]
    chunks.configure(entry, {"path": str(docs.path), "columns": {"text": text}})
    chunks.once()
    docs.append({"title": ["t"], "raw": [""]})
    chunks.functions.allow(1)
    with chunks.keeper.run("--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("pending_rows", table=chunks.table.path) > 0)
        chunks.functions.allow(None)
        chunks.keeper.call("wait", chunks.table)
    assert chunks.table.values("text") == ["A", None]


def test_rows_stay_while_a_computed_key_is_filled_anew(chunks):
    docs = chunks.create_docs("a", "b")
    rows = docs.read()
    source = {"path": str(docs.path), "columns": {"name": {"sql": "upper(title)"}}}
    entry = chunks.entry(key="name", carry=["id", "title"])
    chunks.configure(entry, source)
    chunks.once()
    chunks.calls()
    lance.write_dataset(rows, docs.path, mode="overwrite")
    docs.declare({"name": "upper(title)"})
    chunks.configure(entry)
    with chunks.table.untouched():
        chunks.once()
    docs.delete("id = 1")
    chunks.configure(entry, source)
    chunks.once()
    chunks.check()
    assert chunks.calls() == ([], [])


def test_rows_stay_while_a_derived_source_is_made_anew(chunks):
    long = chain(chunks)
    chunks.once()
    shutil.rmtree(chunks.table.path)
    with long.untouched(), chunks.functions.switch("down"):
        chunks.once(expect=LEFT_OVER)
    chunks.once()
    assert long.values("chunk") == ["bb", "ccc"]


def test_new_rows_wait_for_the_rollout_of_their_input(chunks, functions):
    docs = chunks.docs = chunks.db.create({"title": ["t"], "raw": ["a"]}, {}, "docs")

    def configure(name, version):
        text = functions.column(name, inputs=["raw"], version=version, rollout="atomic")
        chunks.configure({"path": str(docs.path), "columns": {"text": text}}, chunks.entry())

    configure("shout", "1")
    chunks.once()
    chunks.calls()
    docs.append({"title": ["t"], "raw": ["b"]})
    configure("size", "2")  # its numbers do not fit, so the rollout stays
    assert chunks.once(expect=LEFT_OVER).rows_pending == 1
    assert chunks.calls() == ([], [])
    configure("shout", "3")
    chunks.once()
    chunks.check()
    assert chunks.calls() == (["B"], ["B"])
