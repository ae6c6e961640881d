"""A Go program that was written against the release still builds and runs."""

import os
import subprocess
from pathlib import Path

from harness.binary import PATIENCE_SECONDS, ROOT

PROGRAM = Path(__file__).with_name("program")


def test_a_program_in_another_module(db, keeper, tmp_path):
    # A workspace spares the program a copy of our requirements.
    workspace = os.environ | {"GOWORK": str(tmp_path / "go.work")}
    binary = tmp_path / "program"
    for command in (["work", "init", ROOT, PROGRAM], ["build", "-o", binary, PROGRAM]):
        subprocess.run(["go", *command], cwd=tmp_path, env=workspace, check=True)
    table = db.create({"x": [1, 2, 3]}, {})
    config = keeper.configure(f"tables: [{{path: {db.path}, settle: 20ms}}]")

    said = subprocess.check_output(
        [binary, config, keeper.state_dir],
        env=keeper.environment,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert said.splitlines() == [
        "found t.lance true false 20ms",
        "watched 1",
        "declared int64 true",
        "status pending c 3 0 0",
        "catch up current c 0 3 0",
        "verify current c 0 0 3",
        "daemon current d 0 3 0",
        "seed 1 true",
    ]
    assert (table.values("c"), table.values("d")) == ([2, 4, 6], [3, 5, 7])
