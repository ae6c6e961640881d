"""examples/embeddings with its real model, and vector indexes on a function column."""

import os
import shutil
import subprocess
import sys
import sysconfig

import lancedb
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


@pytest.mark.slow
def test_appended_texts_are_found_by_meaning(example, keeper):
    def notes(*args):
        # LanceDB is the judge's, which spares installing it twice.
        environment = keeper.environment | {"PYTHONPATH": sysconfig.get_path("purelib")}
        command = [example / ".venv" / "bin" / "python", example / "notes.py", *args]
        return subprocess.check_output(command, env=environment, text=True)

    # The download may take longer than the harness waits for anything.
    download = [example / ".venv" / "bin" / "python", "-c", "import embed"]
    subprocess.run(download, cwd=example, env=keeper.environment, check=True)
    texts = ["This is an example sentence", "Interest rates rose again", None, "Boil the pasta"]
    table = lancedb.connect(example / "db").create_table("notes", [{"text": t} for t in texts])
    with keeper.run("--config", example / "config.yaml", "--log-level", "debug") as daemon:
        daemon.wait_for_log("column=vector rows=3")
        notes("add", "The rocket reached orbit", "The cat sleeps on the sofa")
        daemon.wait_for_log("column=vector rows=2")
        assert notes("find", "space flight").splitlines()[0].endswith("The rocket reached orbit")
        assert daemon.log.count("started a worker") == 1
    table.checkout_latest()
    vectors = table.to_arrow()["vector"].to_pylist()
    assert vectors[2] is None
    assert np.linalg.norm(vectors[0]) == pytest.approx(1, abs=1e-5)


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
