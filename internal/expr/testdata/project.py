"""Has LanceDB compute expressions in a query: project.py INPUT OUTPUT EXPRESSION...

Writes OUTPUT with a column for each expression.
"""

import sys

import lancedb
import pyarrow as pa

input_path, output_path, *texts = sys.argv[1:]
data = pa.ipc.open_file(input_path).read_all()
table = lancedb.connect("memory://").create_table("rows", data)
values = (
    table.search().select({f"e{i}": sql for i, sql in enumerate(texts)}).limit(len(data)).to_arrow()
)
with pa.ipc.new_file(output_path, values.schema) as writer:
    writer.write_table(values.combine_chunks())
