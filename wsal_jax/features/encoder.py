"""What `embed=` names, and a check that it still gives the vectors that a model was fitted on."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wsal_jax.features.pretrained import DEFAULT_MODEL, Pretrained, model_name

Embed = bool | str | os.PathLike[str] | Callable[[list[str]], Any] | None

_PROBES = (
    "The quick brown fox jumps over the lazy dog.",
    "Why was I charged 25 euros twice? Please check, and call me back!",
    "Schöne Grüße, 你好, привет",
)
_TOLERANCE = 0.02  # of a vector's length: far above rounding, far below another model


@dataclass(eq=False)
class Encoder:
    """Texts to vectors, by a pretrained model or the user's function.

    Attributes:
        probes: a few texts, none of them the user's, and `vectors` what they gave in the fit.
    """

    function: Callable[[list[str]], Any]
    probes: list[str]
    vectors: np.ndarray
    _is_checked: bool = field(default=False, repr=False)

    @classmethod
    def fit(cls, embed: Embed, texts: list[str], words: Sequence[str]) -> tuple["Encoder", Any]:
        """The encoder and the vectors of `texts`. Some of their `words` make one more probe."""
        function = _function(embed)
        probes = [*_PROBES, " ".join(words)] if len(words) else list(_PROBES)
        vectors = _embedded(function, texts)
        try:
            return cls(function, probes, _embedded(function, probes), True), vectors
        except KeyError:  # a table of vectors that were made beforehand knows no other texts
            return cls(function, [], vectors[:0].copy(), True), vectors

    @property
    def name(self) -> str:
        """The model's name or folder, or the function's name."""
        if isinstance(self.function, Pretrained):
            return self.function.name
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    def __call__(self, texts: list[str]) -> np.ndarray:
        if not texts:
            return self.vectors[:0]
        if self.probes and not self._is_checked:
            found = _embedded(self.function, self.probes)
            self._require(found.shape == self.vectors.shape and _are_close(found, self.vectors))
            self._is_checked = True
        vectors = _embedded(self.function, texts)
        self._require(vectors.shape[1] == self.width)
        return vectors

    def state(self) -> dict[str, Any]:
        kind = "model" if isinstance(self.function, Pretrained) else "function"
        return {kind: self.name, "probes": self.probes, "vectors": self.vectors}

    @classmethod
    def from_state(cls, state: dict[str, Any], embed: Embed = None) -> "Encoder":
        """`embed` stands in for the saved name: the user's function, or a model that has moved."""
        if embed is None and "function" in state:
            raise ValueError(
                f"the saved model embeds texts with your own {state['function']}, and a file holds "
                f"no code. Pass it after the path: wsal.load(path, {state['function']})"
            )
        function = Pretrained(state["model"]) if embed is None else _function(embed)
        return cls(function, list(state["probes"]), state["vectors"])

    def _require(self, is_same: bool) -> None:
        if not is_same:
            raise ValueError(
                f"the encoder {self.name!r} gives other vectors than it did in the fit, so the "
                "model's weights do not apply. Use the encoder of the fit, or fit again."
            )


def _function(embed: Embed) -> Callable[[list[str]], Any]:
    if embed is True:
        return Pretrained(DEFAULT_MODEL)
    if isinstance(embed, os.PathLike):
        return Pretrained(os.path.realpath(os.path.expanduser(embed)))
    if isinstance(embed, str) and embed.strip():
        return Pretrained(model_name(embed))
    if callable(embed):
        return embed
    raise ValueError(
        "embed must be True, a model's name or folder, or a function from a list of texts to an "
        f"array, not {embed!r:.60}. Vectors that you already have are features: pass them as such."
    )


def _embedded(function: Callable[[list[str]], Any], texts: list[str]) -> np.ndarray:
    """One float32 row for each text. A text that stands several times is embedded once."""
    distinct = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    result = function(list(distinct))
    try:
        result = result.toarray() if hasattr(result, "toarray") else result
        vectors = np.asarray(result if hasattr(result, "__len__") else list(result), np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"embed must return an array of numbers ({error}).") from None
    if vectors.ndim != 2 or len(vectors) != len(distinct) or not vectors.shape[1]:
        raise ValueError(
            f"embed returned shape {vectors.shape} for {len(distinct)} texts. "
            "It must return one row of numbers for each."
        )
    vectors = vectors[[distinct[text] for text in texts]]
    for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1))[:1]:
        raise ValueError(
            f"embed returned NaN or infinity for the text {texts[row][:40]!r}. "
            "It must return finite numbers, such as zeros for an empty text."
        )
    return vectors


def _are_close(found: np.ndarray, fitted: np.ndarray) -> bool:
    errors, lengths = np.linalg.norm([found - fitted, fitted], axis=2)
    return bool((errors <= _TOLERANCE * lengths).all())
