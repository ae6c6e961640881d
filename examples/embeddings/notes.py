"""An application that writes only text, and searches it by meaning.

python notes.py add TEXT...
python notes.py find TEXT
"""

import sys
from pathlib import Path

import lancedb
import pyarrow as pa

DATABASE = Path(__file__).parent / "db"


def add(texts: list[str]) -> None:
    rows, db = pa.table({"text": texts}), lancedb.connect(DATABASE)
    if (DATABASE / "notes.lance").exists():
        db.open_table("notes").add(rows)
    else:
        db.create_table("notes", rows)


def find(text: str) -> None:
    from embed import embed  # only a query needs the model here

    query = embed(pa.array([text]))[0].as_py()
    notes = lancedb.connect(DATABASE).open_table("notes")
    for row in notes.search(query, vector_column_name="vector").limit(3).to_list():
        print(f"{row['_distance']:.2f}  {row['text']}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["add", *texts] if texts:
            add(texts)
        case ["find", text]:
            find(text)
        case _:
            sys.exit(__doc__)
