"""A long table, with a line for each answer, as a table with a row for each item.

The item's answers travel in one cell, so the output of a run is the whole input of the next.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wsal_jax.cli import results
from wsal_jax.cli.columns import find_column, find_columns, matches, named
from wsal_jax.cli.labels import read_factor
from wsal_jax.cli.table import Column, Table, as_values, spell, take, texts, unguarded
from wsal_jax.labeling import Votes
from wsal_jax.labeling.coding import Coding
from wsal_jax.labeling.factors import Factor


@dataclass(frozen=True)
class Lines:
    """For each answer: the row of its item, its source and its label."""

    n_items: int
    items: np.ndarray
    sources: np.ndarray
    labels: Factor

    @property
    def factors(self) -> list[Factor]:
        return [self.labels]

    def build(self, coding: Coding, codes: Sequence[np.ndarray]) -> Votes:
        labels = np.array([*coding.classes.tolist(), None], object)[codes[0]]
        settings = {"classes": coding.classes, "abstain": coding.abstain}
        return Votes.from_long(
            self.items, self.sources, labels, row_ids=range(self.n_items), **settings
        )


def by_item(
    table: Table, names: Sequence[str], needed: Sequence[str], has_classes: bool
) -> tuple[Table, Lines]:
    """The table of items and their answers, from a long table or from an earlier output.

    Args:
        names: of the columns of items, sources and labels.
        needed: patterns of other columns that must have one value for each item.
    """
    if (packed := named(table, results.VOTES)) is not None:
        return table, _unpack(table, packed, has_classes)
    item, source, label = (find_column(table, name) for name in names)
    if len({item, source, label}) < 3:
        raise ValueError("--long needs three different columns, such as item,worker,label.")
    items, (sources, by) = _ids(table, item)[1], _ids(table, source)
    sources_of_lines = np.array(list(map(unguarded, sources)), object)[by]
    lines = Lines(items.max() + 1, items, sources_of_lines, read_factor(table, label, has_classes))
    others = {j: table.name(j) for j in range(len(table.names)) if j not in (item, source, label)}
    required = {j for own in needed if not set(own) & set("*?") for j in matches(others, own)}
    rows = {j: _one_row_each(table, j, items, j in required) for j in [item, *others]}
    kept = {j: own for j, own in rows.items() if own is not None}
    # Messages name the line of the first needed column, which is where a true label stands.
    numbers = table.numbers[kept[min(matches(others, needed[0]) or [item])]]
    columns = [
        *(take(table.columns[j], own) for j, own in kept.items()),
        _pack(table, label, lines),
    ]
    names = [*(table.names[j] for j in kept), results.VOTES]
    return Table(table.path, names, columns, numbers), lines


def carry_over(items: Table, earlier: Table, item: str, gold: str) -> Table:
    """`items` with the answers, the audit and the added columns of an earlier output."""
    (own,), (old,) = find_columns(items, [item]), find_columns(earlier, [item])
    row_of = {key: row for row, key in enumerate(map(unguarded, earlier.text(old).to_pylist()))}
    rows = [row_of.get(unguarded(key)) for key in items.text(own).to_pylist()]
    names, columns = list(items.names), list(items.columns)
    audit = {named(earlier, results.AUDIT), named(earlier, results.STRATUM)}
    stale = set(results.result_columns(earlier)) - audit
    for j in (j for j in range(len(earlier.names)) if j not in stale):
        twin = named(items, earlier.names[j])
        if twin is None or j == named(earlier, gold):
            cells = as_values(earlier.columns[j])
            cells = [None if row is None else cells[row] for row in rows]
            if twin is None:
                names.append(earlier.names[j])
                columns.append(cells)
            else:
                pairs = zip(items.is_filled(twin), as_values(columns[twin]), cells, strict=True)
                columns[twin] = [new if is_filled else typed for is_filled, new, typed in pairs]
    return replace(items, names=names, columns=columns)


def _ids(table: Table, column: int) -> tuple[list[str], np.ndarray]:
    ids, index = table.distinct(column)
    if "" in ids:
        place = table.place(int(np.argmax(index == ids.index(""))), column)
        raise ValueError(f"{place} is empty. Each answer needs its item and its source.")
    return ids, index


def _one_row_each(table: Table, column: int, items: np.ndarray, required: bool) -> Any:
    """For each item, a line that holds its value. None if some item has several values."""
    _, index = table.distinct(column)
    filled = np.flatnonzero(table.is_filled(column))
    rows = np.unique(items, return_index=True)[1]
    with_value, first = np.unique(items[filled], return_index=True)
    rows[with_value] = filled[first]
    item_values = index[rows]
    expected = item_values[items]
    differs = index != expected
    clashes = filled[differs[filled]]
    for row in clashes[: int(required)]:
        other = rows[items[row]]
        raise ValueError(
            f"{table.place(row, column)} holds {table.cell(row, column)[:40]!r}, and row "
            f"{table.numbers[other]} of the same item {table.cell(other, column)[:40]!r}. "
            "Give each item one value there."
        )
    return None if len(clashes) else rows


def _pack(table: Table, label: int, lines: Lines) -> Column:
    """Each item's answers as a JSON object from source to label. A source may stand twice."""
    cells, index = table.distinct(label)
    labels = [json.dumps(cell, ensure_ascii=False) for cell in cells]
    sources = {name: json.dumps(name, ensure_ascii=False) for name in set(lines.sources)}
    answers: list[list[str]] = [[] for _ in range(lines.n_items)]
    for item, source, at in zip(lines.items.tolist(), lines.sources, index.tolist(), strict=True):
        answers[item].append(f"{sources[source]}: {labels[at]}")
    return texts("{" + ", ".join(own) + "}" for own in answers)


def _unpack(table: Table, column: int, has_classes: bool) -> Lines:
    answers = []
    for row, cell in enumerate(table.text(column).to_pylist()):
        try:
            pairs = json.loads(cell or "{}", object_pairs_hook=list)
            answers += [(row, str(source), spell(label)) for source, label in pairs]
        except ValueError, TypeError:
            raise ValueError(
                f"{table.place(row, column)} no longer holds the item's answers, such as "
                '{"ann": "spam"}. Restore it, or run on the long table with this file as -o.'
            ) from None
    if not answers:
        raise ValueError(f"column {results.VOTES!r} of {table.path} holds no answers.")
    items, sources, labels = zip(*answers, strict=True)
    lines = Table(table.path, [results.VOTES], [texts(labels)], table.numbers[list(items)])
    factor = read_factor(lines, 0, has_classes)
    return Lines(len(table), np.array(items), np.array(sources, object), factor)
