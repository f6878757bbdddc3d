"""The steps of `fit_model` and `Model.predict`, for rows that come in chunks."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import compat, jit
from wsal_jax._core.triangular import data_factor, products_factor
from wsal_jax.blr.bases import FeatureMap
from wsal_jax.blr.kernels import Nystrom
from wsal_jax.blr.model import Model
from wsal_jax.blr.summary import Features, Summary, Targets, Weights, merge, summarize

Origin = Float[Array, " columns"]
Products = Float[Array, "size size"]


@jit
def add_rows(
    feature_map: FeatureMap,
    features: Features,
    targets: Targets,
    weights: Weights,
    earlier: Summary,
) -> Summary:
    """The summary of the map's features at these rows and the `earlier` ones."""
    return merge(earlier, summarize(feature_map(features), targets, weights))


@jit
def first_row(feature_map: FeatureMap, features: Features, targets: Targets) -> Origin:
    """The first row's mapped features and targets."""
    return jnp.column_stack([feature_map(features), targets])[0]


@jit
def cross_products(
    feature_map: FeatureMap, origin: Origin, features: Features, targets: Targets, weights: Weights
) -> Products:
    """Of a column of ones and the mapped rows less `origin`. Those of several chunks add up."""
    shifted = jnp.column_stack([feature_map(features), targets]) - origin[None]
    rows = jnp.pad(shifted, ((0, 0), (1, 0)), constant_values=1)
    return compat.gram(rows * jnp.sqrt(weights)[:, None])


@jit
def add_products(
    earlier: Summary, products: Products, origin: Origin
) -> tuple[Summary, Bool[Array, ""]]:
    """`add_rows` from `cross_products`, and whether they were conditioned well enough for it."""
    factor, is_sound = products_factor(products)
    count = products[0, 0]
    added = replace(
        earlier, count=count, mean=origin + products[0, 1:] / count, factor=factor[1:, 1:]
    )
    return merge(earlier, added), is_sound & (count > 0)


@jit
def output_summary(summary: Summary, output: int | Int[Array, ""]) -> Summary:
    """The summary of the features and one of several outputs."""
    width = summary.n_features
    columns = jnp.append(jnp.arange(width), width + output)
    factor = data_factor(summary.factor[:, columns])
    return Summary(summary.count, summary.mean[columns], factor, width, ())


@jit
def mean_residual_variance(feature_map: Nystrom, summary: Summary) -> Float[Array, ""]:
    """The mean over the summarised rows of the prior variance that the landmarks leave out."""
    size = len(feature_map.landmarks)
    scatter = jnp.sum(summary.factor[:, :size] ** 2) / jnp.where(
        summary.count > 0, summary.count, 1
    )
    captured = scatter + jnp.sum(summary.mean[:size] ** 2)
    return jnp.maximum(feature_map.covariance.amplitude**2 - captured, 0)


@jit
def mean_at(model: Model, features: Features) -> Targets:
    """The predictive mean alone, which costs far less than the variance."""
    return model.predict(features).mean


@jit
def moments_at(model: Model, features: Features) -> tuple[Targets, Targets, Targets]:
    """The fields of a `Prediction` that have an entry for each row."""
    prediction = model.predict(features)
    return prediction.mean, prediction.model_variance, prediction.variance
