"""Splits documents at paragraphs, or at sentences where a paragraph is too long."""

import pyarrow as pa
from semantic_text_splitter import TextSplitter

splitter = TextSplitter(300)  # characters


def split(texts: pa.Array) -> list[list[dict[str, str]]]:
    return [[{"chunk": chunk} for chunk in splitter.chunks(t or "")] for t in texts.to_pylist()]
