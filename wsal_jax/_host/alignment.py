"""Match the rows of several inputs, and the columns of a frame to those of a fit."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw

Names = tuple[str, ...] | None
"""Column names as text, or None for columns that are known by position alone."""


def check_aligned(**inputs: Any) -> None:
    """Raise an error if two inputs label the same rows in different orders.

    Rows are always paired by position. Inputs without an index, and indexes with different labels,
    say nothing against that. `gold` is exempt beside a long table, which matches it by id.
    """
    if any(_long_ids(data) is not None for data in inputs.values()):
        inputs.pop("gold", None)
    indexes = {name: own for name, data in inputs.items() if (own := _labels(data)) is not None}
    if len(indexes) < 2:
        return
    indexes = {name: computed(index) for name, index in indexes.items()}
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        if misplaced := _first_misplaced(index, other):
            row, label, other_label = misplaced
            raise ValueError(
                f"{name} and {other_name} hold the same index labels in different orders: row "
                f"{row} is {label!r} in {name} and {other_label!r} in {other_name}. Put them in "
                "one order with .loc or .sort_index(), or pass .to_numpy() to go by position."
            )


def check_answers(positions: np.ndarray, labels: Any, pool: Any = None) -> None:
    """Raise an error if the labels are indexed by the rows at `positions`, in another order."""
    given, index = row_index(labels), row_index(pool)
    if given is None:
        return
    if misplaced := _first_misplaced(positions if index is None else index[positions], given):
        place, row, other = misplaced
        raise ValueError(
            f"the labels' index names the same rows as the positions, in another order: entry "
            f"{place} is for row {row!r}, and its label is indexed {other!r}. Reorder the labels "
            "with .loc, or pass .to_numpy() to go by position."
        )


def row_index(data: Any) -> Any:
    """The index of a pandas or Dask object or of `Votes`, else None."""
    index = getattr(data, "index", None)
    is_index = isinstance(index, np.ndarray) or hasattr(index, "is_monotonic_increasing")
    return index if is_index else None


def computed(data: Any) -> Any:
    """A Dask collection in memory, and anything else as it is."""
    return data.compute() if hasattr(type(data), "__dask_graph__") else data


def read_frame(data: Any, fitted: Names = None) -> "tuple[nw.DataFrame, Names] | None":
    """`data` as an eager frame with text for column names, and those names; None if no frame.

    The columns come in the order of `fitted`, the names that this function gave in the fit.
    Columns named 0, 1, 2 and so on count as positions, so their names are None.
    """
    if not hasattr(type(data), "columns"):
        return None
    import narwhals.stable.v2 as nw

    data = computed(data)
    if nw.dependencies.is_pandas_like_dataframe(data):
        data = data.set_axis(column_names(data.columns), axis=1)
    frame = nw.from_native(data, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not isinstance(frame, nw.DataFrame):
        return None
    found = frame.columns
    names = tuple(found[j] for j in match_columns(found, fitted))
    frame = frame if list(names) == found else frame.select(nw.nth(*map(found.index, names)))
    return frame, None if names == _positions(len(names)) else names


def column_names(labels: Iterable[Hashable], what: str = "columns") -> tuple[str, ...]:
    """Labels of any type as distinct names."""
    names = tuple(map(_text, labels))
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"two {what} share the name {name!r}. Give each its own name.")
    return names


def match_columns(found: Sequence[str], fitted: Names, what: str = "columns") -> list[int]:
    """Where each column of the fit stands among those `found`.

    Columns go by position if either side has no names. The caller checks the width in that case.
    """
    wanted = _positions(len(found)) if fitted is None else fitted
    place = {name: j for j, name in enumerate(found)}
    if place.keys() == set(wanted):
        return [place[name] for name in wanted]
    if fitted is None or tuple(found) == _positions(len(fitted)):
        return list(range(len(found)))
    missing = [name for name in fitted if name not in place]
    unseen = sorted(place.keys() - set(fitted), key=place.__getitem__)
    raise ValueError(
        f"the {what} differ from those of the fit: missing {brief(missing)}, "
        f"not seen in the fit {brief(unseen)}. Pass the same {what}, in any order."
    )


def brief(items: Sequence[Any], most: int = 8) -> str:
    """A list for an error message, cut short if it is long."""
    shown = ", ".join(map(repr, items[:most]))
    return f"[{shown}, ... {len(items):,} in all]" if len(items) > most else f"[{shown}]"


def _positions(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _text(label: Hashable) -> str:
    """The same text for a label whether its parts are NumPy's or Python's."""
    if isinstance(label, tuple):
        label = tuple(part.item() if isinstance(part, np.generic) else part for part in label)
    return str(label)


def _long_ids(data: Any) -> np.ndarray | None:
    return data.row_ids if hasattr(type(data), "row_ids") else None


def _labels(data: Any) -> Any:
    ids = _long_ids(data)
    return row_index(data) if ids is None else ids


def _first_misplaced(index: Any, other: Any) -> tuple[int, Any, Any] | None:
    """The first row at which two orders of the same labels differ, with its label in each."""
    if len(index) != len(other):
        return None
    if index is other or np.array_equal(index, other):
        return None
    # A missing label differs from itself, so all stand as None.
    first, second = (
        [None if isinstance(label, float) and label != label else label for label in own.tolist()]
        for own in (index, other)
    )
    if first == second or Counter(first) != Counter(second):
        return None
    pairs = enumerate(zip(first, second, strict=True))
    return next((row, a, b) for row, (a, b) in pairs if a is not b and a != b)
