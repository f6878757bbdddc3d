"""Plots of results. Each draws on `ax`, or else on a new figure, and returns the axes.

They need the `plot` extra.
"""

from wsal_jax.plots.audits import audit_estimates
from wsal_jax.plots.classes import labelled_data, precision_recall, reliability
from wsal_jax.plots.regression import active_pool, animate_active_loop, regression_fit
from wsal_jax.plots.runs import learning_curves, loss_history, sweep_heatmap
from wsal_jax.plots.sources import source_accuracy, source_overlap

__all__ = [
    "active_pool",
    "animate_active_loop",
    "audit_estimates",
    "labelled_data",
    "learning_curves",
    "loss_history",
    "precision_recall",
    "regression_fit",
    "reliability",
    "source_accuracy",
    "source_overlap",
    "sweep_heatmap",
]
