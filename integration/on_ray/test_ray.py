"""Backlogs on a real Ray cluster. `make test-ray` runs these, in a network namespace.

A job takes seconds to start, so each test asks several things of one. The failures
that need no real cluster are in engine/remote_test.go and internal/ray.
"""

import json
import os
import signal
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from harness.binary import BINARY, FAILED, LEFT_OVER, OK
from harness.bucket import Bucket
from harness.cluster import start_cluster, wait_until
from harness.functions import is_running
from harness.signatures import check_signed

PLACED = """
def placed(texts):
    with open("places", "a") as log:
        print(os.environ.get("NODE"), os.environ.get("CUDA_VISIBLE_DEVICES"), file=log)
    return shout(texts)
"""


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def configure(cluster, keeper):
    (keeper.home / ".ray").mkdir()
    (keeper.home / ".ray/auth_token").write_text(cluster.token)

    def configure(table, ray, **entry):
        config = {"defaults": {"commit_gap": "0"}, "tables": [{"path": str(table.path), **entry}]}
        if ray is not None:
            config["ray"] = {"address": cluster.address, "min_rows": 10, **ray}
        keeper.configure(json.dumps(config))

    return configure


def texts(db, fragments, rows=4, computed=None):
    words = [[f"w{f}.{r}" for r in range(rows)] for f in range(fragments)]
    table = db.create({"text": words[0]}, computed or {})
    for more in words[1:]:
        table.append({"text": more})
    return table


def leftovers(table):
    """Returns the files of ours that no version names."""
    versions = [table.dataset(each["version"]) for each in table.dataset().versions()]
    named = {
        file.path.removesuffix(".lance")
        for version in versions
        for fragment in version.get_fragments()
        for file in fragment.data_files()
    }
    staged = [path for path in table.path.glob("data/*-lk*") if path.stem not in named]
    return staged + list(table.path.glob("_lancekeeper/*"))


def commits_of_each_fragment(table):
    replaced = [id for commit in table.replaced_fragments_after(1) for id in commit]
    return {replaced.count(id) for id in table.fragment_ids()}


def places(keeper):
    """Returns the node and the GPUs of each call that has begun."""
    log = keeper.home / "places"
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def test_results_equal_the_local_pools(cluster, configure, keeper, functions, db):
    schema = pa.schema([("x", pa.int64()), ("text", pa.string()), lance.blob_field("image")])

    def rows(x, text):
        images = [b"small", None, os.urandom(100_000), os.urandom(5 << 20)]
        return pa.table([x, text, lance.blob_array(images)], schema=schema)

    table = db.create(rows([1, 0, 5, 2], ["a", "bad", None, "d"]), {})
    for f in range(5):
        table.append(rows([f, 7, 8, 9], [f"{f}{r}" for r in "abcd"]))
    table.declare(
        {"tenth": "10 / x", "next": "tenth + 1", "long": "repeat(text, 3)", "copy": "image"}
    )
    table.delete("id = 5")
    twin = table.copy()
    functions.define(PLACED)
    loud = functions.column("placed") | {"ray": {"gpus": 0.5}}
    entry = {"zone_maps": ["long"], "columns": {"loud": loud}}

    configure(table, {}, **entry)
    remote = keeper.once(expect=LEFT_OVER)
    assert cluster.jobs(table) == ["SUCCEEDED"]
    assert {tuple(place) for place in places(keeper)} == {("second", "0")}
    (worker,) = functions.workers()  # which has stayed warm for six tasks
    wait_until(lambda: not is_running(worker))
    configure(twin, None, **entry)
    local = keeper.once(expect=LEFT_OVER)

    values = ["id", "tenth", "next", "long", "loud"]
    assert table.read().select(values) == twin.read().select(values)
    assert table.values("tenth")[:4] == [10, None, 2, 5]
    assert table.values("loud")[:4] == ["A", None, None, "D"]
    blobs = table.dataset().scanner(["image", "copy"], blob_handling="all_binary").to_table()
    assert blobs["copy"] == blobs["image"]
    for name, column in local.table().columns.items():
        assert replace(remote.column(name), last_fill=column.last_fill) == column
    (index,) = remote.table().indexes.values()
    assert (index.fragments_harvested, index.fragments_scanned) == (6, 0)
    assert leftovers(table) == []

    # A backlog below min_rows stays here, where the workers' fingerprints spare the function.
    configure(table, {"min_rows": 1000}, **entry)
    functions.calls()
    keeper.forget()
    assert keeper.once(expect=LEFT_OVER).table().commits == 0
    assert functions.calls() == []
    assert cluster.jobs(table) == ["SUCCEEDED"]


def test_a_killed_worker_costs_no_row(cluster, configure, keeper, functions, db):
    table = texts(db, 4)
    functions.define(PLACED)
    configure(
        table, {"binary": str(BINARY)}, columns={"loud": functions.column("placed", batch_size=1)}
    )
    functions.allow(2)
    with keeper.run() as daemon:
        daemon.wait_until(lambda: len(places(keeper)) >= 4)
        assert {place[0] for place in places(keeper)} == {"head", "second"}
        function = min(functions.workers())
        os.kill(parent_of(parent_of(function)), signal.SIGKILL)  # Ray's own process
        daemon.wait_until(lambda: not is_running(function))
        functions.allow(None)
        daemon.wait_until(lambda: cluster.jobs(table) == ["SUCCEEDED"])
        daemon.wait_for_log("msg=filled")
        assert daemon.stop(signal.SIGTERM) == OK
    assert table.values("loud") == [text.upper() for text in table.values("text")]
    assert functions.calls() == sorted(table.values("text"))
    assert commits_of_each_fragment(table) == {1}
    assert leftovers(table) == []
    assert functions.checkpoints() == []


def test_a_job_ends_with_its_daemon(cluster, configure, keeper, functions, db):
    table = texts(db, 4, computed={"size": "length(text)"})
    functions.define(PLACED)
    columns = {"loud": functions.column("placed", batch_size=1) | {"ray": {"gpus": 1}}}
    configure(table, {}, columns=columns)
    functions.allow(6)
    with keeper.run() as daemon:
        daemon.wait_until(lambda: len(places(keeper)) == 7)
        daemon.stop(signal.SIGKILL)
    functions.allow(10)
    wait_until(lambda: len(places(keeper)) == 11)
    assert any(path.suffix == ".lance" for path in leftovers(table))

    # The next daemon withdraws that job, and its own gets the GPU.
    with keeper.run() as daemon:
        daemon.wait_until(lambda: len(places(keeper)) == 12)
        functions.allow(13)
        daemon.wait_until(lambda: len(places(keeper)) == 15)
        assert daemon.stop(signal.SIGTERM) == OK
    wait_until(lambda: "RUNNING" not in cluster.jobs(table))
    assert cluster.jobs(table) == ["FAILED", "STOPPED"], daemon.log
    wait_until(lambda: not any(map(is_running, functions.workers())))
    assert leftovers(table) == []

    functions.allow(None)
    configure(table, None, columns=columns)
    keeper.once()
    assert table.values("loud") == [text.upper() for text in table.values("text")]
    assert functions.calls() == sorted(table.values("text"))
    assert commits_of_each_fragment(table) == {1}


def test_a_refusal_says_what_to_do_about_the_token(cluster, configure, keeper, db):
    configure(texts(db, 1, computed={"size": "length(text)"}), {"min_rows": 1})
    (keeper.home / ".ray/auth_token").write_text("stale")
    assert "auth_token is not its own" in keeper.call("once", expect=FAILED).stdout
    (keeper.home / ".ray/auth_token").unlink()
    assert "set RAY_AUTH_TOKEN to its token" in keeper.call("once", expect=FAILED).stdout


def test_a_table_on_s3(cluster, keeper):
    with closing(Bucket()) as bucket:
        url = f"{bucket.url}/db/t.lance"
        table = bucket.connect(f"{bucket.url}/db").create_table("t", pa.table({"x": [1, 2]}))
        table.add(pa.table({"x": [3]}))
        # The nodes were started before the bucket, so this gives them its settings.
        settings = " ".join(f"{name}={value}" for name, value in bucket.environment.items())
        binary = keeper.home / "with-bucket"
        binary.write_text(f'#!/bin/sh\nexec env {settings} {BINARY} "$@"\n')
        binary.chmod(0o755)
        keeper.environment |= bucket.environment | {"RAY_AUTH_TOKEN": cluster.token}
        keeper.call("declare", url, "doubled", "x * 2")
        ray = {"address": cluster.address, "min_rows": 1, "binary": str(binary)}
        keeper.configure(json.dumps({"ray": ray}))
        keeper.once(url)
        table.checkout_latest()
        assert table.to_arrow()["doubled"].to_pylist() == [2, 4, 6]
        check_signed(f"{bucket.url}/db", "t", "doubled", bucket.options)
        assert len(cluster.jobs(url)) == 1
        assert len([name for name in bucket.names(url) if "-lk" in name or "keeper" in name]) == 2
