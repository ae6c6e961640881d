"""Tables made, changed and read by real LanceDB; pylance shows what LanceDB does not."""

import hashlib
import io
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lance
import lancedb
import pyarrow as pa
from lancedb.index import BTree

from harness.binary import BINARY, PATIENCE_SECONDS
from harness.judges import HAS_COMPUTED_COLUMNS, interpreter, run_under

Columns = Mapping[str, Any]

REFRESH = """
import sys, lancedb
database, name, *columns = sys.argv[1:]
tables = lancedb.connect(database)
print(sum(tables.open_table(name).refresh_column(column).rows_filled for column in columns))
"""

# The judges have no pandas. These are the two conversions that LanceDB makes with it.
THROUGH_PANDAS = """
import sys, pyarrow as pa
frame = pa.ipc.open_stream(sys.stdin.buffer).read_all().to_pandas()
rows = pa.Table.from_pandas(frame, preserve_index=False)
with pa.ipc.new_stream(sys.stdout.buffer, rows.schema) as writer:
    writer.write_table(rows)
"""


def declare(table: Path, name: str, expression: str) -> None:
    """Declares a computed column as the users of this judge do."""
    if HAS_COMPUTED_COLUMNS:
        lancedb.connect(table.parent).open_table(table.stem).add_columns(
            computed={name: expression}
        )
    else:
        command: list[str | Path] = [BINARY, "declare", "--", table, name, expression]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE_SECONDS)


@dataclass(frozen=True)
class Layout:
    file_format: str
    stable_row_ids: bool
    v2_manifest_names: bool

    def __str__(self) -> str:
        row_ids = "stable" if self.stable_row_ids else "address"
        return f"{self.file_format}-{row_ids}-{'v2' if self.v2_manifest_names else 'v1'}"

    def storage_options(self) -> dict[str, str]:
        return {
            "new_table_data_storage_version": self.file_format,
            "new_table_enable_stable_row_ids": str(self.stable_row_ids).lower(),
            "new_table_enable_v2_manifest_paths": str(self.v2_manifest_names).lower(),
        }


# Every pair of choices occurs.
LAYOUTS = [
    Layout("2.1", stable_row_ids=False, v2_manifest_names=True),
    Layout("2.1", stable_row_ids=True, v2_manifest_names=False),
    Layout("2.2", stable_row_ids=False, v2_manifest_names=False),
    Layout("2.2", stable_row_ids=True, v2_manifest_names=True),
]


class Table:
    """Holds no handle, so every call sees the newest version. Rows are read in `id` order."""

    def __init__(self, path: Path, next_id: int = 0) -> None:
        self.path = path
        self._next_id = next_id

    def __fspath__(self) -> str:
        return str(self.path)

    def open(self) -> Any:
        return lancedb.connect(self.path.parent).open_table(self.path.stem)

    def dataset(self, version: int | None = None) -> Any:
        return lance.dataset(self.path, version=version)

    def declare(self, computed: Mapping[str, str]) -> None:
        for name, expression in computed.items():
            declare(self.path, name, expression)

    def append(self, columns: Columns) -> None:
        """Adds one fragment, whose ids follow those of the last."""
        rows = numbered(columns, self._next_id)
        self.open().add(rows)
        self._next_id += len(rows)

    def update(self, where: str, values: Mapping[str, Any]) -> None:
        self.open().update(where=where, values=values)

    def delete(self, where: str) -> None:
        self.open().delete(where)

    def upsert(self, columns: Columns) -> None:
        merge = self.open().merge_insert("id")
        merge.when_matched_update_all().when_not_matched_insert_all().execute(pa.table(columns))

    def upsert_in_place(self, columns: Columns) -> None:
        """Rewrites columns inside their fragments, as LanceDB does when the key has an index.

        The table needs a plain column that `columns` leaves out.
        """
        self.index("id")
        fragments = self.fragment_ids()
        self.open().merge_insert("id").when_matched_update_all().execute(pa.table(columns))
        assert self.fragment_ids() == fragments, "the upsert moved rows"

    def merge_back_from_pandas(self) -> pa.Schema:
        """Upserts every row after its way through a data frame. Returns the types that it had."""
        rows = self.read()
        rows = rows.select(
            [f.name for f in rows.schema if b"computed_column" not in (f.metadata or {})]
        )
        with pa.ipc.new_stream(sent := io.BytesIO(), rows.schema) as writer:
            writer.write_table(rows)
        command = [interpreter("frames"), "-c", THROUGH_PANDAS]
        rows = pa.ipc.open_stream(
            subprocess.check_output(command, input=sent.getvalue())
        ).read_all()
        self.open().merge_insert("id").when_matched_update_all().execute(rows)
        return rows.schema

    def index(self, column: str) -> None:
        self.open().create_index(column, config=BTree())

    def compact(self) -> None:
        self.open().optimize()

    def refresh(self, *columns: str) -> int:
        """Runs LanceDB's own refresh, 0.40's if this one has none. Returns the rows it filled."""
        if HAS_COMPUTED_COLUMNS:
            return sum(self.open().refresh_column(column).rows_filled for column in columns)
        return int(run_under("lancedb40", REFRESH, self.path.parent, self.path.stem, *columns))

    def copy(self) -> "Table":
        """Returns a copy in a database of its own."""
        folder = Path(tempfile.mkdtemp(prefix="copy-", dir=self.path.parent.parent))
        return Table(shutil.copytree(self.path, folder / self.path.name), self._next_id)

    @property
    def version(self) -> int:
        return int(self.open().version)

    def read(self) -> pa.Table:
        return self.open().to_arrow().sort_by("id")

    def values(self, column: str) -> list[Any]:
        return list(self.read()[column].to_pylist())

    def system_values(self, column: str) -> list[int]:
        """Reads a column such as `_rowaddr` that is not in the schema."""
        rows = self.dataset().to_table(columns=["id", column]).sort_by("id")
        return list(rows[column].to_pylist())

    def history(self) -> Iterator[pa.Table]:
        handle = self.open()
        for entry in handle.list_versions():
            handle.checkout(entry["version"])
            yield handle.to_arrow().sort_by("id")

    def metadata(self, column: str) -> dict[str, str]:
        pairs = self.open().schema.field(column).metadata or {}
        return {key.decode(): value.decode() for key, value in pairs.items()}

    def fragment_ids(self) -> list[int]:
        return [fragment.fragment_id for fragment in self.dataset().get_fragments()]

    def data_files(self) -> dict[int, list[Any]]:
        return {each.fragment_id: each.data_files() for each in self.dataset().get_fragments()}

    def operations_after(self, version: int) -> list[Any]:
        dataset = self.dataset()
        later = range(version + 1, dataset.version + 1)
        return [dataset.read_transaction(each).operation for each in later]

    def operation_names_after(self, version: int) -> list[str]:
        return [type(operation).__name__ for operation in self.operations_after(version)]

    def replaced_fragments_after(self, version: int) -> list[list[int]]:
        """Returns the fragment ids of each DataReplacement."""
        return [
            sorted(group.fragment_id for group in operation.replacements)
            for operation in self.operations_after(version)
            if isinstance(operation, lance.LanceOperation.DataReplacement)
        ]

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """Fails if the block adds, removes or changes any file of the table."""
        before = self._digests()
        yield
        assert self._digests() == before

    def _digests(self) -> dict[str, str]:
        return {
            str(file.relative_to(self.path)): hashlib.sha256(file.read_bytes()).hexdigest()
            for file in self.path.rglob("*")
            if file.is_file()
        }


class Database:
    """A LanceDB folder. With no layout, new tables get the judge's own defaults."""

    def __init__(self, path: Path, layout: Layout | None = None) -> None:
        path.mkdir(parents=True)
        self.path = path
        self.layout = layout

    def __fspath__(self) -> str:
        return str(self.path)

    def create(
        self, columns: Columns | pa.Table, computed: Mapping[str, str], name: str = "t"
    ) -> Table:
        """Makes a table of one fragment, with an `id` column that counts from 0."""
        rows = numbered(columns, 0)
        options = self.layout.storage_options() if self.layout else None
        lancedb.connect(self.path, storage_options=options).create_table(name, rows)
        table = Table(self.path / f"{name}.lance", len(rows))
        table.declare(computed)
        return table

    def create_with_pylance(
        self, columns: Columns | pa.Table, name: str = "t", **options: Any
    ) -> Table:
        """Makes a table with `write_dataset` options that LanceDB does not offer."""
        rows = numbered(columns, 0)
        path = self.path / f"{name}.lance"
        lance.write_dataset(rows, path, **options)
        return Table(path, len(rows))


def numbered(columns: Columns | pa.Table, first_id: int) -> pa.Table:
    rows = pa.table(columns)
    return rows.add_column(0, "id", pa.array(range(first_id, first_id + len(rows)), pa.int64()))
