"""The plot of an audit's estimates."""

from typing import Any

import numpy as np

from wsal_jax.plots.canvas import Axes, axes, literally
from wsal_jax.reports.audit import AuditReport, ClassAudit

_MAX_NAMED = 12
_NAMES = {
    "macro_f1": "macro-F1",
    "class_shares": "share",
    "source_accuracy": "accuracy",
    "rmse": "RMSE",
    "mae": "MAE",
    "mean": "pool mean",
}


def audit_estimates(found: Any, quantities: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each estimate with its interval. Of many classes the 12 commonest, and of sources the surest.

    Args:
        found: An `Audit`, a learner with an audit, or what their `estimate` returned.
        quantities: The names of the attributes to show, such as `["class_shares"]`. By default all
            for classes, and the RMSE and MAE for numbers.
        ax: The axes to draw on.
    """
    found = found.estimate() if hasattr(found, "estimate") else found
    if not isinstance(found, AuditReport):
        raise ValueError("pass an Audit, an ActiveLearner, or the result of their estimate().")
    known = list(dict.fromkeys(quantity for quantity, _, _ in found.estimates()))
    if quantities is None:
        quantities = known if isinstance(found, ClassAudit) else ["rmse", "mae"]
    quantities = [quantities] if isinstance(quantities, str) else list(quantities)
    if not quantities or not set(quantities) <= set(known):
        raise ValueError(f"quantities must be among {known}, not {quantities}.")

    shown, names = _shown(found), []
    rows = [row for row in found.estimates() if row[0] in quantities and shown(*row[:2])]
    title = f"{100 * found.level:g}% intervals from {found.n_audited:,} audited rows"
    ax = axes(ax, (6.0, 1.3 + 0.24 * len(rows)), xlabel=title)
    for place, (quantity, of, (value, low, high)) in enumerate(rows):
        colour, name = f"C{known.index(quantity)}", _NAMES.get(quantity, quantity)
        ax.plot([low, high], [place, place], color=colour)
        ax.plot(value, place, "o", color=colour, clip_on=False)
        names.append(name if of is None else f"{name} of {literally(of)}")
    ax.set_yticks(np.arange(len(rows)), names)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    if isinstance(found, ClassAudit) or quantities == ["coverage"]:
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.set_xlim(*np.clip(ax.get_xlim(), 0, 1))
    ax.grid(axis="x", alpha=0.3)
    return ax


def _shown(found: AuditReport) -> Any:
    """Whether the estimate of a quantity for a class or source is among those to draw."""
    if not isinstance(found, ClassAudit):
        return lambda quantity, of: True
    shares, sources = found.class_shares, found.source_accuracy
    classes = sorted(shares, key=lambda label: -shares[label].value)[:_MAX_NAMED]
    surest = sorted(sources, key=lambda name: np.nan_to_num(sources[name].width, nan=2))
    return lambda quantity, of: (
        of is None or of in (surest[:_MAX_NAMED] if quantity == "source_accuracy" else classes)
    )
