"""`sweep`: structural settings in a loop, numeric ones and seeds under `vmap`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from wsal_jax._host.progress import progress
from wsal_jax.sweeps.lanes import run_lanes
from wsal_jax.sweeps.result import Sweep
from wsal_jax.sweeps.settings import Grid, Setting, expand, group, stack


def sweep(
    function: Callable[..., Any],
    grid: Grid,
    static: str | Sequence[str] = (),
    *,
    seeds: int | Iterable[int] | None = None,
    chunk_size: int | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Sweep:
    """Run a pure function on many settings, compiling once for each structure.

    Args:
        function: Takes a setting as keywords and returns any pytree, often a dict of scores.
        grid: A mapping from keyword to values, for all combinations; or a list of settings,
            such as `draw_settings` gives.
        static: The keywords that set a shape or pick an algorithm. They are looped over.
        seeds: A count or a list. Each setting runs once per seed, and `function` is also given
            `key=jax.random.key(seed)`.
        chunk_size: The most runs at a time. By default up to 1024 on each device, and fewer if
            they would fill a quarter of it (on a CPU, 1 GiB), which costs a second compilation.
        devices: By default all local devices. For all hosts, call with `jax.devices()` on each.
    """
    static = [static] if isinstance(static, str) else list(static)
    seed_list = [] if seeds is None else _seed_list(seeds)
    settings = expand(grid, len(seed_list) or 1)
    _check(settings[0], static, bool(seed_list), chunk_size)
    if seed_list:
        settings = [setting | {"seed": seed} for setting in settings for seed in seed_list]

    def call(setting: Setting) -> Any:
        if seed_list:
            setting["key"] = jax.random.key(setting.pop("seed"))
        return function(**setting)

    parts = []
    with progress(None, "sweep", total=len(settings)) as bar:
        for fixed, positions in group(settings, static):
            members, chunks = [settings[position] for position in positions], []
            for count, outputs in _run(call, fixed, members, chunk_size, devices):
                chunks.append(outputs)
                bar.update(count)
            parts.append((positions, jax.tree.map(lambda *leaves: np.concatenate(leaves), *chunks)))
    return Sweep(settings, parts, len(seed_list) or 1)


def _run(
    call: Callable[[Setting], Any],
    fixed: Setting,
    members: list[Setting],
    chunk_size: int | None,
    devices: Sequence[jax.Device] | None,
) -> Iterator[tuple[int, Any]]:
    """Run settings that share their structure."""
    traced = [name for name in members[0] if name not in fixed]
    lanes = {name: stack(name, [member[name] for member in members]) for name in traced}
    example = jax.tree.map(lambda leaf: leaf[0], lanes)
    for name in traced:
        # Python numbers stay weakly typed, as in a solo run, and so never widen float32 data.
        if all(type(member[name]) in (int, float) for member in members):
            example[name] = example[name].item()
    devices = devices or jax.local_devices()
    try:
        yield from run_lanes(
            lambda lane: call(lane | fixed), example, lanes, len(members), chunk_size, devices
        )
    except (TypeError, ValueError) as error:
        error.add_note(
            f"sweep traced {traced}; name any that set a shape or pick an algorithm in static=[...]"
        )
        raise


def _seed_list(seeds: int | Iterable[int]) -> list[int]:
    listed = list(seeds) if isinstance(seeds, Iterable) else list(range(seeds))
    if not listed:
        raise ValueError(f"seeds must be a positive count or a list of integers; got {seeds!r}")
    return listed


def _check(setting: Setting, static: list[str], seeded: bool, chunk_size: int | None) -> None:
    if unknown := [name for name in static if name not in setting]:
        raise ValueError(f"static names {unknown}, but the grid's keywords are {list(setting)}")
    if seeded and setting.keys() & {"seed", "key"}:
        raise ValueError("the grid has its own 'seed' or 'key'; leave out either that or seeds=")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be at least 1; got {chunk_size}")
