"""One soft source from embeddings of the rows and of a few words for each class."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wsal_jax._core import Scalar, jit, pytree, static


@pytree
class Descriptions:
    """Settings of `from_descriptions`.

    Attributes:
        sharpness: the factor on a cosine in the softmax, which is the clusters' concentration.
        anchor: the weight of a class's description, beside 1 for the mean of its rows.
        agreement: with other sources, below which descriptions abstain.
        steps: of refinement. With 0, each row goes to the nearest description.
    """

    sharpness: Scalar = 30.0
    anchor: Scalar = 0.5
    agreement: Scalar = 0.9
    steps: int = static(default=10)


@jit
def from_descriptions(
    rows: Float[Array, "rows width"],
    descriptions: Float[Array, "classes width"],
    weights: Float[Array, " rows"] | None = None,
    others: Int[Array, " rows"] | None = None,
    config: Descriptions = Descriptions(),  # noqa: B008
) -> Float[Array, "rows classes"]:
    """Each row's class probabilities, by soft spherical k-means that starts from the descriptions.

    Rows `x` and descriptions `d` are each centred on their own mean, which removes what short
    names share and long texts do not, and put on the unit sphere. From `c = d`, each step is

        p[i, k] = softmax_k(sharpness * x[i] . c[k])
        c[k] = unit(unit(sum_i weights[i] p[i, k] x[i]) + anchor * d[k])

    Rows of weight 0 get probabilities, but move nothing.

    Args:
        others: the class that other sources give each row, or -1. Descriptions reach every row, and
            would drown a few precise rules. So for a class that those vote, only the clearest rows
            keep their probabilities, as far as `config.agreement` holds. The rest get zeros.
    """
    chex.assert_rank([rows, descriptions], 2)
    chex.assert_equal_shape_suffix([rows, descriptions], 1)
    weights = jnp.ones_like(rows[:, 0]) if weights is None else weights
    rows = _unit(rows - (weights @ rows / weights.sum())[None])
    anchors = _unit(descriptions - descriptions.mean(axis=0, keepdims=True))

    def logits_of(centres: Array) -> Array:
        return config.sharpness * (rows @ centres.T)

    def move(_: int, centres: Array) -> Array:
        means = _unit((weights[:, None] * jax.nn.softmax(logits_of(centres))).T @ rows)
        return _unit(means + config.anchor * anchors)

    logits = logits_of(jax.lax.fori_loop(0, config.steps, move, anchors))
    if others is None:
        return jax.nn.softmax(logits)
    return jax.nn.softmax(logits) * _agreeing(logits, others, weights, config.agreement)[:, None]


def _agreeing(logits: Array, others: Array, weights: Array, agreement: Scalar) -> Array:
    """For each class, its longest run of clearest rows that maximises `sum(agrees - agreement)`."""
    tops, classes = jax.lax.top_k(logits, 2)
    order, n_classes = jnp.argsort(tops[:, 1] - tops[:, 0]), logits.shape[1]
    own, theirs, checks = classes[order, 0], others[order], (weights * (others >= 0))[order]
    checks *= jnp.zeros(n_classes, checks.dtype).at[theirs].add(checks)[own] > 0
    gains = checks * ((own == theirs).astype(checks.dtype) - agreement)
    totals = jnp.cumsum(gains[:, None] * jax.nn.one_hot(own, n_classes, dtype=gains.dtype), axis=0)
    is_best = totals >= totals.max(axis=0, keepdims=True, initial=0) - 1e-3
    places = jnp.arange(len(own))
    ends = jnp.max(places[:, None] * jnp.ones_like(is_best), axis=0, where=is_best, initial=-1)
    return jnp.zeros(len(own), bool).at[order].set(places <= ends[own])


def _unit(vectors: Array) -> Array:
    """Each row at length 1. A zero row stays zero, with a finite gradient."""
    squares = jnp.sum(vectors**2, axis=1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.where(squares > 0, squares, 1))
