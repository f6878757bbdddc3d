"""The votes on a pool, combined by a label model and laid out for `joint.make_lesson`."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from sklearn.base import clone

from wsal_jax import joint
from wsal_jax._host.execution import host_call
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax.estimators.label_model import LabelModel
from wsal_jax.joint.faults import MAX_DIRECTIONS
from wsal_jax.labeling import Votes, as_votes
from wsal_jax.labeling.coding import BOTH_CODINGS


@dataclass(frozen=True)
class Supervision:
    """Votes, and the label model fitted to them."""

    votes: Votes
    label_model: LabelModel

    @staticmethod
    def of(votes: Votes, settings: LabelModel, gold: Any = None) -> "Supervision":
        """Fit a copy of the label model `settings`."""
        return Supervision(votes, clone(settings).fit(votes, gold))

    @property
    def class_prior(self) -> np.ndarray | None:
        """The class prior that the user stated, if any."""
        stated = self.label_model.class_prior is not None
        return np.asarray(self.label_model.class_prior_, np.float32) if stated else None

    def lesson(self, seed: int) -> tuple[joint.Lesson, np.ndarray]:
        """The training targets, and the votes of the busiest sources, both padded to a bucket."""
        size = bucket(len(self.votes))
        soft_labels = self.label_model.predict_proba(self.votes).astype(np.float32)
        weights = pad_rows(np.ones(len(soft_labels), np.float32), size)
        busiest = _busiest_sources(self.votes, size)
        key = jax.random.key(seed)
        soft_labels, neutral = pad_rows(soft_labels, size), self._neutral(soft_labels)
        return host_call(joint.make_lesson)(key, soft_labels, neutral, busiest, weights), busiest

    def _neutral(self, soft_labels: np.ndarray) -> Any:
        """The soft label that teaches nothing: the class prior, unless all votes are for one class.

        Then silence is the only sign of the others, whatever the label model makes of it.
        """
        cast = self.votes.to_entries().labels if self.votes.codes is None else self.votes.codes
        if not ((cast >= 0) & (cast < cast.max(initial=-1))).any():
            return soft_labels.mean(axis=0, dtype=np.float64).astype(np.float32)
        return self.label_model.class_prior_.astype(np.float32)


def label_model_with(label_model: Any, **coding: Any) -> LabelModel:
    """A copy of the user's label model, or the default one, with `classes` and `abstain` set."""
    if label_model is not None and not isinstance(label_model, LabelModel):
        raise ValueError(
            f"label_model must be a LabelModel, such as LabelModel(), not {label_model!r}."
        )
    model = LabelModel() if label_model is None else clone(label_model)
    for name, value in coding.items():
        _set_once(model, name, value)
    return model


def read_votes(votes: Any, n_rows: int, settings: LabelModel, gold: Any = None) -> Votes:
    """`votes` in the label model's coding, checked against the number of rows of features."""
    try:
        votes = as_votes(votes, classes=settings.classes, abstain=settings.abstain, gold=gold)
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


def _set_once(model: LabelModel, name: str, value: Any) -> None:
    own = getattr(model, name)
    if value is not None and own is not None and not np.array_equal(own, value):
        raise ValueError(f"{name}={value!r} differs from the label model's {own!r}. Give only one.")
    if value is not None:
        model.set_params(**{name: value})


def _busiest_sources(votes: Votes, n_rows: int) -> Any:
    """Hard votes of the sources that vote most. A split vote counts if one class has most of it."""
    width = min(bucket(len(votes.sources), 8), MAX_DIRECTIONS)
    busiest = np.full((n_rows, width), -1, np.int16)
    if votes.codes is not None:
        chosen = np.argsort(-(votes.codes >= 0).sum(axis=0), kind="stable")[:width]
        busiest[: len(votes), : len(chosen)] = votes.codes[:, chosen]
        return busiest
    entries = votes.to_entries()
    counts = np.bincount(entries.sources, entries.weights, len(votes.sources))
    column = np.argsort(np.argsort(-counts, kind="stable"))[entries.sources]
    kept = (column < width) & (entries.weights > 0.5)
    busiest[entries.rows[kept], column[kept]] = entries.labels[kept]
    return busiest
