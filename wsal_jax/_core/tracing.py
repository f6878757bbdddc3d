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
    """Make a class a frozen dataclass whose fields JAX can trace.

    Under `register_dataclass`, jax 0.10.2 takes classes with as many fields for one structure, and
    `jit` now and then runs the code of one for another. Here the class is part of the structure.
    """
    frozen: Any = dataclasses.dataclass(frozen=True)(cls)
    fields = dataclasses.fields(frozen)
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]
    keys = [jax.tree_util.GetAttrKey(name) for name in traced]

    def flatten(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
        structure = frozen, *(getattr(record, name) for name in fixed)
        return [getattr(record, name) for name in traced], structure

    def flatten_with_keys(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, structure = flatten(record)
        return list(zip(keys, children, strict=True)), structure

    def unflatten(structure: Any, children: Any) -> Any:
        return frozen(**dict(zip(fixed + traced, (*structure[1:], *children), strict=True)))

    jax.tree_util.register_pytree_with_keys(frozen, flatten_with_keys, unflatten, flatten)
    return cast(type[T], frozen)
