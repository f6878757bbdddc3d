"""`Audit`, for any model's probabilities, and `AuditSample`, which the learner shares with it."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np

from wsal_jax import auditing
from wsal_jax._host.alignment import check_aligned, check_answers
from wsal_jax._host.execution import host_call
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.settings import key_of, read_seed
from wsal_jax.labeling.audit_inputs import (
    read_audit_answers,
    read_audit_columns,
    read_drawn,
    read_probabilities,
    top_votes,
)
from wsal_jax.reports.audit import ClassAudit, Estimate, NumberAudit


@dataclass
class AuditSample:
    """The design of an audit. It holds no model and no answers, so both may change.

    Attributes:
        strata: Each row's stratum, fixed by the first draw. 0 if the row was not open then.
        positions: The audit rows, in the order drawn.
    """

    strata: np.ndarray
    positions: np.ndarray

    @classmethod
    def empty(cls, n_rows: int) -> "AuditSample":
        return cls(np.zeros(n_rows, np.int8), np.empty(0, np.int64))

    @classmethod
    def from_columns(cls, strata: Any, numbers: Any) -> "AuditSample":
        """The sample that had these `strata` and `numbers`, in any row order. NaN stands for 0."""
        return cls(*read_audit_columns(strata, numbers, len(auditing.SHARES)))

    @property
    def numbers(self) -> np.ndarray:
        """For each row its place in the draw, from 1, or 0 if it was not drawn."""
        numbers = np.zeros(len(self.strata), np.int64)
        numbers[self.positions] = 1 + np.arange(len(self.positions))
        return numbers

    def draw(
        self, n: int, available: Any, seed: int, probabilities: Any = None, deviations: Any = None
    ) -> np.ndarray:
        """Add up to `n` available rows. The first draw stratifies by either kind of doubt."""
        if not isinstance(n, Integral) or n < 0:
            raise ValueError(f"n must be a whole number of rows, 0 or more, not {n!r}.")
        drawn = self.numbers > 0
        n = min(int(n), np.count_nonzero(available & ~drawn))
        if n == 0:
            return np.empty(0, np.int64)
        available, drawn = _padded(available), _padded(drawn)
        if not len(self.positions):
            guide = _padded(deviations if probabilities is None else probabilities)
            doubt = auditing.class_doubt if deviations is None else auditing.number_doubt
            strata = host_call(auditing.stratify)(host_call(doubt)(guide), available)
            self.strata = np.array(strata)[: len(self.strata)]
        key = key_of(np.random.SeedSequence([seed, len(self.positions)]).generate_state(1)[0])
        size = min(bucket(n, 256), len(drawn))
        picks = host_call(auditing.draw)(key, _padded(self.strata), available, drawn, size=size)
        picks = np.asarray(picks, np.int64)[:n]
        self.positions = np.concatenate([self.positions, picks])
        return picks

    def estimate_classes(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        classes: Any,
        level: float = 0.95,
        skipped: Any = (),
        votes: Any = None,
        predictions: np.ndarray | None = None,
    ) -> ClassAudit:
        """Score the rows whose code in `labels` is -1. The model must not know the audit's."""
        reached = self._reached(labels >= 0, skipped, level)
        trained = _padded(np.where(self.numbers > 0, -1, labels).astype(np.int32), -1)
        given, strata = _padded(probabilities), _padded(self.strata, -1)
        called = None if predictions is None else _padded(predictions)
        tally = host_call(auditing.tally)(given, called, strata, trained)
        sample, sources = self._sample(reached, probabilities, labels, called), {}
        if votes is not None and len(votes.sources):
            cast, on_sample = top_votes(votes, reached)
            inputs = given, strata, trained, _padded(cast, -1), sample, _short(on_sample, -1), tally
            found = host_call(auditing.estimate_sources)(*inputs, float(level))
            sources = Estimate.of(found).by(votes.sources)
        return _report(tally, sample, classes, level, bool((labels >= 0).all()), sources)

    def estimate_numbers(
        self,
        mean: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        labels: np.ndarray,
        level: float = 0.95,
        skipped: Any = (),
        outputs: Any = None,
    ) -> NumberAudit:
        """Score the rows whose label is NaN. `low` and `high` are predictive bounds at `level`."""
        is_answered = ~np.isnan(labels).reshape(len(labels), -1).all(axis=1)
        rows = self._reached(is_answered, skipped, level)
        sample = [_short(part[rows], np.nan) for part in (mean, low, high, labels)]
        pool = [_padded(mean, np.nan), _padded(labels, np.nan), _padded(self.strata, -1)]
        inputs: list[Any] = [*pool, *sample, _short(self.strata[rows], -1), float(level)]
        with jax.enable_x64(True):
            found = host_call(auditing.estimate_numbers)(*inputs)
        n_audited, n_open = int(is_answered[rows].sum()), int(np.count_nonzero(~is_answered))
        counts = float(level), n_audited, len(rows) - n_audited, n_open, n_open
        rmse, mae, inside, average = map(
            Estimate.of, (found.rmse, found.mae, found.coverage, found.mean)
        )
        names = tuple(map(str, range(mean.shape[-1]) if outputs is None else outputs))
        return NumberAudit(*counts, rmse, mae, inside, average, names if mean.ndim > 1 else None)

    def _reached(self, is_answered: np.ndarray, skipped: Any, level: Any) -> np.ndarray:
        """The audit rows up to the last one dealt with. Any prefix of the draw is a sample."""
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        if not is_answered[self.positions].any():
            raise ValueError(
                "no audit row has an answer yet. Start an audit with rows = learner.audit(100), "
                "or rows = audit.ask(100), and give their true labels to tell(rows, labels)."
            )
        dealt_with = is_answered[self.positions] | np.isin(self.positions, skipped)
        return self.positions[: np.flatnonzero(dealt_with)[-1] + 1]

    def _sample(self, rows: Any, probabilities: Any, labels: Any, called: Any = None) -> Any:
        called = probabilities[rows].argmax(axis=1) if called is None else called[rows]
        parts = self.strata[rows], called, labels[rows]
        codes = (_short(part.astype(np.int32), -1) for part in parts)
        return auditing.Sample(_short(probabilities[rows]), *codes)


class Audit:
    """How good any model's labels are, from the true labels of a few rows that it draws.

    The intervals hold however wrong the probabilities are. Good ones make them narrower.

    Args:
        probabilities: A row for each row of the pool, and a column for each class. The likeliest
            class is the label under audit. For hard labels, pass one-hot rows.
        classes: The columns' classes. By default a frame's column names, or else 0, 1, ...
        random_state: The same seed and the same calls give the same rows.
    """

    def __init__(self, probabilities: Any, classes: Any = None, random_state: int | None = 0):
        self.probabilities, self.classes_ = read_probabilities(probabilities, classes)
        self.random_state = read_seed(random_state)
        self.sample = AuditSample.empty(len(self.probabilities))
        self.codes = np.full(len(self.probabilities), -1, np.int32)
        self.skipped = np.empty(0, np.int64)

    def ask(self, n: int) -> np.ndarray:
        """The positions of `n` more rows to label, or of all that remain. Answer them in order."""
        available = np.ones(len(self.codes), bool)
        return self.sample.draw(n, available, self.random_state, self.probabilities)

    def tell(self, positions: Any, labels: Any) -> "Audit":
        """Give the true labels of rows that were asked. None skips a row."""
        check_aligned(positions=positions, labels=labels)
        rows = read_drawn(positions, self.sample.positions)
        check_answers(rows, labels)
        self.codes[rows] = codes = read_audit_answers(rows, labels, self.classes_)
        self.skipped = np.union1d(np.setdiff1d(self.skipped, rows), rows[codes < 0])
        return self

    def skip(self, positions: Any) -> "Audit":
        """These rows get no answer. The intervals then allow for any label on them."""
        return self.tell(positions, [None] * np.size(positions))

    @property
    def pending(self) -> np.ndarray:
        """The positions that await an answer, in the order asked."""
        rows = self.sample.positions
        return rows[(self.codes[rows] < 0) & ~np.isin(rows, self.skipped)]

    def estimate(self, level: float = 0.95) -> ClassAudit:
        """Accuracy, macro-F1 and each class's precision, recall and share, in the whole pool."""
        rows = self.sample._reached(self.codes >= 0, self.skipped, level)
        sample = self.sample._sample(rows, self.probabilities, self.codes)
        return _report(self._tally, sample, self.classes_, level, True, {})

    def rows_needed(self, width: float, level: float = 0.95) -> int:
        """About how many more rows narrow the accuracy's interval to `width`, from end to end."""
        return self.estimate(level).rows_needed(width)

    def __repr__(self) -> str:
        return (
            f"<Audit of {len(self.codes):,} rows: {np.count_nonzero(self.codes >= 0)} answered, "
            f"{len(self.pending)} pending, {len(self.skipped)} skipped>"
        )

    @cached_property
    def _tally(self) -> auditing.Tally:
        given, strata = _padded(self.probabilities), _padded(self.sample.strata, -1)
        return host_call(auditing.tally)(given, None, strata, np.full_like(strata, -1))


def _report(
    tally: Any, sample: Any, classes: Any, level: float, with_sample: bool, sources: dict
) -> ClassAudit:
    found = host_call(auditing.estimate_classes)(tally, sample, float(level), with_sample)
    n_audited, n_rows = int((sample.labels >= 0).sum()), int(np.asarray(tally.rows, float).sum())
    n_missing, n_unchecked = int((sample.strata >= 0).sum()) - n_audited, n_rows - n_audited
    counts = float(level), n_audited, n_missing, n_rows if with_sample else n_unchecked, n_unchecked
    names = classes.tolist() if isinstance(classes, np.ndarray) else classes
    by_class = found.precision, found.recall, found.shares
    precision, recall, shares = (Estimate.of(score).by(names) for score in by_class)
    scores = Estimate.of(found.accuracy), Estimate.of(found.macro_f1)
    return ClassAudit(*counts, *scores, precision, recall, shares, sources)


def _padded(rows: Any, fill: float = 0) -> Any:
    return pad_rows(np.asarray(rows), bucket(len(rows), 1024), fill)


def _short(rows: np.ndarray, fill: float = 0) -> Any:
    return pad_rows(rows, bucket(len(rows), 256), fill)
