"""The round of marking rows and answering them, as the table itself records it.

`wsal_next` numbers the rows to answer. An audit lives in two more columns, every row's stratum and
each audit row's place in the draw, so it survives sorting and any later model.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wsal_jax.cli.columns import named
from wsal_jax.cli.content import read_numbers
from wsal_jax.cli.results import AUDIT, NEXT, STRATUM
from wsal_jax.cli.table import Column, Table, pa

if TYPE_CHECKING:
    from wsal_jax.estimators.audit import AuditSample


def read_audit(table: Table, n_more: int) -> "AuditSample | None":
    """The table's audit, or an empty one if it has none and `n_more` rows are to be drawn."""
    strata, numbers = named(table, STRATUM), named(table, AUDIT)
    if strata is None and numbers is None and not n_more:
        return None
    from wsal_jax.estimators.audit import AuditSample

    if strata is None and numbers is None:
        return AuditSample.empty(len(table))
    advice = f"Restore it, or delete both {AUDIT!r} and {STRATUM!r} to end the audit."
    if strata is None or numbers is None:
        raise ValueError(f"{table.path} has lost one of its audit's two columns. {advice}")
    columns = read_numbers(table, strata), read_numbers(table, numbers)
    try:
        return AuditSample.from_columns(*columns)
    except ValueError as error:
        raise ValueError(f"the audit in {table.path} is damaged: {error} {advice}") from None


def audit_rows(sample: "AuditSample | None") -> np.ndarray:
    return np.empty(0, np.int64) if sample is None else sample.positions


def to_answer(asked: np.ndarray, sample: "AuditSample | None", is_known: np.ndarray) -> np.ndarray:
    """The rows that were just asked, and then the audit's open rows in the order of its draw."""
    drawn = audit_rows(sample)
    is_open = ~is_known[drawn]
    waiting = drawn[is_open]
    return np.concatenate([asked, waiting]).astype(np.int64)


def marks(n_rows: int, marked: np.ndarray, sample: "AuditSample | None") -> dict[str, Column]:
    turns = np.zeros(n_rows, np.int64)
    turns[marked] = np.arange(1, len(marked) + 1)
    columns = {NEXT: turns} if len(marked) else {}
    if sample is not None and len(sample.positions):
        columns |= {AUDIT: sample.numbers, STRATUM: sample.strata}
    return {name: pa.array(own.astype(np.int64), mask=own == 0) for name, own in columns.items()}


def instructions(n_marked: int, n_asked: int, column: str, out: Path, flag: str) -> str:
    """What to do next, when `n_asked` of the marked rows teach the model and the rest audit it."""
    text = (
        f"Fill in {column!r} on the {n_marked:,} rows that {NEXT!r} numbers, "
        f"then run again on {out} with {flag} {column!r}."
    )
    if n_marked > n_asked:
        which = f"The last {n_marked - n_asked:,}" if n_asked else "They"
        text += (
            f"\n{which} are an audit: their answers measure the predictions and never teach the "
            "model. Answer them in order, and skip none if you can."
        )
    return text
