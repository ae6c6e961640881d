"""Has LanceDB compute expressions on random rows: judge.py CORPUS_INPUT SEED DIRECTORY.

Reads the list DIRECTORY/texts.json and prints a verdict on each. Writes the rows to
DIRECTORY/input.arrow and the values of expression number i to DIRECTORY/i.arrow.
"""

import concurrent.futures
import decimal
import json
import math
import multiprocessing
import random
import re
import resource
import signal
import struct
import sys
from pathlib import Path

import pyarrow as pa

ROWS = 32
SECONDS_EACH = 20
MEMORY_BYTES = 5 << 30  # reserved, not used: LanceDB starts with over 1 GiB
AWKWARD_LETTERS = "éÉßİıſΣσςǅŉﬁ٣Ж日本😀\u0301\u00a0\u2003\u212a\U00010400"
LETTERS = [*"aAbBeElLoz019  ,.-_%/\\'\"\t\n\0", *AWKWARD_LETTERS, "ab", "ll", "o w"]
FLOATS = [0.0, -0.0, 0.5, -0.5, 2.5, 1e-5, 1e-7, 1e13, 1e16, 2.0**31, -(2.0**63), 2.0**53]
FLOATS += [math.inf, -math.inf, math.nan]
JSON_SCALARS = "null true false 0 1 -0 -0.0 1.0 1.50 2.5 1e2 1E-7 1e21 1e300 18446744073709551616"
# The other columns keep their character: counts stay small and dates as text stay dates.
WHOLE_RANGE = {"i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"}
FREE_TEXT = {"s", "ls", "w", "btxt", "tags", "name", "city"}
SECONDS = {"tsfar": (-62135596800, 253402300799), "d": (-5_000_000_000, 9_000_000_000)}

corpus_path, seed, directory = sys.argv[1:]
rng = random.Random(seed)


def random_integer(name, kind):
    if name not in WHOLE_RANGE:
        return rng.randint(-(2**31), 2**32) if name == "epoch" else rng.randint(-3, 9)
    low = -(1 << kind.bit_width - 1) if pa.types.is_signed_integer(kind) else 0
    high = low + (1 << kind.bit_width) - 1
    return rng.choice(
        [
            low,
            low + 1,
            high - 1,
            high,
            rng.randint(low, high),
            rng.randint(low, high) >> rng.randrange(kind.bit_width),
        ]
    )


def random_float(name, kind):
    if name not in WHOLE_RANGE:
        return round(
            rng.uniform(-1, 1) * (1 if name == "unit" else 10 ** rng.randrange(4)),
            rng.choice([0, 1, 2, 3, 17]),
        )
    any_bits = struct.unpack(
        "f" if kind.bit_width == 32 else "d", rng.randbytes(kind.bit_width // 8)
    )[0]
    return rng.choice(
        [
            rng.choice(FLOATS),
            any_bits if any_bits == any_bits else 1.0,
            rng.uniform(-1, 1) * 10.0 ** rng.randint(-9, 20),
        ]
    )


def random_text():
    return "".join(rng.choices(LETTERS, k=rng.choice([0, 1, 2, 3, 6, 14])))


def random_value(name, kind, samples):
    """Returns a value for the field: samples are the corpus's."""
    types = pa.types
    if rng.random() < 0.12:
        return None
    if types.is_integer(kind):
        return random_integer(name, kind)
    if types.is_floating(kind):
        return random_float(name, kind)
    if types.is_decimal(kind):
        limit = 10 ** rng.randint(1, kind.precision) - 1
        return decimal.Decimal(rng.choice([limit, -limit, rng.randint(-limit, limit)])).scaleb(
            -kind.scale
        )
    if types.is_date(kind) or types.is_timestamp(kind):
        seconds = rng.randint(*SECONDS.get(name, (-2_000_000_000, 4_000_000_000)))
        if types.is_date(kind):
            return seconds // 86400
        per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]
        return seconds * per_second + rng.choice([0, rng.randrange(per_second)])
    if types.is_struct(kind):
        return {f.name: random_value(f.name, f.type, ["k0", "k1"]) for f in kind}
    if types.is_fixed_size_list(kind):
        return [random_float(name, kind.value_type) for _ in range(kind.list_size)]
    if types.is_list(kind):
        return [
            random_value(name, kind.value_type, [])
            for _ in range(3 if name == "lf" else rng.randrange(6))
        ]
    if name == "bin":
        return rng.randbytes(rng.randrange(9))
    return random_text() if name in FREE_TEXT else rng.choice(samples)


def random_json(depth):
    """Returns JSON text, with the keys that the corpus uses."""
    form = (
        rng.randrange(2)
        if depth == 3 and rng.random() < 0.8
        else rng.randrange(0 if depth else 2, 7)
    )
    if form == 0:
        keys = rng.sample(
            ["name", "age", "score", "ok", "tags", "addr", "city", "a", "0", "é", ""],
            rng.randrange(9),
        )
        return "{" + ", ".join(f'"{key}": {random_json(depth - 1)}' for key in keys) + "}"
    if form == 1:
        return "[" + ",".join(random_json(depth - 1) for _ in range(rng.randrange(5))) + "]"
    if form == 2:
        return json.dumps(
            rng.choice([random_text(), "a", "b", "12", "-1.5", "true", "No", " 7", "1e3"]),
            ensure_ascii=rng.random() < 0.5,
        )
    if form == 3:
        return rng.choice(JSON_SCALARS.split())
    if form == 4:
        return repr(rng.uniform(-1, 1) * 10.0 ** rng.randint(-9, 20))
    return str(random_integer("i64", rng.choice([pa.int8(), pa.int64(), pa.uint64()])))


def random_table(corpus):
    """Draws half of each column from the corpus's, whose values were chosen to be awkward."""
    columns = {"id": pa.array(range(ROWS), pa.int32())}
    for field in corpus.schema:
        if field.name not in ("id", "j", "jb"):
            known = corpus[field.name].chunk(0)
            samples = [] if pa.types.is_temporal(field.type) else known.to_pylist()
            fresh = [
                random_json(3)
                if field.name == "sjson"
                else random_value(field.name, field.type, samples)
                for _ in range(len(known))
            ]
            both = pa.concat_arrays([known, pa.array(fresh, field.type)])
            columns[field.name] = both.take(rng.sample(range(len(both)), ROWS))
    columns["j"] = pa.ExtensionArray.from_storage(corpus.schema.field("j").type, columns["sjson"])
    documents = db.create_table("documents", pa.table({"j": columns["j"]}))
    stored_bytes = "decode(encode(j, 'hex'), 'hex')"  # j itself would come back as text
    columns["jb"] = documents.search().select({"jb": stored_bytes}).limit(ROWS).to_arrow()["jb"]
    return pa.table([columns[name] for name in corpus.column_names], schema=corpus.schema)


def write(name, table):
    with pa.ipc.new_file(Path(directory, name + ".arrow"), table.schema) as writer:
        writer.write_table(table.combine_chunks())


def start_worker():
    global db, data
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    import lancedb  # after the fork, which its threads would not survive

    db = lancedb.connect("memory://")
    data = random_table(pa.ipc.open_file(corpus_path).read_all())
    write("input", data)


def query(table, sql, kind, start, end, verdict):
    """Returns the values of some rows in chunks, halving them until each failure is one row's."""
    try:
        rows = (
            table.search().where(f"id >= {start} AND id < {end}").select({"id": "id", "out": sql})
        )
        values = rows.limit(ROWS).to_arrow()["out"]
    except Exception as error:
        if end - start == 1:
            verdict["failed"][start] = str(error)[:200]
            return [pa.nulls(1, kind)]
        middle = (start + end) // 2
        return query(table, sql, kind, start, middle, verdict) + query(
            table, sql, kind, middle, end, verdict
        )
    return values.cast(kind).chunks


def judge(name, sql):
    signal.alarm(SECONDS_EACH)  # ends the worker
    words = {"id", *re.findall(r"\w+", sql.lower())}
    used = [column for column in data.column_names if re.match(r"\w+", column.lower())[0] in words]
    table = db.create_table(name, data.select(used))
    try:
        table.add_columns(computed={"out": sql})
    except Exception as error:
        return {"status": "declare_error", "error": str(error)[:200]}
    field = table.schema.field("out")
    verdict = {
        "status": "ok",
        "inputs": json.loads(field.metadata[b"computed_column.inputs"]),
        "failed": {},
    }
    try:
        table.refresh_column("out")
        values = table.to_arrow()["out"]
    except Exception as error:
        if pa.types.is_dictionary(field.type) and field.type.value_type == pa.float16():
            return {"status": "no_verdict", "error": "pyarrow garbles these when it joins chunks"}
        verdict.update(status="refresh_error", error=str(error)[:200])
        values = pa.chunked_array(query(table, sql, field.type, 0, ROWS, verdict), field.type)
    write(name, pa.table({"out": values}))
    db.drop_table(name)
    return verdict


def new_worker():
    """LanceDB runs in a process of its own, because some expressions abort it."""
    worker = concurrent.futures.ProcessPoolExecutor(
        1, multiprocessing.get_context("fork"), start_worker
    )
    worker.submit(int).result()
    return worker


def ask(name, sql):
    """Tries again in a new worker, since earlier expressions may have used up the memory."""
    global worker
    for _ in range(2):
        try:
            return worker.submit(judge, name, sql).result()
        except concurrent.futures.BrokenExecutor:
            worker = new_worker()
        except pa.ArrowException as error:
            return {
                "status": "no_verdict",
                "error": f"the query's values are not of the declared type: {error}",
            }
    return {"status": "no_verdict", "error": "LanceDB ran out of memory or time"}


worker = new_worker()
with Path(directory, "texts.json").open() as texts:
    verdicts = [
        {"name": str(i), "sql": sql, **ask(str(i), sql)} for i, sql in enumerate(json.load(texts))
    ]
worker.shutdown()
print(json.dumps(verdicts))
