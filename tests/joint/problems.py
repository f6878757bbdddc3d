"""Small classification problems. Tests share their shapes, and so their compilations."""

from typing import NamedTuple

import numpy as np

from wsal_jax import joint

ROWS, WIDTH = 500, 6


class Problem(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    votes: np.ndarray


def blobs(n_classes=3, n_rows=ROWS, width=WIDTH, seed=0, shares=None):
    """Normal clouds, and two rules for each class: it votes on its own rows and a few others."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(n_classes, n_rows, p=shares)
    features = rng.normal(size=(n_rows, width)) + 3 * np.eye(width)[labels]
    voted = np.arange(2 * n_classes) % n_classes
    fires = rng.random((n_rows, len(voted))) < np.where(labels[:, None] == voted, 0.4, 0.05)
    return Problem(features, labels, np.where(fires, voted, -1))


def soft_labels(votes, class_prior):
    counts = (votes[:, :, None] == np.arange(len(class_prior))).sum(axis=1)
    joint = class_prior * 6.0**counts
    return joint / joint.sum(axis=1, keepdims=True)


def weak_labels(votes, class_prior):
    return joint.WeakLabels(soft_labels(votes, class_prior), class_prior, votes)


def answer(learner, labels, rounds, batch=5):
    for _ in range(rounds):
        asked = learner.ask(batch)
        learner.tell(asked, labels[asked])
    return learner


def gold_at(positions, labels):
    gold = np.full(len(labels), None, object)
    gold[positions] = labels[positions]
    return gold
