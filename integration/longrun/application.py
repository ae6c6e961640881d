"""Writes documents through one default handle, searches their chunks, and keeps a plain model."""

import random
from collections import Counter
from typing import Any

import pyarrow as pa

from longrun.provider import embedding

SCHEMA = pa.schema({"id": pa.int64(), "title": pa.string(), "text": pa.string()})
WORDS = ["amber", "basalt", "cedar", "delta", "ember", "fjord", "granite", "harbour", "indigo"]
# Deletes keep the table at about this size, so that all else can level off.
DOCUMENTS = 2000
WEIGHTS = {"append": 20, "update": 15, "upsert": 15, "delete": 20, "look_up": 15, "search": 15}

Row = dict[str, Any]


class Application:
    def __init__(self, db: Any, seed: int) -> None:
        self.db, self.rng = db, random.Random(seed)
        self.model: dict[int, Row] = {}
        self.next_id = 0
        self.done: Counter[str] = Counter()
        self.docs = db.create_table("docs", self._remember(self._new_ids(DOCUMENTS)))
        self._chunks: Any = None

    def step(self) -> None:
        (name,) = self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        getattr(self, name)()
        self.done[name] += 1

    def append(self) -> None:
        self.docs.add(self._remember(self._new_ids(self.rng.randint(1, 4))))

    def update(self) -> None:
        (key,) = self._some_ids(1)
        old = self.model[key]["text"]
        change = self.rng.choice([{"title": self._words(2)}, {"text": self._edited(old)}])
        self.model[key] |= change
        self.docs.update(f"id = {key}", change)

    def upsert(self) -> None:
        merge = self.docs.merge_insert("id").when_matched_update_all()
        if self.rng.random() < 0.5:  # Lance then rewrites the columns in place
            merge.execute(self._remember(self._some_ids(2)))
        else:
            rows = self._remember(self._some_ids(2) + self._new_ids(1))
            merge.when_not_matched_insert_all().execute(rows)

    def delete(self) -> None:
        keys = self._some_ids(5 if len(self.model) > DOCUMENTS else 1)
        self.docs.delete(f"id IN ({', '.join(map(str, keys))})")
        for key in keys:
            del self.model[key]

    def look_up(self) -> None:
        (key,) = self._some_ids(1)
        found = self.docs.search().where(f"id = {key}").select(SCHEMA.names).to_list()
        assert found == [self.model[key]], f"the document {key} reads as {found}"

    def search(self) -> None:
        chunks = self._chunks = self._chunks or self.db.open_table("chunks")
        chunks.checkout_latest()
        word, dimensions = self._words(1), chunks.schema.field("vector").type.list_size
        query = chunks.search(query_type="hybrid").vector(embedding(word, dimensions)).text(word)
        for row in query.limit(10).to_list():
            assert row["vector"] in (None, embedding(row["chunk"], dimensions)), f"found {row}"

    def check(self, label: Any, dimensions: int) -> None:
        """Compares both tables with the model."""
        docs = self.db.open_table("docs").to_arrow().sort_by("id").to_pylist()
        assert docs == [
            row | {"size": len(row["text"]), "label": label(row["title"])}
            for _, row in sorted(self.model.items())
        ], "the documents differ from the model"
        names = ["id", "chunk_index", "label", "chunk", "vector"]
        chunks = self.db.open_table("chunks").to_arrow().select(names).to_pylist()
        assert sorted(tuple(row.values()) for row in chunks) == [
            (doc["id"], i, doc["label"], chunk, embedding(chunk, dimensions))
            for doc in docs
            for i, chunk in enumerate(filter(None, doc["text"].split(". ")))
        ], "the chunks differ from the model"

    def _words(self, count: int) -> str:
        return " ".join(self.rng.choices(WORDS, k=count))

    def _edited(self, text: str) -> str:
        """Keeps most sentences, whose vectors should then be kept too."""
        sentences = [each for each in text.split(". ") if each and self.rng.random() < 0.8]
        sentences.insert(self.rng.randint(0, len(sentences)), self._words(5))
        return ". ".join(sentences) if self.rng.random() < 0.97 else ""

    def _new_ids(self, count: int) -> list[int]:
        self.next_id += count
        return list(range(self.next_id - count, self.next_id))

    def _some_ids(self, count: int) -> list[int]:
        return self.rng.sample(list(self.model), count)

    def _remember(self, keys: list[int]) -> pa.Table:
        for key in keys:
            old = self.model.get(key, {"text": f"{self._words(5)}. {self._words(5)}"})
            self.model[key] = {
                "id": key,
                "title": self._words(2),
                "text": self._edited(old["text"]),
            }
        return pa.Table.from_pylist([self.model[key] for key in keys], SCHEMA)
