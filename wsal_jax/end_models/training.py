"""Noise-aware training of any `(params, apply)` pair."""

import inspect
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from wsal_jax._core import jit, row_weights
from wsal_jax._core.descent import Params, Plan, Rows, Training, descend, start_training
from wsal_jax.end_models.losses import class_logits, row_losses
from wsal_jax.end_models.networks import forward

type Apply = Callable[..., Any]
type Loss = Callable[[Any, Any], Array]
DEFAULT_PLAN = Plan()


@jit(static=("apply", "loss", "differentiable"))
def train(
    key: PRNGKeyArray,
    params: Params,
    features: PyTree,
    soft_labels: PyTree,
    plan: Plan = DEFAULT_PLAN,
    *,
    weights: Float[Array, " rows"] | None = None,
    validation: tuple[PyTree, ...] | None = None,
    apply: Apply = forward,
    loss: Loss = row_losses,
    differentiable: bool = False,
) -> Training:
    """Minimise `sum_i w_i loss(apply(params, x_i), q_i) / sum_i w_i`; keep the best checkpoint.

    Args:
        key: Fixes the order of the minibatches, and the keys given to `apply`.
        params: The starting parameters: any pytree of floating-point arrays.
        features: The training rows: an array, or a pytree of arrays with one entry per row.
        soft_labels: Their class probabilities, as a label model gives them. With your own `loss`,
            any such pytree of targets.
        plan: The optimizer, its numbers and when to stop.
        weights: Row weights; a row of weight 0 has no effect.
        validation: `(features, soft_labels)` or `(features, soft_labels, weights)` of held-out
            rows, whose loss decides the checkpoint and early stopping.
        apply: Maps `(params, features)` to logits. If it has a parameter named `key`, as for
            dropout, that is a fresh key in each training step and None in evaluation.
        loss: Maps `apply`'s outputs and the targets to one loss per row; by default the
            cross-entropy. Both functions are static, so define them once.
        differentiable: Run a scan of fixed length, so that `jax.grad` can pass through the fit.
    """
    return continue_training(
        start_training(key, params, plan),
        features,
        soft_labels,
        plan,
        weights=weights,
        validation=validation,
        apply=apply,
        loss=loss,
        differentiable=differentiable,
    )


@jit(static=("apply", "loss", "differentiable"))
def continue_training(
    training: Training,
    features: PyTree,
    soft_labels: PyTree,
    plan: Plan = DEFAULT_PLAN,
    *,
    until: int | Int[Array, ""] | None = None,
    weights: Float[Array, " rows"] | None = None,
    validation: tuple[PyTree, ...] | None = None,
    apply: Apply = forward,
    loss: Loss = row_losses,
    differentiable: bool = False,
) -> Training:
    """Resume a run, and pause it after epoch `until`. A paused run ends where `train` would."""

    def row_loss(params: Params, rows: tuple[Any, Any], key: Array | None = None) -> Array:
        losses = loss(_outputs(apply, params, rows[0], key), rows[1])
        advice = "the loss must return one number for each row, not their mean"
        chex.assert_shape(
            losses, (_count_rows(rows[0]),), custom_message=advice, exception_type=ValueError
        )
        return losses

    dtype = training.best_loss.dtype
    return descend(
        row_loss,
        training,
        plan,
        _rows(dtype, features, soft_labels, weights),
        None if validation is None else _rows(dtype, *validation),
        until=until,
        differentiable=differentiable,
        stochastic=_takes_key(apply),
    )


@jit(static=("apply",))
def predict_proba(
    params: Params, features: PyTree, *, apply: Apply = forward
) -> Float[Array, "rows classes"]:
    """Class probabilities, one column per class: the softmax of the logits."""
    return jax.nn.softmax(class_logits(_outputs(apply, params, features, None)))


def _outputs(apply: Apply, params: Params, features: PyTree, key: Array | None) -> Any:
    return apply(params, features, key=key) if _takes_key(apply) else apply(params, features)


def _takes_key(apply: Apply) -> bool:
    return "key" in inspect.signature(apply).parameters


def _rows(dtype: Any, features: PyTree, targets: PyTree, weights: Array | None = None) -> Rows:
    n_rows, n_targets = _count_rows(features), _count_rows(targets)
    if n_rows != n_targets:
        raise ValueError(f"{n_rows} rows of features but {n_targets} of soft labels")
    return (features, targets), row_weights(weights, n_rows, jnp.promote_types(dtype, "float32"))


def _count_rows(rows: PyTree) -> int:
    leaves = jax.tree.leaves(rows)
    advice = "every array needs one entry for each row"
    chex.assert_equal_shape_prefix(leaves, 1, custom_message=advice, exception_type=ValueError)
    return len(leaves[0])
