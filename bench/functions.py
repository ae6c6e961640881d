"""Measures function columns: a real model beside a bare loop, a trivial function beside pylance."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import lance

from bench.fillers import BINARY, measure
from bench.tables import check_equal, declared_copy, make_table

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = ROOT / "examples" / "embeddings"
FRAGMENTS = 10
MODEL_BATCH_ROWS = 64
TRIVIAL_BATCH_ROWS = 65536

# These leave in a file the seconds of their work, without Python's start and imports.
BARE_LOOP = """
import pathlib, sys, time
import pyarrow as pa
example, source, batch_rows, seconds = sys.argv[1:]
sys.path.insert(0, example)
from embed import embed
texts = pa.array(pathlib.Path(source).read_text().splitlines())
start = time.perf_counter()
for at in range(0, len(texts), int(batch_rows)):
    embed(texts.slice(at, int(batch_rows)))
pathlib.Path(seconds).write_text(str(time.perf_counter() - start))
"""

TRIVIAL = """
import pyarrow.compute as pc
def double(x):
    return pc.add(x, x)
"""

BATCH_UDF = f"""{TRIVIAL}
import pathlib, sys, time
import lance, pyarrow as pa
table, batch_rows, seconds = sys.argv[1:]
@lance.batch_udf(output_schema=pa.schema({{"y": pa.int32()}}))
def udf(batch):
    return pa.record_batch({{"y": double(batch["x"])}})
start = time.perf_counter()
lance.dataset(table).add_columns(udf, read_columns=["x"], batch_size=int(batch_rows))
pathlib.Path(seconds).write_text(str(time.perf_counter() - start))
"""


def report_functions(scratch: Path, fragment_rows: int, runs: int) -> None:
    print(f"Function columns, median of {runs} runs. Ours is always a whole process and its worker")
    report_model(scratch, max(fragment_rows // 1000, 2), runs)
    report_trivial(scratch, fragment_rows, runs)


def report_model(scratch: Path, fragment_rows: int, runs: int) -> None:
    make_venv = [sys.executable, str(ROOT / "scripts" / "make_venv.py"), "embeddings"]
    python = subprocess.check_output(make_venv, text=True).strip()
    os.environ.setdefault("HF_HOME", str(ROOT / ".cache" / "huggingface"))
    source, texts, seconds = scratch / "texts.lance", scratch / "texts.txt", scratch / "seconds"
    make_table(source, FRAGMENTS, fragment_rows, ["s"])
    texts.write_text("\n".join(lance.dataset(source).to_table()["s"].to_pylist()))
    function = {
        "python": f"{EXAMPLE / 'embed.py'}:embed",
        "interpreter": python,
        "inputs": ["s"],
        "type": "fixed_size_list<float32, 384>",
        "batch_size": MODEL_BATCH_ROWS,
    }
    loop = [python, "-B", "-c", BARE_LOOP, str(EXAMPLE), str(texts), str(MODEL_BATCH_ROWS)]
    # The loop comes first, so that it is the one to wait for the model's download.
    times = [
        (measure(*loop, seconds).seconds, float(seconds.read_text()), fill(source, function))
        for _ in range(runs)
    ]
    rows = FRAGMENTS * fragment_rows
    whole, work, ours = (rows / statistics.median(each) for each in zip(*times, strict=True))
    print(
        f"{f'all-MiniLM-L6-v2, {rows:,} rows':<40}{'lancekeeper':>14}{'bare loop':>14}{'share':>10}"
    )
    for name, theirs in (("with its start", whole), ("without its start", work)):
        label = f"  rows a second, the loop {name}"
        print(f"{label:<44}{ours:>10.0f}{theirs:>14.0f}{ours / theirs:>10.0%}")


def report_trivial(scratch: Path, fragment_rows: int, runs: int) -> None:
    source, seconds = scratch / "numbers.lance", scratch / "seconds"
    make_table(source, FRAGMENTS, fragment_rows, ["x"])
    (scratch / "trivial.py").write_text(TRIVIAL)
    function = {
        "python": "trivial.py:double",
        "interpreter": sys.executable,
        "inputs": ["x"],
        "type": "int32",
        "batch_size": TRIVIAL_BATCH_ROWS,
    }

    def measure_all() -> tuple[float, ...]:
        theirs = declared_copy(source, scratch / "theirs.lance", {})
        whole = measure(sys.executable, "-c", BATCH_UDF, theirs, str(TRIVIAL_BATCH_ROWS), seconds)
        ours = []
        for contract in ("recompute", "keep"):
            ours.append(fill(source, function, contract))
            check_equal(scratch / "ours.lance", theirs, "y")
        return whole.seconds, float(seconds.read_text()), *ours

    times = zip(*(measure_all() for _ in range(runs)), strict=True)
    whole, work, recompute, keep = map(statistics.median, times)
    title = f"x + x, {FRAGMENTS * fragment_rows:,} rows"
    print(f"{title:<40}{'lancekeeper':>14}{'batch UDF':>14}{'ratio':>10}")
    for contract, ours in (("recompute", recompute), ("keep", keep)):
        for name, theirs in (("with its start", whole), ("without its start", work)):
            label = f"  {contract}, pylance {name}"
            print(f"{label:<44}{ours:>8.3f} s{theirs:>12.3f} s{theirs / ours:>9.2f}x")


def fill(source: Path, function: dict[str, Any], contract: str = "recompute") -> float:
    """Returns the seconds of a `once` that adds the column `y` to a copy."""
    table = declared_copy(source, source.with_name("ours.lance"), {})
    column = {"function": function, "on_input_change": contract}
    config = source.with_name("config.yaml")
    config.write_text(json.dumps({"tables": [{"path": str(table), "columns": {"y": column}}]}))
    with tempfile.TemporaryDirectory(dir=source.parent) as state:
        return measure(BINARY, "once", "--config", config, "--state-dir", state).seconds
