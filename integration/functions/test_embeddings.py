"""examples/embeddings with its real model, and vector indexes on a function column."""

import os
import shutil
import subprocess
import sys
import sysconfig

import lance
import numpy as np
import pytest
from lancedb.index import IvfFlat

from harness.binary import ROOT


@pytest.fixture
def example(tmp_path, keeper):
    """A copy of the example, whose environment holds its pinned packages."""
    folder = shutil.copytree(
        ROOT / "examples" / "embeddings", tmp_path / "example", ignore=lambda *_: ["db", ".venv"]
    )
    make_venv = [sys.executable, ROOT / "scripts" / "make_venv.py", "embeddings"]
    subprocess.run(make_venv, check=True)
    (folder / ".venv").symlink_to(ROOT / ".cache" / "embeddings")
    for_the_hub = ("HF_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    keeper.environment["HF_HOME"] = str(ROOT / ".cache" / "huggingface")
    keeper.environment |= {k: v for k, v in os.environ.items() if k.upper().startswith(for_the_hub)}
    return folder


TRAVEL = """Trains from the airport run every ten minutes, and tickets are sold on the platform. \
The journey to the centre takes half an hour, or a little longer late at night and on Sundays.

The old town is best seen on foot. Its narrow streets climb from the harbour to the castle, \
and most of the museums along the way are free on the first weekend of each month."""
LAUNCH = """The rocket reached orbit eight minutes after lift-off, and its first stage landed \
on a ship at sea. The satellite that it carried will measure the height of the oceans."""


@pytest.mark.slow
def test_hybrid_search_follows_adds_edits_and_deletes(example, keeper):
    # LanceDB and pylance are the judge's, which spares installing them twice.
    keeper.environment["PYTHONPATH"] = sysconfig.get_path("purelib")
    python, config = example / ".venv" / "bin" / "python", example / "config.yaml"

    def library(*args):
        command = [python, example / "library.py", *args]
        return subprocess.check_output(command, env=keeper.environment, text=True)

    def best(query):
        keeper.call("wait", "--config", config)
        daemon.wait_until(lambda: lance.dataset(example / "db" / "chunks.lance").has_index)
        return library("find", query).splitlines()[0]

    # The download may take longer than the harness waits for anything.
    subprocess.run([python, "-c", "import embed"], cwd=example, env=keeper.environment, check=True)
    library("put", "travel", TRAVEL)
    with keeper.run("--config", config, "--listen", "0") as daemon:
        assert best("sightseeing walk").startswith("travel, part 2: The old town")
        library("put", "travel", f"{LAUNCH}\n\n{TRAVEL}")
        assert best("space flight").startswith("travel, part 1: The rocket")
        assert daemon.metric("rows_computed_total", column="vector") == 3
        library("put", "cats", "The cat sleeps on the sofa.")
        library("delete", "travel")
        assert best("rocket").startswith("cats, part 1")
    (vector,) = lance.dataset(example / "db" / "chunks.lance").to_table()["vector"].to_pylist()
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_a_vector_index_stays_right(db, keeper, functions):
    functions.define("""
import random
def place(xs):
    shift = int(pathlib.Path("shift").read_text())
    return [[x + shift, 0.5 + 1e-5 * random.random()] for x in xs.to_pylist()]
""")
    table = db.create({"x": range(200), "n": [0] * 200}, {})
    table.append({"x": range(200, 300), "n": [0] * 100})

    def fill(shift):
        (functions.home / "shift").write_text(str(shift))
        column = functions.column("place", inputs=["x"], type="vector<2>", version=str(shift))
        functions.configure(table, vector=column)
        keeper.once()

    def nearest(x):
        found = table.open().search([x, 0.5]).nprobes(4).limit(2).to_list()
        return [(row["id"], round(row["_distance"], 2)) for row in found]

    fill(0)
    table.open().create_index("vector", config=IvfFlat(num_partitions=4))
    table.append({"x": [1000], "n": [0]})
    table.update("id = 7", {"x": 1001})
    table.upsert_in_place({"id": [250], "x": [2000]})
    fill(0)
    for upkeep in (lambda: None, table.dataset().optimize.optimize_indices):
        upkeep()
        assert nearest(1000) == [(300, 0), (7, 1)]
        assert nearest(7.25) == [(8, 0.56), (6, 1.56)]
        assert nearest(250.25) == [(251, 0.56), (249, 1.56)]
        assert nearest(2000)[0] == (250, 0)

    fill(5000)
    for upkeep in (lambda: None, table.dataset().optimize.optimize_indices, table.compact):
        upkeep()
        assert [id for id, _ in nearest(20)] == [0, 1]
        assert nearest(5020.25) == [(20, 0.06), (21, 0.56)]
    assert keeper.once().table().indexes["vector_idx"].rows_unindexed == 0
    # The function's noise is within what verify allows a float.
    assert functions.report("verify", "--call-functions").column("vector").rows_checked == 301
