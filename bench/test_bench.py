"""The benchmark runs, and the one of its figures that does not depend on the machine holds."""

import subprocess
import sys

from bench.memory import peak_bytes
from bench.workloads import WORKLOADS
from harness.binary import ROOT


def test_benchmark_reports_every_workload(tmp_path):
    flags = ["--fragment-rows", "100", "--idle-tables", "3", "--runs", "1", "--dir", tmp_path]
    flags += ["--chart", tmp_path / "chart.svg", "--delay-ms", "0"]
    text = subprocess.check_output([sys.executable, "-m", "bench", *flags], cwd=ROOT, text=True)
    assert all(f"\n{name} " in text for name in WORKLOADS)
    assert all(figure in text for figure in ("MiB", "p99", "share of a core", "our commits"))
    assert (tmp_path / "chart.svg").read_text().count("lancekeeper") == len(WORKLOADS)
    assert all(figure in text for figure in ("optimize failed", "updates meanwhile", "open files"))
    assert all(figure in text for figure in ("in the daemon", "for each append", "idle minute"))
    assert all(figure in text for figure in ("most fragments", "recall", "keep_versions: 10s"))
    assert text.count(" LIST, ") == 3 * len(WORKLOADS) + 1  # and the daemon's


def test_peak_memory_does_not_follow_the_size_of_a_fragment(tmp_path):
    small, large = 8_000_000, 40_000_000
    growth = peak_bytes(tmp_path, large, runs=1) - peak_bytes(tmp_path, small, runs=1)
    # Holding either int32 column whole would take four bytes a row.
    assert growth < large - small
