"""Plots of class labels and class probabilities."""

from typing import Any

import numpy as np
from scipy.special import betaincinv

from wsal_jax._host.alignment import check_aligned
from wsal_jax._host.features import as_features, as_numbers, check_finite
from wsal_jax.labeling.coding import brief, factorize_labels, find_coding
from wsal_jax.plots.canvas import GREY, Axes, axes, literally, mpl

_MAX_POINTS = 20_000
_MAX_IN_LEGEND = 12


def labelled_data(
    X: Any, labels: Any, *, classes: Any = None, abstain: Any = None, ax: Axes | None = None
) -> Axes:
    """The rows as points, coloured by class. Rows with no label are grey.

    Args:
        X: Features. More than two are shown by their first two principal components.
        labels: A class for each row, or a column of probabilities for each class, in which case
            doubtful rows fade to grey.
        classes: The labels in order; for probabilities, the model's `classes_`.
        abstain: A value that stands for no label, besides a missing one.
    """
    check_aligned(X=X, labels=labels)
    features, names = as_features(X, sparse=True)
    if np.ndim(labels) == 2 and np.shape(labels)[1] > 1:
        probabilities = _probabilities(labels)
        n_classes = probabilities.shape[1]
        listed = _one_for_each_column(range(n_classes) if classes is None else classes, n_classes)
        codes = probabilities.argmax(axis=1)
        certainty = (probabilities.max(axis=1) * n_classes - 1) / (n_classes - 1)
    else:
        codes, listed = _codes(labels, classes, abstain)
        certainty = (codes >= 0).astype(float)
    _check_paired(features.shape[0], len(codes), "features")
    shown = np.random.default_rng(0).permutation(len(codes))[:_MAX_POINTS]
    points, (across, up) = _plane(features[shown], names)
    palette = mpl.colors.to_rgba_array([*(f"C{c}" for c in range(len(listed))), GREY])
    colours = palette[-1] + certainty[shown, None] * (palette[codes[shown]] - palette[-1])
    ax = axes(ax, xlabel=literally(across), ylabel=literally(up))
    size = np.clip(12_000 / len(shown), 3, 24)
    ax.scatter(points[:, 0], points[:, 1], c=colours.clip(0, 1), s=size, lw=0)
    if len(listed) <= _MAX_IN_LEGEND:
        entries = [*listed, "no label"] if (codes < 0).any() else listed
        for name, colour in zip(entries, palette, strict=False):
            ax.plot([], [], "o", color=colour, label=literally(name))
        ax.legend(loc="upper right", fontsize="small", handletextpad=0)
    return ax


def precision_recall(
    labels: Any,
    scores: Any,
    *,
    threshold: float | None = None,
    classes: Any = None,
    positive: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Precision against recall for one class, with a mark where `score > threshold`.

    Args:
        labels: True labels. Rows where one is missing are left out.
        scores: Each row's score for the positive class, or the result of `predict_proba`.
        threshold: The chosen threshold on that score.
        classes: The labels in the order of the probability columns. By default, sorted.
        positive: The class to find. By default, the second of two.
    """
    from sklearn.metrics import precision_recall_curve

    check_aligned(labels=labels, scores=scores)
    codes, listed, values = _scored(labels, as_numbers(scores, "scores"), classes)
    if positive not in listed and (positive is not None or len(listed) != 2):
        raise ValueError(f"pass positive= with one of the classes {brief(listed)}.")
    code = 1 if positive is None else listed.index(positive)
    values, truth = values[:, code] if values.ndim == 2 else values, codes == code
    if not truth.any():
        raise ValueError(f"no true label is {listed[code]!r}, so that class has no recall.")
    precision, recall, _ = precision_recall_curve(truth, values, drop_intermediate=True)
    average = -np.diff(recall) @ precision[:-1]
    ax = axes(ax, xlim=(0, 1.02), ylim=(0, 1.02), ylabel="precision")
    ax.set_xlabel(f"recall of class {literally(listed[code])}")
    (line,) = ax.step(recall, precision, where="post", label=f"average precision {average:.3f}")
    ax.axhline(truth.mean(), color=GREY, linestyle=":")
    if threshold is not None:
        called = values > float(threshold)
        hits = np.count_nonzero(called & truth)
        note = f"threshold {float(threshold):.3g}: F1 {2 * hits / (called.sum() + truth.sum()):.3f}"
        point = hits / truth.sum(), hits / called.sum() if called.any() else 1.0
        ax.plot(*point, "o", color=line.get_color(), mec="black", clip_on=False, label=note)
    ax.legend(loc="lower left", frameon=False)
    return ax


def reliability(
    labels: Any,
    probabilities: Any,
    *,
    classes: Any = None,
    bins: int = 10,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Stated probability against how often it came true, with 95% intervals.

    With two classes this is the probability of the second; with more, that of the likeliest class.
    Points on the diagonal are honest. `name` tells several models on one `ax` apart.
    """
    check_aligned(labels=labels, probabilities=probabilities)
    codes, listed, stated = _scored(labels, _probabilities(probabilities), classes)
    brier = np.mean(1 - 2 * stated[np.arange(len(codes)), codes] + np.sum(stated**2, axis=1))
    claimed = np.ones_like(codes) if len(listed) == 2 else stated.argmax(axis=1)
    stated = stated[np.arange(len(codes)), claimed]
    place = np.unique(np.minimum(np.floor(stated * bins), bins - 1), return_inverse=True)[1]
    counts, hits = np.bincount(place), np.bincount(place, codes == claimed)
    means, shares = np.bincount(place, stated) / counts, hits / counts
    low, high = (betaincinv(hits + 0.5, counts - hits + 0.5, tail) for tail in (0.025, 0.975))
    subject = f"class {literally(listed[1])}" if len(listed) == 2 else "the likeliest class"
    ax = axes(ax, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), ylabel="share that came true")
    ax.set_xlabel(f"probability of {subject}")
    ax.axline((0, 0), slope=1, color=GREY, linestyle=":")
    note = f"{literally(name) + ': ' if name else ''}Brier score {brier:.3f}"
    (line,) = ax.plot(means, shares, "o-", label=note)
    ax.vlines(means, low, high, color=line.get_color(), alpha=0.35)
    ax.legend(loc="upper left", frameon=False)
    return ax


def _codes(labels: Any, classes: Any, abstain: Any = None) -> tuple[np.ndarray, list[Any]]:
    factor = factorize_labels(labels, "label {}")
    coding = find_coding([factor], classes, abstain)
    return coding.encode(factor, np.int32), coding.classes.tolist()


def _scored(labels: Any, values: np.ndarray, classes: Any) -> tuple[np.ndarray, list, np.ndarray]:
    """The codes, the classes and the values of the rows that have a true label."""
    codes, listed = _codes(labels, classes)
    _check_paired(len(values), len(codes), "scores")
    check_finite(values, "the scores")
    if values.ndim == 2:
        _one_for_each_column(listed, values.shape[1])
    if not (codes >= 0).any():
        raise ValueError("no row has a true label, so there is nothing to compare with.")
    return codes[codes >= 0], listed, values[codes >= 0]


def _probabilities(values: Any) -> np.ndarray:
    array = as_numbers(values, "probabilities")
    array = np.column_stack([1 - array, array]) if array.ndim == 1 else array
    valid = (array >= -1e-6).all(axis=1) & (np.abs(array.sum(axis=1) - 1) <= 0.02)
    for row in np.flatnonzero(~valid)[:1]:
        raise ValueError(
            f"row {row} holds {brief(array[row].tolist())}. Pass probabilities that sum to 1."
        )
    return array.clip(0, 1)


def _one_for_each_column(classes: Any, n_columns: int) -> list[Any]:
    if len(classes) != n_columns:
        raise ValueError(
            f"there are {n_columns} columns of probabilities for the classes "
            f"{brief(list(classes))}. Pass the model's classes_ as classes=."
        )
    return list(classes)


def _check_paired(n_rows: int, n_labels: int, what: str) -> None:
    if n_rows != n_labels or not n_rows:
        raise ValueError(f"there are {n_rows} rows of {what} and {n_labels} labels. Pair them up.")


def _plane(features: Any, names: tuple[str, ...] | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Two coordinates for each row, and their names."""
    is_sparse = not isinstance(features, np.ndarray)
    if features.shape[1] > 2:
        from sklearn.decomposition import PCA
        from sklearn.preprocessing import scale

        columns = features if is_sparse else scale(features.astype(float))
        return PCA(2, random_state=0).fit_transform(columns), ("component 1", "component 2")
    points = features.toarray() if is_sparse else features
    names = names or ("feature 0", "feature 1")
    if points.shape[1] == 2:
        return points, names
    jitter = np.random.default_rng(1).random(len(points))
    return np.column_stack([points, jitter]), (names[0], "random spread")
