"""Texts as the leading components of their TF-IDF matrix (latent semantic analysis)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wsal_jax.labeling.functions import LETTER, UNSPACED

_PICTURES = r"\u2600-\u27bf\U0001f300-\U0001faff"
TOKEN = rf"{LETTER}+|[{UNSPACED}{_PICTURES}]"
"""A word, an emoji, or one sign of a script without spaces."""

COMPONENTS = 256
MOST_TERMS = 1 << 15
MOST_CHARACTERS = 100_000
"""Of one text. The rest is not read."""

_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CHARACTERS = 30_000, 10_000_000
_FEW_ROWS = 100
_ROWS_AT_ONCE = 16_384


@dataclass(frozen=True, eq=False)
class Words:
    """Maps texts to `tfidf(texts) @ components`.

    Attributes:
        terms: the words and word pairs.
        idf: each term's inverse document frequency.
        components: of shape (terms, width), with orthonormal columns.
    """

    terms: list[str]
    idf: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, texts: list[str], seed: int) -> tuple["Words", np.ndarray]:
        """The map that suits `texts`, and their image. A large pool is fitted on a sample."""
        from sklearn.utils.extmath import randomized_svd

        rows = sample_rows(texts, seed)
        # A term in one row alone says nothing of the others, but a tiny pool has little else.
        vectorizer = _vectorizer(min_df=1 if len(rows) < _FEW_ROWS else 2, max_features=MOST_TERMS)
        try:
            tfidf = vectorizer.fit_transform([texts[row] for row in rows])
        except ValueError:  # no term is left
            words = cls([], np.zeros(0, np.float32), np.zeros((0, 0), np.float32))
            return words, words(texts)
        width = min(COMPONENTS, *tfidf.shape)
        _, sizes, axes = randomized_svd(tfidf, width, n_iter=2, random_state=seed)
        components = np.ascontiguousarray(axes[sizes > 1e-4 * sizes[0]].T, np.float32)
        words = cls(vectorizer.get_feature_names_out().tolist(), vectorizer.idf_, components)
        return words, tfidf @ components if len(rows) == len(texts) else words(texts)

    @property
    def width(self) -> int:
        return self.components.shape[1]

    def __call__(self, texts: list[str]) -> np.ndarray:
        result = np.zeros((len(texts), self.width), np.float32)
        for start in range(0, len(texts) if self.terms else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            result[rows] = self._tfidf.transform(texts[rows]) @ self.components
        return result

    def commonest(self, n: int) -> list[str]:
        """The `n` terms that stand in most rows."""
        return [self.terms[at] for at in np.argsort(self.idf, kind="stable")[:n]]

    @cached_property
    def _tfidf(self) -> Any:
        vectorizer = _vectorizer(vocabulary=self.terms)
        vectorizer.idf_ = self.idf
        return vectorizer


def sample_rows(texts: list[str], seed: int) -> np.ndarray:
    """Sorted positions of all the texts, or of as many random ones as are quick to count."""
    order = np.random.default_rng(seed).permutation(len(texts))[:_MOST_SAMPLED_ROWS]
    lengths = np.cumsum([min(len(texts[row]), MOST_CHARACTERS) for row in order])
    return np.sort(order[lengths <= _MOST_SAMPLED_CHARACTERS])


def folded(text: str) -> str:
    """The part of a text that is read, without case."""
    return text[:MOST_CHARACTERS].casefold()


def _vectorizer(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(
        preprocessor=folded,
        token_pattern=TOKEN,
        ngram_range=(1, 2),
        sublinear_tf=True,
        dtype=np.float32,
        **options,
    )
