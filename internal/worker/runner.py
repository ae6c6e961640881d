"""Serves one Python function to lancekeeper. Needs Python 3.9 and pyarrow, and nothing else."""

from __future__ import annotations

import functools
import importlib
import json
import os
import re
import sys
import time
import traceback
import types
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

PROTOCOL = b"LANCEKEEPER/1"

# Names of exception classes, in the standard library and the usual clients.
THROTTLED = re.compile("RateLimit|Throttl|TooManyRequests")
UNREACHABLE = re.compile(
    "Timeout|^timeout$|Connect(ion)?Error|NetworkError|ProtocolError|gaierror"
    "|IncompleteRead|ChunkedEncodingError|ClientPayloadError"
)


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

    def send(self, kind: bytes, *body: Any) -> None:
        sys.stderr.flush()
        self._output.write(b"%s %s %d\n" % (PROTOCOL, kind, sum(map(len, body))))
        self._output.writelines(body)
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
    standard = str(Path(os.__file__).parent) + os.sep
    for frame in traceback.extract_tb(error.__traceback__):
        is_standard = frame.filename.startswith(standard) and "-packages" not in frame.filename
        if not frame.filename.startswith("<") and not is_standard:
            return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"
    return text


def check_args(function: Callable[..., Any], args: dict[str, Any]) -> None:
    """Finds a misspelt argument at the start, before any column is added."""
    inspect = importlib.import_module("inspect")
    # A decorator may take arguments that the function inside does not. A built-in may not tell.
    with suppress(ValueError):
        inspect.signature(function, follow_wrapped=False).bind_partial(**args)


class Caller:
    def __init__(self, function: Callable[..., Any], args: dict[str, Any]) -> None:
        if args:
            check_args(function, args)
        self._function = functools.partial(function, **args)
        self._loop: Any = None

    def __call__(self, inputs: list[Any]) -> Any:
        result = self._function(*inputs)
        if isinstance(result, Awaitable):
            # One loop for good: clients that the function keeps are bound to it.
            self._loop = self._loop or importlib.import_module("asyncio").new_event_loop()
            result = self._loop.run_until_complete(result)
        # What a generator raises is the function's failure too.
        return list(result) if isinstance(result, (types.GeneratorType, map)) else result


def chain_of(error: BaseException) -> Iterator[BaseException]:
    """Yields an exception and those that it wraps, outermost first."""
    found: list[Any] = [error]
    for each in found:
        yield each
        context = None if each.__suppress_context__ else each.__context__
        grouped = each.exceptions if type(each).__name__.endswith("ExceptionGroup") else ()
        for inner in (each.__cause__, context, getattr(each, "reason", None), *grouped):
            if isinstance(inner, BaseException) and not any(inner is seen for seen in found):
                found.append(inner)


def http_reply(error: BaseException) -> tuple[int | None, Any]:
    """Finds the status and the headers, wherever an HTTP client keeps them."""
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders")
    holders = (error, response)
    codes = (getattr(h, name, None) for h in holders for name in ("status_code", "status", "code"))
    status = next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)
    return status, getattr(error, "headers", None) or getattr(response, "headers", None)


def seconds(after: Any) -> float:
    """Reads a number, a timedelta, or either form of Retry-After. Anything else is 0."""
    with suppress(TypeError, ValueError):
        number = after.total_seconds() if hasattr(after, "total_seconds") else float(after)
        return min(number, 1e9) if number > 0 else 0
    with suppress(TypeError, ValueError, AttributeError):
        dates = importlib.import_module("email.utils")
        return seconds(dates.mktime_tz(dates.parsedate_tz(after)) - time.time())
    return 0


def passing(error: BaseException) -> dict[str, Any] | None:
    """Describes an error that is likely to pass. Classes go by name, so none is imported."""
    for each in chain_of(error):
        names = [base.__name__ for base in type(each).__mro__]
        if "Retry" in names:
            return {"throttled": True, "after": seconds(getattr(each, "after", None))}
        status, headers = http_reply(each)
        asked = {name.lower(): value for name, value in dict(headers or {}).items()}
        after = seconds(asked.get("retry-after-ms")) / 1000 or seconds(asked.get("retry-after"))
        if status == 429 or any(map(THROTTLED.search, names)):
            return {"throttled": True, "after": after}
        if status:
            return {"after": after} if status == 408 or status >= 500 else None
        if any(map(UNREACHABLE.search, names)):
            return {}
    return None


def report(channel: Channel, error: Exception) -> None:
    details = None
    with suppress(Exception):  # an exception's attributes can be anything
        details = passing(error)
    if details is None:
        channel.complain(b"error", describe(error))
    else:
        channel.send(b"retry", json.dumps({"error": describe(error), **details}).encode())


def answer(channel: Channel, call: Caller, request: bytes, schema: Any) -> None:
    inputs = pa.ipc.open_stream(request).read_next_batch().columns
    try:
        result = call(inputs)
    except Exception as error:
        report(channel, error)
        return
    wanted = schema.field(0).type
    try:
        values, failed = results.to_column(result, wanted)
    except Exception as error:
        what = type(result).__name__
        channel.complain(b"fatal", f"the {what} that it returned is no {wanted} column: {error}")
        return
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays([values], schema=schema))
    if failed:
        channel.send(b"partial", json.dumps(failed).encode() + b"\n", sink.getvalue())
    else:
        channel.send(b"result", sink.getvalue())


def main() -> None:
    global pa
    channel = Channel()
    start = channel.receive()
    try:
        pa = importlib.import_module("pyarrow")
        exec(compile(sys.argv.pop(), "<results>", "exec"), results.__dict__)
        schema = pa.ipc.open_stream(start).schema
        args = json.loads((schema.metadata or {}).get(b"args", "{}"))
        call = Caller(load(sys.argv.pop()), args)
    except Exception as error:
        channel.complain(b"fatal", f"{describe(error)}, under {sys.executable}")
        return
    schema = schema.remove_metadata()
    channel.send(b"ready")
    while (request := channel.receive()) is not None:
        answer(channel, call, request, schema)


pa: Any  # imported in main, where its absence can be reported
results = types.ModuleType("results")  # results.py, whose source is the last argument

if __name__ == "__main__":
    main()
