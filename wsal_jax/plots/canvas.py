"""What all plots share: their axes, grey, and the heat map."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from wsal_jax._host.extras import require

if TYPE_CHECKING:
    import matplotlib as mpl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:
    mpl = require("matplotlib", "plot")
    Axes = require("matplotlib.axes", "plot").Axes
    Figure = require("matplotlib.figure", "plot").Figure

__all__ = ["GREY", "Axes", "Figure", "axes", "heatmap", "literally", "mpl", "new_figure"]

GREY = "#b0b0b0"
_MAX_WRITTEN = 12  # cells along one side of a heat map, beyond which numbers do not fit
_MAX_CHARACTERS = 28


def new_figure(size: tuple[float, float]) -> Figure:
    """A figure that `plt.show()` and notebooks know of."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")


def axes(ax: Axes | None, size: tuple[float, float] = (5.6, 4.0), **labels: Any) -> Axes:
    """`ax` or new axes, with these labels and an open frame."""
    ax = new_figure(size).subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(**labels)
    return ax


def literally(name: Any) -> str:
    """A user's name as a label: short, never read as a formula, never hidden from a legend."""
    text = f"{name:.3g}" if isinstance(name, float | np.floating) else str(name)
    text = text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def heatmap(
    ax: Axes,
    values: np.ndarray,
    rows: Iterable[Any],
    columns: Iterable[Any],
    *,
    label: str,
    spec: str,
    **colours: Any,
) -> None:
    """Draw a matrix with named rows and columns, a colour bar, and NaN in grey."""
    cmap = mpl.colormaps[colours.pop("cmap")].with_extremes(bad="#dddddd")
    image = ax.imshow(values, cmap=cmap, aspect="auto", interpolation="nearest", **colours)
    ax.figure.colorbar(image, ax=ax, label=label, format=f"{{x:{spec}}}")
    small: dict = {"fontsize": "x-small"} if max(values.shape) > _MAX_WRITTEN else {}
    across = [literally(name) for name in columns]
    is_long = sum(map(len, across)) > 40
    slant: dict = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    ax.set_xticks(range(len(across)), across, **slant, **small)
    ax.set_yticks(range(len(values)), [literally(name) for name in rows], **small)
    ax.spines[:].set_visible(False)
    if small:
        return
    is_dark = np.asarray(cmap(image.norm(values)))[..., :3] @ [0.3, 0.6, 0.1] < 0.5
    for i, j in np.argwhere(np.isfinite(values)).tolist():
        ink = "white" if is_dark[i, j] else "black"
        ax.text(j, i, format(values[i, j], spec), ha="center", va="center", color=ink, size=8)
