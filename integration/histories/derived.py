"""A history's derived table: its config, and what the model says it may hold."""

import sys
from collections import Counter, defaultdict
from typing import Any

from histories import chunks
from histories.audit import Audit
from histories.history import Row, Violation
from histories.place import Place

WHERE_X_BELOW = 50

# A key's rows in order, each with its position, its chunk and the carried tag.
Outcome = tuple[tuple[int, str, int | None], ...]


def config_entry(source: Place, has_indexes: bool) -> dict[str, Any]:
    def function(name: str, column: str, gives: str) -> dict[str, Any]:
        code = {"python": f"{chunks.__file__}:{name}", "interpreter": sys.executable}
        return {"function": code | {"inputs": [column], "type": gives, "retries": 0}}

    rows = {"from": source.table, "key": "id", "carry": ["tag"]}
    rows["where"] = f"coalesce(x, 0) < {WHERE_X_BELOW}"
    return {
        "path": source.derived.table,
        "derive": rows | function("split", "s", "list<struct<chunk: string>>"),
        "columns": {"vector": function("embed", "chunk", "vector(2)")},
        "indexes": {"id": "btree", "chunk": "fts", "vector": "ivf_flat"} if has_indexes else {},
    }


def outcome_of(row: Row | None) -> Outcome:
    if row is None or (row["x"] or 0) >= WHERE_X_BELOW or row["s"] == chunks.BAD_TEXT:
        return ()
    return tuple((i, chunk, row["tag"]) for i, chunk in enumerate(chunks.chunks_of(row["s"])))


def outcomes_in(rows: list[Row]) -> dict[int, Outcome]:
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["chunk_index"]):
        found[row["id"]].append((row["chunk_index"], row["chunk"], row["tag"]))
    return {key: tuple(outcome) for key, outcome in found.items()}


class DerivedAudit(Audit):
    def __init__(self, source: Place, tally: Counter[str], is_cleaned_by_us: bool) -> None:
        super().__init__(source.derived, tally, is_cleaned_by_us)
        self._source: dict[int, Row] = {}
        # For each key, what its source row has given at any time since it first appeared.
        self._possible: dict[int, set[Outcome]] = defaultdict(set)
        self._shown: set[int] = set()

    def follow(self, source: dict[int, Row]) -> None:
        """Takes the model's rows after each operation."""
        self._source = source
        for key in {*source, *self._possible}:
            self._possible[key].add(outcome_of(source.get(key)))

    def _check_version(self, dataset: Any, rows: list[Row], is_ours: bool) -> None:
        self._tally["versions of a derived table"] += 1
        found = outcomes_in(rows)
        self._shown |= found.keys()
        for key in self._shown:
            if (outcome := found.get(key, ())) not in self._possible[key]:
                detail = f"version {dataset.version} has {outcome} for key {key}"
                raise Violation("a key's derived rows change all at once", detail)
        for row in rows:
            if row.get("vector") not in (None, chunks.vector_of(row["chunk"])):
                raise Violation("each commit of ours is right", f"version {dataset.version}: {row}")

    def check_current(self) -> None:
        """Needs the daemons idle."""
        try:
            dataset = self._place.dataset()
            rows = dataset.to_table().to_pylist()
            self._check_rows(rows)
            self._check_answers(dataset, rows)
        except (OSError, ValueError) as error:
            raise Violation("the table can be read", str(error)) from error

    def _check_rows(self, rows: list[Row]) -> None:
        found = outcomes_in(rows)
        for key in {*found, *self._source}:
            if (got := found.get(key, ())) != outcome_of(self._source.get(key)):
                detail = f"key {key} has {got} for {self._source.get(key)}"
                raise Violation("the derived table follows its source", detail)
        for row in rows:
            if row.get("vector") != chunks.vector_of(row["chunk"]):
                raise Violation("every value is right", f"in the derived table, {row}")

    def _check_answers(self, dataset: Any, rows: list[Row]) -> None:
        indexes = dataset.describe_indices()
        indexed = {name for i in indexes if i.index_type != "ZoneMap" for name in i.field_names}
        for column in indexed if rows else ():
            valued = [row for row in rows if row[column] is not None]
            sample = rows[len(rows) // 2][column]
            nearest = {"column": column, "q": sample, "k": 2 * len(rows), "nprobes": 99}
            query, scanned = {
                "chunk": ({"full_text_query": sample}, [r for r in rows if r[column] == sample]),
                "vector": ({"nearest": nearest}, rows),
            }.get(column, ({"filter": f"{column} >= 0"}, valued))
            self._tally[f"indexed answers on a derived table's {column}"] += 1
            if outcomes_in(dataset.to_table(**query).to_pylist()) != outcomes_in(scanned):
                detail = f"{query} on version {dataset.version} of the derived table"
                raise Violation("every indexed answer equals a scan", detail)
