"""Classifiers trained on soft labels: the noise-aware loss, two networks, and their training."""

from wsal_jax._core.descent import Plan, Training, start_training
from wsal_jax.end_models.losses import class_logits, row_losses, soft_label_loss
from wsal_jax.end_models.networks import Layer, forward, init_linear, init_mlp
from wsal_jax.end_models.training import continue_training, predict_proba, train

__all__ = [
    "Layer",
    "Plan",
    "Training",
    "class_logits",
    "continue_training",
    "forward",
    "init_linear",
    "init_mlp",
    "predict_proba",
    "row_losses",
    "soft_label_loss",
    "start_training",
    "train",
]
