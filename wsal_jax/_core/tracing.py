"""Decorators that hand functions to JAX without hiding their types."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

import jax

type Scalar = float | int | jax.Array
"""A traced number: a new value never recompiles, and `vmap` and `grad` can act on it."""


@overload
def jit[**P, T](function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def jit[**P, T](*, static: Sequence[str]) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def jit(function: Any = None, /, *, static: Sequence[str] = ()) -> Any:
    """`jax.jit` that keeps the signature and multiplies matrices at full precision."""
    if function is None:
        return functools.partial(jit, static=static)
    precise = full_precision(function)
    vars(precise)["static"] = tuple(static)  # for a caller that compiles it with other options
    return jax.jit(precise, static_argnames=tuple(static))


def full_precision[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Trace `function` with exact float32 products, which recent GPUs otherwise round to TF32.

    A custom derivative rule is traced after its function has returned, so it needs this itself.
    """

    @functools.wraps(function)
    def precise(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return precise
