"""An application that writes only documents, and searches their chunks.

python library.py put NAME TEXT
python library.py delete NAME
python library.py find TEXT
"""

import sys
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
from lancedb.expr import col

DATABASE = Path(__file__).parent / "db"


def documents() -> Any:
    schema = pa.schema({"name": pa.string(), "text": pa.string()})
    db = lancedb.connect(DATABASE)
    if (DATABASE / "docs.lance").exists():
        return db.open_table("docs")
    return db.create_table("docs", schema=schema)


def put(name: str, text: str) -> None:
    upsert = documents().merge_insert("name").when_matched_update_all()
    upsert.when_not_matched_insert_all().execute([{"name": name, "text": text}])


def delete(name: str) -> None:
    documents().delete(col("name") == name)


def find(text: str) -> None:
    from embed import embed  # only a query needs the model here

    chunks = lancedb.connect(DATABASE).open_table("chunks")
    query = chunks.search(query_type="hybrid").vector(embed(pa.array([text]))[0].as_py()).text(text)
    for row in query.limit(3).to_list():
        print(f"{row['name']}, part {row['chunk_index'] + 1}: {row['chunk']}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["put", name, text]:
            put(name, text)
        case ["delete", name]:
            delete(name)
        case ["find", text]:
            find(text)
        case _:
            sys.exit(__doc__)
