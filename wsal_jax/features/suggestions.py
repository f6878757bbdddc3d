"""Help with rules: keywords worth a rule, rows that no rule covers, and a rule's mistakes."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from wsal_jax._host.alignment import brief
from wsal_jax.features.sources import DESCRIPTIONS
from wsal_jax.features.words import TOKEN, folded, sample_rows
from wsal_jax.labeling import LabelingFunction, Votes, keyword_rule
from wsal_jax.labeling.rows import Batch

FEWEST_ROWS = 5
_MOST_CANDIDATES = 20_000
_SHARE_OF_ERRORS = 0.25  # a good rule errs at most this often, against always voting its class
_COVERED_ROW = 0.05  # what a second vote on a row is worth, against a first
_SAME_ROWS = 0.5
_IMAGINED_ROWS = 1.0
_N_EXAMPLES = 3
_CONTRACTIONS = "ll ve don didn doesn isn wasn im dont did does just"
_GLUE = "a an the and or but that is are was were be it s t of to in on at for with from by as"
_TOKEN = re.compile(TOKEN)


@dataclass(frozen=True, repr=False, kw_only=True)
class Suggestion(LabelingFunction):
    """A keyword rule that votes `label`. `add_rules` and `write_rules` take it as it is.

    Attributes:
        keyword: the word or pair of words.
        coverage: the share of the pool's rows that hold it.
        precision: the mean probability of `label` on those rows. It is the model's opinion, so it
            repeats the model's mistakes: read the examples.
        examples: a few texts that hold it, first those that no rule covers.
    """

    keyword: str
    coverage: float
    precision: float
    examples: tuple[str, ...]

    def __repr__(self) -> str:
        example = _around(self.keyword, self.examples[0])
        return (
            f"Suggestion({self.keyword!r} -> {self.label!r}, coverage {self.coverage:.1%}, "
            f"precision about {self.precision:.0%}, as in {example!r})"
        )


def suggest_rules(
    texts: list[str], probabilities: Any, classes: Any, n: int = 10, votes: Votes | None = None
) -> list[Suggestion]:
    """Up to `n` keyword rules that agree with the probabilities, the most useful first.

    Each pick is the word or pair of words with the largest `(rows newly covered + 0.05 rows) *
    (precision - bar)`, where the bar is three quarters of the way from the class's share to 1.
    If none clears it, the pick is the most precise. Stop words are left out, and so is whatever
    repeats a word of an earlier pick for its class, or fires on mostly the same rows as an earlier
    pick or as a source of `votes`.

    Args:
        probabilities: of shape (texts, classes), from any model.
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 0:
        raise ValueError(f"n must be a whole number, 0 or more, not {n!r}.")
    labels, probabilities = np.asarray(classes).tolist(), np.asarray(probabilities, float)
    if probabilities.shape != (len(texts), len(labels)):
        raise ValueError(
            f"probabilities must have shape {len(texts), len(labels)}, not {probabilities.shape}."
        )
    rows, fired = sample_rows(texts, 0), _fired(votes, len(texts))
    terms, holds = _candidates([texts[row] for row in rows])
    taken = set(votes.sources if votes is not None else ())
    is_open = np.array([f"keyword:{term}" not in taken for term in terms], bool)
    picks = _greedy(terms, holds, probabilities[rows], fired[rows], is_open, n)
    batch, is_covered = Batch(texts), fired.sum(axis=1) > 0
    return [
        _suggestion(terms[term], labels[code], batch, probabilities[:, code], is_covered)
        for term, code in picks
    ]


def uncovered(votes: Votes) -> np.ndarray:
    """The positions of the rows on which no source votes. Descriptions do not count as one."""
    return np.flatnonzero(_fired(votes, len(votes)).sum(axis=1) == 0)


def mistakes(votes: Votes | None, source: Any, positions: Any, codes: Any) -> np.ndarray:
    """Those of `positions` where a source votes, and the true class is not among its likeliest.

    Args:
        source: a rule, or a source's name.
        codes: the true class at each position, as its place in `votes.classes`.
    """
    name = str(getattr(source, "name", getattr(source, "__name__", source)))
    if votes is None or name not in votes.sources:
        known = brief(votes.sources if votes is not None else ())
        raise ValueError(f"there is no rule or source {name!r}. Choose among {known}.")
    positions, codes = np.asarray(positions, int), np.asarray(codes, int)
    entries = votes.take(positions).to_entries()
    own = entries.sources == votes.sources.index(name)
    mass = np.zeros((len(positions), len(votes.classes)))
    mass[entries.rows[own], entries.labels[own]] = entries.weights[own]
    return positions[mass[np.arange(len(positions)), codes] < mass.max(axis=1)]


def _fired(votes: Votes | None, n_rows: int) -> Any:
    """A sparse (rows, sources) matrix of 1 where a source, other than descriptions, votes."""
    if votes is None:
        return scipy.sparse.csr_array((n_rows, 1))
    entries = votes.to_entries()
    counts = np.array([name != DESCRIPTIONS for name in votes.sources], float)[entries.sources]
    return scipy.sparse.csr_array((counts, (entries.rows, entries.sources)), votes.shape).sign()


def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS.union(_CONTRACTIONS.split(), string.ascii_lowercase)


def _candidates(texts: list[str]) -> tuple[list[str], Any]:
    """The terms that could be keywords, and a sparse (terms, texts) matrix of which holds which."""
    from sklearn.feature_extraction.text import CountVectorizer

    stop_words, glue = _stop_words(), set(_GLUE.split())

    def terms(text: str) -> Iterator[str]:
        text, last, was_telling = folded(text), None, False
        for match in _TOKEN.finditer(text):
            word = match[0]
            is_telling = word not in stop_words and not word.isdigit()
            if is_telling and len(word) > 1:
                yield word
            # A keyword matches literally, so a pair must have nothing but a space within.
            is_next = last and text[last.end() : match.start()] in ("", " ")
            if last and is_next and (is_telling or was_telling) and word not in glue:
                yield text[last.start() : match.end()]
            last, was_telling = None if word in glue else match, is_telling

    counter = CountVectorizer(
        analyzer=terms, binary=True, min_df=FEWEST_ROWS, max_features=_MOST_CANDIDATES
    )
    try:
        holds = scipy.sparse.csr_array(counter.fit_transform(texts).T, dtype=float)
    except ValueError:  # no term is left
        return [], scipy.sparse.csr_array((0, len(texts)))
    return counter.get_feature_names_out().tolist(), holds


def _greedy(
    terms: list[str], holds: Any, probabilities: np.ndarray, fired: Any, is_open: np.ndarray, n: int
) -> list[tuple[int, int]]:
    """Pairs of a term and a class."""
    sizes, shares, masses = holds.sum(axis=1), probabilities.mean(axis=0), holds @ probabilities
    codes = (masses - sizes[:, None] * shares).argmax(axis=1)
    share = shares[codes]
    # A row's worth of the class's share keeps a rare term from winning by luck.
    precision = (masses[np.arange(len(codes)), codes] + _IMAGINED_ROWS * share) / (
        sizes + _IMAGINED_ROWS
    )
    margin = precision - (1 - _SHARE_OF_ERRORS * (1 - share))
    is_open = is_open & (precision > (1 + share) / 2) & ~_repeats_a_source(holds, fired)
    is_new, picks = fired.sum(axis=1) == 0, list[tuple[int, int]]()
    stop_words = _stop_words()
    words = [set(term.split()) - stop_words for term in terms]
    while len(picks) < n and is_open.any():
        gain = np.where(margin > 0, (holds @ is_new + _COVERED_ROW * sizes) * margin, margin)
        term = int(np.argmax(np.where(is_open, gain, -np.inf)))
        picks.append((term, int(codes[term])))
        rows = holds[[term]].toarray()[0]
        is_open &= holds @ rows <= _SAME_ROWS * np.minimum(sizes, sizes[term])
        is_open &= (codes != codes[term]) | list(map(words[term].isdisjoint, words))
        is_new &= rows == 0
    return picks


def _repeats_a_source(holds: Any, fired: Any) -> np.ndarray:
    """Whether most of a term's rows are those of one source that is silent on most rows."""
    narrow = fired[:, np.flatnonzero(fired.sum(axis=0) < _SAME_ROWS * fired.shape[0])]
    shared, result = (holds @ narrow).tocoo(), np.zeros(holds.shape[0], bool)
    result[shared.row[shared.data > _SAME_ROWS * holds.sum(axis=1)[shared.row]]] = True
    return result


def _suggestion(
    keyword: str, label: Any, batch: Batch, probability: np.ndarray, is_covered: np.ndarray
) -> Suggestion:
    rule = keyword_rule(keyword, label)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(rule.function(batch)))
    shown = dict.fromkeys(
        batch.data[row] for row in rows[np.argsort(is_covered[rows], stable=True)]
    )
    return Suggestion(
        **vars(rule),
        keyword=keyword,
        coverage=len(rows) / len(batch),
        precision=float(probability[rows].mean()),
        examples=tuple(shown)[:_N_EXAMPLES],
    )


def _around(keyword: str, text: str, reach: int = 25) -> str:
    at = max(text.casefold().find(keyword), 0)
    start, end = max(at - reach, 0), at + len(keyword) + reach
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))
