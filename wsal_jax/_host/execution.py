"""How the classes run pure functions: compiler options and threads. No result depends on it."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import jax
from threadpoolctl import ThreadpoolController

from wsal_jax._core import pytree, static

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

N_THREADS = min(os.cpu_count() or 1, 8)


def host_call(function: Function) -> Function:
    """A pure function as one compiled program, with the options that suit the classes.

    An array that it only passes on, such as the pool in a model's state, is not copied. JAX takes
    compiler options only at the outermost `jit`, so the pure tier cannot set them.
    """
    return cast(Function, _outermost(function))


@cache
def _outermost(function: Any) -> Any:
    fixed = getattr(function, "static", ())
    # XLA's older CPU code generator compiles in half the time. Later releases lack it.
    has_older = jax.default_backend() == "cpu" and jax.__version_info__[:3] <= (0, 10, 2)
    options = {"xla_cpu_use_fusion_emitters": False} if has_older else {}

    @wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        given = enumerate(jax.tree.leaves((args, kwargs)))
        places = {id(leaf): at for at, leaf in given if isinstance(leaf, jax.Array)}
        made, structure = jax.tree.flatten(function(*args, **kwargs))
        kept = [places.get(id(leaf)) for leaf in made]
        new = [leaf for leaf, at in zip(made, kept, strict=True) if at is None]
        return new, _Layout(structure, tuple(kept))

    compiled = jax.jit(traced, static_argnames=fixed, compiler_options=options)

    def call(*args: Any, **kwargs: Any) -> Any:
        new, layout = compiled(*args, **kwargs)
        if len(new) == len(layout.kept):
            return layout.structure.unflatten(new)
        given, made = jax.tree.leaves((args, kwargs)), iter(new)
        leaves = [next(made) if at is None else given[at] for at in layout.kept]
        return layout.structure.unflatten(leaves)

    vars(call)["clear_cache"] = compiled.clear_cache
    return call


@pytree
class _Layout:
    """The structure of a result, and for each leaf the argument's leaf that it is, if any."""

    structure: Any = static()
    kept: tuple[int | None, ...] = static()


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int = N_THREADS
) -> Iterator[Result]:
    """`map`, in order, reading only a few items ahead. XLA runs small operations on one core."""
    x64, device = (getattr(jax.config, name) for name in ("jax_enable_x64", "jax_default_device"))
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return

    def run(item: Item) -> Result:
        with jax.enable_x64(x64), jax.default_device(device):  # a thread inherits neither
            return function(item)

    started: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads) as threads:
        for item in itertools.chain(first, items):
            started.append(threads.submit(run, item))
            if len(started) > n_threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def one_blas_thread() -> Any:
    """A context for work that alternates small factorisations with large products.

    After a factorisation OpenBLAS's threads spin for a while, on the cores that XLA then needs.
    """
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # loads the LAPACK that JAX calls, for the controller to find
    return ThreadpoolController()
