"""A linear model's weights, traced back to the user's words and columns."""

from typing import Any

import numpy as np

from wsal_jax.features.featurizer import Featurizer


class TopFeatures(dict[Any, list[tuple[str, float]]]):
    """For each class, pairs of a word or column and its weight, the largest first."""

    def __str__(self) -> str:
        width = max(len(str(label)) for label in self)
        lines = {
            str(label): ", ".join(f"{name} ({weight:+.2f})" for name, weight in pairs)
            for label, pairs in self.items()
        }
        return "\n".join(f"{label:<{width}}  {line}" for label, line in lines.items())


def top_features(
    featurizer: Featurizer, weights: Any, classes: Any, n: int = 10, spreads: Any = None
) -> TopFeatures:
    """The `n` words and columns that speak most for each class, against the mean of the classes.

    A word's weight is that of its TF-IDF entry. An embedding's columns stand for no word, and are
    left out, so with one the words show only a part of the model.

    Args:
        weights: of shape (columns, classes), for the columns of the featurizer's matrix.
        spreads: those columns' standard deviations. With them, the weights of a table without text
            are for one deviation, and so can be compared whatever the units.
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"n must be a whole number, 1 or more, not {n!r}.")
    names, labels = list(featurizer.names), np.asarray(classes).tolist()
    weights = np.asarray(weights, np.float64)
    if weights.shape != (len(names), len(labels)):
        raise ValueError(f"weights must have shape {len(names), len(labels)}, not {weights.shape}.")
    weights = weights - weights.mean(axis=1, keepdims=True)
    if text := featurizer.text:
        start = len(names) - text.width
        of_terms = text.words.components @ weights[start : start + text.words.width]
        names = names[:start] + [f'"{term}"' for term in text.words.terms]
        weights = np.vstack([weights[:start], text.scales[0] * of_terms])
    elif spreads is not None:
        weights = weights * np.asarray(spreads)[:, None]
    result = TopFeatures()
    for label, own in zip(labels, weights.T, strict=True):
        best = np.argsort(-own, kind="stable")[:n]
        result[label] = [(names[at], float(own[at])) for at in best if own[at] > 0]
    return result
