"""Compile sooner. The classes' work on bounded chunks takes far longer to compile than to run."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import jax

Function = TypeVar("Function", bound=Callable[..., Any])


def quickly(function: Function) -> Function:
    """A function of `_core.jit` under XLA's older CPU code generator, which needs half the time.

    JAX takes compiler options only at the outermost `jit`, so the pure tier cannot set them.
    """
    return cast(Function, _outermost(function))


@cache
def _outermost(function: Any) -> Any:
    if jax.default_backend() != "cpu" or jax.__version_info__[:3] > (0, 10, 2):
        return function  # later releases lack that generator
    options = {"xla_cpu_use_fusion_emitters": False}
    return jax.jit(function, static_argnames=function.static, compiler_options=options)
