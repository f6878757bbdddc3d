"""Many settings at once under `vmap`, and rows or settings spread over devices and hosts."""

from wsal_jax.sweeps.comparison import Comparison, compare
from wsal_jax.sweeps.result import Sweep
from wsal_jax.sweeps.run import sweep
from wsal_jax.sweeps.settings import draw_settings
from wsal_jax.sweeps.sharding import gather_rows, shard_rows

__all__ = ["Comparison", "Sweep", "compare", "draw_settings", "gather_rows", "shard_rows", "sweep"]
