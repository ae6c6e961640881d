"""`kill -9` of a daemon at work."""

import random
import signal
import time

import numpy as np

from harness.zonemaps import add_zone_map

KILLS, MOST_KILLS = 15, 100
ROWS = 30_000


def journals(table):
    return set(table.path.glob("_lancekeeper/*"))


def signs_of_work(table):
    """A journal lasts only as long as its pass, but the pass's manifests stay."""
    return journals(table) | set(table.path.glob("_versions/*.manifest"))


def test_kills_at_random_moments(keeper, db):
    rng = random.Random(0)
    table = db.create({"x": np.arange(ROWS)}, {"c": "x * 2", "d": "c + 1"})
    add_zone_map(table, "c", rows_per_zone=1000)
    kills = caught_at_work = 0

    # On a busy machine a kill can come after the pass, so go on until one has not.
    while kills < KILLS or (not caught_at_work and kills < MOST_KILLS):
        table.append({"x": np.arange(ROWS)})
        before = signs_of_work(table)
        with keeper.run(db) as daemon:
            # A pass is over in milliseconds, so this does not pause between checks.
            daemon.wait_until(lambda old=before: bool(signs_of_work(table) - old), pause=0)
            if caught_at_work:
                time.sleep(rng.expovariate(1 / 0.005))
            daemon.stop(signal.SIGKILL)
        kills += 1
        caught_at_work += bool(journals(table) - before)
        dataset = table.dataset()
        dataset.validate()
        rows = dataset.to_table()
        assert dataset.count_rows("c <> x * 2 OR d <> x * 2 + 1") == 0
        assert dataset.count_rows("c IS NULL") == rows["c"].null_count == rows["d"].null_count

    assert caught_at_work
    keeper.once(db)
    assert table.dataset().count_rows("c = x * 2 AND d = c + 1") == (kills + 1) * ROWS
    assert table.refresh("c", "d") == 0
    versions = [table.dataset(version) for version in range(1, table.version + 1)]
    named = {f.path for v in versions for each in v.get_fragments() for f in each.data_files()}
    assert {file.name for file in table.path.glob("data/*")} == named
    assert not journals(table)
