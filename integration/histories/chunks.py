"""The functions of a history's derived table. Its workers import this file too."""

from typing import Any

# Splitting this text fails, so that its row gives no rows.
BAD_TEXT = "k13"


def chunks_of(text: str | None) -> list[str]:
    """Texts share chunks, so that an edit keeps some vectors."""
    number = int(text[1:]) if text else 0
    return [f"w{(number + 3 * i) % 17}" for i in range(number % 12)]


def vector_of(chunk: str) -> list[float]:
    return [float(chunk[1:]), float(len(chunk))]


def split(texts: Any) -> list[list[dict[str, str]]]:
    if BAD_TEXT in texts.to_pylist():
        raise ValueError("a bad text")
    return [[{"chunk": chunk} for chunk in chunks_of(text)] for text in texts.to_pylist()]


def embed(chunks: Any) -> list[list[float]]:
    return [vector_of(chunk) for chunk in chunks.to_pylist()]
