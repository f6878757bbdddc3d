"""Run one function on many lanes: compiled once, in chunks, each chunk spread over devices."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from wsal_jax._host.execution import N_THREADS, in_threads
from wsal_jax.sweeps.settings import is_key
from wsal_jax.sweeps.sharding import AXIS, mesh_of

MEMORY = 1 << 30  # bytes at a time on each device
LANES = 1024  # lanes in a chunk on each device
PROGRAMS_KEPT = 16

_programs: dict[Any, jax.stages.Compiled] = {}


def run_lanes(
    function: Callable[[Any], Any],
    example: Any,
    lanes: Any,
    count: int,
    chunk_size: int | None,
    devices: Sequence[jax.Device],
) -> Iterator[tuple[int, Any]]:
    """Yield how many lanes each chunk held, and their stacked outputs as NumPy arrays.

    `lanes` is `example` with a leading axis of `count` on every leaf.
    """
    mesh = mesh_of(devices)
    split, whole = NamedSharding(mesh, PartitionSpec(AXIS)), NamedSharding(mesh, PartitionSpec())
    one_lane, constants = _trace(function, example)
    constants = jax.device_put(constants, whole)
    all_lanes = jax.shard_map(
        jax.vmap(one_lane, (None, 0, 0)),  # positions give vmap an axis even with no keyword
        mesh=mesh,
        in_specs=(whole.spec, split.spec, split.spec),
        out_specs=split.spec,
        check_vma=False,  # optax's line searches fail this check
    )

    def chunk(start: int, size: int) -> tuple[Any, ...]:
        positions = np.minimum(np.arange(start, start + size, dtype=np.int32), count - 1)
        picked = jax.tree.map(lambda leaf: leaf[positions], lanes)
        return constants, *jax.device_put((positions, picked), split)

    def compile_for(most: int) -> tuple[int, jax.stages.Compiled]:
        size = _even_size(count, most, len(devices))
        lowered = jax.jit(all_lanes, out_shardings=whole, keep_unused=True).lower(*chunk(0, size))
        return size, _compile(lowered, devices)

    is_one_cpu = [device.platform for device in devices] == ["cpu"]
    n_threads = N_THREADS if is_one_cpu and not chunk_size else 1
    size, program = compile_for(chunk_size or min(-(-count // n_threads), LANES * len(devices)))
    if not chunk_size and size > len(devices) and _bytes(program) * n_threads > MEMORY:
        size, program = compile_for(size * MEMORY // (_bytes(program) * n_threads))
        n_threads = min(n_threads, max(MEMORY // _bytes(program), 1))
    if "lapack_" in (program.as_text() or ""):
        n_threads = 1  # a user's own factorisations could deadlock; see _core/lapack.py

    def run(start: int) -> tuple[int, Any]:
        outputs, kept = jax.device_get(program(*chunk(start, size))), min(size, count - start)
        return kept, jax.tree.map(lambda leaf: leaf[:kept], outputs)

    yield from in_threads(run, range(0, count, size), n_threads)


def _trace(function: Callable[[Any], Any], example: Any) -> tuple[Callable[..., Any], list[Any]]:
    """`function` as it is now, with the arrays it closes over as an argument.

    Tracing anew on every sweep means that changed data is never answered from an old program.
    """

    def without_keys(lane: Any) -> Any:
        outputs = function(lane)
        return jax.tree.map(lambda x: jax.random.key_data(x) if is_key(x) else x, outputs)

    traced, shapes = jax.make_jaxpr(without_keys, return_shape=True)(example)

    def one_lane(constants: list[Any], _position: Any, lane: Any) -> Any:
        # full_like gives a lane the weak type of the Python number that it stands for.
        leaves = zip(jax.tree.leaves(example), jax.tree.leaves(lane), strict=True)
        typed = [
            jax.lax.full_like(like, value) if type(like) in (int, float) else value
            for like, value in leaves
        ]
        outputs = jax.core.eval_jaxpr(traced.jaxpr, constants, *typed)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return one_lane, list(traced.consts)


def _compile(lowered: jax.stages.Lowered, devices: Sequence[jax.Device]) -> jax.stages.Compiled:
    """Compile, unless a recent sweep compiled the very same program."""
    text = lowered.as_text()
    if not _is_whole(text, len(jax.tree.leaves(lowered.args_info))):
        return lowered.compile()
    trees = lowered.in_tree, jax.tree.structure(lowered.out_info)
    name = hashlib.sha256(text.encode()).digest(), trees, tuple(devices)
    _programs[name] = _programs.pop(name) if name in _programs else lowered.compile()
    if len(_programs) > PROGRAMS_KEPT:
        del _programs[next(iter(_programs))]
    return _programs[name]


def _is_whole(text: str, n_arguments: int) -> bool:
    """Whether a program's text says all that it does.

    It does not say which Python function is called back. Nor does it hold the large arrays that an
    inner `jit` closes over, where JAX passes those as hidden arguments.
    """
    signature = text.partition("@main(")[2].partition("\n")[0]
    return "callback" not in text and signature.count("%arg") == n_arguments


def _even_size(count: int, most: int, n_devices: int) -> int:
    """A chunk size that the devices share equally and that leaves little padding in the last."""
    n_chunks = -(-count // max(most // n_devices * n_devices, n_devices))
    return -(-count // (n_chunks * n_devices)) * n_devices


def _bytes(program: jax.stages.Compiled) -> int:
    memory: Any = program.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes
