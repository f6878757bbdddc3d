"""A user's own model as a function of its trainable arrays, on dense or sparse rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from wsal_jax._core import jit, pytree, static
from wsal_jax.end_models.losses import class_logits
from wsal_jax.end_models.networks import forward

_DENSE_ENTRIES = 1 << 23


@pytree
class PackedRows:
    """Sparse rows padded to one length, so that a minibatch is a plain gather."""

    columns: Int[Array, "rows length"]
    values: Float[Array, "rows length"]
    width: int = static()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.values)

    def __matmul__(self, weights: Float[Array, "width outputs"]) -> Float[Array, "rows outputs"]:
        return jax.lax.map(lambda row: row.values @ weights[row.columns], self, batch_size=256)


@dataclass(frozen=True)
class Network:
    """A model as a function of its trainable arrays alone. Equal networks share compilations."""

    apply: Callable[[Any, Any], Any]
    structure: Any
    fixed: tuple[Any, ...]

    @staticmethod
    def split(params: Any, apply: Callable[[Any, Any], Any]) -> tuple["Network", list[Any]]:
        """The network, and its floating-point arrays. Equinox keeps functions among its leaves."""
        leaves, structure = jax.tree.flatten(params)
        fixed = tuple(None if _is_trainable(leaf) else _Same(leaf) for leaf in leaves)
        arrays = [np.asarray(leaf, np.float32) for leaf in leaves if _is_trainable(leaf)]
        if not arrays:
            raise ValueError("the model's params hold no floating-point array to train.")
        return Network(apply, structure, fixed), arrays

    def params(self, arrays: list[Any]) -> Any:
        """The model's own parameters, with these arrays in place."""
        given = iter(arrays)
        leaves = [next(given) if leaf is None else leaf.value for leaf in self.fixed]
        return self.structure.unflatten(leaves)

    def __call__(self, arrays: list[Any], rows: Any) -> Float[Array, "rows classes"]:
        params = self.params(arrays)
        if not isinstance(rows, PackedRows) or self.apply is forward:
            return class_logits(self.apply(params, rows))

        def logits(row: PackedRows) -> Array:
            dense = jnp.zeros(row.width, row.values.dtype).at[row.columns].add(row.values)
            return class_logits(self.apply(params, dense[None]))[0]

        return jax.lax.map(logits, rows, batch_size=max(_DENSE_ENTRIES // rows.width, 1))


@jit(static=("network",))
def network_logits(network: Network, arrays: list[Any], rows: Any) -> Float[Array, "rows classes"]:
    """One logit a class for each row."""
    return network(arrays, rows)


def _is_trainable(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)


class _Same:
    """Makes any leaf hashable, by identity."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.value is other.value
