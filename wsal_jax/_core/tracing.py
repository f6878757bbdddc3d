"""Decorators that hand functions to JAX without hiding their types."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar, overload

import jax

P = ParamSpec("P")
T = TypeVar("T")

Scalar: TypeAlias = float | int | jax.Array
"""A traced number: a new value never recompiles, and `vmap` and `grad` can act on it."""


@overload
def jit(function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def jit(*, static: Sequence[str]) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def jit(function: Any = None, /, *, static: Sequence[str] = ()) -> Any:
    """`jax.jit` that keeps the signature and multiplies matrices at full precision."""
    if function is None:
        return functools.partial(jit, static=static)
    precise = full_precision(function)
    vars(precise)["static"] = tuple(static)  # for a caller that compiles it with other options
    return jax.jit(precise, static_argnames=tuple(static))


def full_precision(function: Callable[P, T]) -> Callable[P, T]:
    """Trace `function` with exact float32 products, which recent GPUs otherwise round to TF32.

    A custom derivative rule is traced after its function has returned, so it needs this itself.
    """

    @functools.wraps(function)
    def precise(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return precise
