"""From a grid, a list or random draws to settings, and from settings to stacked arrays."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

type Setting = dict[str, Any]
type Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]

MAX_RUNS = 1_000_000


def draw_settings(space: Mapping[str, Any], n: int, random_state: int = 0) -> list[Setting]:
    """`n` random settings for `sweep`. Each keyword has a list or a `scipy.stats` distribution."""
    from sklearn.model_selection import ParameterSampler  # slow to import

    return list(ParameterSampler(space, n, random_state=random_state))


def expand(grid: Grid, repeats: int) -> list[Setting]:
    """Every combination of a mapping's values, the last keyword fastest; or a list, checked."""
    if isinstance(grid, Mapping):
        axes = [_values(name, values) for name, values in grid.items()]
        _check_count(math.prod(map(len, axes)) * repeats)
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axes)]
    settings = [dict(setting) for setting in grid]
    _check_count(len(settings) * repeats)
    for index, setting in enumerate(settings):
        if setting.keys() != settings[0].keys():
            raise ValueError(
                f"setting {index} has the keywords {sorted(setting)} but setting 0 has "
                f"{sorted(settings[0])}; give every setting the same keywords"
            )
    return settings


def group(settings: Sequence[Setting], static: Sequence[str]) -> list[tuple[Setting, list[int]]]:
    """The distinct values of the structural keywords, each with the positions that share them."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for index, setting in enumerate(settings):
        groups.setdefault(tuple(_identity(setting[name]) for name in static), []).append(index)
    return [({name: settings[at[0]][name] for name in static}, at) for at in groups.values()]


def stack(name: str, values: Sequence[Any]) -> Any:
    """A traced keyword's values as arrays with one more leading axis."""
    advice = f"if it sets a shape or picks an algorithm, pass static=[{name!r}]"
    try:
        return jax.tree.map(_stack_leaves, *values, is_leaf=_is_sequence_of_numbers)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the values of {name!r} cannot be batched ({error}); {advice}") from None


def _stack_leaves(*leaves: Any) -> Any:
    if is_key(leaves[0]):
        return jax.numpy.stack(leaves)
    stacked = np.asarray(leaves)
    if stacked.dtype.kind not in "biufc":
        raise TypeError("they are not all numbers")
    narrowed = stacked.astype(jax.dtypes.canonicalize_dtype(stacked.dtype))
    if stacked.dtype.kind in "iu" and np.any(narrowed != stacked):
        raise ValueError(f"an integer does not fit {narrowed.dtype}")
    return narrowed


def is_key(leaf: Any) -> bool:
    """Whether `leaf` holds random keys, which NumPy cannot."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _is_sequence_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(np.isscalar(item) for item in value)


def _identity(value: Any) -> Any:
    """Equal for equal values of one type; a value that has no hash equals only itself."""
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


def _values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not np.iterable(values):
        raise ValueError(f"the grid needs a list of values for {name!r}; write [{values!r}]")
    if isinstance(values, np.ndarray | jax.Array) and not is_key(values):
        return values.tolist() if values.ndim == 1 else list(np.asarray(values))
    return list(values)


def _check_count(count: int) -> None:
    if not 0 < count <= MAX_RUNS:
        raise ValueError(f"a sweep needs from 1 to {MAX_RUNS:,} runs; this one has {count:,}")
