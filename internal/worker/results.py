"""Converts what a function returns into a column, but never a value into another value."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

# A float holds every whole number below 2 ** this, by its width. A larger one may be rounded.
SIGNIFICANT_BITS = {16: 11, 32: 24, 64: 53}


def to_column(result: Any, wanted: Any) -> tuple[Any, list[dict[str, Any]]]:
    """Returns the values and the failed rows, which are null. Raises if it is no column at all."""
    rows = rows_of(result, wanted)
    failed: list[dict[str, Any]] = []
    if isinstance(rows, list):
        # By name, so that a function needs no package of ours.
        errors = {t for t in set(map(type, rows)) if any(c.__name__ == "RowError" for c in t.mro())}
        for at, row in enumerate(rows if errors else ()):
            if type(row) in errors:
                failed.append({"row": at, "error": str(row) or "RowError"})
                rows[at] = None

    def convert(part: Any, start: int) -> list[Any]:
        try:
            values = to_array(part, wanted)
            values.validate(full=True)
            return [values]
        except Exception as error:
            if len(part) <= 1:
                reason = f"the result does not fit {wanted}: {error}"
                failed.append({"row": start, "error": reason, "misfit": True})
                return [pa.nulls(len(part), wanted)]
        half = len(part) // 2
        return convert(own(part[:half]), start) + convert(own(part[half:]), start + half)

    parts = convert(rows, 0)
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts), failed


def own(part: Any) -> Any:
    """Copies a slice of an Arrow array, since a cast also sees the items outside it."""
    return pa.concat_arrays([part]) if isinstance(part, pa.Array) else part


def rows_of(result: Any, wanted: Any) -> Any:
    """Returns an Arrow array, a NumPy array that holds no objects, or a new list."""
    if is_from(result, "polars"):  # its __array__ turns nulls into NaN
        result = from_polars(result, wanted)
    elif hasattr(result, "isna"):
        result = from_pandas(result, wanted)
    if isinstance(result, (pa.RecordBatch, pa.Table)):
        result = result.to_struct_array()
    if isinstance(result, pa.ChunkedArray):
        result = result.combine_chunks()
    if isinstance(result, pa.ExtensionArray):
        result = result.storage
    if isinstance(result, pa.Array):
        return result
    if hasattr(result, "__array__"):
        values = importlib.import_module("numpy").asanyarray(result)
        if values.ndim == 0:
            raise TypeError("it is a single value")
        return values.tolist() if values.dtype == object or values.size == 0 else values
    if isinstance(result, (str, bytes, Mapping, set)) or not isinstance(result, Iterable):
        raise TypeError(f"it is {type(result).__name__}, and no list or array")
    return list(result)


def is_from(value: Any, package: str) -> bool:
    return type(value).__module__.partition(".")[0] == package


def from_polars(result: Any, wanted: Any) -> Any:
    if hasattr(result, "columns"):
        return result.to_arrow() if pa.types.is_struct(wanted) else result.rows()
    return result.to_list() if str(result.dtype) == "Object" else result.to_arrow()


def from_pandas(result: Any, wanted: Any) -> Any:
    """In pandas, NaN means null."""
    if result.ndim == 2:
        return pa.table(result).select(result.columns) if pa.types.is_struct(wanted) else result
    # For mixed objects pyarrow would choose one type, and so change some of them.
    return without_nan(result.tolist()) if result.dtype == object else pa.array(result)


def without_nan(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(without_nan, value))
    if isinstance(value, Mapping):
        return {name: without_nan(member) for name, member in value.items()}
    return None if isinstance(value, float) and value != value else value


def to_array(rows: Any, wanted: Any) -> Any:
    """Converts what rows_of returns. Raises unless every row fits."""
    if isinstance(rows, list):
        return from_objects(rows, wanted)
    if not isinstance(rows, pa.Array):
        shape, rows = rows.shape, pa.array(rows.reshape(-1))
        for size in reversed(shape[1:]):
            rows = pa.FixedSizeListArray.from_arrays(rows, size)
    if rows.type == wanted:
        return rows
    if rows.null_count == len(rows):
        return pa.nulls(len(rows), wanted)
    check_values(rows, wanted)
    return rows.cast(wanted)


def from_objects(values: list[Any], wanted: Any) -> Any:
    """Takes nested values apart itself, as pyarrow checks too little of what is inside them."""
    samples = dict(zip(map(type, values), values))  # noqa: B905 (strict needs Python 3.10)
    if any(issubclass(t, pa.Scalar) or t.__name__ in ("NAType", "NaTType") for t in samples):
        return from_objects(list(map(plain, values)), wanted)
    samples.pop(type(None), None)
    if not samples:
        return pa.nulls(len(values), wanted)
    if kind_of(wanted) == "list" or pa.types.is_map(wanted):
        return from_lists(values, wanted)
    if pa.types.is_struct(wanted):
        return from_mappings(values, wanted)
    found = {t: pa.infer_type([sample]) for t, sample in samples.items()}
    for data_type in found.values():
        check_kind(data_type, wanted)
    floats = {t: each for t, each in found.items() if pa.types.is_floating(each)}
    if pa.types.is_floating(wanted):
        if samples.keys() != {float}:
            values = [None if value is None else exact_float(value) for value in values]
        return to_array(pa.array(values, pa.float64()), wanted)
    if floats:
        values = [whole(v, floats[type(v)]) if type(v) in floats else v for v in values]
    try:
        return pa.array(values, wanted)
    except OverflowError:
        numbers = (value for value in values if value is not None)
        raise ValueError(f"{max(numbers, key=abs)} is out of range") from None


def plain(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.as_py() if isinstance(value, pa.Scalar) else value


def exact_float(number: Any) -> float:
    if hasattr(number, "__index__") and float(number) != int(number):
        raise ValueError(f"{number} is out of the range in which a float is exact")
    return float(number)


def whole(number: Any, found: Any) -> int:
    if not float(number).is_integer():
        raise ValueError(f"{number} is no whole number")
    if abs(float(number)) >= 2 ** SIGNIFICANT_BITS[found.bit_width]:
        raise ValueError(f"{number} is a float so large that it may have been rounded")
    return int(number)


def from_lists(values: list[Any], wanted: Any) -> Any:
    is_map = pa.types.is_map(wanted)
    item = pa.null() if is_map else wanted.value_type
    present = (list(v) if isinstance(v, set) else v for v in values if v is not None)
    rows = [pairs_of(value) if is_map else rows_of(value, item) for value in present]
    check_lengths(map(len, rows), wanted)
    offsets = pa.array(accumulate(map(len, rows), initial=0), pa.int32())
    if is_map:
        pairs = list(chain.from_iterable(rows))
        keys = from_objects([key for key, _ in pairs], wanted.key_type)
        if keys.null_count:
            raise ValueError("a key is null")
        items = from_objects([value for _, value in pairs], wanted.item_type)
        lists = pa.MapArray.from_arrays(offsets, keys, items)
    else:
        lists = pa.ListArray.from_arrays(offsets, joined(rows, item))
    return with_nulls(lists.cast(wanted), values)


def pairs_of(entries: Any) -> list[tuple[Any, Any]]:
    if isinstance(entries, Mapping):
        return list(entries.items())
    pairs = [(e["key"], e["value"]) if isinstance(e, Mapping) else e for e in entries]
    if not all(isinstance(pair, (tuple, list)) for pair in pairs):
        raise TypeError("it is no dict or list of pairs")
    return pairs


def joined(rows: list[Any], item: Any) -> Any:
    """Converts the items of all rows, in one step if the rows are alike."""
    if all(isinstance(row, list) for row in rows):
        return from_objects(list(chain.from_iterable(rows)), item)
    numpy = sys.modules.get("numpy")
    is_numpy = numpy and all(type(row) is numpy.ndarray for row in rows)
    if numpy and is_numpy and len({(row.dtype, row.shape[1:]) for row in rows}) == 1:
        return to_array(numpy.concatenate(rows), item)
    return pa.concat_arrays([to_array(row, item) for row in rows])


def from_mappings(values: list[Any], wanted: Any) -> Any:
    rows = [value for value in values if value is not None]
    for row in rows:
        if not isinstance(row, Mapping):
            raise TypeError(f"it holds {type(row).__name__} in place of {wanted}")
    check_members(set(chain.from_iterable(rows)), wanted)
    members = [from_objects([row.get(m.name) for row in rows], m.type) for m in wanted]
    return with_nulls(pa.StructArray.from_arrays(members, fields=list(wanted)), values)


def with_nulls(present: Any, values: list[Any]) -> Any:
    """Spreads an array over the places of the values that are not None."""
    if len(present) == len(values):
        return present
    places = iter(range(len(present)))
    return present.take(pa.array([None if value is None else next(places) for value in values]))


def kind_of(data_type: Any) -> str:
    for kind, names in {
        "integer": "integer",
        "float": "floating",
        "decimal": "decimal",
        "text": "string large_string string_view",
        "bytes": "binary large_binary fixed_size_binary binary_view",
        "list": "list large_list fixed_size_list",
        "date": "date",
        "time": "time",
    }.items():
        tests = (getattr(pa.types, f"is_{name}", None) for name in names.split())
        if any(test and test(data_type) for test in tests):
            return kind
    return str(data_type.id)


def check_kind(found: Any, wanted: Any) -> None:
    """Refuses what pyarrow would do silently, such as "7" into 7, or True into 1."""
    kinds = kind_of(found), kind_of(wanted)
    numbers = ("integer", "float"), ("integer", "decimal"), ("float", "integer")
    if kinds[0] != kinds[1] and kinds not in numbers:
        raise TypeError(f"it holds {found} in place of {wanted}")


def check_lengths(lengths: Iterable[int | None], wanted: Any) -> None:
    for length in lengths if pa.types.is_fixed_size_list(wanted) else ():
        if length not in (None, wanted.list_size):
            raise ValueError(f"it has {length} items in place of {wanted.list_size}")


def check_members(names: Iterable[str], wanted: Any) -> None:
    for name in names:
        if wanted.get_field_index(name) < 0:
            raise TypeError(f"the column has no member {name!r}")


def check_values(values: Any, wanted: Any) -> None:
    """Refuses the values that a cast would change by more than rounding."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    found = values.type
    if found == wanted or values.null_count == len(values):
        return
    compute = importlib.import_module("pyarrow.compute")  # slow to load, and often not needed
    check_kind(found, wanted)
    if pa.types.is_map(found):
        check_values(values.keys, wanted.key_type)
        check_values(values.items, wanted.item_type)
    elif kind_of(found) == "list":
        check_lengths(compute.list_value_length(values).unique().to_pylist(), wanted)
        check_values(values.flatten(), wanted.value_type)
    elif pa.types.is_struct(found):
        check_members((member.name for member in found), wanted)
        for at, member in enumerate(values.flatten()):
            check_values(member, wanted.field(found.field(at).name).type)
    elif pa.types.is_floating(found) and pa.types.is_integer(wanted):
        for number in values.cast(pa.float64()).drop_null().unique().to_pylist():
            whole(number, found)
    elif pa.types.is_floating(wanted):
        before, after = values.cast(pa.float64()), values.cast(wanted).cast(pa.float64())
        lost = before.filter(compute.and_(compute.is_finite(before), compute.is_inf(after)))
        if len(lost):
            raise ValueError(f"{lost[0]} is out of range")
