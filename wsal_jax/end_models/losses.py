"""The logistic loss, averaged over a label that is known only as probabilities."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from wsal_jax._core import jit, row_weights


@jit
def class_logits(outputs: Float[Array, "rows ..."]) -> Float[Array, "rows classes"]:
    """One logit per class. A model with a single output gives the log odds of class 1."""
    if not _is_single(outputs):
        return outputs
    log_odds = outputs.reshape(-1)
    return jnp.stack([jnp.zeros_like(log_odds), log_odds], axis=1)


@jit
def soft_label_loss(
    logits: Float[Array, "rows ..."],
    soft_labels: Real[Array, "_rows ..."],
    weights: Float[Array, " rows"] | None = None,
) -> Float[Array, ""]:
    """The weighted mean over rows of `-sum_y p(y) log softmax(logits)[y]`.

    This is the noise-aware loss of data programming (Ratner et al. 2016, arXiv:1605.07723).
    With two classes, either argument may have a single column, or none: the log odds, or the
    probability, of class 1. Any other mismatch of shapes is an error, never a broadcast.
    """
    losses = row_losses(logits, soft_labels)
    return jnp.average(losses, weights=row_weights(weights, len(losses), losses.dtype))


@jit
def row_losses(
    logits: Float[Array, "rows ..."], soft_labels: Real[Array, "_rows ..."]
) -> Float[Array, " rows"]:
    """Each row's cross-entropy, `-sum_y p(y) log softmax(logits)[y]`: `train`'s default loss."""
    if _rows_and_classes(logits) != _rows_and_classes(soft_labels):
        raise ValueError(
            f"logits of shape {logits.shape} do not match soft labels of shape "
            f"{soft_labels.shape}; give both one row per example and one column per class"
        )
    if _is_single(logits) or _is_single(soft_labels):
        log_odds = logits.reshape(-1) if _is_single(logits) else logits[:, 1] - logits[:, 0]
        positive = soft_labels.reshape(len(logits), -1)[:, -1]
        return positive * jax.nn.softplus(-log_odds) + (1 - positive) * jax.nn.softplus(log_odds)
    log_probs = jax.nn.log_softmax(logits)
    # A class ruled out by both the label and the model costs nothing: 0 * -inf is taken as 0.
    return -jnp.sum(soft_labels * jnp.maximum(log_probs, jnp.finfo(log_probs.dtype).min), axis=1)


def _is_single(array: Array) -> bool:
    return array.shape[1:] in ((), (1,))


def _rows_and_classes(array: Array) -> tuple[int, ...]:
    return (len(array), 2) if _is_single(array) else array.shape
