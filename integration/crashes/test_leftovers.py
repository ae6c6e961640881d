"""What a killed process has staged is removed, and nothing else."""

import os
import signal

import pytest


def ours(table):
    return {file.name for file in table.path.glob("data/*-lk.lance")}


def journals(table):
    return list(table.path.glob("_lancekeeper/*"))


def test_staged_files_stay_while_their_owner_lives_and_go_after_a_kill(keeper, db):
    # It takes minutes to fill `slow`: each row is 20 kB on its way.
    table = db.create({"s": [f"a{row:09}" for row in range(400_000)]}, {"quick": "length(s)"})
    keeper.once(table)
    committed = ours(table)
    table.declare({"slow": "length(lower(upper(reverse(lpad(s, 10000, 'é')))))"})
    theirs = table.path / "data" / "a writer's unfinished.lance"
    theirs.touch()

    with keeper.run(table) as daemon:
        daemon.wait_until(lambda: ours(table) > committed)
        daemon.process.send_signal(signal.SIGSTOP)
        staged = ours(table)
        keeper.once(table, "--column", "quick")
        assert ours(table) == staged
        daemon.stop(signal.SIGKILL)

    with table.untouched():
        keeper.call("once", table, "--column", "quick", "--dry-run")
    keeper.once(table, "--column", "quick")
    assert (ours(table), journals(table)) == (committed, [])
    assert theirs.exists()


@pytest.mark.parametrize("keeps", ["version", "tag", "branch"])
def test_a_journal_that_outlives_its_commit_costs_no_file(keeper, db, keeps):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    before = table.version
    keeper.once(table)
    (name,) = ours(table)
    filled = table.version
    if keeps == "tag":
        table.dataset().tags.create("filled", filled)
    elif keeps == "branch":
        table.dataset().create_branch("side")
    table.delete("true")
    if keeps != "version":
        table.dataset().cleanup_old_versions(retain_versions=1, error_if_tagged_old_versions=False)
    if keeps == "branch":  # only the branch's own manifests are left to name the file
        for manifest in sorted(table.path.glob("_versions/*.manifest"))[1:]:
            manifest.unlink()
    journal = table.path / "_lancekeeper" / "dead.journal"
    journal.write_text(f"lancekeeper-journal 1 \n{before} data/{name}\n")
    os.utime(journal, (0, 0))

    keeper.once(table)

    assert journals(table) == []
    version = {"version": filled, "tag": "filled", "branch": ("side", None)}[keeps]
    assert table.dataset().checkout_version(version).to_table()["c"].to_pylist() == [2]
