"""Tables with an index of each kind, and the checks that upkeep must pass."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from harness.binary import Lancekeeper
from harness.tables import Table

SCALAR_INDEXES = {"id": "BTREE", "shelf": "BITMAP", "tags": "LABEL_LIST", "text": "INVERTED"}

# Stands in for Python. Files in the working folder steer pylance's calls: `pause` holds one
# that has done its work, and `crash` ends the process in any call on the column that it names.
STEERED = """#!{python}
import os, pathlib, sys, time
child = {{"__name__": "child"}}
exec(sys.argv[2], child)
serve, pause, crash = child["serve"], pathlib.Path("pause"), pathlib.Path("crash")

def steered(**request):
    with open("calls", "a") as calls:
        print(os.getpid(), os.nice(0), request["action"], file=calls)
    if crash.exists() and crash.read_text() in (request["action"], request.get("column")):
        os._exit(9)
    reply = serve(**request)
    while pause.exists() and pause.read_text() == request["action"]:
        pathlib.Path("paused").touch()
        time.sleep(0.01)
    return reply

child["serve"] = steered
child["main"]()
"""


class Upkeep:
    """Writes the config, with a pylance that a test can steer."""

    def __init__(self, keeper: Lancekeeper) -> None:
        self.keeper, self.home = keeper, keeper.home
        self.python = self.home / "python"
        self.python.write_text(STEERED.format(python=sys.executable))
        self.python.chmod(0o755)

    def configure(self, table: Table | str, upkeep: Any = None, **entry: Any) -> Path:
        settings = upkeep if upkeep == "off" else {"interpreter": "./python"} | (upkeep or {})
        self.keeper.environment["LANCEKEEPER_PYTHON"] = str(self.python)
        entry |= {"path": table if isinstance(table, str) else str(table.path), "upkeep": settings}
        return self.keeper.configure(
            json.dumps({"defaults": {"commit_gap": "0"}, "tables": [entry]})
        )

    def steer(self, how: str, what: str | None) -> None:
        if what is None:
            (self.home / how).unlink()
        else:
            (self.home / "paused").unlink(missing_ok=True)
            (self.home / how).write_text(what)

    def is_paused(self) -> bool:
        return (self.home / "paused").exists()

    def calls(self) -> list[tuple[int, int, str]]:
        """Returns the process id, the niceness and the action of each call."""
        calls = self.home / "calls"
        lines = map(str.split, calls.read_text().splitlines() if calls.exists() else [])
        return [(int(pid), int(nice), action) for pid, nice, action in lines]


def documents(count: int, seed: int) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    numbers = random.integers(0, 20, count).tolist()
    return {
        "shelf": [n % 5 for n in numbers],
        "tags": [[f"tag{n % 3}"] for n in numbers],
        "text": [f"word{n} common" for n in numbers],
        "vector": vectors(count, seed),
    }


def vectors(count: int, seed: int, size: int = 16) -> Any:
    values = np.random.default_rng(seed).random(count * size, dtype=np.float32)
    return pa.FixedSizeListArray.from_arrays(pa.array(values), size)


def index_everything(dataset: Any) -> None:
    for column, kind in SCALAR_INDEXES.items():
        dataset.create_scalar_index(column, kind)
    dataset.create_index("vector", "IVF_FLAT", num_partitions=3)


def check_searches(table: Any) -> None:
    """Compares a LanceDB table's indexed answers with what its rows say."""
    rows = table.to_arrow().to_pylist()

    def check(query: Any, wanted: Any) -> None:
        found = query.limit(2 * len(rows)).to_arrow()["id"].to_pylist()
        assert sorted(found) == sorted(row["id"] for row in rows if wanted(row))

    check(table.search().where("id > 40"), lambda row: row["id"] > 40)
    check(table.search().where("shelf != 1"), lambda row: row["shelf"] != 1)
    check(table.search().where("array_has(tags, 'tag1')"), lambda row: "tag1" in row["tags"])
    check(table.search("word3", query_type="fts"), lambda row: "word3" in row["text"].split())
    check(table.search(np.zeros(16)).nprobes(99), lambda row: row["vector"] is not None)


def segments(dataset: Any) -> dict[str, list[str]]:
    return {i.name: [segment.uuid for segment in i.segments] for i in dataset.describe_indices()}


def unindexed(dataset: Any) -> set[str]:
    """Names the indexes that lack a fragment."""
    fragments = {fragment.fragment_id for fragment in dataset.get_fragments()}
    return {
        index.name
        for index in dataset.describe_indices()
        if fragments.difference(*(segment.fragment_ids for segment in index.segments))
    }


def strays(table: Table) -> set[str]:
    """Returns the data files, segments, journals and scratch folders that no version names."""
    named: set[str] = set()
    for version in table.dataset().versions():
        dataset = table.dataset(version["version"])
        named.update(*segments(dataset).values())
        for fragment in dataset.get_fragments():
            named.update(Path(file.path).stem for file in fragment.data_files())
    folders = ("data", "_indices", "_lancekeeper")
    return {p.name for each in folders for p in table.path.glob(f"{each}/*") if p.stem not in named}
