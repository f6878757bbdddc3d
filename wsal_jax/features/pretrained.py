"""Sentence encoders in ONNX form: found in a folder or on the model hub, and run by fastembed."""

import json
import threading
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wsal_jax._host.extras import require
from wsal_jax._host.progress import progress
from wsal_jax.features.cache import EmbeddingCache

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""

HUB_SECONDS = 10
_DEFAULT_NAMES = ("all-minilm-l6-v2", "sentence-transformers/all-minilm-l6-v2")
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
_SETTINGS = ("config.json", "special_tokens_map.json", "1_Pooling/config.json")
_MOST_CHARACTERS = 20_000  # an encoder reads some hundred tokens, but tokenizes all it gets
_TEXTS_A_SAVE = 512
_registry_lock = threading.Lock()


def model_name(name: str) -> str:
    """The name by which a model is found again from any working folder."""
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder.resolve())
    return DEFAULT_MODEL if name.lower() in _DEFAULT_NAMES else name


class Pretrained:
    """Embeds texts through the cache. The network is loaded only if a text is not there."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, texts: list[str]) -> np.ndarray:
        texts = [text[:_MOST_CHARACTERS].encode(errors="replace").decode() for text in texts]
        vectors = self._cache.get(texts)
        # Texts of like length share a batch, which is padded to its longest.
        new = sorted(dict.fromkeys(text for text in texts if text not in vectors), key=len)
        with progress(None, "embedding", total=len(new), unit=" texts") as bar:
            for start in range(0, len(new), _TEXTS_A_SAVE):
                part = {}
                batch = new[start : start + _TEXTS_A_SAVE]
                network = _network(self._weights, self._version)
                for text, vector in zip(batch, network.embed(batch, batch_size=64), strict=True):
                    part[text] = vector.astype(np.float32)
                    bar.update()
                self._cache.put(part)
                vectors |= part
        return np.stack([vectors[text] for text in texts])

    @cached_property
    def _weights(self) -> tuple[Path, str]:
        """The model's folder, and its ONNX file within."""
        is_folder = Path(self.name).is_absolute() or self.name.startswith((".", "~"))
        folder = Path(self.name) if is_folder else _from_hub(self.name)
        if (file := _weights_in(folder)) is None:
            raise ValueError(
                f"{self.name} holds no encoder. It must be a folder with {_WEIGHTS[0]} or "
                f"{_WEIGHTS[1]}, {' and '.join(_TOKENIZER)}."
            )
        return folder, file

    @cached_property
    def _version(self) -> str:
        """Changes whenever one of the model's files does."""
        folder, weights = self._weights
        files = [folder / name for name in (weights, f"{weights}_data", *_TOKENIZER, *_SETTINGS)]
        return repr(
            [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
        )

    @cached_property
    def _cache(self) -> EmbeddingCache:
        return EmbeddingCache(self._version)


def _weights_in(folder: Path) -> str | None:
    if not all((folder / name).is_file() for name in _TOKENIZER):
        return None
    return next((name for name in _WEIGHTS if (folder / name).is_file()), None)


def _from_hub(name: str) -> Path:
    """The model's folder in the hub's own cache. Only a first use touches the network."""
    hub = require("huggingface_hub", "text")
    try:
        for file in _WEIGHTS:
            if isinstance(found := hub.try_to_load_from_cache(name, file), str):
                folder = Path(found).parents[file.count("/")]
                if _weights_in(folder):
                    return folder
        # The download itself would wait and retry for minutes on a hub that does not answer.
        files = {file.rfilename for file in hub.model_info(name, timeout=HUB_SECONDS).siblings}
        if weights := next((file for file in _WEIGHTS if file in files), None):
            wanted = [weights, f"{weights}_data", *_TOKENIZER, *_SETTINGS]
            # One file is nearly all. Further connections fail under a huge HF_HUB_ETAG_TIMEOUT.
            return Path(hub.snapshot_download(name, allow_patterns=wanted, max_workers=1))
    except Exception as error:  # the hub's errors, its HTTP client's and the system's share no base
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"could not fetch the encoder {name!r} from the model hub ({type(error).__name__}: "
            f"{reason}). Check the name and the connection, or give a folder that holds the model."
        ) from error
    raise ValueError(
        f"{name!r} on the model hub has no {' or '.join(_WEIGHTS)}. Choose a model with an ONNX "
        f"export, such as {DEFAULT_MODEL!r}, or pass a function that runs this one."
    )


@lru_cache(maxsize=2)
def _network(weights: tuple[Path, str], version: str) -> Any:
    fastembed = require("fastembed", "text")
    from fastembed.common.model_description import ModelSource

    (folder, file), name = weights, f"wsal_jax:{version}"
    encoders = fastembed.TextEmbedding
    try:
        with _registry_lock:
            if all(known["model"] != name for known in encoders.list_supported_models()):
                source = ModelSource(hf=name)  # never fetched: the folder is given
                encoders.add_custom_model(name, _pooling(folder), True, source, 0, model_file=file)
        return encoders(name, cache_dir=str(folder), specific_model_path=str(folder))
    except Exception as error:  # ONNX Runtime and tokenizers raise plain Exceptions
        raise ValueError(
            f"the encoder in {folder} cannot be loaded ({error}). Download it again."
        ) from error


def _pooling(folder: Path) -> Any:
    """The mean over tokens, unless a sentence-transformers folder says otherwise."""
    from fastembed.common.model_description import PoolingType

    path = folder / _SETTINGS[-1]
    settings = json.loads(path.read_bytes()) if path.is_file() else {}
    return PoolingType.CLS if settings.get("pooling_mode_cls_token") else PoolingType.MEAN
