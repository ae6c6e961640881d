"""Serves one Python function to lancekeeper. Needs Python 3.9 and pyarrow, and nothing else."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
import types
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

PROTOCOL = b"LANCEKEEPER/1"


class Channel:
    """Takes standard input and output away from the function, and from libraries in C."""

    def __init__(self) -> None:
        self._input: BinaryIO = os.fdopen(os.dup(0), "rb")
        self._output: BinaryIO = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def receive(self) -> bytes | None:
        header = self._input.readline()
        return self._input.read(int(header.split()[2])) if header else None

    def send(self, kind: bytes, body: Any = b"") -> None:
        sys.stderr.flush()
        self._output.write(b"%s %s %d\n" % (PROTOCOL, kind, len(body)))
        self._output.write(body)
        self._output.flush()

    def complain(self, kind: bytes, text: str) -> None:
        self.send(kind, text.encode(errors="replace"))


def load(target: str) -> Callable[..., Any]:
    source, _, name = target.rpartition(":")
    found: Any = (
        run_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    )
    for part in name.split("."):
        found = getattr(found, part)
    if not callable(found):
        raise TypeError(f"{name} is not a function")
    function: Callable[..., Any] = found
    return function


def run_file(path: Path) -> types.ModuleType:
    """Imports a file without a bytecode cache, which can miss an edit."""
    path = path.absolute()
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules.setdefault(path.stem, module)
    sys.path.insert(0, str(path.parent))
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    return module


def describe(error: BaseException) -> str:
    """Names an exception and the user's own line that it came through."""
    text = f"{type(error).__name__}: {error}"
    for frame in traceback.extract_tb(error.__traceback__):
        if not frame.filename.startswith("<") and "importlib" not in frame.filename:
            return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"
    return text


class Caller:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._loop: Any = None

    def __call__(self, inputs: list[Any]) -> Any:
        result = self._function(*inputs)
        if isinstance(result, Awaitable):
            # One loop for good: clients that the function keeps are bound to it.
            self._loop = self._loop or importlib.import_module("asyncio").new_event_loop()
            result = self._loop.run_until_complete(result)
        # What a generator raises is the function's failure too.
        return list(result) if isinstance(result, (types.GeneratorType, map)) else result


def to_array(result: Any, wanted: Any) -> Any:
    """Converts a function's result, but never a value into another kind of value."""
    if isinstance(result, (pa.RecordBatch, pa.Table)):
        result = result.to_struct_array()
    if isinstance(result, pa.ChunkedArray):
        result = result.combine_chunks()
    if isinstance(result, pa.ExtensionArray):
        result = result.storage
    if isinstance(result, pa.Array):
        check_kind(result.type, wanted)
        return result.cast(wanted)
    if hasattr(result, "__array__"):
        return from_numpy(result, wanted)
    if isinstance(result, (str, bytes, Mapping, set)) or not isinstance(result, Iterable):
        raise TypeError("it is no list or array with a value for each row")
    return from_objects(list(result), wanted)


def from_numpy(result: Any, wanted: Any) -> Any:
    numpy = importlib.import_module("numpy")
    values = numpy.asanyarray(result)
    if values.ndim == 0:
        raise TypeError("it is a single value")
    if values.ndim == 1 and hasattr(result, "isna"):  # pandas, where NaN means null
        return to_array(pa.array(result), wanted)
    if values.dtype == object or values.ndim > 2:
        return from_objects(values.tolist(), wanted)
    flat = pa.array(values.reshape(-1))
    if values.ndim == 2:
        flat = pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
    return to_array(flat, wanted)


def from_objects(values: list[Any], wanted: Any) -> Any:
    try:
        found = pa.infer_type(values)
    except pa.ArrowException:  # mixed, or pairs for a map: the conversion has the last word
        found = pa.null()
    check_kind(found, wanted)
    # Inference may stop at the first row.
    if kind_of(wanted) == "list" and any(isinstance(row, (str, bytes)) for row in values):
        raise TypeError("it holds a string in place of a list")
    return pa.array(values, wanted)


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
    """Refuses what pyarrow would do silently: 1.5 into 1, "7" into 7, a string into letters."""
    if pa.types.is_dictionary(found):
        found = found.value_type
    if found == wanted or pa.types.is_null(found) or pa.types.is_map(wanted):
        return
    kinds = kind_of(found), kind_of(wanted)
    if kinds[0] != kinds[1] and kinds not in (("integer", "float"), ("integer", "decimal")):
        raise TypeError(f"it holds {found} in place of {wanted}")
    if kinds[0] == "list":
        both_fixed = all(map(pa.types.is_fixed_size_list, (found, wanted)))
        if both_fixed and found.list_size != wanted.list_size:
            raise TypeError(f"its rows have {found.list_size} items")
        check_kind(found.value_type, wanted.value_type)
    elif pa.types.is_struct(found):
        for member in found:
            if wanted.get_field_index(member.name) < 0:
                raise TypeError(f"the column has no member {member.name!r}")
            check_kind(member.type, wanted.field(member.name).type)


def answer(channel: Channel, call: Caller, request: bytes, schema: Any) -> None:
    inputs = pa.ipc.open_stream(request).read_next_batch().columns
    try:
        result = call(inputs)
    except Exception as error:
        channel.complain(b"error", describe(error))
        return
    wanted = schema.field(0).type
    try:
        values = to_array(result, wanted)
    except Exception as error:
        what = type(result).__name__
        channel.complain(b"fatal", f"the {what} that it returned is no {wanted} column: {error}")
        return
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays([values], schema=schema))
    channel.send(b"result", sink.getvalue())


def main() -> None:
    global pa
    channel = Channel()
    start = channel.receive()
    try:
        pa = importlib.import_module("pyarrow")
        call = Caller(load(sys.argv.pop()))
    except Exception as error:
        channel.complain(b"fatal", f"{describe(error)}, under {sys.executable}")
        return
    schema = pa.ipc.open_stream(start).schema
    channel.send(b"ready")
    while (request := channel.receive()) is not None:
        answer(channel, call, request, schema)


pa: Any  # imported in main, where its absence can be reported

if __name__ == "__main__":
    main()
