"""`kill -9` of a daemon at work."""

import random
import signal
import time

import numpy as np

from harness.zonemaps import add_zone_map

KILLS = 15
ROWS = 30_000


def test_kills_at_random_moments(keeper, db):
    rng = random.Random(0)
    table = db.create({"x": np.arange(ROWS)}, {"c": "x * 2", "d": "c + 1"})
    add_zone_map(table, "c", rows_per_zone=1000)
    caught_at_work = 0

    def is_at_work():
        return any(table.path.glob("_lancekeeper/*"))

    for _ in range(KILLS):
        table.append({"x": np.arange(ROWS)})
        before, journals = table.version, set(table.path.glob("_lancekeeper/*"))
        with keeper.run(db) as daemon:
            # A pass is over in milliseconds, which is too soon for `wait_until`.
            while set(table.path.glob("_lancekeeper/*")) <= journals and table.version == before:
                assert daemon.process.poll() is None, daemon.log
            time.sleep(rng.expovariate(1 / 0.005))
            daemon.stop(signal.SIGKILL)
        caught_at_work += is_at_work()
        dataset = table.dataset()
        dataset.validate()
        rows = dataset.to_table()
        assert dataset.count_rows("c <> x * 2 OR d <> x * 2 + 1") == 0
        assert dataset.count_rows("c IS NULL") == rows["c"].null_count == rows["d"].null_count

    assert caught_at_work
    keeper.once(db)
    assert table.dataset().count_rows("c = x * 2 AND d = c + 1") == (KILLS + 1) * ROWS
    assert table.refresh("c", "d") == 0
    versions = [table.dataset(version) for version in range(1, table.version + 1)]
    named = {f.path for v in versions for each in v.get_fragments() for f in each.data_files()}
    assert {file.name for file in table.path.glob("data/*")} == named
    assert not is_at_work()
