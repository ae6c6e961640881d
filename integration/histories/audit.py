"""Goes through a table's versions and files: what was published, and what was left behind."""

import re
import uuid
from collections import Counter
from pathlib import PurePosixPath
from typing import Any

import lance
import pyarrow.fs

from histories.history import Row, Violation
from histories.model import FORMULAS, Computed, State
from histories.place import Place

# The writer's name in a manifest, as a protobuf string.
OUR_MARK = b"\x0a\x0blancekeeper"

HINT = "_versions/latest_version_hint.json"

# An upsert in place can leave a file that serves no column. It reads well, but fails validation.
IDLE_FILE = "did not have any fields in common with the dataset schema"


class Audit:
    def __init__(self, place: Place, tally: Counter[str]) -> None:
        self._place, self._tally = place, tally
        self._manifests: dict[int, bytes] = {}
        self._rows: dict[int, dict[int, Row]] = {}
        self._flawed = False
        # These bear our name but are no daemon's: commands, and restores, which copy a manifest.
        self.writes: set[int] = set()
        self.cleaned_below = 0

    def head(self) -> int:
        return max(self._listing())

    def _listing(self) -> dict[int, str]:
        found = self._place.files().get_file_info(pyarrow.fs.FileSelector("_versions"))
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
                options = self._place.storage_options
                dataset = lance.dataset(self._place.table, version, storage_options=options)
                rows = {row["id"]: row for row in dataset.to_table().to_pylist()}
                flaw = _flaw(dataset)
            except (OSError, ValueError) as error:
                # A commit below the head, which a frozen daemon has yet to take back.
                if version not in self._listing() or version < self.cleaned_below:
                    continue
                raise Violation("every version opens", f"version {version}: {error}") from error
            self._manifests[version], self._rows[version] = manifest, rows
            self._tally["versions read"] += 1
            ours = OUR_MARK in manifest and version not in self.writes
            if flaw and (IDLE_FILE not in flaw or (ours and not self._flawed)):
                raise Violation("every version opens", f"version {version}: {flaw}")
            self._flawed = bool(flaw)
            if ours and version - 1 in self._rows:
                self._tally["commits of ours"] += 1
                _check_our_commit(dataset, self._rows[version - 1], rows)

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
            key = uuid.UUID(path.parts[1]).bytes if path.parts[0] == "_indices" else None
            if (key or path.stem.encode()) not in named and (saw_all or path.suffix != ".sig"):
                raise Violation("no file of ours is orphaned", each.path)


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
