"""Has a release's binary write the files that test_stored.py opens.

    mkdir /tmp/release && git archive e83ef79 | tar -x -C /tmp/release
    go -C /tmp/release build -o lancekeeper ./cmd/lancekeeper
    .cache/lancedb40/bin/python integration/compatibility/make_fixture.py \
        /tmp/release/lancekeeper integration/compatibility/e83ef79

A fixture stands for what users have stored, so never make it again to mend a test.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import lance
import lancedb

CONFIG = """\
workers: 1
memory: 64MiB
defaults:
  settle: 20ms
  commit_gap: 0
  catch_up: "@hourly"
tables:
  - path: ./db
    # Signatures hold the table's URL, so this keeps them valid in any folder.
    url: /srv/lancedb
    on_input_change: recompute
    on_error: skip
    zone_maps: [doubled]
    columns:
      loud:
        function:
          python: shout.py:shout
          interpreter: ${PYTHON}
          inputs: [text]
          type: string
          version: "3"
          batch_size: 2
          retries: 0
          publish_every: 1h
"""

FUNCTION = '''\
import os
import signal
from pathlib import Path


def shout(texts):
    """Records its rows in `calls`. With KILL_AT, it kills lancekeeper at that row."""
    values = texts.to_pylist()
    if os.environ.get("KILL_AT") in values:
        os.kill(os.getppid(), signal.SIGKILL)
    with Path("calls").open("a") as calls:
        print(*values, file=calls)
    return [value.upper() for value in values]
'''

TEXTS = ["1", "two", "3", "4"]  # "two" fails the cast


def make(binary: Path, home: Path) -> None:
    def call(*args: str, **variables: str) -> int:
        environment = {"PYTHON": sys.executable, "PYTHONDONTWRITEBYTECODE": "1", **variables}
        command = [str(binary), *args, "--state-dir", "state"]
        return subprocess.run(command, cwd=home, env=environment).returncode

    (home / "config.yaml").write_text(CONFIG)
    (home / "shout.py").write_text(FUNCTION)
    table = home / "db" / "t.lance"
    rows = [{"id": i, "text": text} for i, text in enumerate(TEXTS)]
    lancedb.connect(table.parent).create_table("t", rows)
    for name, expression in {"doubled": "id * 2", "number": "CAST(text AS INT)"}.items():
        assert call("declare", str(table), name, expression) == 0
    assert call("once", "--config", "config.yaml") == 3

    # A second table, whose function is killed after one of its two calls.
    killed = home / "db" / "killed.lance"
    rows = [{"id": i, "doubled": 2 * i, "text": text} for i, text in enumerate("abcd")]
    lancedb.connect(killed.parent).create_table("killed", rows)
    assert call("once", "--config", "config.yaml", str(killed), KILL_AT="c") < 0
    assert lance.dataset(killed).count_rows("loud IS NULL") == 4
    assert len(list(home.rglob("*.checkpoint"))) == 1
    (home / "calls").unlink()

    # State files are named by a hash of the table's path. The test puts its own in.
    for path in (table, killed):
        digest = hashlib.sha256(bytes(path)).hexdigest()[:32]
        for file in (home / "state").glob(f"{digest}.*"):
            file.rename(file.with_stem(path.stem))


if __name__ == "__main__":
    release, target = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory(prefix="fixture-", dir="/tmp") as folder:
        make(release, Path(folder).resolve())
        shutil.copytree(folder, target)
