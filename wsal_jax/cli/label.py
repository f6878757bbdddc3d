"""`wsal label`: from a table of votes or texts to a table of labels."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from wsal_jax.cli import long, results, rounds, start_jax, with_flags
from wsal_jax.cli.columns import find_column, find_columns, named
from wsal_jax.cli.content import read_frame
from wsal_jax.cli.formats import read_table
from wsal_jax.cli.formats.common import Reading
from wsal_jax.cli.labels import encode, lone_classes, parse_label, read_factor
from wsal_jax.cli.models import Evidence, Labelled, label_rows
from wsal_jax.cli.protect import Destination
from wsal_jax.cli.results import GOLD
from wsal_jax.cli.rows import data_rows
from wsal_jax.cli.saving import check_model_path, saving
from wsal_jax.cli.table import Output, Table, texts
from wsal_jax.cli.votes import VoteColumns
from wsal_jax.labeling import join_votes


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
    gold = GOLD if layout.gold is None else table.name(layout.gold)
    destination.check(table, [gold, GOLD])
    if lines is None:
        table = _data_rows(table, layout)
    evidence, remarks = _evidence(table, layout, lines, options)

    start_jax(options)
    check_model_path(options, int((evidence.gold >= 0).sum()))
    found = label_rows(evidence, options)

    marked = rounds.to_answer(found.asked, evidence.audit, evidence.gold >= 0)
    added = {GOLD: texts([None] * len(table))} if len(marked) and named(table, gold) is None else {}
    added |= rounds.marks(len(table), marked, evidence.audit)
    added |= results.class_results(evidence.classes, found.codes, found.probabilities)
    with saving(found.model, options):
        destination.write([Output(table, layout.results, added)], is_fresh)
    for report in found.reports:
        print(with_flags(str(report)), end="\n\n")
    print(*remarks, *_outcome(table, layout, evidence, found, options), sep="\n")
    if len(marked):
        print(rounds.instructions(len(marked), len(found.asked), gold, options.out, "--gold"))


def _check_options(options: Namespace) -> None:
    has_votes = options.votes or options.long or options.rules
    has_content = options.text or options.features
    faults = {
        "name the columns to learn from: --votes, --long, --text or --features.": not (
            has_votes or has_content
        ),
        "--votes and --long are two ways to give votes. Pass one.": options.votes and options.long,
        "--embed, --describe and --suggest need --text.": not options.text
        and (options.embed or options.describe or options.suggest),
        "--prior needs votes. Without them the true labels give the shares.": options.prior
        and not (has_votes or options.describe or options.embed),
        "a model of votes alone cannot hold --rules. Add --text to save one.": options.save
        and options.rules
        and not has_content,
    }
    for fault in (fault for fault, holds in faults.items() if holds):
        raise ValueError(fault)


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
    will_add_gold = (
        options.gold == GOLD and (options.next or options.audit) and named(table, GOLD) is None
    )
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


def _evidence(
    table: Table, layout: Layout, lines: long.Lines | None, options: Namespace
) -> tuple[Evidence, list[str]]:
    """What the table says, and remarks on how it was read."""
    kinds = dict.fromkeys(layout.text, "text") | dict.fromkeys(layout.features)
    frame, text = read_frame(table, kinds) if kinds else None, list(map(table.name, layout.text))
    described = {parse_label(label): words for label, words in options.describe or ()}
    stated = list(map(parse_label, options.classes or ())) or list(described) or None
    parts: list[Any] = [lines] if lines else []
    parts += [VoteColumns.read(table, layout.votes, stated)] if layout.votes else []
    parts += [VoteColumns.of_rules(table, options.rules, layout.text)] if options.rules else []
    factors = [factor for part in parts for factor in part.factors]
    answers = [] if layout.gold is None else [read_factor(table, layout.gold, bool(stated))]
    coding, codes = encode(factors, answers, stated, parse_label(options.abstain))
    remaining = iter(codes)
    built = [part.build(coding, [next(remaining) for _ in part.factors]) for part in parts]
    votes = (
        join_votes(*built, classes=coding.classes) if len(built) > 1 else next(iter(built), None)
    )
    if options.embed and stated and not (parts or described):
        described = {label: label for label in stated if isinstance(label, str)}
    gold = next(remaining, np.full(len(table), -1))
    audit = rounds.read_audit(table, options.audit)
    evidence = Evidence(coding.classes, gold, votes, frame, text, described or None, audit)
    return evidence, [] if stated else lone_classes([*factors, *answers], codes, coding.classes)


def _outcome(
    table: Table, layout: Layout, evidence: Evidence, found: Labelled, options: Namespace
) -> Iterator[str]:
    n_empty, *counts = np.bincount(found.codes + 1, minlength=len(evidence.classes) + 1).tolist()
    ranked = sorted(zip(evidence.classes.tolist(), counts, strict=True), key=lambda own: -own[1])
    tally = ", ".join(
        [f"{label} ({count:,})" for label, count in ranked[:8]] + ["..."] * (len(ranked) > 8)
    )
    yield f"Wrote {len(table):,} rows to {options.out}{': ' * bool(tally)}{tally}."
    if n_empty and evidence.frame is None:
        yield (
            f"{n_empty:,} rows have no prediction, since they have no vote or a tie. To label "
            "them, add --text or --features, more sources, or their true labels."
        )
    elif n_empty:
        yield f"{n_empty:,} rows have no prediction, until two classes have a true label."
    if options.save:
        yield f"Saved the model. To use it: wsal predict {options.save} TABLE -o OUT"
    unused = named(table, GOLD) if layout.gold is None else None
    if unused is not None and table.is_filled(unused).any():
        yield f"The column {GOLD!r} was not used. To learn from it, pass --gold {GOLD}."
