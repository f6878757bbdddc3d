"""Selection that never picks NaN, which `jnp.argmax` and `jnp.argmin` both prefer."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


def argmax(scores: Float[Array, "... n"]) -> Int[Array, "..."]:
    """The position of the largest finite score, or 0 if there is none."""
    return jnp.argmax(jnp.where(jnp.isfinite(scores), scores, -jnp.inf), axis=-1)


def argmin(losses: Float[Array, "... n"]) -> Int[Array, "..."]:
    """The position of the smallest finite loss, or 0 if there is none."""
    return argmax(-losses)


def lane[T](stacked: T, index: int | Int[Array, "..."]) -> T:
    """`leaf[index]` of every leaf: one lane of a batch, or some of its rows."""
    return jax.tree.map(lambda leaf: leaf[index], stacked)


def choose[T](condition: Bool[Array, ""], if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees of one structure."""
    return jax.tree.map(lambda yes, no: jnp.where(condition, yes, no), if_true, if_false)
