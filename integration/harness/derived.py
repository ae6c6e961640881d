"""A table of documents, and one of their chunks with a function column."""

import json
from pathlib import Path
from typing import Any

from harness.binary import OK
from harness.functions import Functions
from harness.report import ColumnReport, Report
from harness.tables import Database, Table

ROWS = "(rows)"

# Calls are told apart by their first letter: S for a split, E for an embedding.
SOURCE = """
def split(texts):
    values = texts.to_pylist()
    record([f"S{value}" for value in values])
    if "bad" in values and not os.path.exists("mended"):
        raise ValueError("a bad document")
    return [
        None if value is None else [{"chunk": c, "start": value.find(c)} for c in value.split()]
        for value in values
    ]

def embed(chunks):
    values = chunks.to_pylist()
    record([f"E{value}" for value in values])
    return [[len(value), ord(value[0])] for value in values]
"""


class Chunks:
    """`chunks` has a row for each word of `text` in `docs`, with `title` and a `vector`."""

    def __init__(self, db: Database, functions: Functions) -> None:
        self.db, self.functions, self.keeper = db, functions, functions.keeper
        self.table = Table(db.path / "chunks.lance")
        functions.define(SOURCE)

    def create_docs(self, *texts: str | None, **more: Any) -> Table:
        titles = [f"t{i}" for i in range(len(texts))]
        self.docs = self.db.create({"title": titles, "text": list(texts), **more}, {}, "docs")
        return self.docs

    def split(self, **settings: Any) -> dict[str, Any]:
        settings.setdefault("type", "list<struct<chunk: string, start: int32>>")
        return dict(self.functions.column("split", **settings)["function"])

    def entry(self, **derive: Any) -> dict[str, Any]:
        vector = self.functions.column(
            "embed", inputs=["chunk"], type="fixed_size_list<float32, 2>"
        )
        source = {"from": str(self.db.path / "docs.lance"), "key": "id", "carry": ["title"]}
        return {
            "path": str(self.table.path),
            "derive": source | {"function": self.split()} | derive,
            "columns": {"vector": vector},
        }

    def configure(self, *entries: dict[str, Any] | str, **top: Any) -> Path:
        tables = list(entries) or [self.entry()]
        config = {"defaults": {"commit_gap": "0"}, "tables": tables, **top}
        self.functions.config = self.keeper.configure(json.dumps(config))
        return self.functions.config

    def once(self, *args: str, expect: int = OK) -> ColumnReport:
        return rows_of(self.keeper.once(*args, expect=expect))

    def report(self, command: str, *args: str, expect: int = OK) -> ColumnReport:
        return rows_of(self.functions.report(command, *args, expect=expect))

    def calls(self) -> tuple[list[str], list[str]]:
        """Returns the documents that were split and the chunks embedded since the last look."""
        seen = self.functions.calls()
        return [c[1:] for c in seen if c[0] == "S"], [c[1:] for c in seen if c[0] == "E"]

    def rows(self) -> list[tuple[Any, ...]]:
        return as_tuples(self.table.open().to_arrow().to_pylist())

    def check(self, *left_out: int | None) -> None:
        """Compares with the documents, but for those with the given ids."""
        docs = self.docs.open().to_arrow().to_pylist()
        assert self.rows() == expected([doc for doc in docs if doc["id"] not in left_out])
        self.table.dataset().validate()


def rows_of(report: Report, table: str = "chunks") -> ColumnReport:
    return report.table(table).columns[ROWS]


def as_tuples(rows: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
    names = ["id", "chunk_index", "title", "chunk", "start", "vector"]
    return sorted(tuple(row[name] for name in names) for row in rows)


def expected(docs: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
    return sorted(
        (doc["id"], i, doc["title"], word, doc["text"].find(word), [len(word), ord(word[0])])
        for doc in docs
        for i, word in enumerate((doc["text"] or "").split())
    )
