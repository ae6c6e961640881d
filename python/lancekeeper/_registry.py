"""A ready-made function that runs any model of LanceDB's embedding registry."""

from __future__ import annotations

import json
from functools import cache
from typing import TYPE_CHECKING, Any

from ._functions import RowError

if TYPE_CHECKING:
    import pyarrow

_NO_EMBEDDING = "the model gave no embedding; its own message is in the log"


def embed(inputs: pyarrow.Array, provider: str, **options: Any) -> list[Any]:
    """Embeds a column. Name it in a config as `python: lancekeeper:embed`.

    A null or empty input gives null.

    Args:
        provider: A name in LanceDB's registry, such as `openai` or `sentence-transformers`.
        options: What that class's `create` takes, such as `name` and `base_url`.
    """
    rows = [row for row, value in enumerate(inputs.to_pylist()) if value]
    results: list[Any] = [None] * len(inputs)
    if not rows:
        return results
    # Not the variant that retries: lancekeeper does that, and paces all its workers.
    vectors = _model(provider, json.dumps(options)).compute_source_embeddings(inputs.take(rows))
    if all(vector is None for vector in vectors):  # the settings may be at fault, and not the rows
        raise ValueError(_NO_EMBEDDING)
    for row, vector in zip(rows, vectors, strict=True):
        results[row] = RowError(_NO_EMBEDDING) if vector is None else vector
    return results


@cache
def _model(provider: str, options_json: str) -> Any:
    from lancedb.embeddings import get_registry

    registry, options = get_registry(), json.loads(options_json)
    try:
        kind = registry.get(provider)
    except KeyError:
        raise ValueError(f"LanceDB's registry has no provider {provider!r}") from None
    # LanceDB takes a key only as a variable, since it would store the options in a table.
    for key in options.keys() & kind.sensitive_keys():
        registry.set_var(key, options[key])
        options[key] = f"$var:{key}"
    return kind.create(**options)
