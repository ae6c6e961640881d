"""Measures what one edited row costs a table with a vector index, with and without upkeep."""

import json
import sys
from pathlib import Path

import lance
import pyarrow as pa

from bench.fillers import BINARY, measure
from bench.tables import open_table

EMBED = """
import zlib, numpy as np
def embed(texts):
    seeds = (zlib.crc32(text.encode()) for text in texts.to_pylist())
    return np.stack([np.random.default_rng(seed).random(256, np.float32) for seed in seeds])
"""


def report_edit(scratch: Path, fragment_rows: int) -> None:
    rows = max(fragment_rows // 20, 300)
    print(f"One upsert of id and text in {rows:,} rows with 256-dimension vectors and two indexes")
    print(f"{'':<24}{'bytes written':>16}{'rows unindexed':>16}")
    (scratch / "embed.py").write_text(EMBED)
    # With indexes off, upkeep leaves the row unindexed for us to count.
    for name, upkeep in (("without upkeep", "off"), ("with upkeep", {"indexes": "off"})):
        written, unindexed = measure_edit(
            scratch, scratch / f"{name.split()[0]}.lance", rows, upkeep
        )
        print(f"{name:<24}{written:>16,}{unindexed:>16,}")


def measure_edit(scratch: Path, table: Path, rows: int, upkeep: object) -> tuple[int, int]:
    columns = {"id": range(rows), "text": [f"text {i}" for i in range(rows)]}
    lance.write_dataset(pa.table(columns), table, data_storage_version="2.2")
    function = {"python": "embed.py:embed", "interpreter": sys.executable, "batch_size": 4096}
    function |= {"inputs": ["text"], "type": "vector(256)"}
    entry = {"path": str(table), "upkeep": upkeep, "columns": {"vector": {"function": function}}}
    (scratch / "config.yaml").write_text(json.dumps({"tables": [entry]}))
    once = [f"--config={scratch / 'config.yaml'}", f"--state-dir={scratch / 'state'}"]
    measure(BINARY, "once", *once)
    lance.dataset(table).create_index("vector", "IVF_FLAT", num_partitions=1)
    lance.dataset(table).create_scalar_index("id", "BTREE")
    upsert = open_table(table).merge_insert("id").when_matched_update_all()
    upsert.execute(pa.table({"id": [rows // 2], "text": ["edited"]}))

    before = set(table.rglob("*"))
    measure(BINARY, "once", *once)
    written = sum(file.stat().st_size for file in set(table.rglob("*")) - before if file.is_file())
    after = lance.dataset(table)
    (index,) = (index for index in after.describe_indices() if index.name == "vector_idx")
    covered = set().union(*(segment.fragment_ids for segment in index.segments))
    left = [each for each in after.get_fragments() if each.fragment_id not in covered]
    return written, sum(each.count_rows() for each in left)
