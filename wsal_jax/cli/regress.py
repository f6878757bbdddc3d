"""`wsal regress`: from a partly measured table to predictions and the rows to measure next."""

import re
from argparse import Namespace
from typing import Any

import numpy as np

import wsal_jax as wsal
from wsal_jax._host.alignment import brief
from wsal_jax.cli import results, rounds, start_jax
from wsal_jax.cli.columns import find_column, find_columns, tidy
from wsal_jax.cli.content import MISSING, number, read_frame, read_numbers
from wsal_jax.cli.formats import read_table
from wsal_jax.cli.formats.common import Reading
from wsal_jax.cli.protect import Destination
from wsal_jax.cli.rows import data_rows
from wsal_jax.cli.saving import check_model_path, saving
from wsal_jax.cli.table import Output, Table

_ID = re.compile(r"|(.*[ _])?id|index|row|unnamed: \d+|__index_level_\d+__")
_FEWEST_MEASURED = 2
_FEW_WORDS = 20
_SHOWN = 5


def run(options: Namespace) -> None:
    wanted = [options.target, *options.features]
    how = Reading(wanted, options.encoding, options.sheet, options.quotes)
    destination = Destination(options.out, options.table, how)
    table = read_table(options.table, how)
    ours = results.result_columns(table)
    target = find_column(table, options.target, ours)
    cost = find_column(table, options.cost, [*ours, target]) if options.cost else None
    taken = [*ours, target, cost]
    features = find_columns(table, options.features or ["*"], taken)
    destination.check(table, [table.name(target)])
    table = data_rows(table, [target, *features], keep_empty=False)
    measured = read_numbers(table, target)
    is_known = ~np.isnan(measured)
    if not options.features:
        features = _default_features(table, features, is_known)
    frame = read_frame(table, dict.fromkeys(features))
    costs = None if cost is None else _costs(table, cost)
    has_model = is_known.sum() >= _FEWEST_MEASURED
    if not has_model and (options.audit or options.save or not options.next):
        raise ValueError(
            f"there is no model yet: that takes {_FEWEST_MEASURED} measured rows in "
            f"{table.name(target)!r}. To choose the first ones, start with --next 5 alone."
        )

    start_jax(options)
    check_model_path(options, int(is_known.sum()))
    learner = wsal.ActiveLearner(frame, "regression", goal=options.goal, cost=costs)
    learner.audit_sample = sample = rounds.read_audit(table, options.audit)
    learner.tell(np.flatnonzero(is_known), measured[is_known])
    predicted, reports = [np.full(len(table), np.nan)] * 3, []
    if has_model:
        predicted = [learner.predict(frame), *learner.predict_interval(frame)]
        reports = _reports(learner, table, target, features, options.goal)
    if is_known[rounds.audit_rows(sample)].any():
        reports.append(str(learner.estimate()))
    if options.audit:
        learner.audit(options.audit)
    asked = learner.ask(options.next)

    marked = rounds.to_answer(asked, sample, is_known)
    added = rounds.marks(len(table), marked, sample) | results.number_results(*predicted)
    with saving(learner, options):
        destination.write([Output(table, ours, added)], is_from_source_alone=not ours)
    print(f"Features: {brief(list(frame), 20)}.", *reports, sep="\n")
    print(f"Wrote {len(table):,} rows to {options.out}, of which {is_known.sum():,} are measured.")
    if len(marked):
        name = table.name(target)
        print(rounds.instructions(len(marked), len(asked), name, options.out, "--target"))


def _default_features(table: Table, columns: list[int], is_known: np.ndarray) -> list[int]:
    """All but ids, free text, and what is filled in only with a measurement, as notes are."""

    def is_feature(j: int) -> bool:
        cells, index = table.distinct(j)
        is_filled = np.array([cell.lower() not in MISSING for cell in cells])[index]
        n_words = sum(number(cell) is None for cell in cells)
        is_free = n_words > max(_FEW_WORDS, is_filled.sum() / 2)
        is_outcome = not (is_filled & (~is_known | is_known.all())).any()
        return not (_ID.fullmatch(tidy(table.names[j])) or is_free or is_outcome)

    if not (features := list(filter(is_feature, columns))):
        raise ValueError(
            f"no column of {table.path} looks like a feature. Name them in --features."
        )
    if others := [table.name(j) for j in columns if j not in features]:
        print(f"Left out {brief(others)}, as ids, notes or outcomes. To choose, pass --features.")
    return features


def _costs(table: Table, column: int) -> np.ndarray:
    costs = read_numbers(table, column)
    for row in np.flatnonzero(~(costs > 0))[:1]:
        raise ValueError(f"{table.place(row, column)} needs a cost above 0. Fill it in.")
    return costs


def _reports(
    learner: Any, table: Table, target: int, features: list[int], goal: str | None
) -> list[str]:
    """The wild values and the best row, by the table's own row numbers."""
    report = learner.report()
    columns = dict(zip(learner.featurizer_.feature_names_in, features, strict=True))
    wild = [(row, target) for row in report.wild_answers]
    wild += [(row, columns[name]) for row, name in report.wild_cells]
    lines = [
        f"Check {table.place(row, j)}: {table.cell(row, j)} is far from what the other rows "
        "suggest, and counted for little."
        for row, j in wild[:_SHOWN]
    ]
    if len(wild) > _SHOWN:
        lines.append(f"So are {len(wild) - _SHOWN:,} more cells.")
    if goal:
        best = learner.best()
        lines.append(
            f"The best row is {table.numbers[best.position]}: {best.value:.4g}, "
            f"with a 95% interval of {best.low:.4g} to {best.high:.4g}."
        )
    return lines
