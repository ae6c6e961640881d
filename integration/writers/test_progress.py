"""Neither side starves the other. These tests wait for progress, and time nothing."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa
import pytest

EAGER = "defaults: {settle: 0s, commit_gap: 0s, on_input_change: recompute}"


@contextmanager
def repeating(action):
    """Yields the list of the action's results, which grows until the block ends."""
    results, done = [], threading.Event()

    def repeat():
        while not done.is_set():
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        loop = pool.submit(repeat)
        try:
            yield results
        finally:
            done.set()
            loop.result()


def unfilled(table, where="true"):
    return table.dataset().count_rows(f"c IS NULL AND ({where})")


def test_a_million_rows_are_filled_under_a_stream_of_updates(keeper, db):
    rows = 1_000_000
    # Slow enough for several updates to land during the fill.
    digest = "md5(md5(md5(md5(CAST(x AS STRING)))))"
    table = db.create({"x": np.arange(rows)}, {"c": f"length({digest}) + x"})
    handle, ids = table.open(), iter(range(rows))

    def update():
        return handle.update(f"id = {next(ids)}", values={"x": 0}).version

    with repeating(update) as versions, keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("pending_rows") > 0)
        planned = table.version
        daemon.wait_until(lambda: len(table.data_files()[0]) == 2)
        filled = table.version
        daemon.wait_until(lambda: versions and versions[-1] > filled)
        assert daemon.metric("rows_computed_total") < 1.1 * rows, "the fragment was done twice"

    assert any(planned < version < filled for version in versions)
    keeper.once(table)
    assert table.dataset().count_rows("c = x + 32") == rows


# Each takes longer than many fills, writes nothing until its end, and touches the newest rows.
SLOW = "length(md5(repeat(CAST(x AS STRING), 2000))) * tag > 0"


def slow_upsert(handle):
    ids = np.arange(10_000, 3_000_000, 2)
    source = pa.table({"id": ids, "tag": np.zeros_like(ids)})
    handle.merge_insert("id").when_matched_update_all().execute(source)


SLOW_WRITES = {
    "update": ([1, 0], lambda handle: handle.update(SLOW, values={"tag": 0})),
    "update of whole fragments": ([1, 1], lambda handle: handle.update(SLOW, values={"tag": 0})),
    "upsert": ([1, 0], slow_upsert),
    "delete": ([1, 0], lambda handle: handle.delete(SLOW)),
}


@pytest.mark.parametrize("name", SLOW_WRITES)
def test_a_slow_write_succeeds_beside_a_busy_daemon(keeper, db, name):
    tags, write = SLOW_WRITES[name]
    keeper.configure(EAGER)
    table = db.create({"x": range(10_000), "tag": [0] * 10_000}, {"c": "x * 2"})

    def append():
        table.append({"x": [1, 2], "tag": tags})
        time.sleep(0.02)

    with keeper.run(db) as daemon, repeating(append) as appends:
        daemon.wait_until(lambda: len(appends) > 3 and unfilled(table, "id < 10006") == 0)

        write(table.open())

        assert table.dataset().count_rows("id < 10006 AND tag = 1") == 0
        newest = 10_000 + 2 * len(appends)
        daemon.wait_until(lambda: unfilled(table, f"id < {newest}") == 0)


def test_a_backlog_shrinks_under_steady_compaction(keeper, db):
    keeper.configure("defaults: {give_way: 1s, max_delay: 200ms}")
    table = db.create({"x": np.arange(200_000)}, {"c": "x * 2"})

    def append_and_compact():
        table.append({"x": range(100)})
        with suppress(RuntimeError):  # once our patience ends
            table.compact()
            return True

    with repeating(append_and_compact) as compacted, keeper.run(db) as daemon:
        for _ in range(2):
            succeeded = compacted.count(True)
            daemon.wait_until(lambda least=succeeded + 2: compacted.count(True) >= least)
            backlog = f"id < {table.dataset().count_rows()}"
            daemon.wait_until(lambda backlog=backlog: unfilled(table, backlog) == 0)

    assert table.dataset().count_rows("c <> x * 2") == 0
