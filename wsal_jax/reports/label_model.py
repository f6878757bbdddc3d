"""What a label model found out about its sources, and what it could not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wsal_jax import label_models
from wsal_jax._host.alignment import brief
from wsal_jax._host.execution import host_call
from wsal_jax._host.extras import require
from wsal_jax._host.tables import BySource, percent
from wsal_jax.label_models import Auto, DawidSkene, Fit, Tables, fitting
from wsal_jax.labeling.passes import fill_posteriors
from wsal_jax.labeling.patterns import PatternCounts
from wsal_jax.labeling.vote_rows import VoteRows

_MANY_SOURCES = 20
_SHOWN_GROUPS = 10


class LabelScores(NamedTuple):
    """Scores from 0 to 1 (Brier: to 2). Classes that tie for a row share it."""

    accuracy: float
    macro_f1: float
    brier: float


@dataclass(frozen=True, eq=False, repr=False)
class LabelReport(BySource):
    """Figures for each source, in the order of `sources`, and findings about the whole fit.

    It prints more than 20 sources with the least accurate first.

    Attributes:
        votes: The number of rows on which the source votes.
        coverage: Their share of all rows.
        accuracy: The estimated share of its votes that are right; NaN if it has none.
        low, high: The ends of that estimate's interval, at `level`.
        weight: How far its vote lifts the logit of its class, on average, after any discount.
        confusion: The estimated p(class voted | true class, the source votes), by (source, true
            class, class voted). None past 32 classes or two million cells.
        copies: The groups of sources that count as one, found or declared.
        constant: The sources that gave one answer on every row that they saw.
        worse_than_chance: The others that seem right less often than a guess would be.
        converged: Whether the fit ended within its tolerance, after `steps` steps.
        unidentified: Sentences on what the votes could not show.
        scores, vote_scores: The model's and the majority vote's, on `n_scored` true labels.
        held_out: Whether those labels were passed to `report`, and not to the fit.
    """

    sources: tuple[str, ...]
    classes: np.ndarray
    votes: np.ndarray
    coverage: np.ndarray
    accuracy: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    confusion: np.ndarray | None
    level: float
    copies: list[tuple[str, ...]]
    constant: list[str]
    worse_than_chance: list[str]
    converged: bool
    steps: int
    unidentified: list[str]
    scores: LabelScores | None
    vote_scores: LabelScores | None
    n_scored: int
    held_out: bool

    def to_dict(self) -> dict[str, Any]:
        """The columns, for any data frame library."""
        names = ["votes", "coverage", "accuracy", "low", "high", "weight"]
        return {"source": list(self.sources)} | {name: getattr(self, name) for name in names}

    def confusion_frame(self, source: str) -> Any:
        """One source's confusion matrix as a pandas frame, with a line for each true class."""
        if self.confusion is None:
            raise ValueError("this fit has too many classes or sources to keep confusion matrices.")
        if str(source) not in self.sources:
            raise ValueError(f"{source!r} is none of the sources {brief(self.sources)}.")
        matrix = self.confusion[self.sources.index(str(source))]
        frame = require("pandas", "cli").DataFrame(matrix, self.classes, self.classes)
        return frame.rename_axis(index="true", columns="voted")

    def _cells(self) -> dict[str, list[str]]:
        ends = zip(percent(self.low), percent(self.high), strict=True)
        cells = {
            "source": list(self.sources),
            "votes": [f"{votes:,.0f}" for votes in self.votes],
            "coverage": percent(self.coverage),
            "accuracy": percent(self.accuracy),
            f"{self.level * 100:g}% interval": [
                "-" if a == "-" else f"{a} to {b}" for a, b in ends
            ],
            "weight": [f"{weight:.2f}" for weight in self.weight],
        }
        if len(self.sources) <= _MANY_SOURCES:
            return cells
        order = np.argsort(self.accuracy, kind="stable")
        return {name: [column[j] for j in order] for name, column in cells.items()}

    def _notes(self) -> Iterator[str]:
        if len(self.sources) > _MANY_SOURCES:
            yield "The least accurate sources stand first."
        ending = "converged" if self.converged else "did not converge"
        yield f"The fit {ending} in {self.steps} step{'s' * (self.steps != 1)}."
        for group in self.copies[:_SHOWN_GROUPS]:
            yield f"Copies, counted as one source: {brief(group)}."
        if len(self.copies) > _SHOWN_GROUPS:
            yield f"There are {len(self.copies) - _SHOWN_GROUPS:,} more groups of copies."
        if self.constant:
            yield f"These sources are constant, and so carry no evidence: {brief(self.constant)}."
        if self.worse_than_chance:
            yield f"These sources look worse than chance: {brief(self.worse_than_chance)}."
        yield from self.unidentified
        if self.n_scored and not self.held_out:
            # They may have been asked for being hard, so that scores on them would mislead.
            yield f"The fit has seen {self.n_scored:,} true labels."
        elif self.scores and self.vote_scores:
            yield (
                f"On {self.n_scored:,} true labels: accuracy {self.scores.accuracy:.1%} and "
                f"macro-F1 {self.scores.macro_f1:.1%}; the majority vote has "
                f"{self.vote_scores.accuracy:.1%} and {self.vote_scores.macro_f1:.1%}."
            )


def make_report(
    fit: Fit, patterns: PatternCounts, scored: VoteRows | None, level: float
) -> LabelReport:
    """The report of a fit to `patterns`, scored on the true labels of `scored`, or its own."""
    fitted = patterns.scaled_rows()
    names, batch = np.array(fitted.votes.sources, object), fitted.batch()
    interval = host_call(label_models.accuracy_interval)
    ends = interval(fit, batch.votes, weights=batch.weights, gold=batch.gold, level=level)
    cast = np.asarray(fit.counts.votes, float).sum(axis=1)
    coverage = cast / np.sum(fit.counts.classes, dtype=float)
    accuracy, low, high = np.where(cast > 0, np.array([fit.accuracy, *ends], float), np.nan)
    is_worse = (cast > 0) & (fit.accuracy < fit.counts.chance) & ~fit.setup.constant
    labelled = (fitted if scored is None else scored).labelled()
    zeros = jax.tree.map(np.zeros_like, fit.tables)
    vote = replace(zeros, evidence=np.ones_like(zeros.silence), is_tally=True)
    return LabelReport(
        fitted.votes.sources,
        fitted.votes.classes,
        (coverage * patterns.total_weight * patterns.scale).round(),
        coverage,
        accuracy,
        low,
        high,
        np.where(cast > 0, np.asarray(fit.weight, float), 0),
        _confusion(fit, batch),
        level,
        _groups(np.asarray(fit.setup.group), names),
        names[fit.setup.constant].tolist(),
        names[is_worse].tolist(),
        bool(fit.status.converged),
        int(fit.status.steps),
        list(_unidentified(fit, fitted)),
        _score(fit.tables, labelled),
        _score(vote, labelled),
        round(labelled.all_weights().sum()),
        scored is not None,
    )


def score_labels(probabilities: np.ndarray, gold: np.ndarray, weights: np.ndarray) -> LabelScores:
    """Score against class codes. Macro-F1 is over the classes that `gold` holds."""
    shares, at = weights / weights.sum(), (np.arange(len(gold)), gold)
    best = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-7
    best = best / best.sum(axis=1, keepdims=True)
    hits = np.bincount(gold, shares * best[at], best.shape[1])
    true = np.bincount(gold, shares, best.shape[1])
    f1 = 2 * hits[true > 0] / (true + shares @ best)[true > 0]
    brier = shares @ ((probabilities**2).sum(axis=1) - 2 * probabilities[at] + 1)
    return LabelScores(float(hits.sum()), float(f1.mean()), float(brier))


def _score(tables: Tables, labelled: VoteRows) -> LabelScores | None:
    if not len(labelled):
        return None
    probabilities = fill_posteriors(tables, VoteRows(labelled.votes))
    return score_labels(probabilities, labelled.all_gold(), labelled.all_weights())


def _confusion(fit: Fit, batch: label_models.VoteBatch) -> np.ndarray | None:
    """From the fit's counts or, if its method keeps none, from one more E-step."""
    if not Auto().keeps_confusion(*fit.counts.votes.shape):
        return None
    counts = fit.counts
    if counts.joint.ndim == 2:
        counts = host_call(fitting.e_step)(DawidSkene(), fit.tables, batch)
    joint = np.asarray(counts.joint, float).swapaxes(1, 2)
    totals = joint.sum(axis=2, keepdims=True)
    return joint / np.where(totals > 0, totals, np.nan)


def _groups(first: np.ndarray, names: np.ndarray) -> list[tuple[str, ...]]:
    links = sparse.csr_array(
        (np.ones(len(first)), (np.arange(len(first)), first)), (len(first),) * 2
    )
    part = connected_components(links, directed=False)[1]
    return [tuple(names[part == number]) for number in np.flatnonzero(np.bincount(part) > 1)]


def _unidentified(fit: Fit, fitted: VoteRows) -> Iterator[str]:
    names, voted = np.array(fitted.votes.sources, object), np.asarray(fit.counts.votes) > 0
    speaks = voted.any(axis=1)
    if not speaks.all():
        silent = brief(names[~speaks].tolist())
        yield f"These sources never vote, so nothing is learned of them: {silent}."
    if not voted.any(axis=0).all():
        unvoted = brief(fitted.votes.classes[~voted.any(axis=0)].tolist())
        yield f"These classes get no vote, so only silence and the prior speak for them: {unvoted}."
    if fit.setup.prior_refuted:
        yield (
            "The votes contradict class_prior, so the sources were judged without it. "
            "Check that its order is that of the classes."
        )
    if np.asarray(fit.setup.share) @ speaks < 2.5:
        yield (
            "With fewer than three distinct sources, accuracies cannot be identified from the "
            "votes: those shown are mostly assumed."
        )
    if fitted.gold is None:
        yield (
            "Without true labels, errors that all sources share cannot be seen: these accuracies "
            "measure agreement, or are assumed. True labels on random rows would check them."
        )
