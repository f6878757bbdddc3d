"""Audits: a stratified random sample of rows, and what its true labels say of the whole pool.

`stratify` and `draw` choose the rows. `tally` and `estimate_classes` score a classifier,
`estimate_sources` the sources of votes, and `estimate_numbers` a regression.
"""

from wsal_jax.auditing.classes import (
    ClassEstimates,
    Sample,
    estimate_classes,
    estimate_sources,
    tally,
)
from wsal_jax.auditing.counts import Interval, Tally
from wsal_jax.auditing.design import SHARES, class_doubt, draw, number_doubt, rows_needed, stratify
from wsal_jax.auditing.numbers import NumberEstimates, estimate_numbers

__all__ = [
    "SHARES",
    "ClassEstimates",
    "Interval",
    "NumberEstimates",
    "Sample",
    "Tally",
    "class_doubt",
    "draw",
    "estimate_classes",
    "estimate_numbers",
    "estimate_sources",
    "number_doubt",
    "rows_needed",
    "stratify",
    "tally",
]
