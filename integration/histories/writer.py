"""A process with one LanceDB and pylance, which does what each line of JSON on its input says."""

import json
import sys
import time
import uuid
import warnings
from datetime import timedelta
from typing import Any

import lance
import lancedb
import pyarrow as pa
from lance.indices import IndexConfig
from lancedb.index import Bitmap, BTree

from histories.history import ROW_WRITES, Row
from histories.model import FIRST_COLUMNS, INT

IS_LANCE_14 = lance.__version__.startswith("14.")


def arrow(rows: list[Row], types: dict[str, str]) -> pa.Table:
    fields = {name: pa.int64() if of == INT else pa.string() for name, of in types.items()}
    return pa.Table.from_pylist(rows, pa.schema(fields))


def sql(value: int | str | None) -> str:
    return "NULL" if value is None else repr(value)


def among(ids: list[int]) -> str:
    return f"id IN ({', '.join(map(str, ids))})"


def oldest_version(index: Any) -> int:
    return int(min(segment.dataset_version_at_last_update for segment in index.segments))


class Handle:
    """The calls that LanceDB and pylance spell alike. A method is named after its action."""

    table: Any

    def __init__(self, database: str, options: dict[str, str], plain: dict[str, str]) -> None:
        self.uri, self.options, self.plain = f"{database}/t.lance", options, plain

    def dataset(self) -> Any:
        return lance.dataset(self.uri, storage_options=self.options)

    def delete(self, ids: list[int]) -> None:
        self.table.delete(among(ids))

    def upsert(self, rows: list[Row], types: dict[str, str], insert: bool) -> None:
        merge = self.table.merge_insert("id").when_matched_update_all()
        (merge.when_not_matched_insert_all() if insert else merge).execute(arrow(rows, types))

    def add_column(self, column: str, sql: bool) -> None:
        self.table.add_columns({column: "id + 1"} if sql else pa.field(column, pa.int64()))

    def drop_column(self, column: str) -> None:
        self.table.drop_columns([column])

    def create_index(self, column: str, kind: str) -> None:
        indexes = self.dataset().describe_indices()
        if not any(i.field_names == [column] and i.index_type.lower() == kind for i in indexes):
            self.build_index(column, kind, f"{kind}_{uuid.uuid4().hex[:6]}")

    def build_index(self, column: str, kind: str, name: str) -> None:
        raise NotImplementedError

    def drop_index(self, which: int) -> None:
        indexes = sorted(self.dataset().describe_indices(), key=lambda i: (i.fields, i.index_type))
        if names := [index.name for index in indexes if index.fields]:
            self.table.checkout_latest()
            self.table.drop_index(names[which % len(names)])

    def prepare_ordinary_compaction(self) -> bool:
        """Returns whether one is possible. After a compaction that deferred its remapping,
        Lance 15 refuses it, and in earlier releases it can lose the rows of a B-tree or a
        full-text index. That needs no lancekeeper."""
        indexes = self.dataset().describe_indices()
        deferred = [oldest_version(i) for i in indexes if i.index_type == "FragmentReuse"]
        if not IS_LANCE_14:
            return not deferred
        for index in indexes if deferred else ():
            if index.index_type in ("BTree", "Inverted") and oldest_version(index) <= deferred[0]:
                self.table.checkout_latest()
                self.table.drop_index(index.name)
        return True


class LanceDB(Handle):
    def __init__(self, database: str, options: dict[str, str], plain: dict[str, str]) -> None:
        super().__init__(database, options, plain)
        self.table = lancedb.connect(database, storage_options=options).open_table("t")

    def append(self, rows: list[Row]) -> None:
        self.table.add(arrow(rows, self.plain))

    def overwrite(self, rows: list[Row]) -> None:
        self.table.add(arrow(rows, FIRST_COLUMNS), mode="overwrite")

    def update(self, ids: list[int], values: Row, types: dict[str, str]) -> None:
        self.table.update(among(ids), values_sql={name: sql(v) for name, v in values.items()})

    def optimize(self, cleanup: bool) -> None:
        deferring = {"compaction_options": {"defer_index_remap": True}}
        options = {} if self.prepare_ordinary_compaction() else deferring
        self.table.optimize(cleanup_older_than=timedelta(0) if cleanup else None, **options)

    def build_index(self, column: str, kind: str, name: str) -> None:
        self.table.create_index(column, config=BTree() if kind == "btree" else Bitmap(), name=name)

    def declare(self, column: str, formula: str, input: str) -> None:
        self.table.add_columns(computed={column: formula.format(input)})

    def rename_column(self, column: str, to: str) -> None:
        self.table.alter_columns({"path": column, "rename": to})

    def restore(self, version: int) -> None:
        self.table.restore(version)

    def refresh(self, column: str) -> None:
        self.table.refresh_column(column)

    def read(self) -> Any:
        return self.table.to_arrow().to_pylist()

    def find(self, filters: list[str]) -> list[list[int]]:
        queries = (self.table.search().where(each).select(["id"]).limit(None) for each in filters)
        return [sorted(query.to_arrow()["id"].to_pylist()) for query in queries]

    def search(self, column: str, word: str) -> list[int]:
        query = self.table.search(word, query_type="fts", fts_columns=column).limit(10_000)
        return sorted(query.to_arrow()["id"].to_pylist())


class Pylance(Handle):
    def __init__(self, database: str, options: dict[str, str], plain: dict[str, str]) -> None:
        super().__init__(database, options, plain)
        self.table, self.database = self.dataset(), database
        # The next update or compaction by LanceDB 0.38 or 0.40 would drop rows from a B-tree
        # that pylance 14 has written there. That needs no lancekeeper.
        self.avoids_btrees = self.table.has_stable_row_ids and IS_LANCE_14

    def append(self, rows: list[Row], scattered: bool = False) -> None:
        options = {"max_rows_per_file": 1} if scattered else {}
        self.table.insert(arrow(rows, self.plain), **options)

    def overwrite(self, rows: list[Row]) -> None:
        self.table.insert(arrow(rows, FIRST_COLUMNS), mode="overwrite")

    def update(self, ids: list[int], values: Row, types: dict[str, str]) -> None:
        self.table.update({name: sql(value) for name, value in values.items()}, among(ids))

    def compact(self, target: int, defer_remap: bool) -> None:
        defer_remap = defer_remap and not self.table.has_stable_row_ids
        defer_remap = defer_remap or not self.prepare_ordinary_compaction()
        self.table.optimize.compact_files(
            target_rows_per_fragment=target, defer_index_remap=defer_remap
        )

    def optimize_indices(self) -> None:
        indexes = [index for index in self.table.describe_indices() if index.fields]
        if not self.avoids_btrees:
            self.table.optimize.optimize_indices()
        elif names := [index.name for index in indexes if index.index_type != "BTree"]:
            self.table.optimize.optimize_indices(index_names=names)

    def cleanup(self, cleanup: bool, unverified: bool) -> None:
        self.table.cleanup_old_versions(timedelta(0), delete_unverified=unverified)

    def build_index(self, column: str, kind: str, name: str) -> None:
        if kind == "btree" and self.avoids_btrees:
            LanceDB(self.database, self.options, self.plain).build_index(column, kind, name)
            self.table.checkout_latest()
            return
        parameters = {"rows_per_zone": 4, "use_seeds": True} if kind == "zonemap" else {}
        config = "INVERTED" if kind == "inverted" else IndexConfig(kind, parameters)
        self.table.create_scalar_index(column, config, name=name)

    def rename_column(self, column: str, to: str) -> None:
        self.table.alter_columns({"path": column, "name": to})

    def restore(self, version: int) -> None:
        self.table = self.table.checkout_version(version)
        self.table.restore()

    def read(self) -> Any:
        return self.table.to_table().to_pylist()

    def find(self, filters: list[str]) -> list[list[int]]:
        return [sorted(self.table.to_table(["id"], each)["id"].to_pylist()) for each in filters]

    def search(self, column: str, word: str) -> list[int]:
        found = self.table.to_table(full_text_query={"query": word, "columns": [column]})
        return sorted(found["id"].to_pylist())


def serve(request: dict[str, Any], kept: dict[str, Handle]) -> dict[str, Any]:
    """`kept` has the handle of each writer's last write to rows."""
    writer = request["writer"]
    library = Pylance if writer.startswith("pylance") else LanceDB
    if request["same_handle"]:
        handle = kept[writer]
    else:
        handle = library(request["database"], request["options"], request["plain"])
    if request["action"] in ROW_WRITES:
        kept[writer] = handle
    before = handle.table.version
    time.sleep(request["wait_ms"] / 1000)
    result = getattr(handle, request["action"])(**request["args"])
    return {"before": before, "after": handle.table.version, "result": result}


def main() -> None:
    warnings.simplefilter("ignore")
    kept: dict[str, Handle] = {}
    for line in sys.stdin:
        try:
            reply = serve(json.loads(line), kept)
        except BaseException as error:  # a panic in Rust is no Exception
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
