"""What `wsal label` asks of the library's classes."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import wsal_jax as wsal
from wsal_jax.cli.rounds import audit_rows
from wsal_jax.labeling import Votes, encode_labels

if TYPE_CHECKING:
    from wsal_jax.estimators.audit import AuditSample

_TOP_FEATURES = 8


class Evidence(NamedTuple):
    """What a table says about its rows. `gold` holds codes of `classes`, and -1 where unknown."""

    classes: np.ndarray
    gold: np.ndarray
    votes: Votes | None
    frame: Any
    text: list[str]
    descriptions: dict[Any, str] | None
    audit: "AuditSample | None"

    @property
    def taught(self) -> np.ndarray:
        """The true labels that a model may learn from, which an audit's are not."""
        codes = self.gold.copy()
        codes[audit_rows(self.audit)] = -1
        return codes

    @property
    def has_audit_answers(self) -> bool:
        return bool((self.gold[audit_rows(self.audit)] >= 0).any())

    def labels(self, codes: np.ndarray) -> np.ndarray:
        return np.array([*self.classes.tolist(), None], object)[codes]


class Labelled(NamedTuple):
    """Each row's code (-1 for no label) and probabilities, the rows to ask, and what to print."""

    model: Any
    codes: np.ndarray
    probabilities: np.ndarray
    asked: np.ndarray
    reports: list[Any]


def label_rows(evidence: Evidence, options: Namespace) -> Labelled:
    """Fit, estimate by the audit, draw more of it, and ask. `evidence.audit` grows in place."""
    found = (_from_votes if evidence.frame is None else _from_content)(evidence, options)
    known = np.flatnonzero(evidence.gold >= 0)
    found.codes[known] = evidence.gold[known]
    found.probabilities[known] = evidence.gold[known, None] == np.arange(len(evidence.classes))
    return found


def _source_report(evidence: Evidence, options: Namespace) -> str:
    """From the votes alone. Rows that were asked for being hard would make any source look bad."""
    report = wsal.LabelModel(class_prior=options.prior).fit(evidence.votes).report()
    if (evidence.gold < 0).all():
        return str(report)
    note = "" if evidence.audit else " To measure them, pass --audit."
    return f"The sources, judged without the true labels, which may be hard cases.{note}\n{report}"


def _from_votes(evidence: Evidence, options: Namespace) -> Labelled:
    votes, sample = evidence.votes, evidence.audit
    assert votes is not None
    truth = evidence.labels(evidence.taught) if (evidence.taught >= 0).any() else None
    model = wsal.LabelModel(class_prior=options.prior).fit(votes, truth)
    reports: list[Any] = [model.report() if truth is None else _source_report(evidence, options)]
    probabilities = model.predict_proba(votes, truth)
    codes = np.where(model.decided(votes, truth), probabilities.argmax(axis=1), -1)
    if sample is not None:
        if evidence.has_audit_answers:
            given = probabilities, evidence.gold, evidence.classes
            reports.append(sample.estimate_classes(*given, votes=votes, predictions=codes))
        sample.draw(options.audit, evidence.gold < 0, 0, probabilities=probabilities)
    asked = np.empty(0, np.int64)
    rows = np.setdiff1d(np.arange(len(votes)), audit_rows(sample))
    if options.next and len(rows):
        asked = rows[model.ask(votes[rows], options.next, None if truth is None else truth[rows])]
    return Labelled(model, codes, probabilities, asked, reports)


def _from_content(evidence: Evidence, options: Namespace) -> Labelled:
    classes, known = evidence.classes, np.flatnonzero(evidence.gold >= 0)
    has_sources = evidence.votes is not None or evidence.descriptions is not None
    learner = wsal.ActiveLearner(
        evidence.frame,
        "classification",
        votes=evidence.votes,
        text=evidence.text or None,
        embed=options.embed,
        descriptions=evidence.descriptions,
        label_model=wsal.LabelModel(class_prior=options.prior) if has_sources else None,
        classes=classes if len(classes) > 1 else None,
    )
    learner.audit_sample = evidence.audit
    learner.tell(known, classes[evidence.gold[known]])
    reports: list[Any] = []
    if evidence.votes is not None:
        reports += [_source_report(evidence, options)]
    if has_sources or len(set(evidence.taught.tolist()) - {-1}) > 1:
        codes, probabilities = encode_labels(learner.pool_labels(), classes), learner.pool_proba()
        reports += [learner.top_features(_TOP_FEATURES)]
        if options.suggest:
            rules = learner.suggest_rules(options.suggest)
            reports += ["\n".join(map(str, rules)) or "No further keyword looks reliable."]
        reports += [learner.estimate()] if evidence.has_audit_answers else []
    elif options.audit or options.save or not options.next:
        raise ValueError(
            "there is no model yet: that takes --votes, --rules, --classes with --embed, or true "
            "labels of two classes in --gold. To get those, start with --next 25 alone."
        )
    else:
        codes = np.full(len(evidence.gold), -1)
        probabilities = np.ones((len(codes), len(classes))) / max(len(classes), 1)
    if options.audit:  # first, so that it is a sample of all open rows
        learner.audit(options.audit)
    return Labelled(learner, codes, probabilities, learner.ask(options.next), reports)
