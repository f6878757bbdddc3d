"""What `WeakClassifier` and the learner share: encode and pad for `joint.Classifier`, and back."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
import scipy.sparse

from wsal_jax import joint
from wsal_jax._host.execution import host_call, one_blas_thread
from wsal_jax._host.features import as_features
from wsal_jax._host.matrices import MIN_ROWS, in_blocks, padded
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax.estimators.label_model import LabelModel
from wsal_jax.features import described_share
from wsal_jax.joint.targets import MAX_SOURCES
from wsal_jax.labeling import Votes, as_votes
from wsal_jax.labeling.coding import BOTH_CODINGS

MIN_PADDED_ANSWERS = 256


def call(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Run a pure function with 64-bit types allowed, so that columns are scaled as they came."""
    with jax.enable_x64(True), one_blas_thread():
        return jax.block_until_ready(host_call(function)(*args, **kwargs))


def label_model_for(label_model: Any, model: Any, **coding: Any) -> LabelModel:
    """A copy of the user's label model, or else that of `model`, with `classes` and `abstain`."""
    if label_model is None:
        own = isinstance(model, joint.Classifier)
        label_model = LabelModel(model.label_model) if own else LabelModel()
    elif not isinstance(label_model, LabelModel):
        label_model = LabelModel(label_model)
    settings = label_model.get_params()
    for name, value in (coding | {"class_prior": getattr(model, "class_prior", None)}).items():
        own = settings[name]
        if value is not None and own is not None and not np.array_equal(own, value):
            raise ValueError(
                f"{name}={value!r} differs from the label model's {own!r}. Give only one."
            )
        settings[name] = own if value is None else value
    return type(label_model)(**settings)


def read_votes(votes: Any, n_rows: int, label_model: LabelModel, **options: Any) -> Votes:
    """`votes` in the label model's coding, checked against the number of rows of features."""
    try:
        votes = as_votes(votes, classes=label_model.classes, abstain=label_model.abstain, **options)
    except ValueError as error:
        if BOTH_CODINGS not in str(error):
            raise
        raise ValueError(f"{error} It goes in label_model=LabelModel(abstain=...).") from None
    if len(votes) != n_rows:
        raise ValueError(
            f"there are {n_rows} rows of features and {len(votes)} rows of votes. "
            "Apply the sources to the same rows, in the same order."
        )
    return votes


def classifier_for(
    model: Any, basis: Any, is_scaled: bool, label_model: LabelModel | None, **fields: Any
) -> joint.Classifier:
    """The user's `joint.Classifier`, or the default one, with what the class knows filled in."""
    model = model if isinstance(model, joint.Classifier) else joint.Classifier()
    if not isinstance(basis, str) or basis != "auto":
        fields["basis"] = "linear" if callable(basis) else basis
    if is_scaled and model.scaling == "auto" and not callable(basis):
        fields["scaling"] = "none"
    shares = model.class_prior
    if label_model is not None and label_model.class_prior is not None:
        shares = label_model.class_prior_
    shares = None if shares is None else np.asarray(shares, np.float32)
    # The label model has run already, so its settings need not reach the compiled programs.
    fields |= {"class_prior": shares, "label_model": None, "dtype": model.dtype or "float32"}
    return dataclasses.replace(model, **fields)


def apply_basis(basis: Any, features: Any) -> Any:
    """The columns that a user's function makes of the features, or else the features."""
    if not callable(basis):
        return features
    result = as_features(basis(features), sparse=True)[0]
    if result.shape[0] != features.shape[0]:
        raise ValueError(
            f"the basis turned {features.shape[0]} rows into {result.shape[0]}. "
            "It must return one row for each."
        )
    return result


def weak_labels(
    label_model: LabelModel, votes: Votes, n_rows: int, all_sources: bool = False
) -> joint.WeakLabels:
    """A fitted label model's verdict, and the votes that the classifier reads, padded."""
    soft_labels = label_model.predict_proba(
        votes, out=np.empty((len(votes), len(votes.classes)), "f4")
    )
    codes = _hard_votes(votes, len(votes.sources) if all_sources else MAX_SOURCES)
    shape = n_rows, codes.shape[1] if all_sources else bucket(codes.shape[1], 8)
    class_prior: Any = label_model.class_prior_.astype(np.float32)
    parts = pad_rows(soft_labels, n_rows), class_prior, padded(codes, shape, -1)
    return joint.WeakLabels(*parts, described_share(votes) or None)


def padded_answers(positions: np.ndarray, codes: np.ndarray) -> tuple[Any, Any]:
    size = bucket(len(positions), MIN_PADDED_ANSWERS)
    return pad_rows(positions.astype(np.int32), size, -1), pad_rows(
        codes.astype(np.int32), size, -1
    )


def check_fit(state: joint.ClassifierState) -> joint.ClassifierState:
    """The state, unless a fit overflowed."""
    status = jax.device_get(state.model.status)
    if status.diverged:
        raise ValueError("the classifier's fit overflowed. Rescale the largest features.")
    if not status.converged:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn("the classifier's fit ran out of steps.", ConvergenceWarning, stacklevel=2)
    return state


def predict(
    fitted: joint.FittedClassifier, rows: Any, n_classes: int, logits: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and the class codes of any number of rows."""

    def of_block(at: slice) -> np.ndarray:
        block = like_pool(fitted, rows[at], bucket(rows[at].shape[0], MIN_ROWS))
        given = None if logits is None else pad_rows(logits[at], len(block))
        return np.column_stack(
            jax.device_get(call(joint.FittedClassifier.predict, fitted, block, given))
        )

    found = in_blocks(of_block, rows.shape[0])
    return normalized(found[:, :n_classes]), found[:, -1].astype(np.int64)


def like_pool(fitted: joint.FittedClassifier, rows: Any, n_rows: int) -> Any:
    """`rows` padded to `n_rows` and to the width of the fit, and dense if that was."""
    scaling = fitted.columns.scaling
    rows = rows.toarray() if scipy.sparse.issparse(rows) and not scaling.is_sparse else rows
    return padded(rows, (n_rows, len(scaling.factor)))


def normalized(probabilities: Any) -> np.ndarray:
    """Float32 probabilities as float64 ones that sum to 1 and have a finite log."""
    positive = np.asarray(probabilities, np.float64) + 1e-300
    return positive / positive.sum(axis=1, keepdims=True)


def column_weights(fitted: joint.FittedClassifier, width: int, n_classes: int) -> np.ndarray:
    """The logits' slope along each feature, apart from any kernel."""
    factor, weights = np.asarray(fitted.columns.scaling.factor), np.asarray(fitted.layer.weights)
    return factor[:width, None] * weights[:width, :n_classes]


def _hard_votes(votes: Votes, width: int) -> np.ndarray:
    """Codes of the `width` busiest sources. A split vote counts if one class has most of it."""
    if votes.codes is not None:
        if len(votes.sources) <= width:
            return votes.codes
        return votes.codes[:, np.argsort(-(votes.codes >= 0).sum(axis=0), kind="stable")[:width]]
    entries, n_sources = votes.to_entries(), len(votes.sources)
    counts = np.bincount(entries.sources, entries.weights, n_sources) * (n_sources > width)
    column = np.argsort(np.argsort(-counts, kind="stable"))[entries.sources]
    kept = (column < width) & (entries.weights > 0.5)
    codes: np.ndarray = np.full((len(votes), min(width, n_sources)), -1, votes.coding.dtype)
    codes[entries.rows[kept], column[kept]] = entries.labels[kept]
    return codes
