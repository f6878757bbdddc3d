"""Spread rows over devices and hosts. JAX then partitions any pure function that is given them."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from wsal_jax._host.padding import pad_rows

AXIS = "devices"


def mesh_of(devices: Sequence[jax.Device]) -> Mesh:
    """The devices along one axis."""
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def place(arrays: Any, sharding: NamedSharding) -> Any:
    """Arrays that every process holds whole, each device getting its part.

    Across processes `device_put` first checks that all hold equal values, which NaN and keys fail.
    """
    if sharding.is_fully_addressable:
        return jax.device_put(arrays, sharding)

    def from_parts(array: Any) -> jax.Array:
        whole = jax.numpy.asarray(array)
        parts = sharding.addressable_devices_indices_map(whole.shape).items()
        shards = [jax.device_put(whole[index], device) for device, index in parts]
        return jax.make_array_from_single_device_arrays(whole.shape, sharding, shards)

    return jax.tree.map(from_parts, arrays)


def shard_rows(rows: Any, weights: np.ndarray | None = None) -> tuple[Any, jax.Array]:
    """Split rows evenly over all devices, and return them with their weights.

    `rows` is an array, or a pytree of arrays with one entry per row. Under `jax.distributed` each
    process passes its own rows, however many it has. Rows of zeros with weight 0 fill the gaps,
    so pass the weights on to the fit.
    """
    rows = jax.tree.map(np.asarray, rows)
    lengths = {len(leaf) for leaf in jax.tree.leaves((rows, weights))}
    if len(lengths) != 1:
        raise ValueError(f"arrays and weights need one number of rows; got {sorted(lengths)}")
    n_rows, n_devices = lengths.pop(), jax.local_device_count()
    per_device = process_allgather(np.array(-(-n_rows // n_devices))).max()
    sharding = NamedSharding(mesh_of(jax.devices()), PartitionSpec(AXIS))

    def spread(array: np.ndarray) -> jax.Array:
        padded = pad_rows(array, per_device * n_devices)
        return jax.make_array_from_process_local_data(sharding, padded)

    return jax.tree.map(spread, (rows, np.ones(n_rows) if weights is None else weights))


def gather_rows(rows: Any, weights: jax.Array) -> Any:
    """Sharded per-row results as NumPy arrays on every process, less the rows of weight 0."""
    rows, kept = process_allgather((rows, weights > 0), tiled=True)
    return jax.tree.map(lambda leaf: leaf[kept], rows)
