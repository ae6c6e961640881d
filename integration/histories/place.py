"""Where a history's table lives. Nothing else in this package takes it for a local folder."""

import stat
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import lance
import pyarrow.fs

from harness.bucket import Bucket, files_at

# Lance's files have mode 0600 or 0644, so under this mask ours stand out whatever their names.
DAEMON_UMASK = 0o026


@dataclass(frozen=True)
class Place:
    """A database with the table `t`. An object store is a subclass with its own `files`."""

    database: str
    storage_options: dict[str, str] = field(default_factory=dict)  # for the writers
    environment: dict[str, str] = field(default_factory=dict)  # for lancekeeper
    name: str = "t"

    @property
    def table(self) -> str:
        return f"{self.database}/{self.name}.lance"

    @property
    def derived(self) -> "Place":
        return replace(self, name="chunks")

    def dataset(self, version: int | None = None) -> Any:
        return lance.dataset(self.table, version, storage_options=self.storage_options)

    def files(self) -> pyarrow.fs.FileSystem:
        """Returns the table's folder."""
        return pyarrow.fs.SubTreeFileSystem(self.table, pyarrow.fs.LocalFileSystem())

    def is_ours(self, name: str) -> bool:
        is_marked = "-lk" in name or name.startswith("_lancekeeper/") or self.name != "t"
        if is_marked or "://" in self.database:
            return is_marked
        path = Path(self.table, name)
        # A writer's update of a full-text index copies our files, with their mode, beside its own.
        files = path.parent.iterdir() if name.startswith("_indices/") else [path]
        return all(stat.S_IMODE(file.stat().st_mode) == 0o666 & ~DAEMON_UMASK for file in files)


class BucketPlace(Place):
    @staticmethod
    def of(bucket: Bucket, prefix: str) -> Place:
        return BucketPlace(f"{bucket.url}/{prefix}", bucket.options, bucket.environment)

    def files(self) -> pyarrow.fs.FileSystem:
        return files_at(self.table, self.environment)
