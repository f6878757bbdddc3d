"""Timed jobs. Each module here lists its own in `JOBS`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OURS, PURE, TORCH = "wsal_jax", "pure", "torch"
"""The contenders that are not peers: a class, the pure functions, and the torch reference."""

Contender = Callable[[Any], Callable[[], Any]]
"""Takes a job's inputs, does what is not timed (imports, a peer's input form), returns the call.

The call is the whole job, set-up included, with default settings. It returns host data, so that it
cannot end before the device has.
"""


@dataclass(frozen=True)
class Job:
    """One piece of work, done by wsal_jax and by its peers on the same inputs."""

    name: str
    inputs: Callable[[float, Path | None], Any]
    """Seeded NumPy inputs, given a multiple of the usual row count and the data folder."""
    contenders: dict[str, Contender]
    """`OURS` comes first. One whose import fails is reported as not installed."""
    agree: Callable[[Any, Any, Any], bool]
    """Given the inputs, our answer and another's: did both do the same job? It must reject an
    answer of zeros, which the tests try."""
    targets: dict[str, float] = field(default_factory=dict)
    """How many times faster than each peer we mean to be."""
    needs_data: bool = False
    repeats: dict[str, int] = field(default_factory=dict)
    """Peers that are timed on one pass of a long loop of equal passes, and the loop's length."""
