"""Find a table's columns by name or pattern."""

import unicodedata
from collections.abc import Container, Iterable, Mapping
from fnmatch import fnmatchcase

from wsal_jax._host.alignment import brief
from wsal_jax.cli.table import Table


def matches(names: Mapping[int, str], pattern: str) -> list[int]:
    """The columns that a name, a glob or a list of them with commas stands for, if each has one."""
    parts = [pattern] if pattern in names.values() else pattern.split(",")
    found = [_matches_of_one(names, part.strip()) for part in parts]
    return [j for own in found for j in own] if all(found) else []


def _matches_of_one(names: Mapping[int, str], part: str) -> list[int]:
    """As written if any column fits so, or else in any case and with any spacing."""
    return (
        [j for j, name in names.items() if name == part]
        or [j for j, name in names.items() if fnmatchcase(name, part)]
        or [j for j, name in names.items() if fnmatchcase(_loose(name), _loose(part))]
    )


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _loose(name: str) -> str:
    return tidy(name).replace(" ", "_")


def find_columns(
    table: Table, patterns: Iterable[str], but: Container[int | None] = ()
) -> list[int]:
    """The columns that the patterns match, in table order."""
    names = {j: table.name(j) for j in range(len(table.names)) if j not in but}
    found: set[int] = set()
    for pattern in patterns:
        if not (own := matches(names, pattern)):
            raise ValueError(
                f"no column of {table.path} matches {pattern!r}. "
                f"Choose among {brief(list(names.values()), 20)}."
            )
        found.update(own)
    for j in found & table.uncomputed.keys():
        raise ValueError(
            f"row {table.uncomputed[j]}, column {table.name(j)!r} holds a formula with no result. "
            f"Open {table.path} in a spreadsheet and save it, which computes them."
        )
    return sorted(found)


def find_column(table: Table, name: str, but: Container[int | None] = ()) -> int:
    """The one column called `name`."""
    first, *others = find_columns(table, [name], but)
    if others:
        raise ValueError(f"{1 + len(others)} columns match {name!r}, where one is needed.")
    return first


def named(table: Table, name: str) -> int | None:
    """The first column with this name, in any case."""
    return next((j for j, own in enumerate(table.names) if tidy(own) == tidy(name)), None)
