"""Measures upkeep beside LanceDB's optimize(): bytes written, fragments, queries and CPU time."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa

from bench.daemon import Daemon, running_daemon
from bench.fillers import BINARY
from bench.tables import open_table
from harness.binary import ROOT
from harness.judges import MAIN_JUDGE, interpreter

APPEND_ROWS = 100
APPENDS_A_SECOND = 5
OPTIMIZE_EVERY = 10
DIMENSIONS, CLUSTERS, WORDS, WORDS_A_ROW = 128, 1000, 20_000, 12
NEIGHBOURS = 10


def report_upkeep(scratch: Path, fragment_rows: int) -> None:
    """Upkeep needs a newer pylance than the other benchmarks run under."""
    command = [interpreter(MAIN_JUDGE), "-m", "bench.upkeep", str(scratch), str(fragment_rows)]
    quiet = {"LANCE_LOG": "error", "LANCEDB_LOG": "error"}
    subprocess.run(command, cwd=ROOT, env=os.environ | quiet, check=True)


def main(scratch: Path, fragment_rows: int) -> None:
    # A product quantizer needs 256 rows.
    sizes = sorted({max(fragment_rows // 10, 256), max(fragment_rows, 256)})
    appends = max(3 * fragment_rows // 10_000, 2)
    print(f"Upkeep, with LanceDB {version('lancedb')} and vector, full-text and B-tree indexes:")
    print(f"{appends} appends of {APPEND_ROWS} rows, {APPENDS_A_SECOND} a second")
    ours = {rows: scratch / "ours" / f"t{rows}.lance" for rows in sizes}
    theirs = scratch / "theirs" / "t.lance"
    for rows, path in ours.items():
        make_table(path, rows)
    linked_copy(ours[sizes[0]], theirs)
    before = {path: stored_bytes(path) for path in (*ours.values(), theirs)}

    with running_daemon(scratch, scratch / "ours", rules()) as daemon:
        peaks = {path: append(path, appends, optimizes=False) for path in ours.values()}
        peaks[theirs] = append(theirs, appends, optimizes=True)
        cpu = measure_cpu(scratch / "cpu", max(3 * fragment_rows // 1000, 2))
        daemon.wait_until(lambda: is_tidy(daemon))

    print(f"{'':<44}{'MB written':>12}{'most fragments':>16}{'at rest':>9}{'rows unindexed':>16}")
    names = {path: f"{rows:,} rows, lancekeeper" for rows, path in ours.items()}
    names[theirs] = f"{sizes[0]:,} rows, optimize() every {OPTIMIZE_EVERY}"
    written = {path: stored_bytes(path) - before[path] for path in names}
    for path, name in names.items():
        table = lance.dataset(path)
        shape = f"{peaks[path]:>16}{len(table.get_fragments()):>9}{unindexed(table):>16,}"
        print(f"{name:<44}{written[path] / 1e6:>12.1f}{shape}")
    print(f"optimize() wrote {written[theirs] / written[ours[sizes[0]]]:.1f} times as much\n")
    report_queries(ours[sizes[0]], theirs, queries=min(max(fragment_rows // 5000, 2), 200))
    print(f"\n{cpu}", flush=True)


def rules(keep_versions: str = "all", **others: int) -> str:
    upkeep = {"interpreter": sys.executable, "keep_versions": keep_versions}
    return f"defaults: {json.dumps({'upkeep': upkeep, **others})}"


def documents(first: int, count: int) -> pa.Table:
    """Vectors lie around a thousand centres, and words follow Zipf's law."""
    centres = np.random.default_rng(0).standard_normal((CLUSTERS, DIMENSIONS), np.float32)
    rng = np.random.default_rng(first + 1)
    noise = rng.standard_normal((count, DIMENSIONS), np.float32)
    vectors = centres[rng.integers(CLUSTERS, size=count)] + noise / 2
    ranks = (WORDS ** rng.random((count, WORDS_A_ROW))).astype(int).tolist()
    columns = {
        "id": np.arange(first, first + count),
        "price": rng.random(count),
        "text": [" ".join(f"word{rank}" for rank in row) for row in ranks],
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
    }
    return pa.table(columns)


def make_table(path: Path, rows: int) -> None:
    step = 50_000
    parts = (documents(first, min(step, rows - first)) for first in range(0, rows, step))
    batches = (batch for part in parts for batch in part.to_batches())
    table = lance.write_dataset(batches, path, documents(0, 1).schema)
    table.create_index("vector", "IVF_PQ", num_sub_vectors=DIMENSIONS // 16)  # LanceDB's default
    table.create_scalar_index("text", "INVERTED")
    table.create_scalar_index("id", "BTREE")


def linked_copy(source: Path, path: Path) -> None:
    shutil.copytree(source, path, copy_function=os.link, ignore=shutil.ignore_patterns("*hint*"))


def stored_bytes(path: Path) -> int:
    """Neither side removes a version, so a table grows by all that is committed to it."""
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def append(path: Path, appends: int, optimizes: bool) -> int:
    """Returns the most fragments that the table had after an append."""
    table, first, most = open_table(path), lance.dataset(path).count_rows(), 0
    for turn in range(appends):
        due = time.monotonic() + 1 / APPENDS_A_SECOND
        table.add(documents(first + turn * APPEND_ROWS, APPEND_ROWS))
        most = max(most, len(lance.dataset(path).get_fragments()))
        if not optimizes:
            time.sleep(max(due - time.monotonic(), 0))
        elif (turn + 1) % OPTIMIZE_EVERY == 0:
            table.optimize()
    return most


def is_tidy(daemon: Daemon) -> bool:
    if daemon.metric("upkeep_blocked") + daemon.metric("index_blocked"):
        raise RuntimeError("upkeep is blocked")
    return (
        daemon.metric("oldest_pending_commit_age_seconds") + daemon.metric("upkeep_steps_due") == 0
    )


def unindexed(table: Any) -> int:
    """Takes the index that lacks the most rows."""
    rows = {fragment.fragment_id: fragment.count_rows() for fragment in table.get_fragments()}
    lacking = (
        set(rows).difference(*(s.fragment_ids for s in i.segments))
        for i in table.describe_indices()
    )
    return max(sum(rows[fragment] for fragment in each) for each in lacking)


def report_queries(ours: Path, theirs: Path, queries: int) -> None:
    best = ours.parent.parent / "best" / "t.lance"
    linked_copy(ours, best)
    # Fragments merge only within a segment. The vector index keeps its partitions and its codebook.
    lance.dataset(best).optimize.optimize_indices(num_indices_to_merge=1000)
    lance.dataset(best).optimize.compact_files(target_rows_per_fragment=2**30)
    merged = lance.dataset(best)
    if len(merged.get_fragments()) > 1 or any(i.segments[1:] for i in merged.describe_indices()):
        raise RuntimeError(f"{best} is not fully optimized")

    tables = {"one fragment and segment": best, "lancekeeper": ours, "optimize()": theirs}
    handles = [open_table(path) for path in tables.values()]
    picked = np.random.default_rng(0).integers(merged.count_rows(), size=queries)
    rows = merged.take(picked).to_pylist()
    kinds: dict[str, Callable[[Any, Any], Any]] = {
        "vector": lambda table, row: table.search(row["vector"]),
        "text": lambda table, row: table.search(row["text"].split()[0], query_type="fts"),
        "key": lambda table, row: table.search().where(f"id = {row['id']}"),
        "scan": lambda table, row: table.search().where(f"price = {row['price']!r}"),
    }
    times = [time_queries(handles, query, rows) for query in kinds.values()]
    exact = [ids(kinds["vector"](handles[0], row).bypass_vector_index()) for row in rows]
    print(f"{'CPU time of a query':<28}{''.join(f'{kind:>18}' for kind in kinds)}{'recall':>10}")
    for at, name in enumerate(tables):
        figures = "".join(f"{t[at] * 1000:>8.2f} ms {t[at] / t[0]:>5.2f}x" for t in times)
        found = (ids(kinds["vector"](handles[at], row)) for row in rows)
        hits = sum(len(got & wanted) for got, wanted in zip(found, exact, strict=True))
        print(f"{name:<28}{figures}{hits / NEIGHBOURS / queries:>10.3f}")


def ids(query: Any) -> set[int]:
    return set(query.limit(NEIGHBOURS).to_arrow()["id"].to_pylist())


def time_queries(
    tables: list[Any], query: Callable[[Any, Any], Any], rows: list[Any]
) -> list[float]:
    """Returns each table's median. They take turns, and a first round fills their caches."""

    def seconds(table: Any, row: Any) -> float:
        start = time.process_time()
        if not ids(query(table, row)):
            raise RuntimeError(f"a query did not find row {row['id']}")
        return time.process_time() - start

    _, warm = ([[seconds(table, row) for table in tables] for row in rows] for _ in range(2))
    return [statistics.median(each) for each in zip(*warm, strict=True)]


def measure_cpu(scratch: Path, appends: int) -> str:
    """Returns lines with the CPU time for an append, in each fifth of them."""
    parts = min(appends, 5)
    lines = [
        f"CPU ms to fill a column after each of {appends:,} appends, by fifths (of it pylance)"
    ]
    for keep in ("all", "10s"):
        path = scratch / keep / "t.lance"
        rows = pa.table({"x": range(APPEND_ROWS)})
        lance.write_dataset(rows, path)
        declare = [
            str(BINARY),
            "declare",
            f"--state-dir={path.parent}/state",
            str(path),
            "y",
            "x * 2",
        ]
        subprocess.run(declare, check=True, capture_output=True)
        with running_daemon(path.parent, path, rules(keep, settle=0, commit_gap=0)) as daemon:
            table = open_table(path)
            costs = [cpu_for_appends(daemon, table, rows, appends // parts) for _ in range(parts)]
        figures = "".join(f"{own + child:>8.1f} ({child:4.1f})" for own, child in costs)
        lines.append(f"{'keep_versions: ' + keep:<28}{figures}")
    return "\n".join(lines)


def cpu_for_appends(daemon: Daemon, table: Any, rows: pa.Table, count: int) -> tuple[float, float]:
    """Returns the daemon's and its child's milliseconds for one. Each append waits for its fill."""

    def is_filled() -> bool:
        table.checkout_latest()
        return bool(table.count_rows("y IS NULL") == 0)

    own, child = daemon.cpu_seconds(), daemon.children_cpu_seconds()
    for _ in range(count):
        table.add(rows)
        time.sleep(0.02)
        daemon.wait_until(is_filled)
    own, child = daemon.cpu_seconds() - own, daemon.children_cpu_seconds() - child
    return 1000 * own / count, 1000 * child / count


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
    os._exit(0)  # a thread of LanceDB can abort an interpreter that is shutting down
