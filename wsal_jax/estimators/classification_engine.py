"""The model behind `ActiveLearner(pool, "classification")`."""

import dataclasses
from functools import cached_property
from typing import Any

import jax
import numpy as np

from wsal_jax import joint
from wsal_jax._host.execution import host_call
from wsal_jax._host.matrices import row_groups
from wsal_jax._host.padding import bucket
from wsal_jax.estimators.answer_report import AnswerReport
from wsal_jax.estimators.classifier import (
    Classifier,
    Pool,
    correct,
    finish_prior,
    linear_prior,
    with_faults,
)
from wsal_jax.estimators.columns import Columns
from wsal_jax.estimators.questions import Questioner, as_strategy, without_repeats
from wsal_jax.estimators.supervision import Supervision, label_model_with, read_votes
from wsal_jax.joint.prior import RULED_OUT
from wsal_jax.labeling import as_votes
from wsal_jax.labeling.coding import (
    Coding,
    brief,
    class_array,
    distinct_labels,
    factorize_labels,
    stated_coding,
)

_PER_FIT = ("_fit", "_classifier", "_pool_probabilities")
_CACHES = (*_PER_FIT, "_pool", "_groups")


class ClassificationEngine:
    """A prior from the votes, corrected by the answers. See `engine.ClassifyingEngine`."""

    def __init__(
        self,
        pool: Any,
        *,
        votes: Any,
        label_model: Any,
        classes: Any,
        strategy: Any,
        basis: Any,
        random_state: int,
    ) -> None:
        as_strategy(strategy)
        if votes is None and label_model is not None:
            raise ValueError("label_model has no votes to combine. Pass votes, or leave it out.")
        self.features, self.strategy, self.seed = pool, strategy, random_state
        self.columns = Columns.of(pool, basis, random_state)
        self.settings: Any = None
        self.votes = None
        self.given_classes = None if classes is None else stated_coding(classes).classes
        self.classes_are_fixed = classes is not None
        if votes is not None:
            self.settings = settings = label_model_with(label_model, classes=classes)
            self.votes = read_votes(votes, pool.shape[0], settings)
            self.given_classes = self.votes.classes
            self.classes_are_fixed = not (settings.classes is None and settings.class_prior is None)
        self.positions, self.codes = np.empty(0, np.int64), np.empty(0, np.int32)
        self._start(np.empty(0) if self.given_classes is None else self.given_classes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHES}

    def check(self, labels: Any) -> np.ndarray:
        coding, factor = self._coding(labels), factorize_labels(labels, "label {}")
        codes = coding.encode(factor, np.int32)
        for entry in np.flatnonzero(codes < 0)[:1]:
            raise ValueError(
                f"label {entry} is missing or abstains. Give one of the classes "
                f"{brief(coding.classes.tolist())}, or pass that row to skip."
            )
        return coding.classes[codes]

    def fit(self, positions: np.ndarray, labels: np.ndarray) -> None:
        coding = self._coding(labels, self.given_classes)
        if coding.classes.tolist() != self.classes.tolist():
            self._start(coding.classes)
        self.positions = positions
        self.codes = coding.encode(factorize_labels(labels, "label {}"), np.int32)
        for name in _PER_FIT:
            vars(self).pop(name, None)

    def select(self, n: int, available: np.ndarray, pending: np.ndarray, seed: int) -> np.ndarray:
        strategy, questioner = as_strategy(self.strategy), self._questioner()
        available, picks = available.copy(), np.empty(0, np.int64)
        while len(picks) < n:
            known = np.concatenate([self.positions, pending, picks])
            is_random = strategy == joint.STRATEGIES["random"]
            eligible = available if is_random else without_repeats(available, known, self._groups)
            part = questioner.batch(n - len(picks), eligible, known, strategy, seed + len(picks))
            available[part] = False
            picks = np.concatenate([picks, part])
        return picks

    def predict_proba(self, features: Any) -> np.ndarray:
        return self._classifier.probabilities(features, self.columns)

    def predict(self, features: Any) -> np.ndarray:
        return self._classifier.decide(self.predict_proba(features))

    def pool_proba(self) -> np.ndarray:
        return self._pool_probabilities.copy()

    def pool_labels(self) -> np.ndarray:
        return self.classes[self._pool_probabilities.argmax(axis=1)]

    def report(self) -> AnswerReport:
        if self.supervision is None:
            raise ValueError("the report is about sources of votes, and this learner has no votes.")
        votes = self.supervision.votes
        return AnswerReport.of(votes, self.positions, self.codes, self._pool_probabilities)

    def room_to_improve(self) -> float:
        if len(np.unique(self.codes)) < 2 and self.supervision is None:
            return 1.0
        return self._questioner().reducible_share(self.positions)

    def _coding(self, labels: Any, known: Any = ...) -> Coding:
        """The coding of the `known` classes, by default today's, widened to fit `labels`."""
        known = self.classes if known is ... else known
        abstain = None if self.votes is None else self.votes.abstain
        listed = [] if known is None else known.tolist()
        if self.classes_are_fixed:
            return Coding(known, abstain)
        factor = factorize_labels(labels, "label {}")
        unseen = {key: value for key, value in factor.values.items() if value not in listed}
        added = distinct_labels([dataclasses.replace(factor, values=unseen)], abstain, listed)
        if len({isinstance(label, str) for label in listed + added}) > 1:
            return Coding(known, abstain)
        in_order = listed == sorted(listed)
        return Coding(class_array(sorted(listed + added) if in_order else listed + added), abstain)

    def _start(self, classes: np.ndarray) -> None:
        """Fit the prior. Without votes, spare classes save a compilation when a new one shows."""
        taught, supervision = Pool(self.columns.taught(self.features)), None
        if self.votes is None:
            spare = len(classes) > 2 and not self.classes_are_fixed
            width = bucket(len(classes), 16) if spare else len(classes)
            prior = _with_spare_classes(taught, max(len(classes), 2), max(width, 2))
        else:
            supervision = Supervision.of(as_votes(self.votes, classes=classes), self.settings)
            lesson, busiest = supervision.lesson(self.seed)
            prior = with_faults(linear_prior(taught, lesson), taught, lesson, busiest)
        self.classes, self.supervision = classes, supervision
        extra = self.columns.extra(taught.columns)
        self.prior, self._pool = finish_prior(prior, taught, extra, self._class_prior)

    @property
    def _class_prior(self) -> np.ndarray | None:
        return None if self.supervision is None else self.supervision.class_prior

    @cached_property
    def _pool(self) -> Pool:
        taught = self.columns.taught(self.features)
        return Pool(taught, self.columns.extra(taught))

    @cached_property
    def _groups(self) -> np.ndarray:
        return row_groups(self._pool.columns)

    @cached_property
    def _fit(self) -> tuple[Classifier, jax.Array]:
        return correct(self.prior, self._pool, self.classes, self.positions, self.codes)

    @cached_property
    def _classifier(self) -> Classifier:
        if not len(self.classes):
            raise ValueError("no class is known yet. Tell a label first, or pass votes or classes.")
        classifier, probabilities = self._fit
        if self._class_prior is None:
            return classifier
        on_pool = classifier.known(probabilities, self._pool.n_rows)
        return classifier.by_prior(on_pool, self._class_prior)

    @cached_property
    def _pool_probabilities(self) -> np.ndarray:
        found = self._fit[1] if self.supervision is None else self._with_votes(self.supervision)
        probabilities = self._classifier.known(found, self._pool.n_rows)
        probabilities[self.positions] = np.arange(len(self.classes)) == self.codes[:, None]
        return probabilities

    def _with_votes(self, supervision: Supervision) -> jax.Array:
        """Pool probabilities from a second classifier, which sees each row's votes as well."""
        gold = np.full(self._pool.n_rows, None, object)
        gold[self.positions] = self.classes[self.codes].tolist()
        lesson, _ = Supervision.of(supervision.votes, self.settings, gold).lesson(self.seed)
        prior, evidence = jax.device_get(host_call(joint.add_evidence)(self.prior, lesson))
        pool = Pool(self._pool.columns, evidence[: self._pool.n_rows])
        return correct(prior, pool, self.classes, self.positions, self.codes)[1]

    def _questioner(self) -> Questioner:
        classifier, probabilities = self._fit
        tilted = host_call(joint.tilt)(probabilities, classifier.offsets)
        return Questioner(self._pool, self.prior, classifier.posterior, tilted)


def _with_spare_classes(pool: Pool, n_classes: int, width: int) -> joint.WeakPrior:
    """A flat prior over `n_classes`, followed by classes of probability 0 up to `width`."""
    prior = host_call(joint.flat_prior)(pool.device, width, pool.weights)
    bias: Any = np.where(np.arange(width) < n_classes, 0, RULED_OUT).astype(np.float32)
    return dataclasses.replace(prior, mean=dataclasses.replace(prior.mean, bias=bias))
