"""Drive the pure fit from the host: on a digest, then over all rows if the digest is a sample."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from wsal_jax._core import Status
from wsal_jax._host.execution import host_call
from wsal_jax._host.progress import progress
from wsal_jax.estimators.label_digest import Digest
from wsal_jax.estimators.label_passes import all_counts, precise_posterior
from wsal_jax.estimators.label_rows import VoteRows
from wsal_jax.label_models import Auto, Ballots, Counts, Fit, Method, Setup, calibrate, fitting

Chunks = Callable[[], Iterable[VoteRows]]

_MOST_PASSES = 100
_REDRAWS = 40
_MOST_SHAPES = 20
_STEPS: Any = (
    fitting.begin,
    fitting.prepare,
    fitting.refine,
    fitting.expect,
    fitting.advance,
    fitting.conclude,
    calibrate,
    precise_posterior,
)
_shapes: set[Any] = set()


def fit_digest(
    method: Method, digest: Digest, stated: tuple[Any, ...], chunks: Chunks | None
) -> Fit:
    """The fit as NumPy arrays. `stated` holds the class prior, trust and groups."""
    ballots = digest.sampled_rows().ballots(reused=True)
    _make_room(method, ballots, stated)
    start = host_call(fitting.begin)(method, ballots, *stated)
    result = _fit_from(method, ballots, *start)
    if chunks is not None and not digest.is_exact:
        result = _polish(method, result, chunks, digest)
    if isinstance(method, Auto) and digest.rows.gold is not None:
        result = _calibrated(result, digest.scaled_rows())
    return jax.tree.map(np.asarray, result)


def accuracy_spread(
    method: Method, result: Fit, digest: Digest, is_whole: bool, seed: int
) -> np.ndarray:
    """The standard deviation of each accuracy over refits with random row weights.

    This Bayesian bootstrap counts the doubt about each row's class, which a binomial interval
    would miss. `is_whole` says that the fit saw all rows and not only the digest's sample.
    """
    rows = digest.scaled_rows() if is_whole else digest.sampled_rows()
    ballots, rng = jax.device_put(rows.ballots(reused=True)), np.random.default_rng(seed)
    weights = np.asarray(ballots.weights)
    draws = []
    for _ in progress(range(_REDRAWS), "accuracy intervals"):
        redrawn = replace(ballots, weights=jax.device_put(rng.gamma(weights).astype(np.float32)))
        # Random weights add noise that the test of independence would take for dependence.
        setup = result.setup
        if not isinstance(method, Auto):
            setup = host_call(fitting.prepare)(method, redrawn, setup)
        counts = host_call(fitting.expect)(method, result.tables, redrawn)
        draws.append(_fit_from(method, redrawn, setup, counts).accuracy)
    return np.std(jax.device_get(draws), axis=0, ddof=1)


def _make_room(*arguments: Any) -> None:
    """Forget the code compiled for other shapes, once there are many.

    On a CPU each shape holds about a thousand memory maps. Linux allows a process 65,530, and
    JAX crashes when they run out.
    """
    leaves, structure = jax.tree.flatten(arguments)
    shape = (structure, *map(np.shape, leaves))
    if shape not in _shapes and len(_shapes) >= _MOST_SHAPES:
        _shapes.clear()
        for step in _STEPS:
            host_call(step).clear_cache()
    _shapes.add(shape)


def _fit_from(method: Method, ballots: Ballots, setup: Setup, counts: Counts) -> Fit:
    """`label_models.fit` in steps, so that each compiles once for all their uses here."""
    refined = host_call(fitting.refine)(method, ballots, setup, counts)
    return host_call(fitting.conclude)(method, *refined)


def _calibrated(result: Fit, rows: VoteRows) -> Fit:
    """Independent sources need no correction: pinning their labelled rows is already exact."""
    labelled = rows.take(np.flatnonzero(rows.all_gold() >= 0))
    if result.setup.findings.independent or not len(labelled):
        return result
    ballots = labelled.ballots()
    assert ballots.gold is not None
    _make_room(result, ballots)
    return host_call(calibrate)(result, ballots.votes, ballots.gold, weights=ballots.weights)


def _polish(method: Method, result: Fit, chunks: Chunks, digest: Digest) -> Fit:
    """Go on with EM over all rows, until what is left to gain is below the tolerance.

    Extrapolating from the sample would save passes, but diverges on weak sources and large crowds.
    """
    setup, last_change, advance = result.setup, 0.0, host_call(fitting.advance)
    unstarted = fitting.Stride(result.tables, result.tables, jax.device_put(np.float32(-1)))
    stride = advance(method, unstarted, result.counts, setup)[0]
    for steps in range(1, _MOST_PASSES + 1):  # noqa: B007
        counts = jax.device_put(all_counts(method, stride.ahead, chunks(), digest))
        stride, moved = advance(method, stride, counts, setup)
        change = float(moved)
        # Steps that shrink by a steady factor add up to a geometric series.
        left = change**2 / (last_change - change) if change < last_change else np.inf
        converged, last_change = min(change, left) <= method.tol, change
        if converged or not np.isfinite(change):
            break
    flags = (converged, not np.isfinite(change), np.int32(int(result.status.steps) + steps))
    status = Status(*map(np.asarray, flags))  # type: ignore[arg-type]
    return host_call(fitting.conclude)(method, setup, counts, status)
