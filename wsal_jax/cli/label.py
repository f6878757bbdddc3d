"""`wsal label`: from a table of votes to a table of labels."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wsal_jax.cli.columns import find_column, find_columns, read_labels
from wsal_jax.cli.content import read_features, read_text
from wsal_jax.cli.table import Table, file_format, literal
from wsal_jax.labeling import Votes

_PREDICTION, _PROBABILITY, _NEXT, _GOLD = "prediction", "wsal_prob_", "wsal_next", "gold"


@dataclass(frozen=True)
class Layout:
    """The positions of a table's columns, by their part in the run."""

    results: list[int]
    votes: list[int]
    gold: int | None
    text: int | None
    features: list[int]


def run(options: Namespace) -> None:
    file_format(options.out)
    prior = _shares(options.prior)
    table = Table(options.table)
    layout = _layout(table, options)
    _protect_input(table, layout, options.out)
    _protect_answers(table, options.out, options.gold or _GOLD)
    # In a table of nothing but votes, an empty row is a row on which every source abstains.
    n_others = len(table.names) - len(layout.results + layout.votes) - (layout.gold is not None)
    if table.is_text and n_others:
        table.refuse_repeated_header()
        if count := table.drop_empty_rows():
            print(f"Left out {count:,} empty rows.")
    classes = _items(options.classes)
    votes, gold = read_labels(table, layout.votes, layout.gold, classes, options.abstain)
    inputs = _inputs(table, layout)

    from wsal_jax.cli.models import label_rows  # JAX loads only once the input is known to be good

    result = label_rows(votes, gold, inputs, prior, options.next)
    _write(table, layout, votes, result, options.out)
    print(result.report.replace("class_prior", "--prior"), end="\n\n")
    if classes is None:
        _print_lone_classes(table, layout, votes, gold)
    _print_outcome(table, layout, votes, result, options.out)


def _items(words: list[str] | None) -> list[str] | None:
    """An option's values, given as several words or as one with commas."""
    return words[0].split(",") if words and len(words) == 1 else words


def _shares(words: list[str] | None) -> list[float] | None:
    try:
        return None if words is None else [float(share) for share in _items(words) or ()]
    except ValueError:
        raise ValueError(
            f"--prior takes shares such as 0.7,0.3, not {' '.join(words or ())}."
        ) from None


def _result_columns(table: Table) -> list[int]:
    """The columns that an earlier run wrote."""
    if not any(name.startswith(_PROBABILITY) for name in table.names):
        return []
    return [
        j
        for j, name in enumerate(table.names)
        if name in (_PREDICTION, _NEXT) or name.startswith(_PROBABILITY)
    ]


def _layout(table: Table, options: Namespace) -> Layout:
    """No column plays two parts, so that a wide glob cannot leak the true labels."""
    results = _result_columns(table)
    gold = None if options.gold is None else find_column(table, options.gold, results)
    text = None if options.text is None else find_column(table, options.text, [*results, gold])
    taken = [*results, gold, text]
    if _GOLD not in [*options.votes, *(options.features or ())]:
        taken += [j for j, name in enumerate(table.names) if name.strip().lower() == _GOLD]
    votes = find_columns(table, options.votes, taken)
    features = find_columns(table, options.features or (), [*taken, *votes])
    return Layout(results, votes, gold, text, features)


def _protect_input(table: Table, layout: Layout, out: Path) -> None:
    if not layout.results and out.exists() and out.samefile(table.path):
        raise ValueError(f"{out} is the input. Give -o another name; nothing was written.")
    for j, name in enumerate(table.names):
        if j not in layout.results and name.lower() in (_PREDICTION, _NEXT):
            raise ValueError(
                f"{table.path} has a column {name!r} of its own, a name that the results need. "
                "Rename that column."
            )


def _protect_answers(table: Table, out: Path, gold: str) -> None:
    """Refuse to overwrite an earlier output whose marked rows have been filled in since."""
    if not out.is_file() or out.samefile(table.path):
        return
    try:
        earlier = Table(out)
        marked, filled = (earlier.is_filled(find_column(earlier, name)) for name in (_NEXT, gold))
    except ValueError:
        return
    known = (
        table.one(f"count_if({table.is_filled(find_column(table, gold))})")
        if _has(table, gold)
        else 0
    )
    if earlier.one(f"bool_or({marked} and {filled}) and count_if({filled}) > {known}"):
        raise ValueError(
            f"{out} holds answers that {table.path} lacks. Run on {out} to use them, "
            "or give -o another name."
        )


def _has(table: Table, column: str) -> bool:
    return column.lower() in (name.strip().lower() for name in table.names)


def _inputs(table: Table, layout: Layout) -> np.ndarray | None:
    if layout.text is not None:
        return read_text(table, layout.text)
    return read_features(table, layout.features) if layout.features else None


def _write(table: Table, layout: Layout, votes: Votes, result: Any, out: Path) -> None:
    labels = votes.classes.tolist()
    if not all(type(label) is int for label in labels):
        labels = [str(label) for label in labels]
    shares = {f"p{c}": column.round(9) for c, column in enumerate(result.probabilities.T)}
    order = np.zeros(len(votes), np.int64)
    order[result.next] = np.arange(1, len(result.next) + 1)
    added = {}
    if len(result.next) and layout.gold is None and not _has(table, _GOLD):
        added[_GOLD] = "null::varchar"
    if len(result.next):
        added[_NEXT] = "nullif(turn, 0)"
    added[_PREDICTION] = f"[{', '.join(map(literal, labels))}][code + 1]"
    added |= {f"{_PROBABILITY}{label}": key for label, key in zip(labels, shares, strict=True)}
    kept = [j for j in range(len(table.names)) if j not in layout.results]
    table.write(out, kept, added, {"code": result.codes, "turn": order, **shares})


def _print_lone_classes(table: Table, layout: Layout, votes: Votes, gold: np.ndarray) -> None:
    """A class that rests on one cell may be a slip, a remark or a column's total."""
    cells, columns = votes.to_dense(), [*layout.votes, layout.gold or 0]
    size = len(votes.classes)
    counts = np.sum([np.bincount(own[own >= 0], minlength=size) for own in (*cells.T, gold)], 0)
    for code in np.flatnonzero(counts == 1)[:5]:
        row, j = np.argwhere(np.column_stack([cells == code, gold == code]))[0]
        label, place = votes.classes.tolist()[code], table.place(row, columns[j])
        print(f"Check {place}: no other cell holds {label!r}, which was taken for a class.")


def _print_outcome(table: Table, layout: Layout, votes: Votes, result: Any, out: Path) -> None:
    counts = np.bincount(result.codes, minlength=len(votes.classes))
    tally = [f"{votes.classes[c]} ({counts[c]:,})" for c in np.argsort(-counts, kind="stable")[:8]]
    print(f"Wrote {len(votes):,} rows to {out}: {', '.join(tally)}{', ...' * (len(counts) > 8)}.")
    silent = np.count_nonzero(votes.to_dense().max(axis=1) < 0)
    if silent and layout.text is None and not layout.features:
        print(f"{silent:,} rows have no vote. Add --text or --features to label them from content.")
    gold = _GOLD if layout.gold is None else table.names[layout.gold].strip()
    if len(result.next):
        print(
            f"Fill in {gold!r} on the {len(result.next):,} rows that {_NEXT!r} numbers, "
            f"then run again on {out} with --gold {gold!r}."
        )
    if layout.gold is None and _has(table, _GOLD):
        print(f"The column {_GOLD!r} was not used. To learn from it, pass --gold {_GOLD}.")
