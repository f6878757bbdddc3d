"""The columns that a classifier sees: the user's features on one footing, and kernel features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from wsal_jax import blr
from wsal_jax._core import jit
from wsal_jax._host.execution import host_call
from wsal_jax._host.features import as_features
from wsal_jax._host.matrices import in_blocks, side_by_side
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.scaling import ColumnScaling

BASES = ("auto", "linear", "matern", "rbf")
LANDMARKS = 128
_MOST_KERNEL_ENTRIES = 1 << 25
MOST_BENT_COLUMNS = 64
"""Beyond this width a flat boundary has freedom enough for the answers that a person gives."""


@dataclass(frozen=True)
class Columns:
    """Maps features to the `taught` columns, which votes train, and the `extra` ones.

    Only answers may use the extra columns. A flexible model would learn the rules by heart, faults
    and all, so under `basis="auto"` the kernel features are extra.
    """

    function: Callable[[Any], Any] | None
    scaling: ColumnScaling
    kernel: Any
    teaches_kernel: bool

    @staticmethod
    def of(features: Any, basis: Any, seed: int) -> "Columns":
        """The columns that suit a pool, for the name of a basis or a function of the features."""
        if callable(basis):
            return Columns(basis, ColumnScaling.of(_applied(basis, features)), None, False)
        if not isinstance(basis, str) or basis not in BASES:
            raise ValueError(
                f"for classification, basis must be one of {', '.join(map(repr, BASES))} "
                f"or a function of the features, not {basis!r}."
            )
        is_sparse, is_auto = scipy.sparse.issparse(features), basis == "auto"
        scaling = ColumnScaling.of(features)
        if basis == "linear" or (is_auto and (is_sparse or features.shape[1] > MOST_BENT_COLUMNS)):
            return Columns(None, scaling, None, False)
        if is_sparse:
            raise ValueError(
                f"basis={basis!r} needs dense features. Leave basis out, or reduce them first "
                "with sklearn.decomposition.TruncatedSVD."
            )
        landmarks = scaling(_landmarks(features, seed))
        kernel = host_call(_kernel_map)(landmarks, "matern" if is_auto else basis)
        return Columns(None, scaling, jax.device_get(kernel), not is_auto)

    def __call__(self, features: Any) -> Any:
        taught = self.taught(features)
        return side_by_side([taught, self.extra(taught)])

    def taught(self, features: Any) -> Any:
        """The columns that votes train."""
        scaled = self.scaling(_applied(self.function, features) if self.function else features)
        if not self.teaches_kernel:
            return scaled
        # Kernel features have a square norm of about 1, and scaled rows of their width.
        return side_by_side([scaled / scaled.shape[1] ** 0.5, 2 * in_blocks(self._bent, scaled)])

    def extra(self, taught: Any) -> np.ndarray | None:
        """The columns that only answers may use, if there are any."""
        return None if self.kernel is None or self.teaches_kernel else in_blocks(self._bent, taught)

    def _bent(self, scaled: np.ndarray) -> np.ndarray:
        rows = pad_rows(scaled, bucket(len(scaled)))
        return np.asarray(host_call(blr.expand)(self.kernel, rows))[: len(scaled)]


def _applied(function: Callable[[Any], Any], features: Any) -> Any:
    result = as_features(function(features), sparse=True)[0]
    if result.shape[0] != features.shape[0]:
        raise ValueError(
            f"the basis turned {features.shape[0]} rows into {result.shape[0]}. "
            "It must return one row for each."
        )
    return result


def _landmarks(features: np.ndarray, seed: int) -> np.ndarray:
    """Random rows, repeated if they are few. A huge pool gets fewer, to bound its memory."""
    count = int(np.clip(_MOST_KERNEL_ENTRIES // len(features), 16, LANDMARKS))
    return features[np.resize(np.random.default_rng(seed).permutation(len(features)), count)]


@jit(static=("kind",))
def _kernel_map(landmarks: Any, kind: str) -> blr.FeatureMap:
    """Nystrom features whose length scale is the usual distance of a row from the centre."""
    kernel = blr.Kernel(kind, length_scale=landmarks.shape[1] ** 0.5, trend=False)
    scaling = blr.Scaling(jnp.zeros_like(landmarks[0]), jnp.ones_like(landmarks[0]))
    ones = jnp.ones_like(landmarks[:, 0])
    return kernel.adapt(blr.Prior(), scaling, landmarks, ones, ones)
