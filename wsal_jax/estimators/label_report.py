"""What a label model found out about its sources, and what it could not."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wsal_jax._host.tables import BySource, percent
from wsal_jax.estimators.label_passes import posteriors
from wsal_jax.estimators.label_rows import VoteRows
from wsal_jax.label_models import Fit, Tables
from wsal_jax.label_models.survey import Survey
from wsal_jax.labeling.coding import brief


class LabelScores(NamedTuple):
    """Scores from 0 to 1 (Brier: to 2). Classes that tie for a row share it."""

    accuracy: float
    macro_f1: float
    brier: float


@dataclass(frozen=True, eq=False, repr=False)
class LabelReport(BySource):
    """Figures for each source, in the order of `sources`, and findings about the whole fit.

    Attributes:
        coverage: The share of rows on which the source votes.
        accuracy: The estimated share of its votes that are right; NaN if it has none.
        low, high: The ends of that estimate's interval, at `level`.
        weight: How far its vote lifts the logit of its class, on average, after any discount.
        copies: The groups of sources that count as one, found or declared.
        worse_than_chance: The sources that seem right less often than a guess would be.
        independent: Whether the default method took the sources for independent; else None.
        converged: Whether the fit ended within its tolerance, after `steps` steps.
        unidentified: Sentences on what the votes could not show.
        scores, vote_scores: The model's and the majority vote's, on `n_scored` true labels.
        held_out: Whether those labels were passed to `report`, and not to the fit.
    """

    sources: tuple[str, ...]
    coverage: np.ndarray
    accuracy: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    level: float
    copies: list[tuple[str, ...]]
    worse_than_chance: list[str]
    independent: bool | None
    converged: bool
    steps: int
    unidentified: list[str]
    scores: LabelScores | None = None
    vote_scores: LabelScores | None = None
    n_scored: int = 0
    held_out: bool = False

    def to_dict(self) -> dict[str, Any]:
        """The columns, for any data frame library."""
        names = ["coverage", "accuracy", "low", "high", "weight"]
        return {"source": list(self.sources)} | {name: getattr(self, name) for name in names}

    def _cells(self) -> dict[str, list[str]]:
        ends = zip(percent(self.low), percent(self.high), strict=True)
        return {
            "source": list(self.sources),
            "coverage": percent(self.coverage),
            "accuracy": percent(self.accuracy),
            f"{self.level * 100:g}% interval": [
                "-" if a == "-" else f"{a} to {b}" for a, b in ends
            ],
            "weight": [f"{weight:.2f}" for weight in self.weight],
        }

    def _notes(self) -> Iterator[str]:
        ending = "converged" if self.converged else "did not converge"
        yield f"The fit {ending} in {self.steps} steps."
        for group in self.copies[:10]:
            yield f"Copies, counted as one source: {brief(group)}."
        if len(self.copies) > 10:
            yield f"There are {len(self.copies) - 10:,} more groups of copies."
        if self.worse_than_chance:
            yield f"These sources look worse than chance: {brief(self.worse_than_chance)}."
        yield from self.unidentified
        if self.scores and self.vote_scores:
            seen = "" if self.held_out else ", which the fit has seen"
            yield (
                f"On {self.n_scored:,} true labels{seen}: accuracy {self.scores.accuracy:.1%} and "
                f"macro-F1 {self.scores.macro_f1:.1%}; the majority vote has "
                f"{self.vote_scores.accuracy:.1%} and {self.vote_scores.macro_f1:.1%}."
            )


def make_report(
    fit: Fit, spread: np.ndarray, level: float, scored: VoteRows, held_out: bool
) -> LabelReport:
    """The report of `fit`, whose accuracies vary by `spread` from sample to sample."""
    names = np.array(scored.votes.sources, object)
    votes, classes = np.asarray(fit.counts.votes, float), np.asarray(fit.counts.classes, float)
    cast = votes.sum(axis=1)
    accuracy = np.where(cast > 0, np.asarray(fit.accuracy, float), np.nan)
    chance = votes @ classes / classes.sum() / np.maximum(cast, 1e-9)
    is_worse = (cast > 0) & ((np.asarray(fit.weight) < 0) | (accuracy < chance))
    survey = fit.setup.findings if isinstance(fit.setup.findings, Survey) else None
    labelled = scored.take(np.flatnonzero(scored.all_gold() >= 0))
    even = np.zeros(len(classes), np.float32)
    vote = Tables.of(even, np.ones(votes.shape, np.float32), is_tally=True)  # type: ignore[arg-type]
    return LabelReport(
        scored.votes.sources,
        cast / classes.sum(),
        accuracy,
        *_wilson(accuracy, spread**2 + np.asarray(fit.doubt) ** 2, cast, level),
        np.where(cast > 0, np.asarray(fit.weight, float), 0),
        level,
        _groups(np.asarray(fit.setup.group), names),
        names[is_worse].tolist(),
        None if survey is None else bool(survey.independent),
        bool(fit.status.converged),
        int(fit.status.steps),
        list(_unidentified(fit, survey, names, scored.votes.classes)),
        _score(fit.tables, labelled),
        _score(vote, labelled),
        round(labelled.all_weights().sum()),
        held_out,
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
    parts = [part for _, part in posteriors(tables, VoteRows(labelled.votes))]
    return score_labels(np.concatenate(parts), labelled.all_gold(), labelled.all_weights())


def _wilson(
    share: np.ndarray, variance: np.ndarray, n_votes: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, for as many checked votes as would give this variance."""
    n = np.minimum(np.maximum(share * (1 - share), 1e-6) / (variance + 1e-12), n_votes + 1e-9)
    pull = NormalDist().inv_cdf((1 + level) / 2) ** 2 / n
    half = np.sqrt(pull * (share * (1 - share) + pull / 4))
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def _groups(first: np.ndarray, names: np.ndarray) -> list[tuple[str, ...]]:
    links = sparse.csr_array(
        (np.ones(len(first)), (np.arange(len(first)), first)), (len(first),) * 2
    )
    part = connected_components(links, directed=False)[1]
    return [tuple(names[part == number]) for number in np.flatnonzero(np.bincount(part) > 1)]


def _unidentified(
    fit: Fit, survey: Survey | None, names: np.ndarray, classes: np.ndarray
) -> Iterator[str]:
    voted, share = np.asarray(fit.counts.votes) > 0, np.asarray(fit.setup.share)
    speaks = voted.any(axis=1)
    if not speaks.all():
        silent = brief(names[~speaks].tolist())
        yield f"These sources never vote, so nothing is learned of them: {silent}."
    if not voted.any(axis=0).all():
        unvoted = brief(classes[~voted.any(axis=0)].tolist())
        yield f"These classes get no vote, so only silence and the prior speak for them: {unvoted}."
    if fit.setup.prior_refuted:
        yield (
            "The votes contradict class_prior, so the sources were judged without it. "
            "Check that its order is that of the classes."
        )
    if share @ speaks < 2.5:
        yield (
            "With fewer than three distinct sources, accuracies cannot be identified from the "
            "votes: those shown are mostly assumed."
        )
    elif survey is not None and not survey.independent:
        yield (
            "The sources depend on each other, or overlap too little to tell, so accuracies and "
            "the class prior are partly assumed. True labels or class_prior would sharpen them."
        )
