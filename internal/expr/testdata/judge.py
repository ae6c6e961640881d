"""Fills each expression with LanceDB: judge.py INPUT EXPRESSIONS DIRECTORY.

Writes DIRECTORY/expected.arrow, with a column for each expression that was
filled, and prints one case per expression.
"""
import json
import sys

import lancedb
import pyarrow as pa

input_path, expressions_path, directory = sys.argv[1:]
data = pa.ipc.open_file(input_path).read_all()
data = data.take(list(range(len(data))))  # a copy: LanceDB needs decimals aligned
db = lancedb.connect("memory://")
filled, cases = {"id": data["id"]}, []
for i, sql in enumerate(json.load(open(expressions_path))):
    case = {"name": f"e{i}", "sql": sql, "status": "declare_error"}
    used = [name for name in data.column_names if name == "id" or name in sql and name != "j"]
    table = db.create_table(case["name"], data.select(used))
    try:
        table.add_columns(computed={"out": sql})
        case["status"] = "refresh_error"
        case["inputs"] = json.loads(table.schema.field("out").metadata[b"computed_column.inputs"])
        table.refresh_column("out")
        filled[case["name"]] = table.to_arrow()["out"]
        case["status"] = "ok"
    except (ValueError, RuntimeError, OSError):
        pass
    cases.append(case)
expected = pa.table(filled).combine_chunks()
with pa.ipc.new_file(directory + "/expected.arrow", expected.schema) as writer:
    writer.write_table(expected)
print(json.dumps(cases))
