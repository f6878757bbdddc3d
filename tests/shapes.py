"""Checks the shapes and dtypes in the pure tier's annotations, through jaxtyping's import hook."""

import functools
import operator
import pkgutil
import typing
from pathlib import Path

from beartype import beartype
from jaxtyping import AbstractArray, install_import_hook

PURE = ["label_models", "end_models", "thresholds", "metrics", "blr", "active", "joint", "auditing"]


def install():
    core = pkgutil.iter_modules([Path(__file__).parents[1] / "wsal_jax" / "_core"])
    # These two hold no arrays, and run in every call.
    helpers = [f"_core.{one.name}" for one in core if one.name not in ("records", "tracing")]
    install_import_hook([f"wsal_jax.{name}" for name in PURE + helpers], f"{__name__}.check")


def check(signature):
    """Check the arrays of a call once it has returned, so that bad input gets its own error.

    jaxtyping passes two stubs of each function: one with its parameters, and one that also takes
    its result, as `ret0`.
    """
    hints = {name: _arrays_only(hint) for name, hint in signature.__annotations__.items()}
    if "ret0" not in hints or set(hints.values()) == {object}:
        return signature
    signature.__annotations__ = hints
    checked = functools.cache(lambda: beartype(signature))  # many closures are never called
    return lambda *args, **kwargs: checked()(*args, **kwargs)


def _arrays_only(hint):
    """The hint with NumPy arrays and numbers allowed for JAX's, and anything where it has none."""
    if isinstance(hint, typing.TypeAliasType):
        return _arrays_only(hint.__value__)
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, type) and issubclass(hint, AbstractArray):
        array = hint.dtype[typing.Any, hint.dim_str]
        return array | int | float if hint.dim_str in ("", "...") else array
    if origin not in (tuple, typing.Union):
        return object
    checked = [part if part is ... else _arrays_only(part) for part in parts]
    if set(checked) <= {object, ...}:
        return object
    if origin is tuple:
        return tuple[*checked]
    others = (part if new is object else new for part, new in zip(parts, checked, strict=True))
    return functools.reduce(operator.or_, others)
