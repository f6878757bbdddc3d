"""Run the pure regression in float64 on NumPy rows, in padded chunks that bound the memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wsal_jax import blr
from wsal_jax._core import jit
from wsal_jax._host.execution import host_call, in_threads, one_blas_thread
from wsal_jax._host.padding import bucket, pad_rows, stack_rows
from wsal_jax._host.progress import progress
from wsal_jax.blr import streaming
from wsal_jax.blr.fitting import solve_model

CHUNK_ENTRIES = 1 << 18
FEWEST_ROWS = 128
MOST_LANDMARKS = 512

Chunk = Callable[[], list[np.ndarray]]
"""Reads a chunk of each array, in the thread that will use it."""


class LabelledRows(NamedTuple):
    """Features, targets and weights, with an entry for each row."""

    features: Any
    targets: Any
    weights: Any

    def at_most(self, n_rows: int) -> "LabelledRows":
        """All rows that have weight, or a fixed random draw of them; padded to a bucket."""
        kept = np.flatnonzero(self.weights)
        if len(kept) > n_rows:
            kept = np.sort(np.random.default_rng(0).choice(kept, n_rows, replace=False))
        size = bucket(len(kept), FEWEST_ROWS)
        return LabelledRows(*(_padded(part[kept], size) for part in self))


def in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run a pure function with 64-bit types enabled, and bring its result to the host."""

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(True), one_blas_thread():
            return jax.tree.map(np.asarray, host_call(function)(*arguments))

    return call


def fit_rows(
    rows: LabelledRows, basis: blr.Basis, prior: blr.Prior, scaling: blr.Scaling | None = None
) -> blr.Model:
    """`blr.fit_model` for any number of rows. Of many, a sample adapts the basis."""
    sample = rows.at_most(MOST_LANDMARKS)
    if np.count_nonzero(rows.weights) <= MOST_LANDMARKS:
        return in_float64(blr.fit_model)(*sample[:2], basis, prior, sample.weights, scaling)
    scaling = scaling or scaling_of(moments_of(rows.features, rows.weights))
    feature_map = in_float64(blr.adapt)(basis, scaling, *sample, prior)
    return in_float64(solve_model)(basis, feature_map, summary_of(rows, feature_map), prior)


def moments_of(
    features: np.ndarray, weights: np.ndarray | None = None, earlier: blr.Moments | None = None
) -> blr.Moments:
    """`blr.moments` for any number of rows."""
    width = features.shape[1]
    empty: Any = np.zeros(()), np.zeros(width), np.zeros(width)
    moments = earlier or blr.Moments(*empty)
    weights = np.ones(len(features)) if weights is None else weights
    chunks = _chunks((features, weights), _cached_rows(width), "scaling")
    return _accumulate(blr.moments, chunks, moments)


def scaling_of(moments: blr.Moments) -> blr.Scaling:
    return in_float64(blr.standardizer)(moments)


def summary_of(
    rows: LabelledRows, feature_map: blr.FeatureMap, earlier: blr.Summary | None = None
) -> blr.Summary:
    """`blr.summarize` of the map's features, together with any `earlier` rows."""
    width = width_of(feature_map, rows.features)
    if earlier is None:
        columns = width + int(np.prod(rows.targets.shape[1:]))
        empty: Any = [np.zeros((columns,) * axes) for axes in range(3)]
        earlier = blr.Summary(empty[0], empty[1], empty[2], width, rows.targets.shape[1:])
    size = bucket(max(2 * CHUNK_ENTRIES // width, 8 * width))  # enough to pay for a factorisation
    if len(rows.targets) > size:
        summary = _summary_by_products(rows, feature_map, earlier)
        if summary is not None:
            return summary
    return _accumulate(_add_rows, _chunks(rows, size, "fitting"), earlier, feature_map)


def _summary_by_products(
    rows: LabelledRows, feature_map: blr.FeatureMap, earlier: blr.Summary
) -> blr.Summary | None:
    """One factorisation for all chunks, or None if it costs digits, as the first one foretells."""
    first = np.argmax(rows.weights > 0)
    row = (_padded(part[first, None], 1) for part in (rows.features, rows.targets))
    origin = in_float64(_one_row)(feature_map, *row)

    def of_chunk(chunk: Chunk) -> np.ndarray:
        return np.asarray(host_call(_products)(feature_map, origin, *chunk()))

    chunks = _chunks(rows, _cached_rows(earlier.n_features), "fitting")
    with jax.enable_x64(True):
        products = of_chunk(next(chunks))
        if not in_float64(_add_products)(earlier, products, origin)[1]:
            return None
        products = sum(in_threads(of_chunk, chunks), products)
    summary, is_sound = in_float64(_add_products)(earlier, products, origin)
    return summary if is_sound else None


def means_at(model: blr.Model, features: np.ndarray) -> np.ndarray:
    """The predictive mean of any number of rows."""
    return _by_chunks(_mean, model, features, model.posterior.summary.n_features)


def prediction_at(model: blr.Model, features: np.ndarray) -> blr.Prediction:
    """The predictive distribution of any number of rows."""
    stacked = _by_chunks(_distribution, model, features, model.posterior.summary.n_features)
    mean, model_variance, variance = np.moveaxis(stacked, 1, 0).copy()
    return blr.Prediction(mean, model_variance, variance, model.posterior.dof)


def width_of(feature_map: blr.FeatureMap, features: np.ndarray) -> int:
    """How many features the map makes."""
    with jax.enable_x64(True):
        return jax.eval_shape(blr.expand, feature_map, np.zeros((1, features.shape[1]))).shape[1]


def expand_narrowly(feature_map: blr.FeatureMap, features: np.ndarray, size: int) -> jax.Array:
    """The map's features, rounded to float32 only once they are centred and scaled."""
    width = width_of(feature_map, features)
    return jax.device_put(_by_chunks(_narrow, feature_map, features, width, size))


def _accumulate(step: Callable, chunks: Iterator[Chunk], total: Any, *fixed: Any) -> Any:
    """Repeat `total = step(*fixed, *chunk, total)`. Waiting for each keeps two chunks in memory."""
    with jax.enable_x64(True), one_blas_thread():
        for chunk in chunks:
            before, total = total, host_call(step)(*fixed, *chunk(), total)
            jax.block_until_ready(before)
        return jax.tree.map(np.asarray, total)


def _by_chunks(
    function: Callable, fitted: Any, features: np.ndarray, width: int, size: int | None = None
) -> np.ndarray:
    """`function(fitted, features)`, with rows of zeros up to `size`."""

    def of_chunk(chunk: Chunk) -> np.ndarray:
        return np.asarray(host_call(function)(fitted, *chunk()))

    chunks = _chunks((features,), _cached_rows(width), "predicting")
    with jax.enable_x64(True):
        return stack_rows(in_threads(of_chunk, chunks), len(features), size or len(features))


def _chunks(arrays: tuple[np.ndarray, ...], most: int, task: str) -> Iterator[Chunk]:
    """At least one chunk, and all of one size, so that they compile once."""
    n_rows = len(arrays[0])
    size = min(bucket(n_rows, FEWEST_ROWS), most)

    def read(start: int) -> list[np.ndarray]:
        return [_padded(array[start : start + size], size) for array in arrays]

    starts = range(0, max(n_rows, 1), size)
    return (partial(read, start) for start in (progress(starts, task) if starts[1:] else starts))


def _cached_rows(width: int) -> int:
    return bucket(max(CHUNK_ENTRIES // width, width))


def _padded(array: np.ndarray, size: int) -> np.ndarray:
    return pad_rows(np.asarray(array, np.float64), size)


@jit
def _add_rows(
    feature_map: blr.FeatureMap, features: Any, targets: Any, weights: Any, earlier: blr.Summary
) -> blr.Summary:
    return blr.merge(earlier, blr.summarize(feature_map(features), targets, weights))


@jit
def _one_row(feature_map: blr.FeatureMap, features: Any, targets: Any) -> jax.Array:
    return jnp.column_stack([feature_map(features), targets])[0]


@jit
def _products(
    feature_map: blr.FeatureMap, origin: Any, features: Any, targets: Any, weights: Any
) -> jax.Array:
    return streaming.cross_products(feature_map, origin, features, targets, weights)


@jit
def _add_products(earlier: blr.Summary, products: Any, origin: Any) -> tuple[blr.Summary, Any]:
    summary, is_sound = streaming.add_products(earlier, products, origin)
    return summary, is_sound


@jit
def _mean(model: blr.Model, features: jax.Array) -> jax.Array:
    return model.predict(features).mean


@jit
def _distribution(model: blr.Model, features: jax.Array) -> jax.Array:
    prediction = model.predict(features)
    return jnp.stack([prediction.mean, prediction.model_variance, prediction.variance], 1)


@jit
def _narrow(feature_map: blr.FeatureMap, features: jax.Array) -> jax.Array:
    return feature_map(features).astype(np.float32)
