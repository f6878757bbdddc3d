"""`wsal predict`: a saved model's predictions for a table of any length, batch by batch."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

import wsal_jax as wsal
from wsal_jax._host.progress import progress
from wsal_jax.cli import results, start_jax
from wsal_jax.cli.columns import find_column, named
from wsal_jax.cli.content import read_frame
from wsal_jax.cli.formats import read_batches, read_table
from wsal_jax.cli.formats.common import Reading
from wsal_jax.cli.labels import encode
from wsal_jax.cli.protect import Destination
from wsal_jax.cli.rows import filled_rows
from wsal_jax.cli.table import Column, Output, Table
from wsal_jax.cli.votes import VoteColumns
from wsal_jax.features import Featurizer
from wsal_jax.labeling import encode_labels

Predict = Callable[[Table], dict[str, Column]]


def run(options: Namespace) -> None:
    start_jax(options)
    model = wsal.load(options.model)
    wanted, predict = _reader_of(model, options)
    how = Reading(wanted, options.encoding, options.sheet, options.quotes)
    destination = Destination(options.out, options.table, how)
    batches = read_batches(options.table, how)
    first = next(batches)
    results.refuse_taken_name(first)
    has_answers = named(first, results.GOLD) is not None
    if options.out.exists() and (has_answers or not destination.is_untouched()):
        destination.check(read_table(options.table, how), [results.GOLD])
    ours = results.result_columns(first)
    dropped = [j for j in ours if first.name(j) not in results.MARKS]
    tally = Counter[str]()

    def outputs() -> Iterator[Output]:
        for batch in progress(chain([first], batches), "predicting"):
            if len(batch.names) > len(wanted) and batch.is_grid:
                batch = batch.take(filled_rows(batch))
            if len(batch):
                added = predict(batch)
                tally.update(rows=len(batch), empty=added[results.PREDICTION].null_count)
                yield Output(batch, dropped, added)
        if not tally["rows"]:
            raise ValueError(f"{options.table} has no rows below a header.")

    destination.write(outputs(), is_from_source_alone=not ours)
    print(f"Wrote {tally['rows']:,} rows to {options.out}.")
    if tally["empty"]:
        print(f"{tally['empty']:,} rows have no prediction, since they have no vote or a tie.")


def _reader_of(model: Any, options: Namespace) -> tuple[list[str], Predict]:
    """Patterns for the columns that the model reads, and the function that predicts a batch."""
    if hasattr(model, "sources_"):
        return [f"{_literal(source)}*" for source in model.sources_], partial(_from_votes, model)
    featurizer = _featurizer(model)
    if featurizer is None or not (featurizer.feature_names_in or featurizer.has_text):
        raise ValueError(
            f"{options.model} holds no model that knows its columns by name. Save one with "
            "--save, or fit it in Python on a frame or on texts."
        )
    names = list(featurizer.feature_names_in or ["text"])
    if options.text:
        if sum(kind == "text" for kind in featurizer.kinds.values()) != 1:
            raise ValueError(f"--text is for a model with one text column, unlike {options.model}.")
        names[list(featurizer.kinds.values()).index("text")] = options.text
    wanted = list(map(_literal, names))
    return wanted, partial(_from_content, model, featurizer, wanted)


def _literal(name: str) -> str:
    """A pattern that matches `name` alone."""
    return "".join(f"[{sign}]" if sign in "*?[" else sign for sign in name).replace(",", "?")


def _featurizer(model: Any) -> Featurizer | None:
    if hasattr(model, "featurizer_"):
        return model.featurizer_
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else Featurizer.of_numbers(len(names), tuple(names))


def _from_votes(model: Any, table: Table) -> dict[str, Column]:
    classes = model.classes_.tolist()
    columns = VoteColumns.of_sources(table, model.sources_, classes)
    votes = columns.build(*encode(columns.factors, [], classes, model.coding_.abstain))
    probabilities = model.predict_proba(votes)
    codes = np.where(model.decided(votes), probabilities.argmax(axis=1), -1)
    return results.class_results(model.classes_, codes, probabilities)


def _from_content(
    model: Any, featurizer: Featurizer, patterns: list[str], table: Table
) -> dict[str, Column]:
    ours, kinds = results.result_columns(table), featurizer.kinds
    columns = dict(zip(kinds, (find_column(table, own, ours) for own in patterns), strict=True))
    coded = featurizer.table.columns if featurizer.table else []
    categories = {columns[own.name]: own.categories for own in coded}
    frame = read_frame(table, {columns[n]: kinds[n] for n in kinds}, categories, list(kinds))
    if not hasattr(model, "classes_"):
        return results.number_results(model.predict(frame), *model.predict_interval(frame))
    rows = frame if featurizer.feature_names_in else frame.iloc[:, 0].tolist()
    probabilities = model.predict_proba(rows)
    # A classifier with a threshold need not predict its likeliest class.
    is_cut = getattr(model, "threshold", None) is not None
    codes = (
        encode_labels(model.predict(rows), model.classes_) if is_cut else probabilities.argmax(1)
    )
    return results.class_results(model.classes_, codes, probabilities)
