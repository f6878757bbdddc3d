"""`WeakClassifier`: a classifier taught by votes, and corrected by any true labels."""

import dataclasses
import inspect
import traceback
from numbers import Real
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from wsal_jax import joint
from wsal_jax._host.alignment import check_aligned
from wsal_jax._host.matrices import padded, padded_shape, to_host
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.settings import key_of, read_seed, read_weights
from wsal_jax.estimators import classification
from wsal_jax.estimators.classification import call
from wsal_jax.estimators.students import TrainingSet, fit_student, is_linear
from wsal_jax.features import Featurizer, TopFeatures, top_features
from wsal_jax.labeling import Votes, encode_gold
from wsal_jax.labeling.scoring import agreement

_DECISIONS = {"auto": "auto", "prior": "auto", "f1": "f1", None: "likeliest"}


class WeakClassifier(ClassifierMixin, BaseEstimator):
    """Learns from the votes of weak sources, and then labels rows from their features alone.

    With true labels, the linear model is the one that `ActiveLearner` has after those answers.

    Args:
        model: "linear" or a `joint.Classifier` with its settings; "mlp"; a scikit-learn classifier
            that takes `sample_weight`; or a pair `(params, apply)` in which `apply(params, rows)`
            gives logits. Your own model gets the features unscaled.
        label_model: The `LabelModel` that combines the votes, or a method's name.
        threshold: How probabilities become labels. "auto" gives each class its share of the rows
            if the label model has a `class_prior`, and else aims at macro-F1, with the class
            shares that the true labels imply. "prior" insists on the former. For two classes, "f1"
            takes the best weighted F1 on `gold`, and a number is the probability of the second
            of `classes` above which it is predicted. None takes the likeliest class.
        basis: As in `ActiveLearner`. With "auto" and few columns, true labels may bend the
            boundary; "linear" keeps it flat.
        plan: An `end_models.Plan` for "mlp" or a `(params, apply)` pair.
        classes: The classes in order, as in `LabelModel`.
        abstain: The vote that abstains, as in `LabelModel`.
        text: The text column of a frame, or a list of several.
        embed: As in `ActiveLearner`.
        random_state: Fixes the held-out rows, the starting weights and the minibatches.

    Attributes:
        classes_: The classes, sorted, in the order of the probability columns.
        label_model_: The label model, fitted to the votes.
        featurizer_: What turns the input into a matrix.
        model_: The `joint.FittedClassifier`.
        threshold_: For two classes, the probability above which the second is predicted, in the
            order of `classes` if that was given.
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
        text: Any = None,
        embed: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.label_model = label_model
        self.threshold = threshold
        self.basis = basis
        self.plan = plan
        self.classes = classes
        self.abstain = abstain
        self.text = text
        self.embed = embed
        self.random_state = random_state

    def fit(self, X: Any, votes: Any, gold: Any = None) -> "WeakClassifier":
        """Learn from `votes` on the rows of `X`. Ctrl-C ends training at the best checkpoint.

        Args:
            X: Numbers, a sparse matrix, a list of texts, or a frame.
            votes: A column for each source. One label for each row is one source.
            gold: One entry for each row: the true label, or a missing value where it is unknown.
        """
        linear, seed = is_linear(self.model, self.plan), read_seed(self.random_state)
        _check_given(votes)
        check_aligned(X=X, votes=votes, gold=gold)
        featurizer, features = Featurizer.fit(X, self.text, self.embed, seed)
        coding = {"classes": self.classes, "abstain": self.abstain}
        label_model = classification.label_model_for(self.label_model, self.model, **coding)
        votes = classification.read_votes(
            votes, features.shape[0], label_model, gold=gold, one_source=True
        )
        codes = encode_gold(gold, votes)
        _check_supervised(votes, codes)
        fields = self._decision(len(votes.classes), label_model.class_prior, codes)
        given = self.model, self.basis, featurizer.is_scaled, label_model.fit(votes)
        model = classification.classifier_for(*given, n_classes=len(votes.classes), **fields)
        known = np.flatnonzero(codes >= 0)
        # Only answers use the kernel of "auto".
        plain = dataclasses.replace(model, basis="linear" if model.basis == "auto" else model.basis)
        model = model if len(known) else plain

        rows = classification.apply_basis(self.basis, features)
        n_rows, shape = rows.shape[0], padded_shape(rows)
        shape = shape if linear else (shape[0], rows.shape[1])
        weak = classification.weak_labels(label_model, votes, shape[0])
        inputs = key_of(seed), padded(rows, shape), weak, pad_rows(np.ones(n_rows, "f4"), shape[0])
        student = logits = None
        if not linear:
            found = call(
                joint.Classifier.training_set, plain, call(joint.Classifier.init, plain, *inputs)
            )
            taught = TrainingSet(*(to_host(part)[:n_rows] for part in found))
            student = fit_student(self.model, features, taught, self.plan, seed)
            logits = pad_rows(student.logits(features, taught.scaled.__getitem__), shape[0])
        state = call(joint.Classifier.init, model, *inputs, logits)
        if len(known):
            answers = classification.padded_answers(known, codes[known])
            state = call(joint.Classifier.update, model, state, *answers)

        self.model_ = jax.device_get(classification.check_fit(state).model)
        self.featurizer_, self.student_, self.label_model_ = featurizer, student, label_model
        self.basis_ = self.basis if callable(self.basis) else None
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`."""
        return self._predict(X)[0][:, np.argsort(self.label_model_.classes_)]

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, by the `threshold` rule."""
        codes = self._predict(X)[1]
        return self.label_model_.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows whose label `y` gives.

        If `y` is votes, a row counts as right by the share of its votes for the predicted class.
        """
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        weights = read_weights(sample_weight, len(predicted))
        return agreement(predicted, y, self.label_model_.coding_, weights)

    def top_features(self, n: int = 10) -> TopFeatures:
        """For the linear model, the `n` words and columns that weigh most for each class."""
        check_is_fitted(self)
        if self.student_ or self.basis_:
            raise ValueError("only model='linear', without a function as its basis, has weights.")
        classes = self.label_model_.classes_
        weights = classification.column_weights(
            self.model_, len(self.featurizer_.names), len(classes)
        )
        return top_features(self.featurizer_, weights, classes, n)

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.label_model_.classes_)

    @property
    def n_features_in_(self) -> int:
        return self.featurizer_.n_features_in

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.featurizer_.feature_names_in is None:
            raise AttributeError("the fit had no column names")
        return np.array(self.featurizer_.feature_names_in, object)

    @property
    def threshold_(self) -> float:
        if len(self.classes_) != 2:
            raise AttributeError("threshold_ is for two classes")
        return float(self.model_.threshold)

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

    def _predict(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        features = self.featurizer_(X)
        rows = classification.apply_basis(self.basis_, features)

        def scaled(at: slice) -> Any:
            block = classification.like_pool(self.model_, rows[at], bucket(rows[at].shape[0]))
            return to_host(
                call(type(self.model_.columns).__call__, self.model_.columns, block).parts[0]
            )

        logits = self.student_ and self.student_.logits(features, scaled)
        return classification.predict(self.model_, rows, len(self.classes_), logits)

    def _decision(self, n_classes: int, class_prior: Any, codes: np.ndarray) -> dict[str, Any]:
        """The fields of `joint.Classifier` that `threshold` stands for."""
        rule = self.threshold
        is_number = isinstance(rule, Real) and 0 < float(rule) < 1
        if not (is_number or (isinstance(rule, str | None) and rule in _DECISIONS)):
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
        if is_number:
            return {"threshold": rule}
        return {} if rule == "auto" else {"decision": _DECISIONS[rule]}  # type: ignore[index]


def _check_given(votes: Any) -> None:
    """`cross_val_predict` recodes each column of `y` by itself, unless its method is "predict"."""
    if votes is None:
        raise ValueError("fit requires y to be passed, but the target y is None. Pass the votes.")
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        local = frame.f_locals if frame.f_code.co_name == "_fit_and_predict" else {}
        if local.get("method", "predict") != "predict" and np.ndim(local.get("y", 0)) == 2:
            raise ValueError(
                "for this method cross_val_predict recodes y, which garbles votes. Leave out y, "
                'and pass params={"votes": votes}.'
            )


def _check_supervised(votes: Votes, codes: np.ndarray) -> None:
    if len(votes) == 0:
        raise ValueError("X has no rows. Pass the rows that the sources voted on.")
    cast = votes.to_entries().labels if votes.codes is None else votes.codes
    if cast.max(initial=-1) < 0 and codes.max() < 0:
        raise ValueError(
            "every source abstains on every row, and there is no true label: nothing to learn "
            "from. Check the sources with wsal.summarize(votes)."
        )
