"""Run labeling functions over data."""

import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wsal_jax._host.alignment import row_index
from wsal_jax._host.extras import require
from wsal_jax._host.progress import progress
from wsal_jax.labeling.coding import find_coding
from wsal_jax.labeling.factors import Factor, concatenate, factorize, plain
from wsal_jax.labeling.functions import LabelingFunction, as_rules
from wsal_jax.labeling.rows import Batch
from wsal_jax.labeling.votes import Votes, from_columns, source_names

_BATCH_ROWS = 4096


def apply(
    functions: Iterable[Any],
    data: Any,
    *,
    classes: Any = None,
    abstain: Any = None,
    on_error: str = "raise",
) -> Votes:
    """Each function's vote on each row of `data`, in row order.

    Args:
        functions: labeling functions, Snorkel's among them, or plain functions of a row. The keys
            of a mapping name them.
        data: a pandas, Polars, Arrow or Dask frame, a list or an array. Dask partitions run on the
            current scheduler.
        classes: the labels in order. By default, the sorted labels that were voted.
        abstain: a value that abstains besides None.
        on_error: "raise" stops at the first function that raises. "abstain" counts its faults as
            abstentions, and warns once of how many there were.
    """
    if on_error not in ("raise", "abstain"):
        raise ValueError(f"on_error must be 'raise' or 'abstain', not {on_error!r}.")
    rules = as_rules(functions)
    names = source_names([rule.name for rule in rules], len(rules))
    parts = _run_partitions(rules, data, on_error)
    columns = [
        concatenate([factors[j] for factors, _, _ in parts], _place(name))
        for j, name in enumerate(names)
    ]
    _warn_of(sum((faults for _, faults, _ in parts), Counter[str]()))
    if classes is None and abstain is None and _votes_minus_one(columns):
        classes = [-1, 1]
    first, *rest = (index for _, _, index in parts)
    index = first.append(rest) if rest and first is not None else first
    return from_columns(columns, names, find_coding(columns, classes, abstain), index)


class _Run:
    """The work on one partition, with its count of faults."""

    def __init__(self, on_error: str, partition: int | None) -> None:
        self.tolerant = on_error == "abstain"
        self.where = "" if partition is None else f" of partition {partition}"
        self.shows_progress = partition is None
        self.faults = Counter[str]()

    def __call__(
        self, rules: Sequence[LabelingFunction], data: Any
    ) -> tuple[list[Factor], Counter]:
        whole = Batch(data)
        pieces = [[self._vote(rule, whole)] if rule.takes == "columns" else [] for rule in rules]
        for batch in _with_bar(whole) if self.shows_progress else _batches(whole):
            for rule, own in zip(rules, pieces, strict=True):
                if rule.takes != "columns":
                    own.append(self._vote(rule, batch))
        pairs = zip(rules, pieces, strict=True)
        return [concatenate(own, _place(r.name, self.where)) for r, own in pairs], self.faults

    def _vote(self, rule: LabelingFunction, batch: Batch) -> Factor:
        by_row = rule.takes in ("row", "snorkel row")
        answers = self._by_row(rule, batch) if by_row else self._at_once(rule, batch)
        factor = factorize(answers, _place(rule.name, self.where, batch.start))
        if rule.takes == "snorkel row":
            return _relabel(factor, lambda vote: None if vote == -1 else vote)
        if by_row or rule.label is None:
            return factor
        return _relabel(factor, lambda fires: plain(rule.label) if fires else None)

    def _by_row(self, rule: LabelingFunction, batch: Batch) -> np.ndarray:
        function = rule.function if rule.label is None else rule
        answers: list[Any] = []
        for row in batch.rows if rule.takes == "row" else batch.snorkel_rows:
            try:
                answers.append(function(row))
            except Exception as error:
                self._fault(rule, error, f"row {batch.start + len(answers)}", 1)
                answers.append(None)
        return np.fromiter(answers, object, len(answers))

    def _at_once(self, rule: LabelingFunction, batch: Batch) -> Any:
        try:
            answers = rule.function(batch if rule.takes == "batch" else batch.data)
            if type(answers).__name__ in ("Expr", "Then", "ChainedThen"):
                answers = batch.data.select(answers).to_series()
        except Exception as error:
            if rule.takes == "batch" and len(batch) > 1:  # find the rows at fault
                return np.hstack([self._at_once(rule, batch.part(i, 1)) for i in range(len(batch))])
            last = batch.start + len(batch) - 1
            rows = f"row {last}" if len(batch) == 1 else f"rows {batch.start} to {last}"
            self._fault(rule, error, rows, len(batch))
            return np.full(len(batch), None)
        _check_one_for_each_row(rule, answers, batch.data)
        return answers

    def _fault(self, rule: LabelingFunction, error: Exception, rows: str, count: int) -> None:
        if not self.tolerant:
            raise ValueError(
                f"labeling function {rule.name!r} failed on {rows}{self.where} with {error!r}. "
                'Mend it, or pass on_error="abstain" to count its faults as abstentions.'
            ) from error
        self.faults[rule.name] += count


def _batches(whole: Batch) -> Iterator[Batch]:
    """Batches grow while they are quick, so that a bar also moves under slow functions."""
    start, size = 0, 4
    while start < len(whole):
        began = time.monotonic()
        yield whole.part(start, size)
        start += size
        if time.monotonic() - began < 0.1:
            size = min(4 * size, _BATCH_ROWS)


def _with_bar(whole: Batch) -> Iterator[Batch]:
    with progress(None, "labeling", total=len(whole), unit=" rows") as bar:
        for batch in _batches(whole):
            yield batch
            bar.update(len(batch))


def _run_partitions(rules: list[LabelingFunction], data: Any, on_error: str) -> list[Any]:
    if not hasattr(type(data), "to_delayed"):
        return [_run(rules, data, on_error, None)]
    dask = require("dask", "dask")
    run, shared = dask.delayed(_run), dask.delayed(rules, traverse=False)
    tasks = [run(shared, part, on_error, number) for number, part in enumerate(data.to_delayed())]
    return list(dask.compute(*tasks))


def _run(rules: list[LabelingFunction], data: Any, on_error: str, partition: int | None) -> Any:
    return *_Run(on_error, partition)(rules, data), row_index(data)


def _check_one_for_each_row(rule: LabelingFunction, answers: Any, data: Any) -> None:
    shape = np.shape(answers)
    if shape != (len(data),):
        raise ValueError(
            f"labeling function {rule.name!r} returned shape {shape} for {len(data)} rows. "
            "A column-wise function returns one answer for each row."
        )
    if hasattr(answers, "iloc") and hasattr(data, "iloc"):
        is_fresh = np.array_equal(answers.index, np.arange(len(data)))
        if not answers.index.equals(data.index) and not is_fresh:
            raise ValueError(
                f"labeling function {rule.name!r} returned its rows in another order. "
                "Keep the order of the data."
            )


def _votes_minus_one(columns: list[Factor]) -> bool:
    """Whether the classes are -1 and 1: whatever returns -1 also abstains with None."""
    answers = [set(column.values.values()) for column in columns]
    voted = set().union(*answers) - {None}
    return -1 in voted and voted <= {-1, 1} and all(None in own for own in answers if -1 in own)


def _relabel(factor: Factor, change: Any) -> Factor:
    return replace(factor, values={key: change(value) for key, value in factor.values.items()})


def _place(name: str, partition: str = "", start: int = 0) -> Any:
    return lambda row: f"row {start + row}{partition}, labeling function {name!r}"


def _warn_of(faults: Counter[str]) -> None:
    if faults:
        counts = ", ".join(f"{name!r} on {count:,} rows" for name, count in faults.items())
        warnings.warn(f"faults were counted as abstentions: {counts}", stacklevel=3)
