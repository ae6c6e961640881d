"""Two daemons on one database, each with a state folder of its own, and what they use."""

import json
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import lance
import pyarrow.fs

from harness.binary import Daemon, Lancekeeper
from harness.bucket import Bucket
from longrun.provider import FUNCTIONS

MIB = 2**20
# One daemon may see the other's new definition just before it has read the new config itself.
BEFORE_ITS_RELOAD = "another process has since declared it otherwise"


class Site:
    def __init__(self, home: Path, bucket: Bucket | None, keep_versions: str, url: str) -> None:
        self.database = f"{bucket.url}/long-run" if bucket else str(home / "db")
        self.options = bucket.options if bucket else {}
        self.config, self._bucket = home / "config.yaml", bucket
        self._keep_versions, self._url = keep_versions, url
        self.keepers = [Lancekeeper(home / name) for name in ("killed", "spared")]
        for keeper in self.keepers:
            keeper.environment |= bucket.environment if bucket else {}
            keeper.environment["LANCEKEEPER_PYTHON"] = sys.executable
        (home / "functions.py").write_text(FUNCTIONS)
        self._running: list[tuple[ExitStack, Daemon]] = []
        self.errors: list[str] = []

    def configure(self, label: str, dimensions: int) -> None:
        """The daemons notice that the file has changed."""
        docs, chunks = (f"{self.database}/{name}.lance" for name in ("docs", "chunks"))
        columns = {"size": {"sql": "length(text)"}, "label": {"sql": label}}
        split = {"python": "functions.py:split", "inputs": ["text"]}
        split["type"] = "list<struct<chunk: string>>"
        derive = {"from": docs, "key": "id", "carry": ["label"], "where": "size > 0"}
        embed: dict[str, Any] = {"python": "functions.py:embed", "inputs": ["chunk"]}
        embed |= {"args": {"url": self._url, "dimensions": dimensions}, "rollout": "atomic"}
        embed |= {"type": f"vector({dimensions})", "version": str(dimensions), "batch_size": 256}
        tables = [
            {"path": docs, "columns": columns, "indexes": {"id": "btree"}, "zone_maps": ["size"]},
            {
                "path": chunks,
                "derive": derive | {"function": split},
                "columns": {"vector": {"function": embed}},
                "indexes": {"chunk": "fts", "vector": "ivf_flat"},
            },
        ]
        defaults = {"upkeep": {"keep_versions": self._keep_versions}}
        written = self.config.with_suffix(".new")
        written.write_text(json.dumps({"poll": "1s", "defaults": defaults, "tables": tables}))
        written.replace(self.config)

    def start(self) -> None:
        self._running = [self._start(keeper) for keeper in self.keepers]

    def _start(self, keeper: Lancekeeper) -> tuple[ExitStack, Daemon]:
        stack = ExitStack()
        daemon = stack.enter_context(keeper.run("--config", self.config))
        daemon.wait_for_log("msg=watching")
        return stack, daemon

    def _end(self, stack: ExitStack, daemon: Daemon, how: int) -> None:
        with stack:
            if daemon.process.poll() is not None or daemon.stop(how) not in (0, -signal.SIGKILL):
                self.errors.append(f"a daemon exited with {daemon.process.returncode}")
        errors = [line for line in daemon.log.splitlines() if "level=ERROR" in line]
        self.errors += [line for line in errors if BEFORE_ITS_RELOAD not in line]

    def kill(self, forget: bool) -> None:
        self._end(*self._running[0], signal.SIGKILL)
        if forget:
            self.keepers[0].forget()
        self._running[0] = self._start(self.keepers[0])

    def stop(self) -> None:
        while self._running:
            self._end(*self._running.pop(), signal.SIGTERM)

    def call(self, command: str, *flags: str) -> None:
        self.keepers[1].call(command, "--config", self.config, *flags)

    def measure(self) -> dict[str, float]:
        """The process and the state folder are those of the daemon that is never killed."""
        process = Path(f"/proc/{self._running[1][1].process.pid}")
        resident = (process / "status").read_text().partition("VmRSS:")[2].split()[0]
        tables = (f"{self.database}/{name}.lance" for name in ("docs", "chunks"))
        datasets = [lance.dataset(table, storage_options=self.options) for table in tables]
        files = self._bucket.files(self.database) if self._bucket else _folder(self.database)
        return {
            "memory, MiB": int(resident) / 1024,
            "open files": len(list((process / "fd").iterdir())),
            "fragments": sum(len(dataset.get_fragments()) for dataset in datasets),
            "database, MiB": _bytes_in(files) / MIB,
            "state folder, MiB": _bytes_in(_folder(str(self.keepers[1].state_dir))) / MIB,
        }


def _folder(path: str) -> Any:
    return pyarrow.fs.SubTreeFileSystem(path, pyarrow.fs.LocalFileSystem())


def _bytes_in(files: Any) -> int:
    everything = pyarrow.fs.FileSelector("", recursive=True, allow_not_found=True)
    return sum(each.size for each in files.get_file_info(everything) if each.is_file)
