"""Which LanceDB this interpreter has, and a way to call the other."""

import subprocess
import sys
from importlib.metadata import version

from harness.binary import PATIENCE_SECONDS, ROOT, Argument

JUDGES = {"0.38.0": "lancedb38", "0.40.0": "lancedb40"}
THIS_JUDGE = JUDGES[version("lancedb")]

# What `on_input_change: auto` means for a column that this judge declared.
NATIVE_CONTRACT = {"lancedb38": "keep", "lancedb40": "recompute"}[THIS_JUDGE]

# Ends a script. A thread of LanceDB can abort an interpreter that is shutting down.
EXIT_AT_ONCE = "\nimport os, sys; sys.stdout.flush(); os._exit(0)"


def run_under(judge: str, source: str, *args: Argument) -> str:
    """Runs Python source under a judge and returns its standard output."""
    python = subprocess.check_output(
        [sys.executable, ROOT / "scripts" / "make_venv.py", judge], text=True
    ).strip()
    return subprocess.check_output(
        [python, "-c", source + EXIT_AT_ONCE, *args], text=True, timeout=PATIENCE_SECONDS
    )
