"""Where a history's table lives. Nothing else in this package takes it for a local folder."""

import stat
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.fs

from harness.bucket import Bucket, files_at

# Lance's files have mode 0600 or 0644, so under this mask ours stand out whatever their names.
DAEMON_UMASK = 0o026


@dataclass(frozen=True)
class Place:
    """A database with the one table `t`. An object store is a subclass with its own `files`."""

    database: str
    storage_options: dict[str, str] = field(default_factory=dict)  # for the writers
    environment: dict[str, str] = field(default_factory=dict)  # for lancekeeper

    @property
    def table(self) -> str:
        return f"{self.database}/t.lance"

    def files(self) -> pyarrow.fs.FileSystem:
        """Returns the table's folder."""
        return pyarrow.fs.SubTreeFileSystem(self.table, pyarrow.fs.LocalFileSystem())

    def is_ours(self, name: str) -> bool:
        if "-lk" in name or "://" in self.database:
            return "-lk" in name
        return stat.S_IMODE(Path(self.table, name).stat().st_mode) == 0o666 & ~DAEMON_UMASK


class BucketPlace(Place):
    @staticmethod
    def of(bucket: Bucket, prefix: str) -> Place:
        return BucketPlace(f"{bucket.url}/{prefix}", bucket.options, bucket.environment)

    def files(self) -> pyarrow.fs.FileSystem:
        return files_at(self.table, self.environment)
