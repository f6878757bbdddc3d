"""How the classes run pure functions: devices, compiled code, chunk sizes and threads.

Every choice here goes by where the data is, and changes a result by rounding at most.
"""

import inspect
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, cast

import jax
from threadpoolctl import ThreadpoolController

from wsal_jax._core import compat, full_precision, pytree, static
from wsal_jax._host.garbage import collection_paused

N_THREADS = min(os.process_cpu_count() or 1, 8)
MAX_PROGRAMS = 64
"""Each holds about 10 MB and 150 memory maps, of which Linux allows a process 65,530."""
SMALL_CALL = 1_000_000
"""On fewer numbers than this, optimising a program takes longer than dozens of calls to it."""

_worker = threading.local()
_limiting_blas = threading.Lock()


def host_call[Function: Callable[..., Any]](
    function: Function, *, optimize: bool = False
) -> Function:
    """A pure function as one compiled program, with the options that suit its data.

    An array that it only passes on, such as the pool in a model's state, is not copied. JAX takes
    compiler options only at the outermost `jit`, so the pure tier cannot set them.

    Args:
        function: Defined once, since compiled code is found again by its identity.
        optimize: Optimise the code even for small arrays, because the work on them is long.
    """
    names, positions = _static_parameters(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        fixed: list[tuple[int | str, Any]] = [(at, args[at]) for at in positions if at < len(args)]
        fixed += [(name, kwargs.pop(name)) for name in names if name in kwargs]
        traced = [None if at in positions else arg for at, arg in enumerate(args)]
        leaves, structure = jax.tree.flatten((traced, kwargs))
        shapes = tuple([getattr(leaf, "shape", ()) for leaf in leaves])
        is_hot = optimize or hasattr(_worker, "is_streaming")
        program = _program(function, structure, tuple(fixed), shapes, _device(leaves), is_hot)
        with collection_paused():
            new, layout = program(*leaves)
        made = iter(new)
        return layout.structure.unflatten(
            [next(made) if at is None else leaves[at] for at in layout.kept]
        )

    return cast(Function, call)


@lru_cache(4 * MAX_PROGRAMS)
def _static_parameters(function: Any) -> tuple[tuple[str, ...], tuple[int, ...]]:
    names = getattr(function, "static", ())
    parameters = inspect.signature(function).parameters.values()
    positional = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    return names, tuple(at for at, name in enumerate(positional) if name in names)


@lru_cache(MAX_PROGRAMS)
def _program(
    function: Any,
    structure: Any,
    fixed: tuple[tuple[int | str, Any], ...],
    shapes: tuple[tuple[int, ...], ...],
    device: Any,
    optimize: bool,
) -> Callable[..., Any]:
    """A `jit` of its own for each signature, so that forgetting it frees its compiled code."""
    # The function's own `jit` would keep the trace of every shape.
    plain = full_precision(function.__wrapped__ if hasattr(function, "lower") else function)

    def traced(*leaves: Any) -> Any:
        args, kwargs = structure.unflatten(leaves)
        for place, value in fixed:
            (args if isinstance(place, int) else kwargs)[place] = value
        with jax.default_device(device):
            made, layout = jax.tree.flatten(plain(*args, **kwargs))
        places = {id(leaf): at for at, leaf in enumerate(leaves)}
        kept = [places.get(id(leaf)) for leaf in made]
        new = [leaf for leaf, at in zip(made, kept, strict=True) if at is None]
        return new, _Layout(layout, tuple(kept))

    traced.__name__ = getattr(function, "__name__", "traced")
    is_large = sum(map(math.prod, shapes)) >= SMALL_CALL
    return jax.jit(traced, compiler_options=compiler_options(device, optimize or is_large))


@pytree
class _Layout:
    """The structure of a result, and for each leaf the argument's leaf that it is, if any."""

    structure: Any = static()
    kept: tuple[int | None, ...] = static()


def compiler_options(device: Any, optimize: bool = True) -> dict[str, Any]:
    """XLA's options for an outermost `jit` on `device`."""
    return compat.cpu_compiler_options(optimize, N_THREADS) if device.platform == "cpu" else {}


def device_of(*data: Any) -> Any:
    """Where JAX computes on `data`: the device that an array is committed to, or the default."""
    return _device(jax.tree.leaves(data))


def _device(leaves: list[Any]) -> Any:
    if _first_process() != os.getpid():
        raise RuntimeError(
            "JAX cannot run in a process that was forked after its parent used JAX. Start workers "
            'with "spawn", as in multiprocessing.get_context("spawn"), or use joblib or threads'
        )
    for leaf in leaves:
        if getattr(leaf, "committed", False):
            return min(leaf.sharding.addressable_devices, key=lambda device: device.id)
    return compat.default_device()


@cache
def _first_process() -> int:
    return os.getpid()


def on_cpu(*data: Any) -> bool:
    """Whether work on `data` runs on a CPU."""
    return device_of(*data).platform == "cpu"


def n_threads(*data: Any) -> int:
    """The threads that should feed the device of `data`. An accelerator has one queue."""
    return N_THREADS if on_cpu(*data) else 1


def chunk_rows(row_bytes: int, *data: Any, cpu_bytes: int = 2 << 20) -> int:
    """The rows in a chunk, a power of two, if work on one row takes `row_bytes`.

    On a CPU a chunk stays in the cache. On an accelerator it may fill a sixteenth of the memory.
    """
    room = cpu_bytes if on_cpu(*data) else memory_of(device_of(*data)) // 16
    return 1 << max(int(room // max(row_bytes, 1)).bit_length() - 1, 0)


def resident[Item](arrays: Item) -> Item:
    """Arrays that are read many times, uploaded once if they fit in a quarter of an accelerator."""
    device = device_of(arrays)
    size = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(arrays))
    if on_cpu(arrays) or size > memory_of(device) // 4:
        return arrays
    return jax.device_put(arrays, device)


def memory_of(device: Any) -> int:
    """The bytes that JAX may use on a device, or 4 GiB where it does not say."""
    return (device.memory_stats() or {}).get("bytes_limit", 4 << 30)


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int | None = None
) -> Iterator[Result]:
    """`map`, in order, reading only a few items ahead. XLA runs small operations on one core.

    Several items are chunks of large work, so their `host_call`s are optimised.
    """
    count = n_threads or (N_THREADS if on_cpu() else 1)
    x64, device = (getattr(jax.config, name) for name in ("jax_enable_x64", "jax_default_device"))
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return

    def run(item: Item) -> Result:
        _worker.is_streaming = True
        with jax.enable_x64(x64), jax.default_device(device):  # a thread inherits neither
            return function(item)

    started: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for item in itertools.chain(first, items):
            started.append(threads.submit(run, item))
            if len(started) > count:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context for work that alternates small factorisations with large products.

    After a factorisation OpenBLAS's threads spin for a while, on the cores that XLA then needs.
    The limit belongs to the process, so only one thread at a time sets it, and restores it.
    """
    if not (on_cpu() and _limiting_blas.acquire(blocking=False)):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting_blas.release()


@cache
def _controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # loads the LAPACK that JAX calls, for the controller to find
    return ThreadpoolController()
