"""`wsal demo`: three small experiments, offline, each with its plots."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import f1_score, mean_absolute_error

import wsal_jax as wsal
from wsal_jax import blr, plots, thresholds
from wsal_jax._host.progress import progress
from wsal_jax._host.tables import text_table
from wsal_jax.cli import start_jax
from wsal_jax.datasets import RING_ACCURACY, make_cubic, make_ring
from wsal_jax.plots.canvas import Figure

_DPI = 100
_SPLITS, _ROUNDS, _BATCH = 5, 10, 4
# Each rule: its name, a measure of the cell nuclei, the range in which it votes, and its vote.
_TUMOUR_RULES = [
    ("large", "mean radius", (16, np.inf), "malignant"),
    ("concave", "mean concavity", (0.15, np.inf), "malignant"),
    ("mottled", "mean texture", (24, np.inf), "malignant"),
    ("small", "mean radius", (0, 12), "benign"),
    ("smooth", "mean smoothness", (0, 0.085), "benign"),
]


def run(options: Namespace) -> None:
    start_jax(options)
    options.out.mkdir(parents=True, exist_ok=True)
    for number, experiment in enumerate([ring, cubic, tumours], 1):
        print(f"{number}. {experiment.__doc__}\n", flush=True)
        experiment(options.out)
        print(flush=True)
    print(f"The plots are in {options.out}/")


def ring(folder: Path) -> None:
    """From five noisy sources to a network, with no true label (simulated data)"""
    X, y, votes = make_ring()
    train, test = slice(8000), slice(8000, None)
    network = wsal.WeakClassifier("mlp", abstain=-1).fit(X[train], votes[train])
    combined = network.label_model_
    print(combined.report(), end="\n\n")
    guesses = combined.predict(votes[test], undecided="guess")
    print(f"Test F1 of the combined votes: {_f1(y[test], guesses):.3f}")
    print(f"Test F1 of the network they taught: {_f1(y[test], network.predict(X[test])):.3f}")

    from_votes, from_network = combined.predict_proba(votes[test]), network.predict_proba(X[test])
    with _drawing(folder / "ring.png", (11, 3.6)) as figure:
        ax = figure.subplots(1, 3)
        plots.source_accuracy(combined, RING_ACCURACY, ax=ax[0]).set_title("Five noisy sources")
        plots.labelled_data(X[test], from_votes, ax=ax[1]).set_title("What their votes say")
        plots.labelled_data(X[test], from_network, ax=ax[2]).set_title("What the network learns")
    scores = jnp.asarray(from_votes[:, 1])
    threshold = float(thresholds.prior_threshold(scores, combined.class_prior_[1]))
    with _drawing(folder / "ring-checks.png", (9, 7)) as figure:
        ax = figure.subplots(2, 2).ravel()
        plots.source_overlap(votes, abstain=-1, ax=ax[0])
        plots.reliability(y[test], from_votes, ax=ax[1])
        plots.precision_recall(y[test], from_votes, threshold=threshold, ax=ax[2])
        plots.loss_history(network, ax=ax[3])
        titles = ["Overlap", "Combined votes", "Combined votes, cut at the prior", "The network"]
        for own, title in zip(ax, titles, strict=True):
            own.set_title(title)


def cubic(folder: Path) -> None:
    """A regression that picks its own rows to label (simulated data)"""
    X, y = make_cubic()
    pool, targets, test = X[::2], y[::2], (X[1::2], y[1::2])
    basis = blr.Polynomial(5)
    learner = wsal.ActiveLearner(pool, "regression", basis=basis)
    for size in [3, *[1] * 13]:
        picks = learner.ask(size)
        learner.tell(picks, targets[picks])
    error = mean_absolute_error(test[1], learner.predict(test[0]))
    print("The truth: 5 x^3 - 4 x^2 + 3 x - 2, plus noise")
    print(f"The fit of degree 5: {blr.format_polynomial(learner.model_)}")
    print(f"Mean absolute test error from {len(learner.labelled)} labels: {error:.3f}")
    print(f"Noise alone gives {mean_absolute_error(test[1], make_cubic(noise=0)[1][1::2]):.3f}.")
    with _drawing(folder / "regression.png", (9, 3.8)) as figure:
        loop = plots.animate_active_loop(learner, pool, targets, test=test, figure=figure)
        loop.save(folder / "regression.gif", writer="pillow", dpi=80)

    def fit_with(noise: Any, prior_variance: Any) -> dict[str, Any]:
        prior = blr.Prior(cov=prior_variance, noise=noise)
        model = blr.fit_model(pool[learner.labelled], jnp.asarray(learner.labels), basis, prior)
        return {"test error": abs(model.predict(jnp.asarray(test[0])).mean - test[1]).mean()}

    grid = {"noise": [0.1, 0.25, 0.5, 1.0, 2.0], "prior_variance": [0.1, 1.0, 10.0, 100.0]}
    with _drawing(folder / "sweep.png", (5.6, 3.8)) as figure:
        result, ax = wsal.sweep(fit_with, grid), figure.subplots()
        plots.sweep_heatmap(result, "noise", "prior_variance", minimize="test error", ax=ax)


def tumours(folder: Path) -> None:
    """Rules and questions in one loop (scikit-learn's breast cancer data)"""
    data = load_breast_cancer()
    rows = [dict(zip(data.feature_names.tolist(), row, strict=True)) for row in data.data]
    votes = wsal.apply([_rule(*rule) for rule in _TUMOUR_RULES], rows)
    print(wsal.summarize(votes), end="\n\n", flush=True)

    X, y = data.data, data.target_names[data.target]
    ways = {
        "rules and questions": (votes, "auto"),
        "questions alone": (None, "auto"),
        "random rows": (None, "random"),
    }
    curves = {
        name: np.array([_curve(X, y, *way, seed) for seed in progress(range(_SPLITS), name)])
        for name, way in ways.items()
    }
    counts = np.arange(_ROUNDS + 1) * _BATCH
    means = {name: [f"{f1:.3f}" for f1 in runs.mean(axis=0)[::2]] for name, runs in curves.items()}
    print(f"Test macro-F1, as a mean over {_SPLITS} splits:")
    print(text_table({"true labels": [str(count) for count in counts[::2]], **means}, left=0))
    with _drawing(folder / "rules-and-questions.png", (6.4, 4)) as figure:
        ax = plots.learning_curves(curves, counts, score="test macro-F1", ax=figure.subplots())
        ax.set(ylim=(0.85, 1), title="Breast cancer data, five rules")


def _rule(name: str, measure: str, within: tuple[float, float], label: str) -> Any:
    low, high = within
    return wsal.labeling_function(lambda row: low < row[measure] < high, name=name, label=label)


def _curve(X: np.ndarray, y: np.ndarray, votes: Any, strategy: str, seed: int) -> list[float]:
    """The test score before the first round of questions, and after each."""
    pool, test = np.split(np.random.default_rng(seed).permutation(len(X)), [400])
    learner = wsal.ActiveLearner(
        X[pool],
        "classification",
        votes=None if votes is None else votes[pool],
        classes=np.unique(y),
        strategy=strategy,
        random_state=seed,
    )
    scores = [_f1(y[test], learner.predict(X[test]))]
    for _ in range(_ROUNDS):
        picks = learner.ask(_BATCH)
        learner.tell(picks, y[pool][picks])
        scores.append(_f1(y[test], learner.predict(X[test])))
    return scores


def _f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    return f1_score(truth, predicted, average="macro")


@contextmanager
def _drawing(path: Path, size: tuple[float, float]) -> Iterator[Figure]:
    """A figure that needs no display, and is saved once it is drawn."""
    figure = Figure(figsize=size, layout="constrained")
    yield figure
    figure.savefig(path, dpi=_DPI)
