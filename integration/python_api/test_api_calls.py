"""The package's calls, their reports and their exceptions."""

import asyncio
import os
import pickle
import pty
import signal
import termios
from contextlib import suppress
from pathlib import Path

import lance
import lancedb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lancekeeper
from harness.binary import PATIENCE_SECONDS
from harness.package import application, children, is_alive, loud, until, values


def test_importing_loads_nothing_heavy():
    heavy = "{'asyncio', 'lance', 'lancedb', 'numpy', 'pandas', 'pyarrow'}"
    with application(f"print({heavy} & set(sys.modules))") as app:
        assert app.stdout.read() == "set()\n"


def test_the_life_of_a_column_shows_on_the_handle(orders):
    change = lancekeeper.declare(orders, total="price * quantity", table="-total")
    assert (change.columns, change.version) == (("total", "table"), orders.version)
    assert lancekeeper.status(orders).column("total").rows_pending == 1
    assert lancekeeper.refresh(orders, dry_run=True).column("total").state == "pending"

    report = lancekeeper.refresh(orders, columns="total")
    assert report.column("total").rows_written == 1
    assert (values(orders, "total"), values(orders, "table")) == ([10], [None])
    version = orders.version
    assert lancekeeper.declare(orders, total="price * quantity").version == version

    lancekeeper.declare(orders, replace=True, total="price + quantity")
    assert lancekeeper.refresh(orders).current
    assert values(orders, "table") == [-6.5]
    assert lancekeeper.status(orders).column("total").definition == "price + quantity"

    assert lancekeeper.recompute(orders, "total", where="id = 1").rows == 1
    assert lancekeeper.refresh(orders).column("total").rows_computed == 1

    assert set(lancekeeper.drop(orders, "total", cascade=True).columns) == {"total", "table"}
    assert orders.schema.names == ["id", "price", "quantity"]


def test_a_refusal_names_the_table_the_column_and_the_remedy(orders):
    lancekeeper.declare(orders, total="price * quantity", twice="total * 2")
    for call, remedy in [
        (lambda: lancekeeper.declare(orders, total="price"), "replace=True"),
        (lambda: lancekeeper.drop(orders, "total"), "cascade=True"),
        (lambda: lancekeeper.declare(orders, replace=True, total="missing"), "Correct the call"),
    ]:
        with pytest.raises(lancekeeper.UsageError) as raised:
            call()
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.table, error.column) == (orders.uri, "total")
        assert remedy in error.remedy
        assert str(error) == f"{orders.uri}: column 'total': {error.reason}\n{error.remedy}"
        assert orders.uri not in error.reason


@pytest.mark.parametrize("call", ["refresh", "status", "wait", "errors"])
def test_a_missing_table_raises(call):
    with pytest.raises(lancekeeper.Error) as raised:
        getattr(lancekeeper, call)("missing.lance")
    assert raised.value.table.endswith("missing.lance")
    assert "exited with code" not in raised.value.reason


def test_failed_rows_are_reported_and_raise_nothing(connection):
    rows = [{"id": i, "error": "<b>\x1b" if i else "7"} for i in range(31)]
    table = connection.create_table("t", rows)
    lancekeeper.declare(table, number="CAST(error AS INT)")
    report = lancekeeper.refresh(table)
    assert not report.current
    assert report.column("number").rows_failed == 30
    assert report.column("number").failures[0].row_address == 1
    assert lancekeeper.wait(table).column("number").state == "failed_rows"

    heading, header, row = repr(report).splitlines()
    assert heading == f"{table.uri}: failed_rows, version {table.version}"
    assert header.split() == ["name", "state", "written", "pending", "failed", "note"]
    assert row.split()[:5] == ["number", "failed_rows", "1", "0", "30"]
    assert "\x1b" not in row
    assert "&lt;b&gt;" in report._repr_html_()

    failed = lancekeeper.errors(table, select=["id", "error"])
    assert failed.column_names == ["table", "column", "row_address", "error", "id", "values.error"]
    assert failed["id"].to_pylist() == failed["row_address"].to_pylist() == list(range(1, 31))
    table.delete("id > 0")
    assert lancekeeper.errors(table, "id").num_rows == 0


def test_wait_raises_at_its_timeout(orders):
    lancekeeper.declare(orders, total="price * quantity", half="price / 2")
    lancekeeper.refresh(orders, columns=["half"])
    assert lancekeeper.wait(orders, "half", timeout=None).column("half").state == "current"
    with pytest.raises(TimeoutError, match="Is a daemon running") as raised:
        lancekeeper.wait(orders, timeout=0)
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, lancekeeper.WaitTimeoutError)
    assert (error.table, error.column) == (orders.uri, "total")
    assert error.report.column("total").rows_pending == 1
    assert error.reason == f"after 0s, still pending: 1 row of total in {orders.uri}"


def test_wait_raises_for_a_blocked_column(orders):
    lancekeeper.declare(orders, total="price * quantity")
    lancekeeper.refresh(orders)
    lance.dataset(orders.uri).alter_columns({"path": "price", "name": "cost"})
    assert lancekeeper.refresh(orders).column("total").state == "blocked"
    with pytest.raises(lancekeeper.BlockedError, match="price") as raised:
        lancekeeper.wait(orders)
    assert (raised.value.table, raised.value.column) == (orders.uri, "total")


def test_waiting_leaves_the_event_loop_free_and_can_be_cancelled(orders):
    async def main():
        table = await (await lancedb.connect_async("./db")).open_table("orders")
        lancekeeper.declare(table, total="price * quantity")
        before = set(children(os.getpid()))
        cancelled, waiting = (asyncio.create_task(lancekeeper.wait_async(table)) for _ in "12")
        await asyncio.to_thread(until, lambda: len(set(children(os.getpid())) - before) == 2)
        cancelled.cancel()
        with pytest.raises(asyncio.CancelledError):
            await cancelled
        assert len(set(children(os.getpid())) - before) == 1
        lancekeeper.refresh("db")
        assert (await waiting).current
        assert (await table.to_arrow())["total"].to_pylist() == [10]

    asyncio.run(main())


def test_progress_shows_on_a_terminal_and_errors_are_still_raised(orders):
    lancekeeper.declare(orders, total="price * quantity")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 160))
    source = """
lancekeeper.refresh("db")
try:
    lancekeeper.declare("db/orders.lance", other="missing")
except lancekeeper.UsageError as error:
    print(error.reason)
"""
    with application(source, stderr=terminal) as app:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error
            while chunk := os.read(screen, 65536):
                shown += chunk
        os.close(screen)
        assert "missing" in app.stdout.read()
    assert b"orders.lance: 1 of 1 row" in shown
    assert b"missing" not in shown


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_long_call_ends_cleanly_with_its_caller(docs, functions, ending):
    Path("gate").write_text("0")
    source = f"""
try:
    lancekeeper.refresh("db", {loud("db/docs.lance", "functions.py:shout")})
except KeyboardInterrupt:
    print("interrupted")
"""
    with application(source) as app:
        until(Path("waiting").exists)
        (binary,) = children(app.pid)
        workers = children(binary)
        os.killpg(app.pid, ending)
        app.wait(PATIENCE_SECONDS)
        if ending == signal.SIGINT:
            assert (app.stdout.read(), is_alive(binary)) == ("interrupted\n", False)
    until(lambda: not any(map(is_alive, [binary, *workers])))
    assert not list(Path(docs.uri).glob("_lancekeeper/*"))


SCORES = pa.table({"id": [2, 1, 9], "score, raw": [0.5, 1.5, 0.0], "other": [1, 2, 3]})


@pytest.mark.parametrize("kind", ["table", "reader", "path", "handle"])
def test_backfill_takes_rows_in_memory_or_at_a_path(docs, connection, kind):
    pq.write_table(SCORES, "scores.parquet")
    source = {
        "table": SCORES,
        "reader": SCORES.to_reader(max_chunksize=1),
        "path": Path("scores.parquet"),
        "handle": connection.create_table("scores", SCORES),
    }[kind]
    report = lancekeeper.backfill(
        docs, source, on="id", columns="score, raw", types={"score, raw": pa.float32()}
    )
    assert (list(report.columns), report.rows_matched) == (["score, raw"], 2)
    assert report.source_rows_unmatched == 1
    assert values(docs, "score, raw") == [1.5, 0.5]
    assert docs.schema.field("score, raw").type == pa.float32()


def test_backfill_updates_and_refuses(docs):
    lancekeeper.declare(docs, size="length(text)")
    fixes = pa.table({"id": [1], "text": ["four"]})
    with pytest.raises(lancekeeper.UsageError, match="update=True"):
        lancekeeper.backfill(docs, fixes, on="id")
    with pytest.raises(lancekeeper.UsageError, match="list is no source"):
        lancekeeper.backfill(docs, fixes.to_pylist(), on="id")
    assert lancekeeper.backfill(docs, fixes, on="id", update=True).refreshed.current
    assert values(docs, "size") == [4, 1]
