"""A regression's rows, and their summary and predictions by chunks."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from wsal_jax import blr
from wsal_jax._host.padding import bucket
from wsal_jax._host.streaming import (
    MIN_ROWS,
    cached_rows,
    fold_chunks,
    in_float64,
    map_chunks,
    map_rows,
    padded,
)
from wsal_jax.blr import streaming

SMALL_ROWS, SMALL_WIDTH = 4096, 128
"""On a table this small, compiling takes far longer than columns of zeros do."""
_MAX_INFLATION = 1e26
"""A coefficient this much less certain than it would be alone is set by rounding errors."""


class Rows(NamedTuple):
    """Features, targets and weights, with an entry for each row."""

    features: Any
    targets: Any
    weights: Any

    @staticmethod
    def joined(blocks: Iterable["Rows"]) -> "Rows":
        """A copy of the rows of one or more blocks."""
        return Rows(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, positions: Any) -> "Rows":
        return Rows(*(part[positions] for part in self))

    def output(self, index: int | None) -> "Rows":
        """One output, where a missing target has no weight; or with None, all."""
        if index is None:
            return self
        targets, is_missing = self.targets[:, index], np.isnan(self.targets[:, index])
        return Rows(self.features, np.where(is_missing, 0, targets), self.weights * ~is_missing)

    def padded(self, size: int | None = None) -> "Rows":
        size = size or bucket(len(self.targets), MIN_ROWS)
        return Rows(*(padded(part, size) for part in self))


def moments_of(rows: Rows, earlier: blr.Moments | None = None) -> blr.Moments:
    """`blr.moments` of the features, together with any `earlier` ones."""
    width = rows.features.shape[1]
    empty: Any = np.zeros(()), np.zeros(width), np.zeros(width)
    arrays, start = (rows.features, rows.weights), earlier or blr.Moments(*empty)
    return fold_chunks(blr.moments, (), arrays, cached_rows(width), start)


def summary_of(
    rows: Rows, feature_map: blr.FeatureMap, earlier: blr.Summary | None = None
) -> blr.Summary:
    """`blr.summarize` of the map's features, together with any `earlier` rows."""
    if earlier is None:
        width, outputs = width_of(feature_map, rows.features.shape[1]), rows.targets.shape[1:]
        empty: Any = [np.zeros((width + int(np.prod(outputs)),) * axes) for axes in range(3)]
        earlier = blr.Summary(empty[0], empty[1], empty[2], width, outputs)
    # Enough rows to pay for a factorisation.
    size = max(2 * cached_rows(earlier.n_features), bucket(8 * earlier.n_features))
    summary = _by_products(rows, feature_map, earlier) if len(rows.targets) > size else None
    return summary or fold_chunks(streaming.add_rows, (feature_map,), rows, size, earlier)


def _by_products(
    rows: Rows, feature_map: blr.FeatureMap, earlier: blr.Summary
) -> blr.Summary | None:
    """The summary by one factorisation of all chunks' cross-products; None if ill-conditioned.

    The first chunk is tested alone, to spare a pass over rows that would fail.
    """
    row = rows.take([np.argmax(rows.weights > 0)]).padded(1)
    origin = in_float64(streaming.first_row)(feature_map, row.features, row.targets)
    add, size = in_float64(streaming.add_products), cached_rows(earlier.n_features)
    with jax.enable_x64(True):
        parts = map_chunks(streaming.cross_products, (feature_map, origin), rows, size, "fitting")
        first = next(parts)
        if not add(earlier, first, origin)[1]:
            return None
        summary, is_sound = add(earlier, sum(parts, first), origin)
    return summary if is_sound else None


def width_of(feature_map: blr.FeatureMap, n_inputs: int) -> int:
    """How many features the map makes."""
    with jax.enable_x64(True):
        return jax.eval_shape(blr.expand, feature_map, np.zeros((1, n_inputs))).shape[1]


def means_at(model: blr.Model, features: np.ndarray) -> np.ndarray:
    """The predictive mean of any number of rows."""
    return map_rows(streaming.mean_at, model, features, model.posterior.summary.n_features)


def prediction_at(model: blr.Model, features: np.ndarray) -> blr.Prediction:
    """The predictive distribution of any number of rows."""
    parts = map_rows(streaming.moments_at, model, features, model.posterior.summary.n_features)
    return blr.Prediction(parts[0], parts[1], parts[2], model.posterior.dof)


def check_determined(model: blr.Model, may_be_empty: bool) -> None:
    """Raise an error if the rows were too few, too alike or too large for the model."""
    posterior = model.posterior
    found = jax.device_get(posterior)
    summary, cov = found.summary, found.prior.cov
    if np.any(summary.count == 0) and cov is None and not may_be_empty:
        raise ValueError(
            "found 0 sample(s) with a label and a weight above zero, while a minimum of 1 is "
            "required for each output. To predict from the prior alone, pass prior_cov."
        )
    if not np.isfinite(summary.factor).all():
        raise ValueError("the features or labels overflow float64 when squared. Rescale them.")
    if cov is not None and np.isinf(cov).any():
        with np.errstate(all="ignore"):
            squares = np.sum(summary.factor[..., : summary.n_features] ** 2, axis=-2)
            variances = np.sum(found.factor**2, axis=-2) / found.noise_variance[..., None]
            is_fixed = np.isfinite(found.coef) & (variances * squares < _MAX_INFLATION)
        if not is_fixed.all():
            raise ValueError(
                "with a flat prior, these rows do not determine all coefficients: there are too "
                "few, or a column is constant or repeats others. Pass a finite prior_cov, or None."
            )
    if not np.isfinite(found.coef).all():
        raise ValueError("the fit overflows float64. Rescale the data, the prior or the noise.")


def n_padded_columns(basis: blr.Basis, prior: blr.Prior, n_rows: int, width: int) -> int:
    """The columns of zeros that let small tables share compiled code, if they change nothing."""
    is_neutral = type(basis) is blr.Linear or (
        type(basis) is blr.Kernel
        and basis.trend
        and basis.length_scale is None
        and basis.n_fourier is None
    )
    is_small = n_rows <= SMALL_ROWS and width <= SMALL_WIDTH
    is_inferred = prior.mean is None and prior.cov is None
    return bucket(width, 8) - width if is_neutral and is_small and is_inferred else 0


def with_width(features: np.ndarray, width: int) -> np.ndarray:
    """With columns of zeros up to `width`."""
    missing = width - features.shape[1]
    return np.pad(features, ((0, 0), (0, missing))) if missing else features


def without_padding(model: blr.Model, n_padded: int) -> blr.Model:
    """A linear or kernel model without its last inputs, which were columns of zeros."""
    if not n_padded:
        return model

    def cut(record: Any, *names: str, **others: Any) -> Any:
        shorter = {name: getattr(record, name)[..., :-n_padded] for name in names}
        return replace(record, **shorter, **others)

    feature_map: Any = model.feature_map
    if hasattr(feature_map, "scaling"):
        scaling = cut(feature_map.scaling, "center", "scale", "groups")
        feature_map = replace(feature_map, scaling=scaling)
    if hasattr(feature_map, "landmarks"):
        covariance = cut(feature_map.covariance, "center", "length_scale")
        feature_map = cut(feature_map, "landmarks", covariance=covariance)
    summary: Any = model.posterior.summary
    width = summary.n_features - n_padded
    padding = range(width, summary.n_features)
    mean, rows = (np.delete(part, padding, -1) for part in (summary.mean, summary.factor))
    summary = replace(summary, mean=mean, factor=np.linalg.qr(rows, "r"), n_features=width)
    factor = model.posterior.factor[..., :width, :width]
    posterior = cut(model.posterior, "coef", "center", factor=factor, summary=summary)
    return replace(model, feature_map=feature_map, posterior=posterior)
