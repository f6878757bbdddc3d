"""`wsal label`: from a table of votes or texts to a table of labels."""

from argparse import Namespace
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wsal_jax.cli import long, results, with_flags
from wsal_jax.cli.columns import find_column, find_columns, named
from wsal_jax.cli.content import read_frame
from wsal_jax.cli.formats import read_table
from wsal_jax.cli.formats.common import Reading
from wsal_jax.cli.labels import encode, parse_label, read_factor
from wsal_jax.cli.protect import Destination
from wsal_jax.cli.results import GOLD, NEXT
from wsal_jax.cli.rows import data_rows
from wsal_jax.cli.table import Output, Table, texts
from wsal_jax.cli.votes import VoteColumns
from wsal_jax.labeling.factors import Factor

if TYPE_CHECKING:
    from wsal_jax.cli.models import Labelled


@dataclass(frozen=True)
class Layout:
    """The positions of a table's columns, by their part in the run."""

    results: list[int]
    votes: list[int]
    gold: int | None
    text: list[int]
    features: list[int]

    @property
    def labels(self) -> list[int]:
        return self.votes + ([] if self.gold is None else [self.gold])


def run(options: Namespace) -> None:
    _check_options(options)
    options.prior = _shares(options.prior)
    wanted = [*(options.long[:1] or options.votes), *options.text, *options.features]
    how = Reading(wanted, options.encoding, options.sheet, options.quotes)
    destination = Destination(options.out, options.table, how)
    table, lines = read_table(options.table, how), None
    is_fresh = not results.result_columns(table)
    if options.long:
        table, lines, is_fresh = _items(table, options, destination)
    layout = _layout(table, options)
    destination.check(table, [options.gold or GOLD, GOLD])
    if lines is None:
        table = _data_rows(table, layout)

    classes = None if options.classes is None else list(map(parse_label, options.classes))
    sources = lines or VoteColumns.read(table, layout.votes, classes)
    answers = [] if layout.gold is None else [read_factor(table, layout.gold, bool(classes))]
    coding, codes = encode(sources.factors, answers, classes, parse_label(options.abstain))
    votes = sources.build(coding, codes[: len(sources.factors)])
    gold = codes[-1] if answers else np.full(len(table), -1)
    kinds = dict.fromkeys(layout.text, "text") | dict.fromkeys(layout.features)
    frame = read_frame(table, kinds) if kinds else None

    from wsal_jax.cli.models import label_rows  # JAX loads only once the input is known to be good

    result = label_rows(votes, gold, frame, list(map(table.name, layout.text)), options)
    added = {}
    if len(result.next):
        if layout.gold is None and named(table, GOLD) is None:
            added[GOLD] = texts([None] * len(table))
        added[NEXT] = results.turns(len(table), result.next)
    added |= results.class_results(coding.classes, result.codes, result.probabilities)
    destination.write([Output(table, layout.results, added)], is_fresh)
    print(with_flags(result.report), end="\n\n")
    if classes is None:
        _print_lone_classes([*sources.factors, *answers], codes, coding.classes)
    _print_outcome(table, layout, coding.classes, result, options)


def _check_options(options: Namespace) -> None:
    if bool(options.votes) == bool(options.long):
        raise ValueError("name the votes with either --votes or --long.")


def _shares(words: list[str] | None) -> list[float] | None:
    try:
        return None if words is None else [float(share) for share in words]
    except ValueError:
        raise ValueError(
            f"--prior takes shares such as 0.7,0.3, not {','.join(words or ())}."
        ) from None


def _items(table: Table, options: Namespace, out: Destination) -> tuple[Table, long.Lines, bool]:
    """A row for each item, its answers, and whether all of it comes from a long table alone."""
    is_long = named(table, results.VOTES) is None
    if is_long and out.is_source:
        raise ValueError(f"{out.path} is the input. Give -o another name.")
    table = data_rows(table, [], keep_empty=False)
    needed = [options.gold or GOLD, *options.text, *options.features]
    items, lines = long.by_item(table, options.long, needed, options.classes is not None)
    results.refuse_taken_name(items)
    earlier = out.earlier() if is_long and options.gold else None
    if earlier is None or named(earlier, results.VOTES) is None:
        return items, lines, is_long
    return long.carry_over(items, earlier, options.long[0], options.gold), lines, False


def _layout(table: Table, options: Namespace) -> Layout:
    """No column plays two parts, so that a wide glob cannot leak the true labels."""
    ours = results.result_columns(table)
    will_add_gold = options.gold == GOLD and options.next and named(table, GOLD) is None
    gold = find_column(table, options.gold, ours) if options.gold and not will_add_gold else None
    taken = [*ours, gold, named(table, results.VOTES)]
    text = find_columns(table, options.text, taken)
    taken += text
    if options.long:
        taken.append(find_column(table, options.long[0]))
    if GOLD not in [*options.votes, *options.features]:
        taken.append(named(table, GOLD))
    votes = find_columns(table, options.votes, taken)
    return Layout(ours, votes, gold, text, find_columns(table, options.features, taken + votes))


def _data_rows(table: Table, layout: Layout) -> Table:
    # In a table of nothing but votes or texts, an empty row is a row on which they are silent.
    has_others = len(table.names) > len(layout.results + layout.labels + layout.text)
    return data_rows(table, layout.labels + layout.features, keep_empty=not has_others)


def _print_lone_classes(factors: list[Factor], codes: list[np.ndarray], classes: Any) -> None:
    """A class that rests on one cell may be a slip or a remark."""
    if not codes:
        return
    counts = np.sum([np.bincount(own[own >= 0], minlength=len(classes)) for own in codes], axis=0)
    for code in np.flatnonzero(counts == 1)[:5]:
        for factor, own in zip(factors, codes, strict=True):
            for row in np.flatnonzero(own == code):
                if (place := factor.place(row)).startswith("row"):
                    label = classes.tolist()[code]
                    print(f"Check {place}: no other cell holds {label!r}, which became a class.")


def _print_outcome(
    table: Table, layout: Layout, classes: np.ndarray, result: "Labelled", options: Namespace
) -> None:
    counts = np.bincount(result.codes[result.codes >= 0], minlength=len(classes))
    tally = [f"{classes[c]} ({counts[c]:,})" for c in np.argsort(-counts, kind="stable")[:8]]
    more = ", ..." * (len(counts) > 8)
    print(f"Wrote {len(table):,} rows to {options.out}: {', '.join(tally)}{more}.")
    gold = GOLD if layout.gold is None else table.name(layout.gold)
    if len(result.next):
        print(
            f"Fill in {gold!r} on the {len(result.next):,} rows that {NEXT!r} numbers, "
            f"then run again on {options.out} with --gold {gold!r}."
        )
    unused = named(table, GOLD) if layout.gold is None else None
    if unused is not None and table.is_filled(unused).any():
        print(f"The column {GOLD!r} was not used. To learn from it, pass --gold {GOLD}.")
