"""Decorators that hand functions and records to JAX without hiding their types."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast, dataclass_transform, overload

import jax

P = ParamSpec("P")
T = TypeVar("T")

Scalar: TypeAlias = float | jax.Array
"""A traced number: a new value never recompiles, and `vmap` and `grad` can act on it."""


@overload
def jit(function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def jit(*, static: Sequence[str]) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def jit(function: Any = None, /, *, static: Sequence[str] = ()) -> Any:
    """`jax.jit` that keeps the signature and multiplies matrices at full precision.

    JAX otherwise rounds float32 products to TF32 on recent GPUs, and torch does not.
    """
    if function is None:
        return functools.partial(jit, static=static)

    @functools.wraps(function)
    def at_full_precision(*args: Any, **kwargs: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    vars(at_full_precision)["static"] = tuple(static)  # for a caller that wraps it in another jit
    return jax.jit(at_full_precision, static_argnames=tuple(static))


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` as structure: hashable, and recompiled for when it changes."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass whose fields JAX can trace."""
    frozen = dataclasses.dataclass(frozen=True)(cls)
    return cast(type[T], jax.tree_util.register_dataclass(frozen))
