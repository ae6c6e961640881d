"""`keep_versions`."""

import json
import time

import lance
import pyarrow as pa

from harness.binary import LEFT_OVER
from harness.report import parse_report


def versions(table):
    return [version["version"] for version in table.dataset().versions()]


def test_versions_stay_unless_asked_and_status_says_what_they_hold(keeper, upkeep, db):
    table = db.create({"x": range(1000)}, {})
    # Lance's own commits would clean up at once.
    for x in range(4):
        table.append({"x": range(1000 * x, 1000 * x + 1000)})
    auto = {"lance.auto_cleanup.interval": "7", "lance.auto_cleanup.older_than": "0s"}
    table.dataset().update_config(auto)
    upkeep.configure(table)
    keeper.once()
    assert versions(table) == [1, 2, 3, 4, 5, 6, 7]
    assert table.dataset().config() == auto

    def size():
        return sum(file.stat().st_size for file in table.path.rglob("*") if file.is_file())

    status = parse_report(keeper.call("status", "--json", table).stdout).table().upkeep
    before = size()
    upkeep.configure(table, {"keep_versions": "7d"})
    assert keeper.once().table().upkeep.done == []
    upkeep.configure(table, {"keep_versions": "0s"})
    assert "keep_versions is under an hour" in keeper.call("once").stderr
    assert versions(table) == [7]
    assert (status.old_versions, status.old_bytes) == (6, before - size())


def test_age_counts_from_replacement_and_tags_and_branches_stay(keeper, upkeep, db):
    table = db.create({"x": [1]}, {})
    for x in range(2, 6):
        table.open().add([{"id": x, "x": x}], mode="overwrite")
    table.dataset().tags.create("kept", 2)
    table.dataset().create_branch("side", 3)
    time.sleep(4)
    began = time.monotonic()
    table.append({"x": [6]})
    upkeep.configure(table, {"keep_versions": "4s", "compact": "off"})
    assert keeper.once().table().upkeep.due == [] or time.monotonic() - began > 4
    # Version 5 is old, but it was the newest until just now.
    assert versions(table) == [2, 3, 5, 6] or time.monotonic() - began > 4
    assert table.dataset().checkout_version("kept").to_table()["x"].to_pylist() == [2]
    side = lance.dataset(table.path).checkout_version(("side", None))
    assert side.to_table()["x"].to_pylist() == [3]


def test_a_failed_compaction_does_not_stop_cleanup(keeper, upkeep, db):
    table = db.create({"x": [1]}, {})
    for x in range(4):
        table.append({"x": [x]})
    upkeep.configure(table, {"keep_versions": "0s"})
    upkeep.steer("crash", "compact")
    report = keeper.once(expect=LEFT_OVER).table().upkeep
    assert report.reason.startswith("compacting: pylance failed")
    assert versions(table) == [5]


def test_a_cleanup_that_waited_for_the_child_heeds_a_hold(keeper, upkeep, db):
    busy, path = db.create({"x": [1]}, {}), db.path / "other" / "old.lance"
    for _ in range(3):
        lance.write_dataset(pa.table({"x": [1]}), keeper.home / "first.lance", mode="append")
    upkeep.configure(busy)
    tables = [
        {"path": str(busy.path), "indexes": {"id": "btree"}},
        {"path": str(path.parent), "upkeep": {"keep_versions": "0s", "compact": "off"}},
    ]
    keeper.configure(json.dumps({"tables": tables}))
    path.parent.mkdir()
    upkeep.steer("pause", "create")
    with keeper.run("--log-level", "debug") as daemon:
        daemon.wait_until(upkeep.is_paused)
        (keeper.home / "first.lance").rename(path)
        daemon.wait_for_log("action=clean")
        with keeper.start("hold", path, "--", "/bin/sh", "-c", ": > held; exec /bin/sleep 60"):
            daemon.wait_until((keeper.home / "held").exists)
            upkeep.steer("pause", None)
            daemon.wait_for_log("the table is held")
            assert len(lance.dataset(path).versions()) == 3
        daemon.wait_until(lambda: len(list(path.glob("_versions/*.manifest"))) == 1)
