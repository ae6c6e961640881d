"""Makes the census columns, and has real Lance write or check them.

source DIR         saves each set of columns as DIR/SET.arrow
write DIR WRITER   writes DIR/SET-VERSION-WRITER.lance from each set
tune DIR           writes DIR/NAME-VERSION.tuned with each opt-in encoding, and NAME-VERSION.arrow
samples DIR        writes DIR/*.sample, small files of one column each, to start a fuzzer from
check DIR READER   scans, takes from and compacts each DIR/SET-VERSION.ours
"""

import json
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SETS = {"one": 1, "small": 100, "medium": 3000, "large": 70_000}
VERSIONS = ["2.0", "2.1", "2.2"]
# Field metadata that asks for an encoding which Lance does not pick by itself.
TUNINGS = {
    "zstd": {"compression": "zstd", "bss": "off"},
    "lz4": {"compression": "lz4"},
    "split": {"compression": "zstd", "bss": "on"},
    "fsst": {"compression": "fsst"},
    "fullzip": {"structural-encoding": "fullzip"},
    "miniblock": {"structural-encoding": "miniblock", "dict-values-compression": "zstd"},
}
SENTENCE = "lance keeper fills the computed columns of real tables größe 表 quickly"
WORDS = SENTENCE.split()
rng = np.random.default_rng(1)


def mask(n, share=0.2):
    return pa.array(rng.random(n) < share)


def holes(array, share=0.2):
    return array.take(pa.array(np.arange(len(array)), mask=rng.random(len(array)) < share))


def ints(n, high=100_000, dtype="int32"):
    return pa.array(rng.integers(0, high, n).astype(dtype))


def text(n, words=4):
    picks = [pa.array(WORDS).take(ints(n, len(WORDS))) for _ in range(words)]
    return pc.binary_join_element_wise(*picks, ints(n).cast(pa.string()), " ")


def fixed(n, size):
    return pa.Array.from_buffers(pa.binary(size), n, [None, pa.py_buffer(rng.bytes(n * size))])


def vectors(n, dim, items=lambda n: pa.array(rng.random(n, "float32"))):
    return pa.FixedSizeListArray.from_arrays(items(n * dim), dim)


def lists(n, items, low=0, high=4, nulls=0.2, kind=pa.ListArray):
    null = rng.random(n) < nulls
    offsets = np.concatenate([[0], np.cumsum(rng.integers(low, high, n) * ~null)])
    return kind.from_arrays(
        offsets, items(int(offsets[-1])), mask=pa.array(null) if nulls else None
    )


def struct(n, nulls=0.2, **members):
    # Taking makes the members of a null struct null too, as they read back.
    return holes(pa.StructArray.from_arrays(list(members.values()), list(members)), nulls)


def columns(n):
    """Vectors are called tuples, because LanceDB coerces a column named like a vector."""

    def same(value, type=None):
        return lambda n: pa.repeat(pa.scalar(value, type), n)

    def few(array):
        return array.take(ints(n, min(len(array), 7)))

    def rarely(value, n=n):
        return pc.if_else(pa.array(np.arange(n) % 1000 == 0), pa.scalar(value), text(n))

    def decimals(type):
        return ints(n).cast(pa.decimal128(12, 2)).cast(type)

    runs = np.arange(n) // 300
    flat = {
        "bool": mask(n, 0.5),
        "int8": ints(n, 9, "int8"),
        "uint16": ints(n, 1000, "uint16"),
        "int32": ints(n),
        "int64": ints(n, 2**41, "int64"),
        "signed": pa.array(rng.integers(-(2**63), 2**63 - 1, n)),
        "widths": pa.array(
            rng.integers(0, 2**64 - 1, n, "uint64") >> (np.arange(n) // 1024 % 65).astype("uint64")
        ),
        "half": pa.array(rng.random(n).astype("float16")),
        "double": pa.array(rng.random(n)),
        "date": ints(n, 20_000).cast(pa.date32()),
        "time": ints(n, 86_400).cast(pa.time32("s")),
        "instant": ints(n, 2**50, "int64").cast(pa.timestamp("us", "Asia/Kolkata")),
        "duration": ints(n, 99, "int64").cast(pa.duration("ms")),
        "decimal": decimals(pa.decimal128(20, 2)),
        "decimal256": decimals(pa.decimal256(50, 2)),
        "fixed": fixed(n, 5),
        "runs32": pa.array(runs.astype("int32")),
        "runs64": pa.array(runs * 10**12),
        "few_doubles": few(pa.array(rng.random(7))),
        "many_repeats": pa.array(rng.integers(0, 2000, n) * 7919),
        "few_decimals": few(decimals(pa.decimal128(20, 2))),
        "few_strings": few(text(7)),
        "few_large_strings": few(text(7).cast(pa.large_string())),
        "string": text(n),
        "large_string": text(n).cast(pa.large_string()),
        "binary": fixed(n, 9).cast(pa.binary()),
        "long_string": rarely("long " * 100),
        "long_binary": rarely("long " * 100).cast(pa.large_binary()),
        "tuple": vectors(n, 3),
        "tuple_holes": vectors(n, 3, lambda n: holes(ints(n))),
        "bool_tuple": vectors(n, 5, mask),
        "zeros": same(0)(n),
        "same_bool": same(True)(n),
        "same_string": same("same")(n),
        "same_empty": same("")(n),
        "same_decimal": same(Decimal("1.5"))(n),
        "same_fixed": same(b"x" * 40, pa.binary(40))(n),
        "same_large_string": same("same", pa.large_string())(n),
        "runs8": pa.array(runs.astype("int8")),
        "runs_of_strings": pa.array(runs).cast(pa.string()),
        "few_long_strings": few(text(7, 60)),
    }
    if n <= SETS["medium"]:
        flat |= {
            "huge_string": rarely("huge " * 10_000),
            "huge_binary": rarely("huge " * 10_000).cast(pa.large_binary()),
            "huge_noise": fixed(min(n, 9), 40_000)
            .cast(pa.binary())
            .take(pa.array(np.arange(n), mask=np.arange(n) >= 9)),
            "long_fixed": fixed(n, 300),
            "long_tuple": vectors(n, 200),
            "long_tuple_holes": vectors(
                n, 70, lambda n: pa.array(np.arange(n), pa.int32(), mask=np.arange(n) % 9 == 1)
            ),
            "matrix": vectors(n, 2, lambda n: vectors(n, 3)),
        }
    nested = {
        "null": pa.nulls(n),
        "no_ints": pa.nulls(n, pa.int32()),
        "no_strings": pa.nulls(n, pa.string()),
        "no_tuples": pa.nulls(n, pa.list_(pa.float32(), 4)),
        "no_lists": pa.nulls(n, pa.list_(pa.int32())),
        "no_structs": pa.nulls(n, pa.struct({"a": pa.int32(), "b": pa.string()})),
        "full_lists": lists(n, ints, low=1, nulls=0),
        "lists": lists(n, lambda n: holes(ints(n))),
        "large_lists": lists(n, text, kind=pa.LargeListArray),
        "empty_lists": lists(n, ints, high=1),
        "lists_of_nulls": lists(n, lambda n: pa.nulls(n, pa.int64())),
        "lists_of_same": lists(n, same(7)),
        "lists_of_few": lists(n, lambda n: holes(pa.array(WORDS).take(ints(n, 5)))),
        "lists_of_runs": lists(
            n, lambda n: holes(pa.array(np.arange(n, dtype="int32") // 99), 0.01)
        ),
        "lists_of_few_doubles": lists(n, lambda n: pa.array(rng.random(7)).take(ints(n, 7))),
        "bool_lists": lists(n, lambda n: holes(mask(n))),
        "sparse_lists": lists(n, ints, nulls=0.999),
        "sparse_bool_lists": lists(n, mask, nulls=0.99),
        "long_lists": lists(n, ints, low=2000, high=9000, nulls=1 - min(1, 20 / n)),
        "list_lists": lists(n, lambda n: lists(n, lambda n: holes(ints(n)))),
        "tuple_lists": lists(n, lambda n: holes(vectors(n, 2))),
        "struct": struct(
            n, a=holes(ints(n)), b=text(n), c=struct(n, d=mask(n), e=pa.nulls(n, pa.int8()))
        ),
        "struct_lists": lists(n, lambda n: struct(n, a=holes(ints(n)), b=lists(n, text))),
        "valid_struct_lists": lists(
            n, lambda n: struct(n, nulls=0, a=holes(ints(n)), b=lists(n, text))
        ),
        "list_struct": struct(n, a=lists(n, ints), b=ints(n)),
    }
    if n <= SETS["medium"]:
        nested |= {
            "long_string_lists": lists(n, lambda n: holes(text(n, 50))),
            "long_tuple_lists": lists(n, lambda n: holes(vectors(n, 64))),
            "long_list_struct": struct(n, a=lists(n, lambda n: text(n, 50))),
            "huge_list_struct": struct(n, a=lists(n, lambda n: holes(rarely("huge " * 10_000, n)))),
            "valid_long_list_struct": struct(n, nulls=0, a=lists(n, lambda n: text(n, 50))),
        }
    return pa.table(flat | {f"{name}_nulls": holes(array) for name, array in flat.items()} | nested)


def load(folder, name, version):
    table = pa.ipc.open_file(pa.memory_map(str(folder / f"{name}.arrow"))).read_all()
    if version == "2.0":  # It cannot store a null struct.
        table = table.select(
            [c for c in table.column_names if "struct" not in c or c.startswith("valid_")]
        )
    # Copied, because Lance needs decimals aligned to 16 bytes.
    return pa.table(
        [pa.concat_arrays(column.chunks) for column in table.columns], table.schema.names
    )


def source(folder):
    for name, rows in SETS.items():
        table = columns(rows)
        with pa.ipc.new_file(folder / f"{name}.arrow", table.schema) as out:
            out.write_table(table)


def write(folder, writer):
    for name in SETS:
        for version in VERSIONS:
            table = f"{name}-{version}-{writer}"
            if writer == "pylance":
                import lance

                lance.write_dataset(
                    load(folder, name, version),
                    folder / f"{table}.lance",
                    data_storage_version=version,
                )
            else:
                import lancedb

                options = {"new_table_data_storage_version": version}
                data = load(folder, name, version)
                lancedb.connect(folder, storage_options=options).create_table(
                    table, data, schema=data.schema, on_bad_vectors="null"
                )


def tuned_columns(folder, tuning, version):
    table = load(folder, "medium", version)
    names = "int8 int32 int64 half double decimal fixed runs32 many_repeats"
    names += " few_strings string large_string long_string tuple"
    names = [*names.split(), *(f"{name}_nulls" for name in names.split()), "large_lists", "lists"]
    metadata = {f"lance-encoding:{key}": value for key, value in TUNINGS[tuning].items()}
    if tuning == "fsst":
        names = ["string", "string_nulls"]
    fields = [table.field(name).with_metadata(metadata) for name in names]
    return pa.table([table[name] for name in names], schema=pa.schema(fields))


def packed_columns(version, n=3000):
    columns = {"fixed": pa.StructArray.from_arrays([ints(n), fixed(n, 5)], ["a", "b"])}
    if version != "2.1":
        columns["tuples"] = pa.StructArray.from_arrays([ints(n), vectors(n, 3)], ["a", "b"])
    if version != "2.0":
        columns["fixed_nulls"] = pa.StructArray.from_arrays([ints(n)], ["a"], mask=mask(n))
    if version == "2.2":
        members = [text(n), ints(n), text(n).cast(pa.large_binary())]
        columns["variable"] = pa.StructArray.from_arrays(members, ["a", "b", "c"], mask=mask(n))
    fields = [
        pa.field(name, column.type, metadata={"packed": "true"}) for name, column in columns.items()
    ]
    return pa.table(list(columns.values()), schema=pa.schema(fields))


def read_only_columns(version, rows=400):
    """Has empty structs, and in 2.2 vectors of structs."""
    rng = np.random.default_rng(9)

    def value(type):
        if rng.random() < 0.15:
            return None
        if pa.types.is_struct(type):
            return {member.name: value(member.type) for member in type}
        if pa.types.is_fixed_size_list(type):
            return [value(type.value_type) for _ in range(type.list_size)]
        if pa.types.is_list(type):
            return [value(type.value_type) for _ in range(rng.integers(3))]
        return rng.bytes(300) if pa.types.is_binary(type) else int(rng.integers(1000))

    columns = {"empty": [{}] * rows, "holds_empty": [{"e": {}, "n": i} for i in range(rows)]}
    pair = pa.list_(pa.struct({"n": pa.int32(), "long": pa.binary()}), 2)
    with_list = pa.list_(pa.struct({"l": pa.list_(pa.int16())}), 3)
    if version == "2.0":
        columns["empties"] = [None if i % 5 == 0 else [{}] * (i % 3) for i in range(rows)]
    elif version == "2.2":
        types = {
            "pair": pair,
            "with_list": with_list,
            "in_struct": pa.struct({"n": pa.int32(), "pair": pair}),
            "in_list": pa.list_(pa.list_(pa.struct({"n": pa.int32()}), 2)),
            "in_vector": pa.list_(pa.struct({"pair": pair}), 3),
        }
        columns |= {k: pa.array([value(t) for _ in range(rows)], t) for k, t in types.items()}
    return pa.table(columns)


def tune(folder):
    from lance.file import LanceFileWriter

    for version in VERSIONS:
        tables = {tuning: tuned_columns(folder, tuning, version) for tuning in TUNINGS}
        tables |= {"packed": packed_columns(version), "read_only": read_only_columns(version)}
        for name, table in tables.items():
            with LanceFileWriter(str(folder / f"{name}-{version}.tuned"), version=version) as out:
                out.write_batch(table)
            with pa.ipc.new_file(folder / f"{name}-{version}.arrow", table.schema) as out:
                out.write_table(
                    pa.table(
                        [with_null_members(c.chunk(0)) for c in table.columns], schema=table.schema
                    )
                )


def samples(folder):
    import lance
    from lance.file import LanceFileWriter

    def tuned(table, tuning):
        metadata = {f"lance-encoding:{key}": value for key, value in TUNINGS[tuning].items()}
        return table.cast(pa.schema(field.with_metadata(metadata) for field in table.schema))

    few, many = columns(5), columns(1100)
    common = ["int32", "double_nulls", "string", "string_nulls", "few_strings", "long_string"]
    old_blobs = pa.field("b", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    tables = [few, many.select([*common, "runs32", "many_repeats", "lists", "sparse_lists"])]
    tables += [tuned(many.select(common), tuning) for tuning in TUNINGS]
    for version in VERSIONS:
        blobs = [pa.table([[b"a", None, b""]], pa.schema([old_blobs]))] * (version != "2.2")
        for i, table in enumerate([*tables, packed_columns(version, 5), *blobs]):
            for name in table.column_names:
                if version != "2.0" or "struct" not in name or name.startswith("valid_"):
                    path = folder / f"{name}-{i}-{version}.sample"
                    with LanceFileWriter(str(path), version=version) as out:
                        out.write_batch(table.select([name]))
    blobs = pa.table([lance.blob_array([b"a", None])], pa.schema([lance.blob_field("b")]))
    lance.write_dataset(blobs, folder / "blobs", data_storage_version="2.2")
    next(folder.glob("blobs/data/*.lance")).rename(folder / "blobs.sample")


def with_null_members(array):
    """The members of a null struct read back as null."""
    if not pa.types.is_struct(array.type) or not array.null_count:
        return array
    return pa.StructArray.from_arrays(
        array.flatten(), fields=list(array.type), mask=array.is_null()
    )


def compare(what, got, want):
    wrong = [name for name in want.column_names if not got[name].equals(want[name])]
    assert not wrong, f"{what}: {wrong} differ"


def check(folder, reader):
    import lance
    import lancedb

    for path in sorted(folder.glob("*.ours")):
        name, version = path.stem.split("-")
        want, summary = (
            load(folder, name, version),
            json.loads(path.with_suffix(".json").read_text()),
        )
        # Two fragments, so that compaction has work to do.
        uri, fragments = folder / f"{path.stem}-read-{reader}.lance", []
        lance.write_dataset(want.schema.empty_table(), uri, data_storage_version=version)
        (uri / "data").mkdir(exist_ok=True)
        for i in range(2):
            shutil.copy(path, uri / "data" / f"{i}.lance")
            major, minor = map(int, version.split("."))
            file = lance.fragment.DataFile(
                f"{i}.lance",
                summary["FieldIDs"],
                summary["ColumnIndices"],
                major,
                minor,
                summary["Size"],
            )
            fragments.append(lance.FragmentMetadata(i, [file], summary["Rows"]))
        dataset = lance.LanceDataset.commit(
            uri, lance.LanceOperation.Append(fragments), read_version=1
        )
        rows = sorted({0, len(want) - 1, *rng.integers(0, len(want), 30).tolist()})
        if reader == "pylance":
            scan, take = lambda uri=uri: lance.dataset(uri).to_table(), dataset.take
            compact = dataset.optimize.compact_files
        else:
            table = lancedb.connect(folder).open_table(uri.stem)
            scan, take, compact = (
                table.to_arrow,
                lambda rows, table=table: table.take_offsets(rows).to_arrow(),
                table.optimize,
            )
        twice = pa.concat_tables([want, want])
        compare(f"scan of {path.name}", scan(), twice)
        compare(f"take from {path.name}", take(rows), want.take(rows))
        if name != "large":
            compact()
            assert len(lance.dataset(uri).get_fragments()) == 1
            compare(f"compacted {path.name}", scan(), twice)
        shutil.rmtree(uri)
        print(path.name)


{"source": source, "write": write, "tune": tune, "samples": samples, "check": check}[sys.argv[1]](
    Path(sys.argv[2]), *sys.argv[3:]
)
