"""Run one function on many lanes: compiled once, in chunks, each chunk spread over devices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from wsal_jax._host.execution import N_THREADS, compiler_options, in_threads, memory_of
from wsal_jax.sweeps.settings import is_key
from wsal_jax.sweeps.sharding import AXIS, mesh_of, place

LANES = 1024  # lanes in a chunk on each device
PROGRAMS_KEPT = 16


def run_lanes(
    function: Callable[[Any], Any],
    example: Any,
    lanes: Any,
    count: int,
    chunk_size: int | None,
    devices: Sequence[jax.Device],
) -> Iterator[tuple[int, Any]]:
    """Yield how many lanes each chunk held, and their stacked outputs as NumPy arrays.

    `lanes` is `example` with a leading axis of `count` on every leaf. The function is traced anew
    on every sweep, so that changed data is never answered from an old program.
    """
    mesh = mesh_of(devices)
    traced, shapes = jax.make_jaxpr(lambda lane: _without_keys(function(lane)), return_shape=True)(
        example
    )
    structure = jax.tree.structure(shapes)
    batched = _batched(_Program(_fingerprint(traced.jaxpr), traced.jaxpr), mesh)
    constants = place(list(traced.consts), NamedSharding(mesh, PartitionSpec()))

    def chunk(start: int, size: int) -> tuple[Any, ...]:
        positions = np.minimum(np.arange(start, start + size, dtype=np.int32), count - 1)
        picked = [leaf[positions] for leaf in jax.tree.leaves(lanes)]
        return constants, *place((positions, picked), NamedSharding(mesh, PartitionSpec(AXIS)))

    def compile_for(most: int) -> tuple[int, jax.stages.Compiled]:
        size = _even_size(count, most, len(devices))
        return size, batched.lower(*chunk(0, size)).compile()

    in_parallel = [device.platform for device in devices] == ["cpu"] and not chunk_size
    n_threads, memory = N_THREADS if in_parallel else 1, memory_of(mesh.local_devices[0]) // 4
    size, program = compile_for(chunk_size or min(-(-count // n_threads), LANES * len(devices)))
    if not chunk_size and size > len(devices) and _bytes(program) * n_threads > memory:
        size, program = compile_for(size * memory // (_bytes(program) * n_threads))
        n_threads = min(n_threads, max(memory // _bytes(program), 1))

    def run(start: int) -> tuple[int, Any]:
        outputs, kept = jax.device_get(program(*chunk(start, size))), min(size, count - start)
        return kept, jax.tree.unflatten(structure, [leaf[:kept] for leaf in outputs])

    yield from in_threads(run, range(0, count, size), n_threads)


@dataclass(frozen=True)
class _Program:
    """A jaxpr, equal to any other that applies the same operations in the same way."""

    fingerprint: tuple[Any, ...]
    jaxpr: Any = field(compare=False)


def _fingerprint(jaxpr: Any) -> tuple[Any, ...]:
    """The operations and their wiring. Inner jaxprs and callbacks count by their identity."""
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    made = inputs + [variable for step in jaxpr.eqns for variable in step.outvars]
    numbers = {variable: number for number, variable in enumerate(made)}

    def names(atoms: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            (atom.aval, np.asarray(_without_keys(atom.val)).tobytes())
            if isinstance(atom, Literal)
            else (atom.aval, numbers[atom])
            for atom in atoms
        )

    steps = [(step.primitive, names(step.invars), *step.params.items()) for step in jaxpr.eqns]
    return len(jaxpr.constvars), names(inputs), *steps, names(jaxpr.outvars)


@lru_cache(PROGRAMS_KEPT)
def _batched(program: _Program, mesh: Mesh) -> Any:
    """The program over a chunk of lanes, with the arrays that it closes over as an argument."""
    jaxpr = program.jaxpr

    def one_lane(constants: list[Any], _position: Any, lane: list[Any]) -> list[Any]:
        # A lane takes the weak type of the Python number that it stands for.
        typed = [
            jax.lax.full_like(value.dtype.type().item(), value)
            if stand_in.aval.weak_type
            else value
            for stand_in, value in zip(jaxpr.invars, lane, strict=True)
        ]
        return jax.core.eval_jaxpr(jaxpr, constants, *typed)

    whole, split = PartitionSpec(), PartitionSpec(AXIS)
    all_lanes = jax.shard_map(
        jax.vmap(one_lane, (None, 0, 0)),  # positions give vmap an axis even with no keyword
        mesh=mesh,
        in_specs=(whole, split, split),
        out_specs=split,
        check_vma=False,  # optax's line searches fail this check
    )
    options = compiler_options(mesh.local_devices[0])
    return jax.jit(all_lanes, out_shardings=NamedSharding(mesh, whole), compiler_options=options)


def _without_keys(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)


def _even_size(count: int, most: int, n_devices: int) -> int:
    """A chunk size that the devices share equally and that leaves little padding in the last."""
    n_chunks = -(-count // max(most // n_devices * n_devices, n_devices))
    return -(-count // (n_chunks * n_devices)) * n_devices


def _bytes(program: jax.stages.Compiled) -> int:
    memory: Any = program.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes
