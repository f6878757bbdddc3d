"""What an audit found, as attributes and as tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from wsal_jax import auditing
from wsal_jax._host.execution import host_call
from wsal_jax._host.extras import require
from wsal_jax._host.tables import Columns, html_table, text_table


class Estimate(NamedTuple):
    """An estimate and its interval: numbers, or for several outputs arrays with an entry each."""

    value: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, interval: auditing.Interval) -> "Estimate":
        ends = (np.asarray(end, float) for end in (interval.value, interval.low, interval.high))
        return cls(*(end if end.ndim else float(end) for end in ends))

    @property
    def width(self) -> Any:
        return self.high - self.low

    def by(self, names: Iterable[Any]) -> dict[Any, "Estimate"]:
        """The entries of an estimate of arrays, under these names."""
        entries = np.column_stack(self).tolist()
        return {name: Estimate(*ends) for name, ends in zip(names, entries, strict=True)}

    def cell(self, spec: str = ".1%") -> str:
        if np.isnan(self.value):
            return "-"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True, repr=False)
class AuditReport(ABC):
    """What both kinds of report hold.

    Attributes:
        level: The intervals' level.
        n_audited: How many audit rows have an answer.
        n_missing: How many were skipped, or passed over for a later one.
        n_rows: How many rows the scores describe.
        n_unchecked: How many rows have no answer of any kind.
    """

    level: float
    n_audited: int
    n_missing: int
    n_rows: int
    n_unchecked: int

    def rows_needed(self, width: float, of: Estimate | None = None) -> int:
        """About how many more audit rows narrow an interval to `width`, from end to end.

        `of` is one of this report's estimates: by default the accuracy, or the RMSE.
        """
        if not isinstance(width, Real) or not width > 0:
            raise ValueError(f"width must be a number above 0, such as 0.05, not {width!r}.")
        found, lasting = self._headline() if of is None else of, self._lasting_width()
        current = float(np.max(found.width))
        if not current > width:
            return 0
        if width <= lasting:
            raise ValueError(
                f"the {self.n_missing} unanswered audit rows alone make the interval about "
                f"{lasting:.2g} wide. Answer them, or ask for a larger width."
            )
        if current == np.inf:
            raise ValueError("the interval has no end yet. Audit 20 more rows, and ask again.")
        sizes = float(self.n_audited), float(self.n_audited + self.n_unchecked)
        return int(host_call(auditing.rows_needed)(current - lasting, width - lasting, *sizes))

    def to_frame(self) -> Any:
        """A pandas frame with a row for each estimate."""
        rows = [(quantity, name, *found) for quantity, name, found in self.estimates()]
        return require("pandas", "cli").DataFrame(
            rows, columns=["quantity", "of", *Estimate._fields]
        )

    @abstractmethod
    def estimates(self) -> Iterator[tuple[str, Any, Estimate]]:
        """Every estimate, after its quantity and its class, source or output (None for all)."""

    @abstractmethod
    def _tables(self) -> Iterator[Columns]: ...

    @abstractmethod
    def _headline(self) -> Estimate: ...

    @abstractmethod
    def _missing_note(self) -> str: ...

    def _lasting_width(self) -> float:
        return 0.0

    def _notes(self) -> Iterator[str]:
        scope = "those with no answer" if self.n_rows == self.n_unchecked else "these included"
        yield (
            f"{100 * self.level:g}% intervals from {self.n_audited:,} audited rows. "
            f"Scores describe {self.n_rows:,} rows, {scope}."
        )
        if self.n_missing:
            yield f"Audit rows without an answer: {self.n_missing:,}. {self._missing_note()}"

    def __repr__(self) -> str:
        return "\n\n".join([*map(text_table, self._tables()), "\n".join(self._notes())])

    def _repr_html_(self) -> str:
        *first, last = self._tables()
        return "".join([*map(html_table, first), html_table(last, self._notes())])


@dataclass(frozen=True, repr=False)
class ClassAudit(AuditReport):
    """An audit of class labels. Each figure is an `Estimate`, with `value`, `low` and `high`.

    Attributes:
        accuracy: The share of the labels that are right.
        macro_f1: The mean F1 of the classes that are predicted or that the audit met.
        precision: By class. NaN for a class that is never predicted.
        recall: By class.
        class_shares: Each class's true share of the whole pool.
        source_accuracy: By source: the share of its votes, on the whole pool, that are right.
    """

    accuracy: Estimate
    macro_f1: Estimate
    precision: dict[Any, Estimate]
    recall: dict[Any, Estimate]
    class_shares: dict[Any, Estimate]
    source_accuracy: dict[str, Estimate]

    def estimates(self) -> Iterator[tuple[str, Any, Estimate]]:
        yield "accuracy", None, self.accuracy
        yield "macro_f1", None, self.macro_f1
        for quantity in ("precision", "recall", "class_shares", "source_accuracy"):
            yield from ((quantity, name, of) for name, of in getattr(self, quantity).items())

    def _tables(self) -> Iterator[Columns]:
        yield {
            "score": ["accuracy", "macro-F1"],
            "estimate": _cells([self.accuracy, self.macro_f1]),
        }
        yield {
            "class": [*map(str, self.class_shares)],
            "share of the pool": _cells(self.class_shares.values()),
            "precision": _cells(self.precision.values()),
            "recall": _cells(self.recall.values()),
        }
        if sources := self.source_accuracy:
            yield {"source": [*map(str, sources)], "accuracy": _cells(sources.values())}

    def _headline(self) -> Estimate:
        return self.accuracy

    def _missing_note(self) -> str:
        return "The intervals allow for any label there, and narrow if you answer them."

    def _lasting_width(self) -> float:
        return self.n_missing / (self.n_audited + self.n_missing)


@dataclass(frozen=True, repr=False)
class NumberAudit(AuditReport):
    """An audit of a regression. Each figure is an `Estimate`, with `value`, `low` and `high`.

    Attributes:
        rmse: The root of the mean squared error.
        mae: The mean absolute error.
        coverage: The share of true values inside the model's predictive intervals at `level`.
        mean: The mean of the true values in the whole pool.
        outputs: The names of several outputs, or None.
    """

    rmse: Estimate
    mae: Estimate
    coverage: Estimate
    mean: Estimate
    outputs: tuple[str, ...] | None

    def estimates(self) -> Iterator[tuple[str, Any, Estimate]]:
        for quantity in ("rmse", "mae", "coverage", "mean"):
            by_output = getattr(self, quantity).by(self.outputs or [None])
            yield from ((quantity, name, of) for name, of in by_output.items())

    def _tables(self) -> Iterator[Columns]:
        table = {
            "score": ["RMSE", "MAE", f"coverage of {100 * self.level:g}% intervals", "pool mean"]
        }
        for quantity, output, found in self.estimates():
            spec = ".1%" if quantity == "coverage" else _digits(found)
            table.setdefault(f"{output} estimate" if output else "estimate", []).append(
                found.cell(spec)
            )
        yield table

    def _headline(self) -> Estimate:
        return self.rmse

    def _missing_note(self) -> str:
        return "The error and the mean hold only if those rows are like the others."


def _cells(estimates: Iterable[Estimate]) -> list[str]:
    return [found.cell() for found in estimates]


def _digits(found: Estimate) -> str:
    """Enough digits to tell the ends apart, also for a mean far from 0."""
    spare = abs(found.value) / found.width if 0 < found.width < np.inf else 1
    return f".{3 + int(np.log10(max(spare, 1)))}g"
