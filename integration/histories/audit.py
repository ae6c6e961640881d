"""Goes through a table's versions and files: what was published, and what was left behind."""

import os
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import pyarrow.fs

from histories.history import Row, Violation
from histories.model import FORMULAS, Computed, State
from histories.place import Place

# The writer's name in a manifest, as a protobuf string.
OUR_MARK = b"\x0a\x0blancekeeper"

HINT = "_versions/latest_version_hint.json"

# An upsert in place can leave a file that serves no column. It reads well, but fails validation.
IDLE_FILE = "did not have any fields in common with the dataset schema"

# Signature files are removed only after an hour.
OLD_SECONDS = 2 * 3600


class Audit:
    def __init__(self, place: Place, tally: Counter[str], is_cleaned_by_us: bool) -> None:
        self._place, self._tally, self._is_cleaned_by_us = place, tally, is_cleaned_by_us
        self._manifests: dict[int, bytes] = {}
        self._rows: dict[int, dict[int, Row]] = {}
        self._flawed = False
        # These bear our name but are no daemon's: commands, and restores, which copy a manifest.
        self.writes: set[int] = set()
        self.cleaned_below = 0

    def head(self) -> int:
        return max(self._listing(), default=0)

    def _listing(self) -> dict[int, str]:
        versions = pyarrow.fs.FileSelector("_versions", allow_not_found=True)
        found = self._place.files().get_file_info(versions)
        numbered = (re.fullmatch(r"_versions/(\d+)\.manifest", each.path) for each in found)
        return {min(int(m[1]), 2**64 - 1 - int(m[1])): m[0] for m in numbered if m}

    def check_new_versions(self) -> None:
        """Must run before each cleanup. The daemon may be frozen in the middle of a commit."""
        for version, name in sorted(self._listing().items()):
            if version in self._manifests:
                continue
            try:
                with self._place.files().open_input_stream(name) as file:
                    manifest = file.read()
                dataset = self._place.dataset(version)
                rows = dataset.to_table().to_pylist()
                flaw = _flaw(dataset)
            except (OSError, ValueError) as error:
                # A commit below the head, which a frozen daemon has yet to take back.
                if version < self.cleaned_below or self._is_removed(version):
                    continue
                raise Violation("every version opens", f"version {version}: {error}") from error
            self._manifests[version] = manifest
            self._tally["versions read"] += 1
            ours = OUR_MARK in manifest and version not in self.writes
            if flaw and (IDLE_FILE not in flaw or (ours and not self._flawed)):
                if self._is_removed(version):
                    continue
                raise Violation("every version opens", f"version {version}: {flaw}")
            self._flawed = bool(flaw)
            self._check_version(dataset, rows, ours)

    def _is_removed(self, version: int) -> bool:
        """Upkeep's cleanup may be under way, and have taken only the version's files so far."""
        for _ in range(100 if self._is_cleaned_by_us else 0):
            if version not in self._listing():
                break
            time.sleep(0.05)
        return version not in self._listing()

    def _check_version(self, dataset: Any, rows: list[Row], is_ours: bool) -> None:
        """Goes by ids, since a compaction moves rows, and so may a fill."""
        version = dataset.version
        self._rows[version] = {row["id"]: row for row in rows}
        if is_ours and len(self._rows[version]) != len(rows):
            raise Violation("each commit of ours is right", f"version {version} repeats rows")
        if is_ours and version - 1 in self._rows:
            self._tally["commits of ours"] += 1
            _check_our_commit(dataset, self._rows[version - 1], self._rows[version])

    def only_signs_since(self, version: int) -> bool:
        later = map(self._place.dataset().read_transaction, range(version + 1, self.head() + 1))
        return all(type(each.operation).__name__ == "UpdateConfig" for each in later)

    def _signature_files(self, versions: Iterable[int]) -> set[str]:
        manifests = b"".join(self._manifests.get(version, b"") for version in versions)
        digests = re.findall(rb"sidecar:([0-9a-f]{64})", manifests)
        return {f"_computed/{digest.decode()}.sig" for digest in digests}

    def age_signature_files(self) -> None:
        """Lets a daemon remove those of the versions so far, if the table is in a folder."""
        then = time.time() - OLD_SECONDS
        for name in self._signature_files(self._manifests):
            with suppress(FileNotFoundError):
                os.utime(f"{self._place.table}/{name}", (then, then))

    def check_signature_files(self) -> None:
        """Needs the daemons stopped."""
        self.check_new_versions()
        for each in self._place.files().get_file_info([*self._signature_files(self._listing())]):
            if not each.is_file:
                raise Violation("no file that a version names is removed", each.path)

    def check_no_orphans(self) -> None:
        """Needs the daemons stopped."""
        self.check_new_versions()
        named = b"".join(self._manifests.values())
        # Cleanup takes a version's other files with it, but not its signatures.
        saw_all = len(self._manifests) == self.head()
        for each in self._place.files().get_file_info(pyarrow.fs.FileSelector("", recursive=True)):
            path = PurePosixPath(each.path)
            if (
                not each.is_file
                or path.suffix == ".manifest"
                or each.path == HINT
                or not self._place.is_ours(each.path)
            ):
                continue
            if _spelling(path) not in named and (saw_all or path.suffix != ".sig"):
                raise Violation("no file of ours is orphaned", f"{self._place.name}: {path}")


def _spelling(path: PurePosixPath) -> bytes:
    """Returns the bytes by which a manifest names a file."""
    if path.parts[0] == "_indices":
        return uuid.UUID(path.parts[1]).bytes
    if path.parts[0] == "_deletions":  # its random id, as a protobuf varint
        number = int(path.stem.rpartition("-")[2])
        groups = [number >> shift & 0x7F for shift in range(0, number.bit_length(), 7)]
        return bytes([*(group | 0x80 for group in groups[:-1]), *groups[-1:]])
    return path.stem.encode()


def _flaw(dataset: Any) -> str:
    try:
        dataset.validate()
    except (OSError, ValueError) as error:
        return str(error)
    return ""


def _check_our_commit(dataset: Any, before: dict[int, Row], after: dict[int, Row]) -> None:
    """A value must be right when it is published, not only once all is quiet."""
    promise, declared = "each commit of ours is right", _declarations(dataset.schema)
    if before.keys() != after.keys():
        raise Violation(promise, f"version {dataset.version} adds or removes rows")
    for row_id, row in after.items():
        due = dict(declared.due(row))
        for name, value in row.items():
            if value != before[row_id][name] and (name not in due or value != due[name]):
                change = f"{name} of {before[row_id]} to {value!r}"
                raise Violation(promise, f"version {dataset.version} changes {change}")


def _declarations(schema: Any) -> State:
    known = {sql.format(name): (sql, name) for sql in FORMULAS for name in schema.names}
    expressions = {f.name: (f.metadata or {}).get(b"computed_column.expression") for f in schema}
    columns = {name: known[sql.decode()] for name, sql in expressions.items() if sql}
    return State(computed={name: Computed(*column, True) for name, column in columns.items()})
