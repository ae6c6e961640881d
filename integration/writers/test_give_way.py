"""Commits wait for another process's maintenance, within a bound."""

import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from harness.binary import PATIENCE_SECONDS
from harness.judges import EXIT_AT_ONCE
from harness.zonemaps import add_zone_map

PATIENT = "defaults: {give_way: 10m, settle: 0s, commit_gap: 0s}"
DEBUG = ("--log-level", "debug")

# Compacts again and again while the flag is there. It shows when it is inside optimize.
OPTIMIZER = f"""
import lancedb, pathlib, sys
flag, inside = pathlib.Path(sys.argv[2]), pathlib.Path(sys.argv[3])
table = lancedb.connect(sys.argv[1]).open_table("t")
while flag.exists():
    table.add([dict(id=-1, x=1)])
    inside.touch()
    table.optimize()
    inside.unlink()
{EXIT_AT_ONCE}
"""


def staging_file(table, folder):
    path = table.path / folder / ".tmpAb12Cd"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def test_a_compaction_under_way_is_not_failed(keeper, db, tmp_path):
    keeper.configure(PATIENT)
    table = db.create({"x": np.arange(300_000)}, {"c": "x * 2"})
    flag, inside = tmp_path / "flag", tmp_path / "inside"
    flag.touch()
    with subprocess.Popen([sys.executable, "-c", OPTIMIZER, db, flag, inside]) as optimizer:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while True:
                assert time.monotonic() < deadline, "it was never caught writing"
                time.sleep(random.uniform(0, 0.02))
                optimizer.send_signal(signal.SIGSTOP)
                os.waitpid(optimizer.pid, os.WUNTRACED)
                if inside.exists() and any(table.path.glob("data/.tmp*")):
                    break
                optimizer.send_signal(signal.SIGCONT)
            flag.unlink()

            with keeper.run(db, *DEBUG) as daemon:
                daemon.wait_for_log("data files are being written")
                optimizer.send_signal(signal.SIGCONT)
                assert optimizer.wait(PATIENCE_SECONDS) == 0
                daemon.wait_until(lambda: table.dataset().count_rows("c IS NULL") == 0)
        finally:
            optimizer.kill()


def large_indexed_table(db):
    """Lance takes long to remap the indexes of such a table, and shows nothing meanwhile."""
    table = db.create({"x": np.zeros(4_200_000, np.int8)}, {})
    add_zone_map(table, "x", rows_per_zone=100_000)
    table.append({"x": np.ones(2, np.int8)})
    table.append({"x": np.ones(2, np.int8)})
    table.declare({"c": "nullif(x, 0)"})
    return table


def test_a_compaction_that_has_reserved_fragments_is_waited_for(keeper, db):
    keeper.configure(PATIENT)
    table = large_indexed_table(db)
    stale = table.open()
    table.delete("id = 4200000")
    with pytest.raises(RuntimeError, match="conflict"):
        stale.optimize()
    reserved = table.version

    with keeper.run(db, *DEBUG) as daemon:
        daemon.wait_for_log("a compaction is between its commits")
        assert table.version == reserved
        table.compact()
        daemon.wait_until(lambda: table.dataset().count_rows("c = 1") == 3)


def test_a_fill_does_not_hide_a_compaction_from_the_index_commit_after_it(keeper, db):
    keeper.configure(PATIENT)
    table = large_indexed_table(db)
    optimizing = table.dataset()
    optimizing.optimize.compact_files()

    with keeper.run(db, *DEBUG) as daemon:
        daemon.wait_until(lambda: "between its commits" in daemon.log or "=indexed" in daemon.log)
        assert table.dataset().count_rows("c = 1") == 4
        optimizing.optimize.optimize_indices()


@pytest.mark.parametrize("computed", [{"c": "x * 2"}, {}], ids=["fill", "zone map"])
def test_an_index_build_is_waited_for_and_a_hold_is_not_kept_waiting(keeper, db, computed):
    keeper.configure(PATIENT.replace("}", ", zone_maps: [x]}"))
    table = db.create({"x": [1]}, computed)
    building, before = staging_file(table, "_indices/new"), table.version

    with keeper.run(db, *DEBUG) as daemon:
        daemon.wait_for_log("an index is being written")
        keeper.call("hold", db, "--", "/bin/true")
        assert table.version == before
        building.unlink()
        daemon.wait_until(lambda: table.dataset().describe_indices())


def test_the_wait_is_bounded_and_not_repeated_for_the_same_file(keeper, db):
    keeper.configure("defaults: {give_way: 1s, settle: 0s, commit_gap: 0s}")
    table = db.create({"x": [1]}, {"c": "x * 2"})
    endless = staging_file(table, "data")

    def is_filled():
        os.utime(endless, (time.time() + 0.9,) * 2)
        return None not in table.values("c")

    with keeper.run(db, *DEBUG) as daemon:
        daemon.wait_until(is_filled)
        assert daemon.log.count("giving way") == 1
        table.append({"x": [2]})
        daemon.wait_until(is_filled)
        assert daemon.log.count("giving way") == 1


@pytest.mark.parametrize(("give_way", "age"), [("0", 0), ("10s", 60), ("10s", -3600)])
def test_no_wait_when_switched_off_or_for_a_leftover(keeper, db, give_way, age):
    keeper.configure(f"defaults: {{give_way: {give_way}}}")
    table = db.create({"x": [1]}, {"c": "x * 2"})
    os.utime(staging_file(table, "data"), (time.time() - age,) * 2)

    assert "giving way" not in keeper.call("once", db, *DEBUG).stderr
    assert table.values("c") == [2]


def test_a_stop_ends_the_wait_and_leaves_no_file(keeper, db):
    keeper.configure(PATIENT)
    table = db.create({"x": [1]}, {"c": "x * 2"})
    staging_file(table, "data")

    with table.untouched(), keeper.run(db, *DEBUG) as daemon:
        daemon.wait_for_log("giving way")
        assert daemon.stop(signal.SIGTERM) == 0
