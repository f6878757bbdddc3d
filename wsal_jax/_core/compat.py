"""What the pure tier needs to know of compilers and devices. Nothing here changes a result."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array, Float


def default_device() -> Any:
    """The device on which JAX would put a new array, honouring `jax.default_device`."""
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def targets_cpu() -> bool:
    """Whether the program being traced is for a CPU.

    A tracer does not say where its data is, so this goes by the default device. The classes set
    that to the data's device while they trace.
    """
    return default_device().platform == "cpu"


def one_device() -> bool:
    """Whether there is a single device, so that rows cannot be sharded."""
    return jax.device_count() == 1


def materialize[T](tree: T) -> T:
    """The identity, across which XLA may neither fuse nor reorder operations."""
    return jax.lax.optimization_barrier(tree)


def keep_layout(array: Array) -> Array:
    """The identity. On a CPU, XLA may not fold a transpose across it, for a slower kernel."""
    return materialize(array) if targets_cpu() else array


def gram(rows: Float[Array, "rows width"]) -> Float[Array, "width width"]:
    """`rows.T @ rows`. A transposed copy on the left gets the faster of XLA's two CPU kernels."""
    return keep_layout(rows.T) @ rows


def matmul(
    features: Float[Array, "rows width"], weights: Float[Array, "width n"]
) -> Float[Array, "rows n"]:
    """`features @ weights`, whose gradient by the weights is computed as `cotangent.T @ features`.

    Left to itself XLA takes `features.T @ cotangent`, for which it has a slower CPU kernel.
    """
    return features @ keep_layout(weights.T).T


def elementwise(function: Callable[[Array], Array], array: Array) -> Array:
    """`function(array)` as one flat loop: on a CPU, XLA does not vectorise a short last axis."""
    if not targets_cpu():
        return function(array)
    return materialize(function(materialize(array.ravel()))).reshape(array.shape)


def cpu_compiler_options(optimize: bool, n_threads: int) -> dict[str, Any]:
    """XLA's options for a CPU program.

    Without LLVM's optimisations a program compiles faster, and its loops run
    up to four times as slowly. Each part of a split program costs memory maps of its own.
    """
    options: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": min(n_threads, 4)}
    if not optimize:
        options = {"xla_cpu_parallel_codegen_split_count": 1, "xla_backend_optimization_level": 0}
    if jax.__version_info__ <= (0, 12, 2):  # the option is experimental, and may be withdrawn
        # XLA's own loops sum short rows faster than the library to which it would hand them.
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    return options
