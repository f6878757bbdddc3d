"""Passes of a label model over all rows: a chunk for each thread."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from wsal_jax._core import jit
from wsal_jax._host.execution import host_call, in_threads
from wsal_jax._host.progress import progress
from wsal_jax.estimators.label_digest import Digest
from wsal_jax.estimators.label_rows import VoteRows, chunk_rows, padded
from wsal_jax.label_models import Ballots, Counts, Method, Tables, fitting
from wsal_jax.label_models.blocks import cached_rows, map_blocks
from wsal_jax.label_models.tables import logits, pin


def posteriors(tables: Tables, rows: VoteRows) -> Iterator[tuple[slice, np.ndarray]]:
    """Each chunk's place and probabilities."""
    size, start = min(chunk_rows(rows.votes), padded(len(rows))), 0

    def of_chunk(chunk: VoteRows) -> np.ndarray:
        ballots = chunk.ballots(size=size)
        with jax.enable_x64(True):
            return np.asarray(host_call(precise_posterior)(tables, ballots))[: len(chunk)]

    for found in in_threads(of_chunk, progress(rows.chunks(), "predicting")):
        yield slice(start, start + len(found)), found
        start += len(found)


def all_counts(
    method: Method, tables: Tables, chunks: Iterable[VoteRows], digest: Digest
) -> Counts:
    """The E-step on the rows that `digest` stands for, added up in double precision."""

    def of_chunk(chunk: VoteRows) -> tuple[int, Counts]:
        size = max(chunk_rows(chunk.votes), padded(len(chunk)))
        ballots = chunk.ballots(size=size, is_soft=digest.rows.is_soft)
        counts = host_call(fitting.expect)(method, tables, ballots)
        return len(chunk), jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), counts)

    n_rows, total = 0, None
    for length, counts in in_threads(of_chunk, progress(chunks, "fitting all rows")):
        n_rows += length
        total = counts if total is None else jax.tree.map(np.add, total, counts)
    if n_rows != digest.n_rows:
        raise ValueError(
            f"the batches had {digest.n_rows:,} rows at first, and {n_rows:,} when read again. "
            "Pass a list, or a function that starts anew on each call; partial_fit needs only "
            "one pass."
        )
    return jax.tree.map(lambda leaf: (leaf * digest.scale).astype(np.float32), total)


@jit
def precise_posterior(tables: Tables, ballots: Ballots) -> jax.Array:
    """Sums in single precision, and probabilities in double, so that they add up to 1."""

    def beliefs(votes: Any, gold: Any) -> jax.Array:
        return pin(jax.nn.softmax(logits(tables, votes).astype(float)), gold)

    size = cached_rows(ballots.votes, ballots.n_classes)
    return map_blocks(beliefs, ballots.votes, ballots.gold, size=size, n_rows=ballots.n_rows)
