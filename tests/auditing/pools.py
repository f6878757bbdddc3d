"""Simulated pools whose truth is known. All have one size, so that they share compiled code."""

import numpy as np

N_ROWS, N_CLASSES = 1000, 3


def calibrated(seed=0, scale=3.0, n_classes=N_CLASSES):
    """Probabilities, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    odds = np.exp(scale * rng.normal(size=(N_ROWS, n_classes)))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    return probabilities, (rng.random((N_ROWS, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


def overconfident():
    probabilities, labels = calibrated()
    return probabilities**8 / (probabilities**8).sum(axis=1, keepdims=True), labels


def shuffled():
    probabilities, labels = calibrated()
    return probabilities[::-1], labels


def wrong_where_surest():
    probabilities, labels = calibrated()
    surest = np.argsort(-probabilities.max(axis=1))[:120]
    labels[surest] = (labels[surest] + 1) % N_CLASSES
    return probabilities, labels


def hard_with_rare_errors():
    labels = calibrated()[1]
    return np.eye(N_CLASSES)[np.where(np.arange(N_ROWS) < 30, labels - 1, labels)], labels


def covers(found, truth):
    return (found.low - 1e-6 <= truth) & (truth <= found.high + 1e-6)
