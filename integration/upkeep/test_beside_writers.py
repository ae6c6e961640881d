"""The daemon's upkeep, held in mid-step while other things happen."""

import json
import os
import shutil
import signal
from datetime import UTC, datetime

import pytest

from harness.functions import is_running
from harness.upkeep import check_searches, documents, index_everything, segments, strays, unindexed


@pytest.fixture
def table(db):
    """Its tail is due for a compaction at once."""
    table = db.create(documents(300, seed=0), {"size": "length(text)"})
    index_everything(table.dataset())
    for seed in range(16):
        table.append(documents(2, seed))
    return table


def is_tidy(daemon):
    (report,) = json.loads(daemon.get("/status")[1])["tables"]
    return report["state"] == "current" and not report["upkeep"].get("due")


def test_fills_go_on_during_a_compaction_and_do_not_make_it_lose(keeper, upkeep, table):
    upkeep.configure(table, zone_maps=["size"], index_gap="0")
    upkeep.steer("pause", "compact")
    with keeper.run("--listen", "0") as daemon:
        daemon.wait_until(upkeep.is_paused)
        daemon.wait_until(lambda: daemon.metric("fragments") == 17)
        assert daemon.metric("upkeep_steps_due") > 0
        assert "16 small fragments can be merged" in daemon.get("/")[1]
        table.append(documents(3, seed=99))
        keeper.call("wait", table)
        # A second process leaves the work to the first.
        with keeper.start("once") as rival:
            daemon.wait_until(lambda: "waiting for another process" in rival.log)
            assert len(upkeep.calls()) == 1
            upkeep.steer("pause", None)
            assert rival.process.wait(60) == 0
        daemon.wait_until(lambda: is_tidy(daemon))
        assert daemon.metric("upkeep_steps_total", action="compact") >= 1
        assert daemon.metric("upkeep_steps_lost_total") == 0
        assert daemon.metric("index_segments", index="text_idx") >= 1
    assert [action for _, _, action in upkeep.calls()].count("compact") == 1
    assert {nice for _, nice, _ in upkeep.calls()} == {min(os.nice(0) + 10, 19)}
    assert table.values("size") == list(map(len, table.values("text")))
    assert not unindexed(table.dataset())


def test_a_compaction_that_loses_leaves_nothing(keeper, upkeep, table):
    upkeep.configure(table)
    upkeep.steer("pause", "extend")
    with keeper.start("once") as once:
        once.wait_until(upkeep.is_paused)
        table.delete("id = 301")
        upkeep.steer("pause", None)
        assert once.process.wait(60) == 0
    assert 301 not in table.values("id")
    assert len(table.fragment_ids()) <= 2
    check_searches(table.open())
    assert not strays(table)


@pytest.mark.parametrize("write", ["drop_index", "upsert", "compact"])
def test_a_writer_gets_in_before_an_index_commit(keeper, upkeep, table, write):
    upkeep.configure(table, {"compact": "off", "indexes": "off"}, indexes={"text": "fts"})
    upkeep.steer("pause", "extend")
    with keeper.start("once") as once:
        once.wait_until(upkeep.is_paused)
        if write == "drop_index":
            table.dataset().drop_index("text_idx")
            table.dataset().create_scalar_index("text", "INVERTED", with_position=True)
        elif write == "upsert":
            merge = table.open().merge_insert("id").when_matched_update_all()
            merge.execute([{"id": i, "text": "word3"} for i in (5, 310)])
        else:
            table.dataset().optimize.compact_files()
        theirs = segments(table.dataset())["text_idx"]
        upkeep.steer("pause", None)
        assert once.process.wait(60) == 0
    assert write != "drop_index" or segments(table.dataset())["text_idx"] == theirs
    assert "text_idx" not in unindexed(table.dataset())
    check_searches(table.open())
    assert not strays(table)


def test_a_kill_ends_the_child_and_the_next_pass_removes_its_files(keeper, upkeep, table):
    upkeep.configure(table)
    upkeep.steer("pause", "extend")
    with keeper.run() as daemon:
        daemon.wait_until(upkeep.is_paused)
        child = upkeep.calls()[0][0]
        daemon.stop(signal.SIGKILL)
    assert {name.split(".")[-1] for name in strays(table)} == {"lance", "journal", "upkeep1"}
    upkeep.configure(table, "off")
    with keeper.run() as daemon:
        daemon.wait_until(lambda: not is_running(child) and not strays(table))
    check_searches(table.open())


def test_nothing_is_committed_under_a_hold(keeper, upkeep, table):
    upkeep.configure(table)
    upkeep.steer("pause", "compact")
    with keeper.run() as daemon:
        daemon.wait_until(upkeep.is_paused)
        held = "touch held; while [ -e held ]; do sleep 0.02; done"
        with keeper.start("hold", table, "--", "/bin/sh", "-c", f"PATH=/bin:/usr/bin; {held}"):
            daemon.wait_until((keeper.home / "held").exists)
            version = table.version
            upkeep.steer("pause", None)
            daemon.wait_for_log("the table is held")
            assert table.version == version
            (keeper.home / "held").unlink()
            daemon.wait_for_log("action=compact")
    assert len(table.fragment_ids()) == 2


def test_a_table_that_is_dropped_in_mid_step_stays_dropped(keeper, upkeep, table):
    upkeep.configure(table)
    upkeep.steer("pause", "compact")
    with keeper.run() as daemon:
        daemon.wait_until(upkeep.is_paused)
        shutil.rmtree(table.path)
        upkeep.steer("pause", None)
        daemon.wait_for_log("no longer watching")
        assert daemon.stop(signal.SIGTERM) == 0
    assert not table.path.exists()


def test_a_heavy_step_waits_for_its_hours(keeper, upkeep, db):
    table = db.create({"x": range(1_100_000)}, {})
    later = {"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"}
    upkeep.configure(table, later, time_zone="UTC", indexes={"x": "btree"})
    with keeper.run("--listen", "0") as daemon:
        daemon.wait_until(lambda: "does it on its schedule" in daemon.get("/status")[1])
    assert not upkeep.calls()


def test_a_fill_waits_for_the_compaction_of_its_fragment(keeper, upkeep, functions, db):
    table = db.create({"text": ["a"]}, {})
    upkeep.configure(table, columns={"loud": functions.column()})
    keeper.once()
    for _ in range(15):
        table.append({"text": ["b"]})
    upkeep.steer("pause", "compact")
    (keeper.home / "down").touch()
    with keeper.run("--listen", "0") as daemon:
        daemon.wait_until(upkeep.is_paused)
        (keeper.home / "down").unlink()
        table.append({"text": ["c"]})
        daemon.wait_until(lambda: table.values("loud")[-1] == "C")
        assert table.values("loud") == ["A", *[None] * 15, "C"]
        upkeep.steer("pause", None)
        daemon.wait_until(lambda: None not in table.values("loud"))
        assert daemon.metric("upkeep_steps_lost_total") == 0
    assert len(table.fragment_ids()) == 2


def test_upkeep_gives_way_to_others_but_not_to_itself(keeper, upkeep, db):
    table = db.create({"x": [1]}, {})
    upkeep.configure(table, indexes={"id": "btree"})
    assert "giving way" not in keeper.call("once", "--log-level", "debug").stderr
    assert list(segments(table.dataset())) == ["id_idx"]

    table.append({"x": [2]})
    theirs = table.path / "data" / ".tmpwriter"
    with theirs.open("wb", 0) as file, keeper.start("once", "--log-level", "debug") as once:
        once.wait_until(lambda: file.write(b"x") > 0 and "giving way" in once.log)
        assert unindexed(table.dataset())
        theirs.unlink()
        assert once.process.wait(60) == 0
    assert not unindexed(table.dataset())
