"""What is assumed before any row is seen."""

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, lapack, pytree, static
from wsal_jax._core.triangular import inverse


@pytree
class Prior:
    """A normal prior on the coefficients, and the noise, in the units of the data.

    Attributes:
        mean: One number for all coefficients, or one each. None is 0.
        cov: One variance, one each, or a covariance matrix; an infinite variance is a flat prior.
            With None the coefficients are independent, and their scale is averaged by evidence.
        noise: The standard deviation of the noise. With None it is inferred.
        unit: The spread assumed for the targets until two of them differ.
        intercept: Whether there is an intercept, whose prior is flat.
        standardize: Whether, with no `cov`, the shared scale applies to standardised features.
    """

    mean: Scalar | None = None
    cov: Scalar | None = None
    noise: Scalar | None = None
    unit: Scalar = 1.0
    intercept: bool = static(default=True)
    standardize: bool = static(default=True)

    def has_size(self, size: int) -> bool:
        """Whether the mean or the covariance lists this many coefficients."""
        parts = (part for part in (self.mean, self.cov) if part is not None)
        return any(np.shape(part)[:1] == (size,) for part in parts)


def precision_root(cov: Scalar, width: int, dtype: DTypeLike) -> Float[Array, "width width"]:
    """A triangular `P` whose `P.T @ P` is the inverse of the covariance."""
    cov = jnp.asarray(cov, dtype)
    if cov.shape not in ((), (width,), (width, width)):
        raise ValueError(f"the prior covariance has shape {cov.shape}, for {width} coefficients")
    if cov.ndim == 2:
        return inverse(lapack.cholesky(cov).T).T
    return jnp.diag(jnp.broadcast_to(cov**-0.5, (width,)))
