"""Bad rows, outages and kills, and what the commands that only read say of a derived table."""

import json
import signal

import pytest

from harness.binary import LEFT_OVER, TIMED_OUT, USAGE
from harness.derived import ROWS, rows_of
from harness.report import parse_report


def errors(chunks, *args):
    listed = chunks.keeper.call("errors", "--json", "--select", "id", chunks.table, *args).stdout
    return [(row["values"]["id"], row["error"]) for row in map(json.loads, listed.splitlines())]


def test_a_bad_document_fails_alone_and_is_not_paid_for_again(chunks):
    docs = chunks.create_docs("a", "b", "c")
    chunks.configure()
    chunks.once()
    docs.update("id = 1", {"text": "bad"})
    (failure,) = chunks.once(expect=LEFT_OVER).failures
    assert "a bad document" in failure.error
    chunks.check(1)
    assert errors(chunks) == [(1, failure.error)]
    chunks.keeper.call("wait", chunks.table, expect=LEFT_OVER)

    chunks.calls()
    docs.compact()
    chunks.keeper.forget()
    assert chunks.report("status", expect=LEFT_OVER).rows_failed == 1
    assert chunks.once(expect=LEFT_OVER).rows_failed == 1
    assert chunks.calls() == ([], [])

    with chunks.functions.switch("mended"):
        chunks.once("--retry-failed")
    chunks.check()
    chunks.keeper.call("wait", chunks.table)
    assert list((chunks.table.path / "_derived").iterdir()) == []


def test_null_and_repeated_keys_are_failed_rows(chunks):
    docs = chunks.create_docs("a", "b")
    chunks.configure(chunks.entry(where="title <> 'draft'"))
    chunks.once()
    more = [(1, "again", "c"), (None, "none", "d"), (0, "draft", "e"), (None, "draft", "f")]
    docs.open().add([dict(zip(["id", "title", "text"], row, strict=True)) for row in more])
    assert chunks.once(expect=LEFT_OVER).rows_failed == 3
    assert [row[3] for row in chunks.rows()] == ["a"]
    repeated = (1, "another row has the same key")
    assert errors(chunks) == [repeated, repeated, (None, "its key is null")]

    docs.delete("title IN ('again', 'none')")
    chunks.once()
    assert [row[3] for row in chunks.rows()] == ["a", "b"]


def test_deletes_go_on_while_the_function_is_down(chunks):
    docs = chunks.create_docs("a", "b", "c")
    chunks.configure()
    chunks.once()
    docs.delete("id = 0")
    docs.update("id = 1", {"text": "new"})
    docs.update("id = 2", {"title": "other"})
    with chunks.functions.switch("down"):
        done = chunks.once(expect=LEFT_OVER)
    assert (done.state, done.rows_pending, done.rows_failed) == ("blocked", 1, 0)
    assert [row[2:4] for row in chunks.rows()] == [("t1", "b"), ("other", "c")]
    assert "the service is down" in chunks.report("status", expect=LEFT_OVER).reason
    chunks.once()
    chunks.check()


def test_a_misspelt_function_creates_no_table(chunks):
    chunks.create_docs("a")
    chunks.configure(chunks.entry(function=chunks.split(python="functions.py:spilt")))
    assert "spilt" in chunks.keeper.once(expect=LEFT_OVER).table("chunks").reason
    assert not chunks.table.path.exists()


def test_a_kill_costs_no_call(chunks):
    texts = [f"w{i}" for i in range(20)]
    chunks.create_docs(*texts)
    chunks.configure(chunks.entry(function=chunks.split(batch_size=2)))
    chunks.functions.allow(12)
    with chunks.keeper.start("once") as once:
        once.wait_until(lambda: chunks.functions.is_waiting(after=12))
        assert chunks.report("status").rows_pending == 20
        once.stop(signal.SIGKILL)
    chunks.functions.allow(None)
    assert chunks.once().rows_reused == 12
    chunks.check()
    assert set(chunks.calls()[0]) == set(texts)
    assert chunks.functions.checkpoints() == []
    named = {file.path for files in chunks.table.data_files().values() for file in files}
    assert {file.name for file in (chunks.table.path / "data").iterdir()} == named


def test_a_backlog_is_published_in_time_slices(chunks):
    chunks.create_docs(*(f"w{i} x" for i in range(20)))
    chunks.configure(chunks.entry(function=chunks.split(batch_size=2, publish_every="1ns")))
    assert chunks.once().fragments_written > 1
    chunks.check()
    assert len(chunks.calls()[0]) == 20


def test_commands_that_only_read(chunks):
    docs = chunks.create_docs("a b", "", "c")
    config = chunks.configure()
    planned = chunks.keeper.once("--dry-run").table("chunks").columns
    assert [(c.name, c.change) for c in planned.values()] == [
        (ROWS, "declare"),
        ("vector", "declare"),
    ]
    assert chunks.report("status").rows_pending == 3
    chunks.keeper.call("wait", "--config", config, "--timeout", "0", expect=TIMED_OUT)
    chunks.keeper.call("check-config", config)
    assert not chunks.table.path.exists()

    chunks.once()
    assert chunks.report("verify", "--call-functions").rows_checked == 3
    docs.update("id = 0", {"text": "d"})
    docs.delete("id = 2")
    chunks.calls()
    with chunks.table.untouched():
        # The table says where it comes from, so these need no config.
        status = parse_report(chunks.keeper.call("status", "--json", chunks.table).stdout)
        assert (rows_of(status).rows_pending, rows_of(status).estimated) == (2, False)
        assert "docs.lance" in rows_of(status).definition
        chunks.keeper.call("wait", chunks.table, "--timeout", "0", expect=TIMED_OUT)
        assert chunks.report("verify", expect=LEFT_OVER).rows_differing == 2
    assert chunks.calls() == ([], [])

    chunks.once()
    chunks.functions.define("def split(t): return [[{'chunk': 'z', 'start': 0}]] * len(t)\n")
    entry = chunks.entry()
    del entry["columns"]
    chunks.configure(entry)
    assert chunks.report("verify", "--call-functions", expect=LEFT_OVER).rows_differing == 2


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ({"from": "chunks.lance"}, "a cycle"),
        ({"key": []}, "needs a key"),
        ({"key": "isbn"}, 'no top-level column "isbn"'),
        ({"where": "length(title)"}, "not true or false"),
        ({"carry": ["chunk"]}, 'two columns named "chunk"'),
        ({"function": {"python": "f.py:f", "inputs": "t", "type": "list<string>"}}, "of structs"),
    ],
)
def test_mistakes_in_the_config(chunks, derive, message):
    chunks.create_docs("a")
    config = chunks.configure(chunks.entry(**derive) | {"path": "chunks.lance"})
    assert message in chunks.keeper.call("check-config", config, expect=USAGE).stderr


def test_errors_selects_columns_of_either_table(chunks):
    chunks.create_docs("bad", "a")
    entry = chunks.entry()
    entry["columns"] = {"ratio": {"sql": "1 / start"}}
    chunks.configure(entry)
    chunks.once(expect=LEFT_OVER)
    listed = chunks.keeper.call("errors", "--json", "--select", "text,chunk", chunks.table).stdout
    assert [json.loads(line)["values"] for line in listed.splitlines()] == [
        {"text": "bad", "chunk": None},
        {"text": None, "chunk": "a"},
    ]


def test_a_path_that_lancedb_would_not_find(chunks):
    config = chunks.configure(chunks.entry() | {"path": "db/chunks"})
    assert "end in .lance" in chunks.keeper.call("check-config", config, expect=USAGE).stderr
