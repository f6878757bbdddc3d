"""`WeakClassifier`: a classifier taught by votes, and corrected by any true labels."""

import dataclasses
import functools
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from wsal_jax._host.features import as_features
from wsal_jax._host.matrices import side_by_side
from wsal_jax.estimators.classifier import (
    Classifier,
    Pool,
    correct,
    finish_prior,
    linear_prior,
    prior_from_logits,
    with_faults,
)
from wsal_jax.estimators.columns import Columns
from wsal_jax.estimators.settings import read_seed
from wsal_jax.estimators.students import Student, check_model, teach
from wsal_jax.estimators.supervision import Supervision, label_model_with, read_votes
from wsal_jax.labeling import Votes, encode_gold

_THRESHOLDS = ("auto", "prior", "f1")


class WeakClassifier(ClassifierMixin, BaseEstimator):
    """Learns from the votes of weak sources, and then labels rows from their features alone.

    With true labels, the linear model is the one that `ActiveLearner` has after those answers.

    Args:
        model: "linear", "mlp", a scikit-learn classifier that takes `sample_weight`, or a pair
            `(params, apply)` in which `apply(params, rows)` gives logits. Your own model gets the
            features as they are, and the built-in ones scale them.
        label_model: The `LabelModel` that combines the votes. A copy of it is fitted.
        threshold: How probabilities become labels. "auto" gives each class its share of the rows
            if the label model has a `class_prior`, and else aims at macro-F1, with the class
            shares that the true labels imply. "prior" insists on the former. For two classes, "f1"
            takes the best weighted F1 on `gold`, and a number is the probability of the second
            class above which it is predicted. None takes the likeliest class.
        basis: As in `ActiveLearner`. With "auto" and few columns, true labels may bend the
            boundary; "linear" keeps it flat.
        plan: An `end_models.Plan` for "mlp" or a `(params, apply)` pair.
        classes: The classes in order, as in `LabelModel`.
        abstain: The vote that abstains, as in `LabelModel`.
        random_state: Fixes the held-out rows, the starting weights and the minibatches.

    Attributes:
        classes_: The classes, in the order of the probability columns.
        label_model_: The label model, fitted to the votes.
        threshold_: For two classes, the probability above which the second is predicted.
        params_: The best checkpoint of "mlp" or of a `(params, apply)` pair.
        history_: For those two, the "train" and "validation" loss of each epoch.
    """

    def __init__(
        self,
        model: Any = "linear",
        *,
        label_model: Any = None,
        threshold: str | float | None = "auto",
        basis: Any = "auto",
        plan: Any = None,
        classes: Any = None,
        abstain: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.label_model = label_model
        self.threshold = threshold
        self.basis = basis
        self.plan = plan
        self.classes = classes
        self.abstain = abstain
        self.random_state = random_state

    def fit(self, X: Any, votes: Any, gold: Any = None) -> "WeakClassifier":
        """Learn from `votes` on the rows of `X`. Ctrl-C ends training at the best checkpoint.

        `gold` has one entry for each row: the true label, or a missing value where it is unknown.
        """
        check_model(self.model, self.plan)
        seed = read_seed(self.random_state)
        features, names = as_features(X, sparse=True)
        settings = label_model_with(self.label_model, classes=self.classes, abstain=self.abstain)
        votes = read_votes(votes, features.shape[0], settings, gold)
        codes = encode_gold(gold, votes)
        _check_supervised(votes, codes)
        self._check_threshold(len(votes.classes), settings.class_prior, codes)
        columns = Columns.of(features, self.basis, seed)
        supervision = Supervision.of(votes, settings)

        lesson, busiest = supervision.lesson(seed)
        pool = Pool(columns.taught(features))
        taught, student, known = pool.columns, None, np.flatnonzero(codes >= 0)
        if isinstance(self.model, str) and self.model == "linear":
            prior = linear_prior(pool, lesson)
        else:
            student = teach(self.model, features, pool, lesson, self.plan, seed)
            logits = student.logits(features, taught)
            prior, pool = prior_from_logits(pool, logits, lesson)
        if len(known):
            prior = with_faults(prior, pool, lesson, busiest)
        prior, pool = finish_prior(prior, pool, columns.extra(taught), supervision.class_prior)
        classifier, found = correct(prior, pool, votes.classes, known, codes[known])
        probabilities = classifier.known(found, pool.n_rows)

        self.classifier_ = self._deciding(classifier, probabilities, supervision.class_prior, codes)
        self.columns_, self.student_, self.names_ = columns, student, names
        self.classes_, self.label_model_ = votes.classes, supervision.label_model
        self.n_features_in_ = features.shape[1]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`."""
        check_is_fitted(self)
        features = as_features(X, sparse=True, like=(self.n_features_in_, self.names_))[0]
        columns_of = functools.partial(_columns, self.columns_, self.student_)
        return self.classifier_.probabilities(features, columns_of)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, by the `threshold` rule."""
        probabilities = self.predict_proba(X)
        return self.classifier_.decide(probabilities)

    @property
    def threshold_(self) -> float:
        if len(self.classes_) != 2:
            raise AttributeError("threshold_ is for two classes")
        return self.classifier_.threshold

    @property
    def params_(self) -> Any:
        return self.student_.params  # type: ignore[union-attr]

    @property
    def history_(self) -> dict[str, np.ndarray]:
        return self.student_.history  # type: ignore[union-attr]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_threshold(self, n_classes: int, class_prior: Any, codes: np.ndarray) -> None:
        rule = self.threshold
        is_number = isinstance(rule, Real) and 0 < float(rule) < 1
        if not (is_number or rule is None or (isinstance(rule, str) and rule in _THRESHOLDS)):
            raise ValueError(
                f"threshold must be 'auto', 'prior', 'f1', None or a probability between 0 and 1, "
                f"not {rule!r}."
            )
        if (is_number or rule == "f1") and n_classes != 2:
            raise ValueError(
                f"threshold={rule!r} is for two classes, and there are {n_classes}. Use 'auto'."
            )
        if rule == "prior" and class_prior is None:
            raise ValueError(
                "threshold='prior' needs a class prior. "
                "Pass label_model=LabelModel(class_prior=...)."
            )
        if rule == "f1" and not {0, 1} <= set(np.unique(codes)):
            raise ValueError("threshold='f1' needs true labels of both classes. Pass them as gold.")

    def _deciding(
        self, classifier: Classifier, probabilities: np.ndarray, class_prior: Any, codes: np.ndarray
    ) -> Classifier:
        if self.threshold is None:
            return dataclasses.replace(classifier, offsets=np.zeros_like(classifier.offsets))
        if not isinstance(self.threshold, str):
            return classifier.at_log_odds(np.log(self.threshold / (1 - self.threshold)))
        if self.threshold == "f1":
            return classifier.by_f1(probabilities[codes >= 0], codes[codes >= 0])
        if class_prior is None:
            return classifier
        return classifier.by_prior(probabilities, class_prior)


def _check_supervised(votes: Votes, codes: np.ndarray) -> None:
    if len(votes) == 0:
        raise ValueError("X has no rows. Pass the rows that the sources voted on.")
    cast = votes.to_entries().labels if votes.codes is None else votes.codes
    if cast.max(initial=-1) < 0 and codes.max() < 0:
        raise ValueError(
            "every source abstains on every row, and there is no true label: nothing to learn "
            "from. Check the sources with wsal.summarize(votes)."
        )


def _columns(columns: Columns, student: Student | None, features: Any) -> Any:
    taught = columns.taught(features)
    logits = student and student.logits(features, taught)
    return side_by_side([taught, logits, columns.extra(taught)])
