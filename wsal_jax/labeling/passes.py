"""Run the pure label model over rows on the host: padded, in chunks, a chunk for each thread."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from wsal_jax import label_models
from wsal_jax._core import Status, jit
from wsal_jax._host.execution import host_call, in_threads
from wsal_jax._host.padding import pad_rows
from wsal_jax._host.progress import progress
from wsal_jax.label_models import Auto, Counts, Fit, Method, Tables, VoteBatch, fitting
from wsal_jax.label_models.blocks import block_rows, map_blocks
from wsal_jax.label_models.stated import Stated
from wsal_jax.label_models.tables import clamp_gold, logits
from wsal_jax.labeling.patterns import PatternCounts
from wsal_jax.labeling.vote_rows import VoteRows, chunk_rows, padded
from wsal_jax.labeling.votes import Votes

Chunks = Callable[[], Iterable[VoteRows]]

_MAX_PADDED_SOURCES = 32  # more would cost time in every step, and seldom share a program
_SHORT_FIT, _SHORT_STEP = 1 << 13, 1 << 10  # cells, below which optimising code does not pay


def fit_patterns(
    method: Method, patterns: PatternCounts, stated: Stated, chunks: Chunks | None
) -> Fit:
    """`label_models.fit` as NumPy arrays: on distinct rows, then on all if those are a sample."""
    n_sources = width = patterns.rows.votes.shape[1]
    if type(method) is Auto and patterns.is_exact and n_sources <= _MAX_PADDED_SOURCES:
        width = padded(n_sources, 8)
    batch = patterns.sampled_rows().batch(reused=True, width=width)
    is_long = len(batch.weights) * width >= _SHORT_FIT or width * batch.n_classes**2 > _SHORT_STEP
    result = host_call(fitting.estimate, optimize=is_long)(method, batch, _widened(stated, width))
    if chunks is not None and not patterns.is_exact:
        result = _continue_on_all_rows(method, result, chunks, patterns)
    if patterns.rows.gold is not None and len(labelled := patterns.scaled_rows().labelled()):
        result = host_call(fitting.correct)(method, result, labelled.batch(width=width), batch)
    # Findings only serve the fit, and so are not kept.
    result = replace(result, setup=replace(result.setup, findings=None, start=None))
    return _narrowed(jax.tree.map(np.asarray, result), n_sources)


def _widened(stated: Stated, width: int) -> Stated:
    """`stated` for more sources, which never vote."""
    fills = {"trust": np.nan, "groups": width, "abstaining": True}
    given = {name: array for name in fills if (array := getattr(stated, name)) is not None}
    return replace(stated, **{name: pad_rows(given[name], width, fills[name]) for name in given})


def _narrowed(result: Fit, n_sources: int) -> Fit:
    """The fit of the first sources."""

    def cut(path: tuple[Any, ...], leaf: np.ndarray) -> np.ndarray:
        is_by_class = path[-1].name in ("log_prior", "classes", "class_prior")
        return leaf if is_by_class or not leaf.ndim else leaf[:n_sources]

    return jax.tree.map_with_path(cut, result)


def _continue_on_all_rows(
    method: Method, result: Fit, chunks: Chunks, patterns: PatternCounts
) -> Fit:
    """Go on with the steps of `fitting.converge`, with each E-step summed over the chunks."""
    setup, m_step = result.setup, host_call(fitting.m_step)
    state = m_step(method, host_call(fitting.first_state)(result.tables), result.counts, setup)[0]
    for steps in range(1, method.max_steps + 1):  # noqa: B007
        counts = jax.device_put(_all_counts(method, state.ahead, chunks(), patterns))
        state, distance = m_step(method, state, counts, setup)
        left, tol = float(distance), float(method.tol)
        if not tol < left < np.inf:
            break
    flags = left <= tol, not np.isfinite(left), np.int32(int(result.status.steps) + steps)
    status = Status(*map(np.asarray, flags))  # type: ignore[arg-type]
    return host_call(fitting.finalize)(method, setup, counts, status)


def _all_counts(
    method: Method, tables: Tables, chunks: Iterable[VoteRows], patterns: PatternCounts
) -> Counts:
    """The E-step on the rows that `patterns` stands for, added up in double precision."""

    def of_chunk(chunk: VoteRows) -> tuple[int, Counts]:
        size = max(chunk_rows(chunk.votes), padded(len(chunk)))
        batch = chunk.batch(size=size, is_soft=patterns.rows.is_soft)
        counts = host_call(fitting.e_step)(method, tables, batch)
        return len(chunk), jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), counts)

    n_rows, total = 0, None
    for length, counts in in_threads(of_chunk, progress(chunks, "fitting all rows")):
        n_rows += length
        total = counts if total is None else jax.tree.map(np.add, total, counts)
    if n_rows != patterns.n_rows:
        raise ValueError(
            f"the batches had {patterns.n_rows:,} rows at first, and {n_rows:,} when read again. "
            "Pass a list, or a function that starts anew on each call; partial_fit needs only "
            "one pass."
        )
    return jax.tree.map(lambda leaf: (leaf * patterns.scale).astype(np.float32), total)


def fill_posteriors(tables: Tables, rows: VoteRows, out: np.ndarray | None = None) -> np.ndarray:
    """Each row's probabilities, in double precision so that they add up to 1."""
    out = np.empty((len(rows), len(rows.votes.classes))) if out is None else out
    return _fill(out, rows, lambda batch: host_call(_posteriors, optimize=True)(tables, batch))


def predictions(tables: Tables, rows: VoteRows, use_prior: bool) -> np.ndarray:
    """Each row's class code, or -1, and the code of its most probable class."""
    out = np.empty((len(rows), 2), np.int32)
    return _fill(out, rows, lambda batch: host_call(_predictions)(tables, batch, use_prior)).T


def count_correct(votes: Votes, gold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`label_models.count_correct` for `Votes` and class codes, with -1 where unknown."""
    totals = np.zeros((2, votes.shape[1]))
    for chunk in VoteRows(votes, None, np.asarray(gold, np.int32)).labelled().chunks():
        batch = chunk.batch()
        given = batch.votes, batch.gold, batch.n_classes, batch.weights
        totals += host_call(label_models.count_correct)(*given)  # type: ignore[arg-type]
    return totals[0], totals[1]


def _fill(out: np.ndarray, rows: VoteRows, function: Callable[[VoteBatch], Any]) -> np.ndarray:
    size, start = min(chunk_rows(rows.votes), padded(len(rows))), 0

    def of_chunk(chunk: VoteRows) -> np.ndarray:
        batch = chunk.batch(size=size)
        with jax.enable_x64(True):
            return np.asarray(function(batch))[: len(chunk)]

    for found in in_threads(of_chunk, progress(rows.chunks(), "predicting")):
        out[start : start + len(found)] = found
        start += len(found)
    return out


@jit
def _posteriors(tables: Tables, batch: VoteBatch) -> jax.Array:
    def of_block(votes: Any, gold: Any) -> jax.Array:
        return clamp_gold(jax.nn.softmax(logits(tables, votes).astype(float)), gold)

    return _in_blocks(of_block, batch)


@jit
def _predictions(tables: Tables, batch: VoteBatch, use_prior: Any) -> jax.Array:
    def of_block(votes: Any, gold: Any) -> jax.Array:
        codes = label_models.predict(tables, votes, gold, use_prior=use_prior)
        guesses = jax.numpy.where(codes < 0, logits(tables, votes).argmax(axis=1), codes)
        return jax.numpy.stack([codes, guesses], axis=1)

    return _in_blocks(of_block, batch)


def _in_blocks(function: Callable[[Any, Any], jax.Array], batch: VoteBatch) -> jax.Array:
    size = block_rows(batch.votes, batch.n_classes)
    return map_blocks(function, batch.votes, batch.gold, size=size, n_rows=batch.n_rows)
