"""The models behind `wsal label`."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

from wsal_jax.estimators.label_model import LabelModel
from wsal_jax.estimators.learner import ActiveLearner
from wsal_jax.features import Featurizer
from wsal_jax.labeling import Votes, encode_labels
from wsal_jax.labeling.patterns import row_hashes
from wsal_jax.labeling.vote_rows import VoteRows


class Labelled(NamedTuple):
    """Each row's class code and probabilities, the rows to check next, and the source report."""

    codes: np.ndarray
    probabilities: np.ndarray
    next: np.ndarray
    report: str


def label_rows(
    votes: Votes, gold: np.ndarray, inputs: Any, text: list[str], options: Namespace
) -> Labelled:
    """Label from the votes and the known codes in `gold`, and from texts or numbers if given."""
    prior, n_next = options.prior, options.next
    truth = np.array([*votes.classes.tolist(), None])[gold]
    model = LabelModel(class_prior=prior).fit(votes, truth if (gold >= 0).any() else None)
    report = str(model.report())
    if inputs is None:
        probabilities = model.predict_proba(votes, truth)
        codes = probabilities.argmax(axis=1)
        picks = _most_doubtful(votes, probabilities, np.flatnonzero(gold < 0), n_next)
    else:
        features = Featurizer.fit(inputs, text or None)[1]
        learner = ActiveLearner(features, "classification", votes=votes, label_model=model)
        learner.tell(np.flatnonzero(gold >= 0), truth[gold >= 0])
        probabilities, picks = learner.pool_proba(), learner.ask(n_next)
        codes = encode_labels(learner.pool_labels(), votes.classes)
    return Labelled(codes, probabilities.astype(np.float64), picks, report)


def _most_doubtful(votes: Votes, probabilities: np.ndarray, rows: np.ndarray, n: int) -> np.ndarray:
    """`n` of `rows`, shared among patterns of votes in proportion to their expected errors."""
    if n == 0:
        return rows[:0]
    rows = np.random.default_rng(0).permutation(rows)
    patterns = row_hashes(VoteRows(votes))[rows]
    _, pattern, sizes = np.unique(patterns, return_inverse=True, return_counts=True)
    turn = np.empty(len(rows))
    turn[np.argsort(pattern, kind="stable")] = np.arange(len(rows))
    turn -= (sizes.cumsum() - sizes)[pattern]
    errors = (1 - probabilities[rows].max(axis=1)) * sizes[pattern]
    return rows[np.argsort(-errors / (turn + 1), kind="stable")[:n]]
