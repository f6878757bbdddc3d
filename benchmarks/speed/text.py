"""Embedding texts, beside fastembed alone with the same model files."""

import os
import tempfile
from unittest import mock

import numpy as np

from benchmarks.speed import OURS, Job


def reviews(scale, data):
    with np.load(data / "texts" / "reviews.npz") as arrays:
        return arrays["text"][: max(int(2000 * scale), 8)].tolist()


def ours(texts):
    """Each call has an empty cache, and so embeds and stores every text."""
    from wsal_jax.features.pretrained import DEFAULT_MODEL, Pretrained

    def call():
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ):
            os.environ["WSAL_CACHE_DIR"] = empty
            return Pretrained(DEFAULT_MODEL)(texts)

    return call


def fastembed_alone(texts):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import snapshot_download

    from wsal_jax.features.pretrained import DEFAULT_MODEL

    files = ["onnx/model.onnx", "*.json"]
    folder = snapshot_download(DEFAULT_MODEL, allow_patterns=files, max_workers=1)
    TextEmbedding.add_custom_model("peer", PoolingType.MEAN, True, ModelSource(DEFAULT_MODEL), 384)
    model = TextEmbedding("peer", specific_model_path=folder)
    return lambda: np.stack(list(model.embed(texts)))


JOBS = [
    Job(
        "embedding 2k texts",
        reviews,
        {OURS: ours, "fastembed": fastembed_alone},
        lambda texts, ours, theirs: np.allclose(ours, theirs, atol=1e-3),
        {"fastembed": 1},
        needs_data=True,
    )
]
