"""Compare label models, or active-learning strategies, over data sets and random splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wsal_jax import active, metrics
from wsal_jax._core import argmax
from wsal_jax._host.extras import require
from wsal_jax._host.tables import html_table, text_table
from wsal_jax.label_models import fit, posterior
from wsal_jax.sweeps.run import sweep

LABEL_METRICS = ("macro_f1", "accuracy", "brier")
type Scored = tuple[np.ndarray, tuple[str, ...], str]
"""One data set's scores by contender and seed, the contenders' names, and the metric's."""


class _Trial(NamedTuple):
    contenders: dict[str, Any]
    seeds: int
    test_share: float
    metric: str | None
    options: dict[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Held-out scores. Within a data set and a seed, all contenders had the same split.

    Splits of one table overlap, so more seeds cannot make up for few rows. With J seeds whose
    scores have variance s^2, a standard error is `s * sqrt(1 / J + test rows / other rows)`
    (Nadeau and Bengio 2003, "Inference for the generalization error").

    Attributes:
        scores: Of shape (data sets, contenders, seeds).
        datasets: The names along the first axis.
        contenders: The names along the second. The first is the baseline.
        metric: What the scores are.
        test_share: The share of rows that each seed held out.
    """

    scores: np.ndarray
    datasets: tuple[str, ...]
    contenders: tuple[str, ...]
    metric: str
    test_share: float

    def summary(self) -> dict[str, np.ndarray]:
        """Each `mean`, its `difference` from the baseline's, and the standard error of both.

        Each has a column for each contender, and a row for each data set and then for their mean.
        The last row's errors hold for these data sets, not for others like them.
        """
        inflation = 1 / self.scores.shape[2] + self.test_share / (1 - self.test_share)
        found = {}
        for name, values in ("mean", self.scores), ("difference", self.scores - self.scores[:, :1]):
            means, variances = values.mean(axis=2), inflation * values.var(axis=2, ddof=1)
            found[name] = np.vstack([means, means.mean(axis=0)])
            found[f"{name}_error"] = (
                np.vstack([variances, variances.mean(axis=0) / len(means)]) ** 0.5
            )
        return found

    def to_frame(self) -> Any:
        """The `summary` as a pandas frame, indexed by data set and contender."""
        pandas = require("pandas", "cli")
        names = [*self.datasets, "mean"], self.contenders
        index = pandas.MultiIndex.from_product(names, names=["dataset", "contender"])
        return pandas.DataFrame({name: x.ravel() for name, x in self.summary().items()}, index)

    def __repr__(self) -> str:
        return text_table(self._cells(), left=2)

    def _repr_html_(self) -> str:
        return html_table(self._cells())

    def _cells(self) -> dict[str, list[str]]:
        found = {name: values.ravel() for name, values in self.summary().items()}
        rows = [(data, name) for data in (*self.datasets, "mean") for name in self.contenders]
        shown = range(len(rows) if len(self.datasets) > 1 else len(self.contenders))
        first = self.contenders[0]

        def cell(name: str, row: int, sign: str = "") -> str:
            return f"{found[name][row]:{sign}.3f} +/- {found[f'{name}_error'][row]:.3f}"

        return {
            "data set": [str(rows[row][0]) for row in shown],
            "contender": [str(rows[row][1]) for row in shown],
            self.metric: [cell("mean", row) for row in shown],
            f"minus {first}": [
                cell("difference", row, "+") * (rows[row][1] != first) for row in shown
            ],
        }


def compare(
    datasets: Mapping[str, Any],
    *,
    label_models: Sequence[str] | Mapping[str, Any] | None = None,
    strategies: Sequence[str] | Mapping[str, Any] | None = None,
    seeds: int = 10,
    test_share: float = 0.25,
    metric: str | None = None,
    random_state: int = 0,
    **options: Any,
) -> Comparison:
    """Score label models, or strategies, on each data set. Each seed draws another split.

    A label model is fitted to the votes of the other rows, and scored on the held-out rows that
    have a vote and a true label. A strategy's score is its test error, averaged over the rounds of
    `active.learning_curves`; for numbers, as a multiple of the error of random picks.

    Args:
        datasets: For each name, a mapping or an object with `labels` and with `votes`, `features`
            or both. Classes are 0 to k-1. A vote of -1 abstains, and a label of -1 is unknown.
        label_models: Names, or a mapping from names to `label_models.Method`s. The first is the
            baseline.
        strategies: Names, or a mapping from names to `active.Strategy`s. Random picks are the
            baseline. Pass `model="classification"` or `model="regression"` with them.
        seeds: The splits of each data set, at least 2. They run under `vmap`.
        test_share: The share of rows that each holds out.
        metric: For label models "macro_f1" (the default), "accuracy" or "brier". For strategies,
            as in `active.learning_curves`.
        random_state: Seeds all the splits.
        **options: For `label_models.fit`, such as `class_prior`; or for `active.learning_curves`,
            such as `model`, `steps` and `batch`.
    """
    if (label_models is None) == (strategies is None):
        raise ValueError("pass either label_models= or strategies=")
    if not isinstance(datasets, Mapping) or not datasets or "labels" in datasets:
        raise ValueError('datasets must map one or more names to data, as in {"ring": make_ring()}')
    if seeds < 2 or not 0 < test_share < 1:
        raise ValueError(
            "error bars need seeds of 2 or more, and a test_share between 0 and 1; "
            f"got {seeds} and {test_share}"
        )
    given: Any = strategies if label_models is None else label_models
    if isinstance(given, str) or not given or not all(isinstance(name, str) for name in given):
        raise ValueError(f"give a list of names, or a mapping from names to objects; got {given!r}")
    named = dict(given) if isinstance(given, Mapping) else {name: name for name in given}
    score = _score_strategies if label_models is None else _score_label_models
    keys, found = jax.random.split(jax.random.key(random_state), len(datasets)), []
    for key, (name, data) in zip(keys, datasets.items(), strict=True):
        try:
            found.append(score(key, data, _Trial(named, seeds, test_share, metric, options)))
        except ValueError as error:
            raise ValueError(f"data set {name!r}: {error}") from error
    scores, contenders, names = zip(*found, strict=True)
    return Comparison(np.array(scores, float), tuple(datasets), contenders[0], names[0], test_share)


def _score_label_models(key: jax.Array, data: Any, trial: _Trial) -> Scored:
    methods, seeds, test_share, metric, options = trial
    if (metric := metric or "macro_f1") not in LABEL_METRICS:
        raise ValueError(f"metric must be one of {LABEL_METRICS}, not {metric!r}")
    votes, labels = _codes(data, "votes", 2), _codes(data, "labels", 1)
    n_classes, n_test = (
        max(int(votes.max()), int(labels.max()), 1) + 1,
        round(test_share * len(votes)),
    )
    if len(votes) != len(labels):
        raise ValueError(f"{len(votes)} rows of votes but {len(labels)} labels")
    labels = np.where((votes >= 0).any(axis=1), labels, -1)
    if test_share * np.sum(labels >= 0) < 10:
        raise ValueError("a split would hold out fewer than 10 rows with a vote and a true label")

    def held_out_score(name: str, split: jax.Array) -> jax.Array:
        order_key, tie_key = jax.random.split(split)
        test, rest = jnp.split(jax.random.permutation(order_key, len(votes)), [n_test])
        rows, truth = jnp.asarray(votes), jnp.asarray(labels)[test]
        weights = jnp.zeros(len(votes)).at[rest].set(1)
        fitted = fit(methods[name], rows, n_classes, weights=weights, **options)
        found = posterior(fitted.tables, rows[test])
        brier = metrics.brier_score(truth, found)
        is_best = found >= found.max(axis=1, keepdims=True) - 1e-6
        predicted = argmax(is_best + jax.random.uniform(tie_key, found.shape))
        scores = vars(metrics.scores(truth, predicted, n_classes)) | {"brier": brier}
        return jnp.where(jnp.isnan(brier), jnp.nan, scores[metric])

    grid: dict[str, Any] = {"name": list(methods), "split": jax.random.split(key, seeds)}
    runs = sweep(held_out_score, grid, static="name")
    return runs.outputs.reshape(len(methods), seeds), tuple(methods), metric


def _score_strategies(key: jax.Array, data: Any, trial: _Trial) -> Scored:
    strategies, seeds, test_share, metric, options = trial
    if "model" not in options:
        raise ValueError('with strategies, pass model="classification" or model="regression"')
    has_classes = options["model"] == "classification" or hasattr(options["model"], "n_classes")
    features, labels = _field(data, "features"), _field(data, "labels")
    if has_classes and _codes(data, "labels", 1).min() < 0:
        raise ValueError("a simulated loop needs every row's label; leave out the rows of -1")
    if not (np.isfinite(features).all() and np.isfinite(labels).all()):
        raise ValueError("features and labels must be finite; fill or leave out the others")
    votes = _field(data, "votes", required=False)
    votes = _codes(data, "votes", 2) if has_classes and votes is not None else votes
    split: dict[str, Any] = {
        "n_seeds": seeds,
        "test_share": test_share,
        "metric": metric,
        "votes": votes,
    }
    curves = active.learning_curves(key, features, labels, strategies, **split | options)
    errors = np.asarray(curves.errors)[:, :, 1:].mean(axis=2)
    if not has_classes:
        return errors / errors[0].mean(), curves.strategies, f"relative {curves.metric}"
    return errors, curves.strategies, f"{curves.metric} error"


def _field(data: Any, name: str, required: bool = True) -> Any:
    value = data.get(name) if isinstance(data, Mapping) else getattr(data, name, None)
    if value is None and required:
        raise ValueError(f"it has no {name!r}")
    return None if value is None else np.asarray(value)


def _codes(data: Any, name: str, ndim: int) -> np.ndarray:
    codes = _field(data, name)
    if codes.ndim != ndim or codes.dtype.kind not in "iu" or not codes.size or codes.min() < -1:
        raise ValueError(
            f"{name} must be a {ndim}-D array of integer class codes from -1 up. "
            "Make them with labeling.as_votes(votes).to_dense() and labeling.encode_labels"
        )
    return codes
