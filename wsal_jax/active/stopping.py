"""When more answers stop paying: how far the predictions moved over the last doubling."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import jit
from wsal_jax.joint.model import Model

TOLERANCE = {"classification": 0.015, "regression": 0.05}
MIN_ANSWERS = 32


@jit
def room_to_improve(model: Model, state: Any, features: Any) -> Float[Array, ""]:
    """What doubling the answers should gain: in macro-F1, or as a share of the RMSE."""
    is_answer = state.positions >= 0
    is_early = jnp.cumsum(is_answer) <= is_answer.sum() // 2
    earlier = model.update(state, jnp.where(is_early, state.positions, -1), state.labels)
    now, before = model.predict(state, features), model.predict(earlier, features)
    if isinstance(now, jax.Array):
        room = jnp.mean(now.argmax(axis=1) != before.argmax(axis=1)) / 2
        is_varied = jnp.any(is_answer & (state.labels != state.labels[:1]))
    else:
        moved = jnp.mean((now.mean - before.mean) ** 2, axis=0) / now.variance.mean(axis=0)
        room, is_varied = jnp.max(1 - (1 + moved / 2) ** -0.5), True
    return jnp.where(is_varied & (is_answer.sum() >= MIN_ANSWERS), room, 1)
