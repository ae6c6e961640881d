"""Sentence embeddings from all-MiniLM-L6-v2, through ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

# The ONNX export of sentence-transformers/all-MiniLM-L6-v2, or a folder with the same files.
MODEL = os.environ.get("EMBEDDING_MODEL", "Xenova/all-MiniLM-L6-v2")
MOST_TOKENS = 256


def model_file(name: str) -> str:
    return str(Path(MODEL, name) if Path(MODEL).is_dir() else hf_hub_download(MODEL, name))


# A worker lives long, so this happens once.
tokenizer = Tokenizer.from_file(model_file("tokenizer.json")).compile()
session = onnxruntime.InferenceSession(model_file("onnx/model.onnx"))


def embed(texts: pa.Array) -> pa.Array:
    """Returns a unit vector for each text, and null for a null."""
    encoded = tokenizer.encode_batch(
        texts.fill_null("").to_pylist(), padding=Padding(), truncation=Truncation(MOST_TOKENS)
    )
    ids = np.array([each.ids for each in encoded], np.int64)
    mask = np.array([each.attention_mask for each in encoded], np.int64)
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = session.run(["last_hidden_state"], feed)[0]
    vectors = np.einsum("btd,bt->bd", tokens, mask.astype(np.float32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), 384, mask=texts.is_null())
