"""Which LanceDB this interpreter has, and a way to call the others."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from typing import IO

from harness.binary import ROOT, Argument

# Any release but the older two counts as the main judge, so that `make test-latest` can stand in.
MAIN_JUDGE = "lancedb42"
OLDER_JUDGES = {"0.38.0": "lancedb38", "0.40.0": "lancedb40"}
THIS_JUDGE = OLDER_JUDGES.get(version("lancedb"), MAIN_JUDGE)

# From 0.41 on, the published packages neither declare nor refresh computed columns.
HAS_COMPUTED_COLUMNS = THIS_JUDGE != MAIN_JUDGE

# What `on_input_change: auto` means for a column that was declared under this judge.
NATIVE_CONTRACT = "keep" if THIS_JUDGE == "lancedb38" else "recompute"

# Ends a script. A thread of LanceDB can abort an interpreter that is shutting down.
EXIT_AT_ONCE = "\nimport os, sys; sys.stdout.flush(); os._exit(0)"


def interpreter(judge: str) -> str:
    """Returns a judge's Python, which is installed if need be."""
    if judge == THIS_JUDGE:
        return sys.executable
    command: list[Argument] = [sys.executable, ROOT / "scripts" / "make_venv.py", judge]
    return subprocess.check_output(command, text=True).strip()


@cache
def _server(judge: str) -> tuple[subprocess.Popen[str], IO[str]]:
    """Starts a judge once, as importing LanceDB is slow. It ends with this process."""
    replies, theirs = os.pipe()
    command: list[Argument] = [interpreter(judge), ROOT / "internal/judge/serve.py", str(theirs)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[theirs], text=True)
    os.close(theirs)
    return process, os.fdopen(replies)


class JudgeError(Exception):
    """A script has raised an exception. The message is its traceback."""


def run_under(judge: str, source: str, *args: Argument) -> str:
    """Runs Python source under a judge and returns its standard output."""
    process, replies = _server(judge)
    request = {"source": source, "args": [os.fspath(arg) for arg in args]}
    print(json.dumps(request), file=process.stdin, flush=True)
    reply = json.loads(replies.readline())
    if reply["failure"]:
        raise JudgeError(reply["failure"])
    return str(reply["stdout"])
