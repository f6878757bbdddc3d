"""A linear model and a multilayer perceptron, both as a tuple of layers."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from wsal_jax._core import full_precision, jit, pytree
from wsal_jax._core.matrices import Matrix


@pytree
class Layer:
    """An affine map."""

    weights: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    @full_precision
    def __call__(self, inputs: Matrix) -> Float[Array, "rows outputs"]:
        return inputs @ self.weights + self.bias[None]


@jit(static=("n_features", "n_classes", "hidden", "dtype"))
def init_mlp(
    key: PRNGKeyArray,
    n_features: int,
    n_classes: int,
    hidden: tuple[int, ...] = (32,),
    dtype: Any = jnp.float32,
) -> tuple[Layer, ...]:
    """Random layers for `forward`, scaled for standardised features. Two classes get one output."""
    widths = [n_features, *hidden, 1 if n_classes == 2 else n_classes]
    shapes = list(itertools.pairwise(widths))
    return tuple(
        Layer(jax.random.normal(part, shape, dtype) * shape[0] ** -0.5, jnp.zeros(shape[1], dtype))
        for part, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    )


def init_linear(
    key: PRNGKeyArray, n_features: int, n_classes: int, dtype: Any = jnp.float32
) -> tuple[Layer, ...]:
    """A linear model for `forward`: a perceptron with no hidden layer."""
    return init_mlp(key, n_features, n_classes, (), dtype)


@jit
def forward(
    params: tuple[Layer, ...], features: Float[Array, "rows features"]
) -> Float[Array, "rows outputs"]:
    """The logits of a network with SELU between its layers."""
    for layer in params[:-1]:
        features = jax.nn.selu(layer(features))
    return params[-1](features)
