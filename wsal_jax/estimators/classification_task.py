"""`joint.Classifier` behind `ActiveLearner(pool, "classification")`."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from wsal_jax import joint
from wsal_jax._host.matrices import padded, padded_shape
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.settings import key_of
from wsal_jax.active.selection import as_strategy
from wsal_jax.estimators import classification
from wsal_jax.estimators.task import Task
from wsal_jax.labeling import Votes, as_votes
from wsal_jax.labeling.coding import (
    Coding,
    brief,
    class_array,
    factorize_labels,
    stated_coding,
    widen_classes,
)
from wsal_jax.labeling.record import Answers
from wsal_jax.reports.answers import AnswerReport


class ClassificationTask(Task):
    """A prior from the votes, corrected by the answers, which may bring new classes."""

    FLOAT64 = True

    def __init__(
        self,
        features: Any,
        featurizer: Any,
        *,
        votes: Any,
        model: Any,
        label_model: Any,
        classes: Any,
        basis: Any,
        strategy: Any,
        seed: int,
    ) -> None:
        if not isinstance(model, joint.Classifier | None):
            raise ValueError(
                f"for classification, model must be a joint.Classifier, not {model!r}."
            )
        if votes is None and label_model is not None:
            raise ValueError("label_model has no votes to combine. Pass votes, or leave it out.")
        as_strategy(strategy, joint.Classifier(), None)
        self.rows, self.is_scaled = (
            classification.apply_basis(basis, features),
            featurizer.is_scaled,
        )
        self.given_model, self.basis, self.strategy, self.seed = model, basis, strategy, seed
        self.label_model = classification.label_model_for(label_model, model, classes=classes)
        stated = self.label_model.classes
        self.given_classes = np.empty(0) if stated is None else stated_coding(stated).classes
        self.are_classes_fixed = not (stated is None and self.label_model.class_prior is None)
        self.votes: Votes | None = None
        if votes is not None:
            self.votes = classification.read_votes(votes, features.shape[0], self.label_model)
            self.given_classes = self.votes.classes
        self.classes = self.given_classes
        classification.check_fit(self.start)

    def read(self, labels: Any) -> np.ndarray:
        abstain = None if self.votes is None else self.votes.abstain
        is_fixed = self.are_classes_fixed
        coding = Coding(
            self.classes if is_fixed else widen_classes(self.classes, labels, abstain), abstain
        )
        codes = coding.encode(factorize_labels(labels, "label {}"), np.int32)
        if (codes < 0).any():
            raise ValueError(
                f"label {np.argmax(codes < 0)} is missing or abstains. Give one of the classes "
                f"{brief(coding.classes.tolist())}, or pass that row to skip."
            )
        return coding.classes[codes]

    def note_labels(self, labels: np.ndarray) -> None:
        """Widen the given classes by those among all labels, an audit's too."""
        given = self.given_classes.tolist()
        classes = given + sorted({*labels.tolist()} - {*given})
        classes = sorted(classes) if given == sorted(given) else classes
        if classes != self.classes.tolist():
            self.classes = class_array(classes)
            self._forget("start", "model", "fitted_label_model")

    def tell(self, answers: Answers) -> None:
        super().tell(answers)
        self._forget("pool_probabilities")

    def codes_of(self, labels: np.ndarray) -> np.ndarray:
        """The position of each label among the classes."""
        return Coding(self.classes, None).encode(factorize_labels(labels, "label {}"), np.int32)

    @cached_property
    def fitted_label_model(self) -> Any:
        if self.votes is None:
            return None
        settings = classification.label_model_for(self.label_model, None)
        return settings.fit(self.all_votes)

    @cached_property
    def model(self) -> joint.Classifier:
        """Without votes, spare classes save a compilation whenever a new one shows."""
        n_classes = width = max(len(self.classes), 2)
        if self.votes is None and not self.are_classes_fixed and n_classes > 2:
            width = bucket(n_classes, 16)
        given = self.given_model, self.basis, self.is_scaled, self.fitted_label_model
        return classification.classifier_for(*given, n_classes=width, n_spare=width - n_classes)

    @cached_property
    def start(self) -> joint.ClassifierState:
        shape, weak = padded_shape(self.rows) if self.is_padded else self.rows.shape, None
        if self.votes is not None:
            weak = classification.weak_labels(
                self.fitted_label_model, self.all_votes, shape[0], not self.is_padded
            )
        weights = pad_rows(np.ones(self.rows.shape[0], np.float32), shape[0])
        inputs = key_of(self.seed), padded(self.rows, shape), weak, weights
        state = self.call(joint.Classifier.init, self.model, *inputs)
        # The built-in strategies need only the scaled copy of the pool.
        return dataclasses.replace(state, features=None, votes=None) if self.is_padded else state

    def state_after(self, answers: Answers) -> joint.ClassifierState:
        given = classification.padded_answers(answers.positions, self.codes_of(answers.labels))
        if not len(answers.positions):
            return dataclasses.replace(self.start, positions=given[0], labels=given[1])
        return classification.check_fit(
            self.call(joint.Classifier.update, self.model, self.start, *given)
        )

    def predict_both(self, features: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probabilities and class."""
        rows = classification.apply_basis(self.basis, features)
        probabilities, codes = classification.predict(self.state.model, rows, self._n_known())
        return probabilities, self.classes[np.minimum(codes, len(self.classes) - 1)]

    def predict(self, features: Any) -> np.ndarray:
        return self.predict_both(features)[1]

    @cached_property
    def pool_probabilities(self) -> np.ndarray:
        found = np.asarray(self.call(joint.Classifier.predict_pool, self.model, self.state))
        return classification.normalized(found[: self.rows.shape[0], : self._n_known()])

    def pool_labels(self) -> np.ndarray:
        return self.classes[self.pool_probabilities.argmax(axis=1)]

    def report(self) -> AnswerReport:
        gold = self._by_row(self.answers.positions, self.answers.labels)
        return AnswerReport.of(self.all_votes, gold, self.pool_probabilities.argmax(axis=1))

    def audit_guide(self, features: Any) -> dict[str, np.ndarray]:
        return {"probabilities": self.pool_probabilities}

    def estimate(
        self, sample: Any, features: Any, positions: Any, labels: Any, skipped: Any, level: float
    ) -> Any:
        given = self.pool_probabilities, self._by_row(positions, labels), self.classes, level
        votes = None if self.votes is None else self.all_votes
        return sample.estimate_classes(*given, skipped=skipped, votes=votes)

    def weights(self, width: int) -> np.ndarray:
        if callable(self.basis):
            raise ValueError("with a function as the basis, the features have no weights.")
        return classification.column_weights(self.state.model, width, self._n_known())

    @property
    def all_votes(self) -> Votes:
        """The votes, coded by all classes so far."""
        if self.votes is None:
            raise ValueError("this is about sources of votes, and this learner has no votes.")
        return as_votes(self.votes, classes=self.classes)

    def model_rows(self, positions: np.ndarray) -> Any:
        return classification.like_pool(self.start.model, self.rows[positions], len(positions))

    def _by_row(self, positions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        codes = np.full(self.rows.shape[0], -1, np.int32)
        codes[positions] = self.codes_of(labels)
        return codes

    def _n_known(self) -> int:
        if not len(self.classes):
            raise ValueError("no class is known yet. Tell a label first, or pass votes or classes.")
        return len(self.classes)

    def _forget(self, *caches: str) -> None:
        for name in caches:
            vars(self).pop(name, None)
