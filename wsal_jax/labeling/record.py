"""The record of a learner: which rows were asked, skipped and answered."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

OPEN, PENDING, SKIPPED, LABELLED = range(4)


class Answers(NamedTuple):
    """Answers, in the order in which they came.

    A repeated measurement repeats its position. `noise` is NaN where none was stated.
    """

    positions: np.ndarray
    labels: np.ndarray
    noise: np.ndarray


NO_ANSWERS = Answers(np.empty(0, np.int64), np.empty(0), np.empty(0))


class Event(NamedTuple):
    """One call in a learner's history.

    Attributes:
        action: The method called: ask, audit, tell, skip or release.
        positions: The rows that it named.
        labels: The labels of a "tell".
        n_labels: How many rows had a label after the call.
    """

    action: str
    positions: np.ndarray
    labels: np.ndarray | None
    n_labels: int


@dataclass
class Record:
    """Each row's status, all answers in the order in which they came, and the calls so far."""

    status: np.ndarray
    answers: Answers = NO_ANSWERS
    history: list[Event] = field(default_factory=list)

    def rows(self, status: int) -> np.ndarray:
        return np.flatnonzero(self.status == status)

    def note(self, action: str, positions: np.ndarray, status: int, labels: Any = None) -> None:
        self.status[positions] = status
        n_labels = len(np.unique(self.answers.positions))
        self.history.append(Event(action, positions.copy(), labels, n_labels))

    def without(self, positions: np.ndarray) -> Answers:
        """The answers for all other rows."""
        kept = ~np.isin(self.answers.positions, positions)
        return Answers(*(part[kept] for part in self.answers))

    def tell(self, new: Answers, repeat: bool) -> None:
        """Add answers. Unless they `repeat` a measurement, they replace their rows' old ones."""
        old, added = (self.answers, new) if repeat else (self.without(new.positions), _once(new))
        if len(old.positions):
            if old.labels.shape[1:] != new.labels.shape[1:]:
                raise ValueError(
                    f"each label has shape {new.labels.shape[1:]}, and the earlier ones have "
                    f"{old.labels.shape[1:]}. Pass the same outputs every time, with NaN for none."
                )
            added = Answers(*map(_joined, old, added, strict=True))
        self.answers = added
        self.note("tell", new.positions, LABELLED, new.labels)

    def labels(self) -> np.ndarray:
        """One label for each labelled row, by position: the mean, where it was measured again."""
        _, first, row = np.unique(self.answers.positions, return_index=True, return_inverse=True)
        labels = self.answers.labels
        if len(first) == len(row):
            return labels[first]
        sums, counts = np.zeros((2, *labels[first].shape))
        np.add.at(sums, row, np.nan_to_num(labels))
        np.add.at(counts, row, ~np.isnan(labels))
        return sums / np.where(counts > 0, counts, np.nan)

    def read_positions(self, positions: Any) -> np.ndarray:
        array, n_rows = np.asarray(positions), len(self.status)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(
                f"positions must be a list of integers, not {array.dtype} of shape {array.shape}. "
                "Turn a mask into positions with np.flatnonzero."
            )
        if len(outside := array[(array < 0) | (array >= n_rows)]):
            raise ValueError(
                f"position {outside[0]} is out of range: the pool's rows are 0 to {n_rows - 1}."
            )
        return array.astype(np.int64)


def _joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    is_mixed = (old.dtype.kind == "U") != (new.dtype.kind == "U")
    return np.concatenate([old, new], dtype=object if is_mixed else None)


def _once(answers: Answers) -> Answers:
    """Each row's answer once, if it was given no other."""
    _, first, row = np.unique(answers.positions, return_index=True, return_inverse=True)
    ours, theirs = answers.labels[first[row]], answers.labels
    differs = ((ours != theirs) & ((ours == ours) | (theirs == theirs))).reshape(len(row), -1)
    if differs.any():
        at = int(differs.any(axis=1).argmax())
        raise ValueError(
            f"position {answers.positions[at]} is given both {ours.tolist()[at]!r} and "
            f"{theirs.tolist()[at]!r}. Pass one label a row; a later call to tell replaces it. "
            "For repeated measurements pass repeat=True."
        )
    return Answers(*(part[np.sort(first)] for part in answers))
