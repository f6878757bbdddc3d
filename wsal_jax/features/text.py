"""Texts as features: TF-IDF components, and beside them an embedding if one is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from wsal_jax.features.columns import cell_list
from wsal_jax.features.encoder import Embed, Encoder
from wsal_jax.features.words import Words
from wsal_jax.labeling.factors import plain

_VARIANCES = (1.0, 2.0)  # of the words and of the embedding, which carries further from few labels
_PROBE_WORDS = 50
_ROWS_TO_TELL = 100


@dataclass(frozen=True, eq=False)
class Text:
    """Maps texts to `[words(texts) * scales[0], encoder(texts) * scales[1]]`.

    The scales fix each block's total variance over the pool, so that the encoder's units do not
    matter to a model with one prior for all weights.
    """

    words: Words
    encoder: Encoder | None
    scales: list[float]

    @classmethod
    def fit(cls, texts: list[str], embed: Embed, seed: int) -> tuple["Text", np.ndarray]:
        """The map that suits `texts`, and their features."""
        words, components = Words.fit(texts, seed)
        encoder, blocks = None, [components]
        if embed is not None:
            encoder, vectors = Encoder.fit(embed, texts, words.commonest(_PROBE_WORDS))
            blocks.append(vectors)
        scales = [v**0.5 * _inverse_spread(b) for v, b in zip(_VARIANCES, blocks, strict=False)]
        text = cls(words, encoder, scales)
        return text, text._joined(blocks)

    @property
    def width(self) -> int:
        return self.words.width + (self.encoder.width if self.encoder else 0)

    def names(self, column: str) -> list[str]:
        """Of the output columns."""
        words = [f"{column}: component {at}" for at in range(self.words.width)]
        return words + [f"{column}: embedding {at}" for at in range(self.width - len(words))]

    def __call__(self, texts: list[str]) -> np.ndarray:
        return self._joined([self.words(texts)] + ([self.encoder(texts)] if self.encoder else []))

    def state(self) -> dict[str, Any]:
        words = {name: getattr(self.words, name) for name in ("terms", "idf", "components")}
        encoder = self.encoder.state() if self.encoder else None
        return {"words": words, "encoder": encoder, "scales": self.scales}

    @classmethod
    def from_state(cls, state: dict[str, Any], embed: Embed) -> "Text":
        words = Words(**state["words"])
        encoder = state["encoder"] and Encoder.from_state(state["encoder"], embed)
        sizes = {len(words.terms), len(words.idf), len(words.components)}
        if len(sizes) > 1 or len(state["scales"]) != 1 + bool(encoder):
            raise ValueError("the parts of its text features do not fit together")
        return cls(words, encoder, state["scales"])

    def _joined(self, blocks: list[np.ndarray]) -> np.ndarray:
        for block, scale in zip(blocks, self.scales, strict=True):
            block *= scale
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def looks_like_texts(data: Any) -> bool:
    """Whether `data` is a list, series or flat array whose first filled cells hold a string."""
    if isinstance(data, list | tuple):
        cells: Any = data
    elif getattr(data, "ndim", 1) != 1 or hasattr(data, "tocsr"):
        return False
    elif isinstance(data, np.ndarray):
        cells = data if data.dtype.kind in "OUT" else ()
    elif nw.dependencies.is_into_series(data):
        cells = nw.from_native(data, series_only=True).drop_nulls().head(_ROWS_TO_TELL).to_list()
    elif hasattr(data, "to_numpy"):  # an index or a column's array, in pandas
        cells = data[:_ROWS_TO_TELL]
    else:
        return False
    for cell in cells:
        if isinstance(cell, str) or hasattr(cell, "__len__"):
            return isinstance(cell, str)
    return False


def as_texts(data: Any, what: str = "the texts") -> list[str]:
    """A list, series or flat array as strings. A missing cell is the empty text."""
    if isinstance(data, str):
        raise ValueError(f"expected a list of texts, not one string. Pass [{data!r:.30}].")
    if isinstance(data, nw.Series) or nw.dependencies.is_into_series(data):
        cells = cell_list(nw.from_native(data, series_only=True))
    elif isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1:
        cells = list(data)
    else:
        raise ValueError(
            f"the fit was on texts, so pass a list of texts, not a {type(data).__name__} "
            f"of shape {getattr(data, 'shape', 'unknown')}."
        )
    return [c if type(c) is str else _as_text(c, row, what) for row, c in enumerate(cells)]


def joined_texts(frame: nw.DataFrame, names: Sequence[str]) -> list[str]:
    """Each row's cells in the named columns, as the lines of one text."""
    columns = [as_texts(frame.get_column(name), f"column {name!r}") for name in names]
    return ["\n".join(filter(None, cells)) for cells in zip(*columns, strict=True)]


def _as_text(cell: Any, row: int, what: str) -> str:
    if hasattr(cell, "__len__") and not isinstance(cell, str):
        fix = "Decode it first." if isinstance(cell, bytes) else "Give one string for each row."
        raise ValueError(f"row {row} of {what} holds {cell!r:.40}, which is no text. {fix}")
    return "" if plain(cell) is None else str(cell)


def _inverse_spread(block: np.ndarray) -> float:
    """1 / sqrt(total variance), or 1 if the rows differ by no more than rounding."""
    mean = block.mean(axis=0, dtype=np.float64)
    square = np.einsum("ij,ij->", block, block, dtype=np.float64) / len(block)
    variance = square - mean @ mean
    return float(variance**-0.5) if variance > 1e-10 * square else 1.0
