"""The mathematics of wsal_jax in plain torch: short and obvious, never tuned."""

from reference_torch.descent import Training
from reference_torch.devices import default_device
from reference_torch.end_models import soft_label_loss, train
from reference_torch.fits import Regression, fit_regression, select_rows, soft_labels

__all__ = [
    "Regression",
    "Training",
    "default_device",
    "fit_regression",
    "select_rows",
    "soft_label_loss",
    "soft_labels",
    "train",
]
