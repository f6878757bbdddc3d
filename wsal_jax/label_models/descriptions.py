"""One soft source from embeddings of the rows and of a few words for each class."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, jit, pytree, static


@pytree
class Descriptions:
    """Settings of `from_descriptions`.

    Attributes:
        sharpness: the factor on a cosine in the softmax, which is the clusters' concentration.
        anchor: the weight of a class's description, beside 1 for the mean of its rows.
        steps: of refinement. With 0, each row goes to the nearest description.
    """

    sharpness: Scalar = 30.0
    anchor: Scalar = 0.5
    steps: int = static(default=10)


@jit
def from_descriptions(
    rows: Float[Array, "rows width"],
    descriptions: Float[Array, "classes width"],
    weights: Float[Array, " rows"] | None = None,
    config: Descriptions = Descriptions(),  # noqa: B008
) -> Float[Array, "rows classes"]:
    """Each row's class probabilities, by soft spherical k-means that starts from the descriptions.

    Rows `x` and descriptions `d` are each centred on their own mean, which removes what short
    names share and long texts do not, and put on the unit sphere. From `c = d`, each step is

        p[i, k] = softmax_k(sharpness * x[i] . c[k])
        c[k] = unit(unit(sum_i weights[i] p[i, k] x[i]) + anchor * d[k])

    Rows of weight 0 get probabilities, but move nothing.
    """
    chex.assert_rank([rows, descriptions], 2)
    chex.assert_equal_shape_suffix([rows, descriptions], 1)
    weights = jnp.ones_like(rows[:, 0]) if weights is None else weights
    rows = _unit(rows - (weights @ rows / weights.sum())[None])
    anchors = _unit(descriptions - descriptions.mean(axis=0, keepdims=True))

    def assign(centres: Array) -> Array:
        return jax.nn.softmax(config.sharpness * (rows @ centres.T))

    def move(_: int, centres: Array) -> Array:
        means = _unit((weights[:, None] * assign(centres)).T @ rows)
        return _unit(means + config.anchor * anchors)

    return assign(jax.lax.fori_loop(0, config.steps, move, anchors))


def _unit(vectors: Array) -> Array:
    """Each row at length 1. A zero row stays zero, with a finite gradient."""
    squares = jnp.sum(vectors**2, axis=1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.where(squares > 0, squares, 1))
