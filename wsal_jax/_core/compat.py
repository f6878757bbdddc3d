"""What the pure tier needs to know of compilers and devices. Nothing here changes a result."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jaxtyping import Array, Float

T = TypeVar("T")


def default_device() -> Any:
    """The device on which JAX would put a new array, honouring `jax.default_device`."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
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


def materialize(tree: T) -> T:
    """The identity, across which XLA may neither fuse nor reorder operations."""
    return jax.lax.optimization_barrier(tree)


def gram(rows: Float[Array, "rows width"]) -> Float[Array, "width width"]:
    """`rows.T @ rows`. A transposed copy on the left gets the faster of XLA's two CPU kernels."""
    return (materialize(rows.T) if targets_cpu() else rows.T) @ rows


def matmul(
    features: Float[Array, "rows width"], weights: Float[Array, "width n"]
) -> Float[Array, "rows n"]:
    """`features @ weights`, whose gradient by the weights is computed as `cotangent.T @ features`.

    Left to itself XLA takes `features.T @ cotangent`, for which it has a slower CPU kernel.
    """
    return features @ (materialize(weights.T).T if targets_cpu() else weights)


def elementwise(function: Callable[[Array], Array], array: Array) -> Array:
    """`function(array)` as one flat loop: on a CPU, XLA does not vectorise a short last axis."""
    if not targets_cpu():
        return function(array)
    return materialize(function(materialize(array.ravel()))).reshape(array.shape)


def unbatched(function: Callable[..., T]) -> Callable[..., T]:
    """A LAPACK call that `vmap` turns into a loop where a batch could deadlock.

    Before jax 0.12.2, a batch on the CPU is split over XLA's thread pool while one of the pool's
    threads waits for it. As many such calls at once as there are cores never end. The result has
    no reverse derivative; `_core.lapack` supplies those.
    """
    if jax.__version_info__ >= (0, 12, 2) or not targets_cpu():
        return function
    return jax.custom_batching.sequential_vmap(function)


def batch_may_deadlock(jaxpr: Any) -> bool:
    """Whether a traced function factorises a matrix without `unbatched` where it is needed."""
    if jax.__version_info__ >= (0, 12, 2):
        return False
    from jax.extend.core import jaxprs_in_params  # slow to import

    factorisations = [found for name, found in vars(jax.lax.linalg).items() if name.endswith("_p")]
    return any(
        step.primitive in factorisations
        or any(map(batch_may_deadlock, jaxprs_in_params(step.params)))
        for step in jaxpr.eqns
        if step.primitive.name != "custom_vmap_call"
    )


def cpu_compiler_options(optimize: bool, n_threads: int) -> dict[str, Any]:
    """XLA's options for a CPU program.

    Without LLVM's optimisations a program compiles three to four times as fast, and its loops run
    up to four times as slowly. Each part of a split program costs memory maps of its own.
    """
    options: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": min(n_threads, 4)}
    if not optimize:
        options = {"xla_cpu_parallel_codegen_split_count": 1, "xla_backend_optimization_level": 0}
    if jax.__version_info__[:3] <= (0, 10, 2):
        # The older code generator compiles in half the time. Later releases lack it.
        options["xla_cpu_use_fusion_emitters"] = False
    if (0, 10, 2) <= jax.__version_info__ < (0, 12, 2):
        # A product with a constant, fused with a sum over it, is wrong past about 16,000 rows
        # (https://github.com/jax-ml/jax/issues/39103).
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    return options
