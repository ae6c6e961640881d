"""Makes the tables that LanceDB's own calls will not."""

import io
import json
import struct
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from harness.tables import Table

READER_FLAGS_FIELD = 9
WRITER_FLAGS_FIELD = 10
MANIFEST_FOOTER_BYTES = 16

DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "start lost": lambda data: data[len(data) // 2 :],
    "overwritten but for its footer": lambda data: b"\xff" * (len(data) - 16) + data[-16:],
}


def declaration(expression: str, inputs: list[str]) -> dict[str, str]:
    return {
        "computed_column": "true",
        "computed_column.kind": "sql",
        "computed_column.expression": expression,
        "computed_column.inputs": json.dumps(inputs, separators=(",", ":")),
    }


def doubled_x_field() -> pa.Field:
    """Returns `c = x * 2`, for pylance to add where LanceDB would refuse to declare it."""
    return pa.field("c", pa.int64(), metadata=declaration("x * 2", ["x"]))


def set_metadata(table: Table, column: str, metadata: dict[str, str | None]) -> None:
    table.dataset().update_field_metadata({column: metadata})


def newest_manifest(table: Table) -> Path:
    """Needs V2 names, which count down."""
    return min((table.path / "_versions").glob("*.manifest"))


def damage(file: Path, how: str) -> None:
    file.write_bytes(DAMAGE[how](file.read_bytes()))


def set_manifest_integer(table: Table, field_number: int, value: int) -> None:
    """Appends a field to the newest manifest; in protobuf the last occurrence wins."""
    path = newest_manifest(table)
    data = path.read_bytes()
    body, footer = data[:-MANIFEST_FOOTER_BYTES], data[-MANIFEST_FOOTER_BYTES:]
    (start,) = struct.unpack_from("<Q", footer)
    message = body[start + 4 :] + integer_field(field_number, value)
    path.write_bytes(body[:start] + struct.pack("<I", len(message)) + message + footer)


def manifest_integer(table: Table, field_number: int) -> int:
    """Reads a field of the newest manifest, which has only integers and messages."""
    data = newest_manifest(table).read_bytes()
    (start,) = struct.unpack_from("<Q", data[-MANIFEST_FOOTER_BYTES:])
    message, found = io.BytesIO(data[start + 4 : -MANIFEST_FOOTER_BYTES]), 0
    while key := _read_varint(message):
        value = _read_varint(message)
        if key == field_number << 3:
            found = value
        elif key & 7:
            message.read(value)
    return found


def _read_varint(stream: io.BytesIO) -> int:
    (byte,) = stream.read(1) or b"\0"
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(stream) << 7


def integer_field(field_number: int, value: int) -> bytes:
    return _varint(field_number << 3) + _varint(value)


def _varint(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
