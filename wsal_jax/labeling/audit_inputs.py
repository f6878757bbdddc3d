"""Read and check what a user gives to an audit."""

from typing import Any

import numpy as np

from wsal_jax._host.alignment import brief
from wsal_jax._host.features import as_numbers
from wsal_jax.labeling.coding import encode_labels, stated_coding
from wsal_jax.labeling.votes import Votes

_ROUNDING = 0.02


def read_probabilities(probabilities: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
    """A float32 copy of the probabilities, and the classes of their columns."""
    columns = list(probabilities.columns) if hasattr(probabilities, "columns") else None
    matrix = np.array(as_numbers(probabilities, "probabilities"), np.float32)
    if matrix.ndim != 2 or len(matrix) == 0 or matrix.shape[1] < 2:
        raise ValueError(
            f"probabilities has shape {matrix.shape}. Pass a row for each item and a column for "
            "each class: np.column_stack([1 - p, p]) for two classes, or one-hot rows for labels."
        )
    classes = stated_coding(
        (columns or range(matrix.shape[1])) if classes is None else classes
    ).classes
    if len(classes) != matrix.shape[1]:
        raise ValueError(
            f"probabilities has {matrix.shape[1]} columns, and classes lists {len(classes)}. "
            "Name each column's class, in order."
        )
    if columns is not None and set(columns) == set(classes.tolist()):
        matrix = matrix[:, [columns.index(label) for label in classes.tolist()]]
    is_valid = abs(matrix @ np.ones(len(classes), np.float32) - 1) <= _ROUNDING
    if not is_valid.all() or matrix.min() < 0:
        row = np.argmin(is_valid & (matrix >= 0).all(axis=1))
        raise ValueError(
            f"row {row} of probabilities is {brief(matrix[row].tolist())}. Pass numbers from 0 to "
            "1 that sum to 1: apply a softmax to scores, and give an unknown row equal entries."
        )
    return matrix, classes


def read_drawn(positions: Any, drawn: np.ndarray) -> np.ndarray:
    """Positions, all of which are among those `drawn`."""
    rows = np.atleast_1d(positions)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(
            f"positions must be a list of integers, not {rows.dtype} of shape {rows.shape}. "
            "Pass what ask returned."
        )
    if len(stray := rows[~np.isin(rows, drawn)]):
        raise ValueError(
            f"position {stray[0]} was not asked, and rows chosen by hand would bias the estimate. "
            "Label the positions that ask returns."
        )
    return rows.astype(np.int64)


def read_audit_answers(rows: np.ndarray, labels: Any, classes: np.ndarray) -> np.ndarray:
    """The code of each row's label, or -1 for none."""
    labels = [labels] if np.ndim(labels) == 0 else labels
    if len(labels) != len(rows):
        raise ValueError(
            f"got {len(rows)} positions and {len(labels)} labels. Pass one label for each position."
        )
    codes = encode_labels(labels, classes)
    _, first, repeat = np.unique(rows, return_index=True, return_inverse=True)
    is_torn = codes != codes[first][repeat]
    if len(torn := rows[is_torn]):
        raise ValueError(
            f"position {torn[0]} is given two labels. Pass one; a later call to tell replaces it."
        )
    return codes


def read_audit_columns(strata: Any, numbers: Any, last: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's stratum, and the positions of the audit rows in the order of their numbers."""
    strata, numbers = _whole(strata, "stratum", last), _whole(numbers, "audit number", 2**31)
    if strata.shape != numbers.shape:
        raise ValueError(
            f"got {len(strata)} strata and {len(numbers)} numbers. Pass one of each a row."
        )
    positions = np.flatnonzero(numbers)
    positions = positions[np.argsort(numbers[positions], kind="stable")]
    expected = 1 + np.arange(len(positions))
    if len(wrong := np.flatnonzero(numbers[positions] != expected)):
        found, place = numbers[positions[wrong[0]]], expected[wrong[0]]
        fault = f"{found} stands twice" if found < place else f"{place} is missing"
        raise ValueError(
            f"audit number {fault}, so the audit is no longer a random sample. Restore the rows "
            "that were copied or deleted, or clear both audit columns to start again."
        )
    return strata.astype(np.int8), positions


def top_votes(votes: Votes, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vote as (row, source, class), and the classes voted on the `sample` rows.

    A soft or set vote counts by its likeliest class. A fixed lot settles ties.
    """
    rows, sources, labels, mass = votes.to_entries()
    cast = np.column_stack([rows, sources, labels])
    if mass is not None:
        cells = rows.astype(np.int64) * len(votes.sources) + sources
        order = np.lexsort((np.random.default_rng(0).random(len(mass)), -mass, cells))
        cast = cast[order[np.diff(cells[order], prepend=-1) > 0]]
    place = np.full(len(votes), -1)
    place[sample] = np.arange(len(sample))
    is_sampled = place[cast[:, 0]] >= 0
    kept = cast[is_sampled]
    on_sample = np.full((len(sample), len(votes.sources)), -1, np.int32)
    on_sample[place[kept[:, 0]], kept[:, 1]] = kept[:, 2]
    return cast, on_sample


def _whole(values: Any, name: str, most: int) -> np.ndarray:
    numbers = np.ravel(as_numbers(values, name))
    numbers = np.where(np.isnan(numbers), 0, numbers)
    if len(
        wrong := np.flatnonzero((numbers < 0) | (numbers > most) | (numbers != numbers.round()))
    ):
        raise ValueError(
            f"row {wrong[0]} has the {name} {numbers[wrong[0]]:g}, which no audit writes. Restore "
            "the column, or clear both audit columns to start again."
        )
    return numbers.astype(np.int64)
