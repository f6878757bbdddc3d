"""When more answers stop paying: how far the predictions moved over the last doubling.

Learning curves are close to power laws, so each doubling of the answers gains a part of what the
last one did. A refit on the first half of the answers shows that without test labels, and unlike
the posterior's own variance it falls even where the model is wrong. Bloodgood and Vijay-Shanker
(2009) also stop on stable predictions.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Scalar, jit, pytree
from wsal_jax.joint.model import Model
from wsal_jax.metrics import scores_of

TOLERANCE = {"classification": 0.015, "regression": 0.035}
"""The default for `should_stop`: a gain in macro-F1, and a share of the RMSE."""


@pytree
class Stopping:
    """The constants of `room_to_improve`.

    Attributes:
        decay: The gain of the next doubling over that of the last.
        min_answers: With fewer, nothing is known.
        min_per_class: The same, for each class of the model.
        min_unlike: So many answers must differ from the commonest one.
    """

    decay: Scalar = 0.5
    min_answers: int | Int[Array, ""] = 32
    min_per_class: int | Int[Array, ""] = 8
    min_unlike: int | Int[Array, ""] = 4


@jit
def room_to_improve(
    model: Model, state: Any, features: Any, settings: Stopping | None = None
) -> Float[Array, ""]:
    """What doubling the answers should gain: in macro-F1, or as a share of the RMSE.

    It is 1 while the answers are too few or too alike to tell. Of several outputs, the one with
    most to gain counts.

    Args:
        model: A model whose `predict` gives class probabilities or a `blr.Prediction`.
        state: Its state, with the answers in the order in which they came.
        features: Rows like those to be predicted, such as a sample of the pool.
        settings: By default `Stopping()`.
    """
    settings = settings or Stopping()
    if not len(state.positions):
        return jnp.ones((), state.weights.dtype)
    is_answer = state.positions >= 0
    early = jnp.where(jnp.cumsum(is_answer) <= is_answer.sum() // 2, state.positions, -1)
    noise = {"noise": state.noise} if hasattr(state, "noise") else {}
    earlier = model.update(state, early, state.labels, **noise)
    now, before = model.predict(state, features), model.predict(earlier, features)
    fewest = jnp.asarray(settings.min_answers)
    if isinstance(now, jax.Array):
        gain = _f1_gain(now, _decisions(state, now), _decisions(earlier, before))
        fewest = jnp.maximum(fewest, settings.min_per_class * now.any(axis=0).sum())
    else:
        gain = _rmse_gain(now, before)
    can_tell = (is_answer.sum() >= fewest) & (
        _n_unlike(state.labels, is_answer) >= settings.min_unlike
    )
    return jnp.where(can_tell & ~jnp.isnan(gain), settings.decay * gain, 1)


def _decisions(
    state: Any, probabilities: Float[Array, "rows classes"]
) -> Float[Array, "rows classes"]:
    decide = getattr(state.model, "decide", partial(jnp.argmax, axis=1))
    return jax.nn.one_hot(decide(probabilities), probabilities.shape[1], dtype=probabilities.dtype)


def _f1_gain(probabilities: Array, now: Array, before: Array) -> Float[Array, ""]:
    """The macro-F1 that the change from the decisions `before` to those `now` has gained.

    One measure takes three of four changed decisions for corrections, a net gain of half the
    disagreement. That overstates a gain on noisy labels, so it is capped at twice the gain that
    the current probabilities expect.
    """

    def macro_f1(truth: Array, decided: Array) -> Array:
        return scores_of(truth.T @ decided).macro_f1

    expected = macro_f1(probabilities, now) - macro_f1(probabilities, before)
    return jnp.minimum((1 - macro_f1(now, before)) / 2, 2 * abs(expected))


def _rmse_gain(now: Any, before: Any) -> Float[Array, ""]:
    """`1 - rmse(now) / rmse(before)`, if the earlier error is today's plus the move since."""
    moved = jnp.mean((now.mean - before.mean) ** 2, axis=0) / now.variance.mean(axis=0)
    return jnp.max(1 - (1 + jnp.where(jnp.isfinite(moved), moved, jnp.inf)) ** -0.5)


def _n_unlike(labels: Array, is_answer: Bool[Array, " answers"]) -> Array:
    """How many answers differ from the median one, which is the commonest if any has a majority."""
    labels = jnp.where(is_answer[:, None], labels.reshape(len(labels), -1), jnp.nan)
    return jnp.sum(jnp.any(abs(labels - jnp.nanmedian(labels, axis=0)[None]) > 0, axis=1))
