"""Runs Lance's compaction, index builds and cleanup for lancekeeper.

Each request is a JSON object, in the framing of a function's worker. Only `clean` is given a
real table. The others get a shadow, whose result lancekeeper checks and commits itself.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

LEAST_PYLANCE = 15


def load() -> Any:
    advice = f'run: {sys.executable} -m pip install "pylance>={LEAST_PYLANCE}"'
    try:
        import lance

        found = lance.__version__
    except (ImportError, AttributeError) as error:
        raise ImportError(f"upkeep needs pylance ({error}); {advice}") from None
    if int(found.split(".")[0]) < LEAST_PYLANCE:
        raise ImportError(f"pylance {found} is too old for upkeep; {advice}")
    return lance


def compact(table: Any, batch_size: int) -> None:
    from lance.optimize import Compaction

    options = {
        "target_rows_per_fragment": 2**32 - 1,
        "materialize_deletions_threshold": -1.0,  # makes every fragment a candidate
        "compaction_mode": "reencode",
        "defer_index_remap": False,
        "num_threads": 1,
        "batch_size": batch_size,
        "io_buffer_size": 64 << 20,
    }
    Compaction.execute(table, options)


def count_values(table: Any, column: str, enough: int) -> int:
    """Stops at enough."""
    found = 0
    for batch in table.to_batches(columns=[column], batch_size=1024, batch_readahead=1):
        found += len(batch) - batch.column(0).null_count
        if found >= enough:
            break
    return found


def create(table: Any, column: str, name: str, kind: str, options: dict[str, Any]) -> None:
    if not kind.startswith("ivf_"):
        table.create_scalar_index(column, kind.upper(), name=name, **options)
        return
    if kind.endswith("_pq") and "num_sub_vectors" not in options:
        vector = table.lance_schema.field(column).to_arrow().type
        size = getattr(vector, "list_size", None) or getattr(vector.value_type, "list_size", 1)
        # LanceDB's default.
        options["num_sub_vectors"] = next((size // n for n in (16, 8) if size % n == 0), 1)
    table.create_index(column, kind.upper(), name=name, **options)


def serve(
    action: str, uri: str, temp: str, column: str = "", least_values: int = 0, **args: Any
) -> dict[str, int]:
    os.environ["TMPDIR"] = temp  # Lance spills there, and lancekeeper removes it
    table = load().dataset(uri, index_cache_size_bytes=64 << 20)
    if least_values and (values := count_values(table, column, least_values)) < least_values:
        return {"too_few": 1, "values": values}
    if action == "compact":
        compact(table, **args)
    elif action == "create":
        create(table, column, **args)
    elif action == "extend":
        table.optimize.optimize_indices(num_indices_to_merge=args["merge"])
    elif action == "retrain":
        table.optimize.optimize_indices(retrain=True)
    else:
        done = table.cleanup_old_versions(error_if_tagged_old_versions=False, **args)
        return {"bytes": done.bytes_removed, "versions": done.old_versions}
    return {}


def main() -> None:
    sys.path[:] = [path for path in sys.path if path]  # no folder named lance is the library
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(OSError):  # a sandbox may forbid it
        os.nice(10)
    with suppress(OSError):  # the kernel should end us before the daemon or the application
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.environ.setdefault("LANCE_LOG", "error")
    while header := sys.stdin.buffer.readline():
        request = json.loads(sys.stdin.buffer.read(int(header.split()[2])))
        try:
            kind, reply = b"result", json.dumps(serve(**request))
        except ImportError as error:
            kind, reply = b"fatal", str(error)
        except BaseException as error:  # a panic in Rust is no Exception
            kind, reply = b"error", f"{type(error).__name__}: {error}"
            if "upgrade" in reply.lower():
                reply += f"; run: {sys.executable} -m pip install --upgrade pylance"
        body = reply.encode(errors="replace")
        replies.write(b"LANCEKEEPER/1 %s %d\n%s" % (kind, len(body), body))
        replies.flush()
    os._exit(0)  # Lance's threads can hang or abort an orderly exit


if __name__ == "__main__":
    main()
