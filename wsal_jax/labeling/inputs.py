"""Read votes and true labels from whatever holds them."""

from dataclasses import replace
from typing import Any

import numpy as np

from wsal_jax._host.alignment import (
    brief,
    check_aligned,
    computed,
    match_columns,
    row_index,
)
from wsal_jax.labeling.coding import (
    BOTH_CODINGS,
    Coding,
    factorize_labels,
    find_coding,
    stated_coding,
    widen_classes,
)
from wsal_jax.labeling.entries import Entries
from wsal_jax.labeling.factors import Factor, as_array, factorize, factorize_frame, plain
from wsal_jax.labeling.gold import read_gold
from wsal_jax.labeling.votes import Votes, from_columns, source_names


def as_votes(
    data: Any,
    *,
    classes: Any = None,
    abstain: Any = None,
    gold: Any = None,
    like: Votes | None = None,
    one_source: bool = False,
) -> Votes:
    """Read a (rows, sources) array, list, data frame or sparse matrix as votes for a model.

    Missing values always abstain. So does `abstain`; without it -1 does, unless it is one of the
    `classes`, and 0 does if those are -1 and 1. Votes within {-1, 0, 1} that hold -1 must state
    their coding.

    Args:
        data: the votes. `Votes` keep their own coding.
        classes: the labels in order. By default, the sorted labels of the votes and of `gold`.
        abstain: the value that abstains.
        gold: true labels, which may hold a class that gets no vote.
        like: earlier votes, whose coding and sources the result takes. Named sources are matched
            by name.
        one_source: whether to read one label for each row as a single source.
    """
    if one_source and not isinstance(data, Votes) and _is_flat(data):
        data = _read_source(data, *(like.coding if like is not None else (classes, abstain)))
    if like is not None:
        votes = _with_sources(read_votes(data, like.classes, like.abstain, like), like)
        return replace(votes, abstain=like.abstain)
    votes = read_votes(data, classes, abstain)
    if classes is None:
        votes = _with_second_class(with_gold_classes(votes, gold))
    if len(votes.classes) < 2:
        raise ValueError(
            f"a model needs two classes or more, and has only {brief(votes.classes.tolist())}. "
            "List them all with classes=."
        )
    return votes


def encode_gold(gold: Any, votes: Votes) -> np.ndarray:
    """True labels as int32 codes, with -1 where they are missing or the abstain value.

    `gold` has one label for each row. It may also be a mapping from some of the rows' ids or, for
    a long table, a series indexed by them.
    """
    if gold is None:
        return np.full(len(votes), -1, np.int32)
    return votes.coding.encode(read_gold(gold, votes), np.int32)


def join_votes(*parts: Any, classes: Any = None) -> Votes:
    """The sources of several sets of votes on the same rows, such as rules and a soft model."""
    read = [read_votes(part, classes) for part in parts]
    if len({len(part) for part in read}) != 1:
        raise ValueError(f"the parts must have the same rows, not {[len(p) for p in read]}.")
    check_aligned(**{f"part {number}": part for number, part in enumerate(read)})
    labels = list(dict.fromkeys(label for part in read for label in part.classes.tolist()))
    coding = stated_coding(labels if len(labels) == len(read[0].classes) else sorted(labels))
    names: list[str] = []
    columns = []
    for part in read:
        entries = with_classes(part, coding.classes).to_entries()
        columns.append(
            (entries.rows, entries.sources + len(names), entries.labels, entries.weights)
        )
        names += part.sources if part.named else [str(len(names) + int(j)) for j in part.sources]
    entries = Entries.merged(*map(np.concatenate, zip(*columns, strict=True)))
    named = any(part.named for part in read)
    sources = source_names(names, len(names))
    joined = Votes(coding.classes, sources, named, len(read[0]), coding.abstain, entries=entries)
    joined = replace(joined, index=next((p.index for p in read if p.index is not None), None))
    ids = [part.row_ids for part in read if part.row_ids is not None]
    if not ids:
        return joined
    if any(own.tolist() != ids[0].tolist() for own in ids):
        raise ValueError("the long tables list different items. Give each the same row_ids=.")
    return replace(joined, row_ids=ids[0], passed=np.concatenate([p.abstaining for p in read]))


def read_votes(
    data: Any, classes: Any = None, abstain: Any = None, like: Votes | None = None
) -> Votes:
    """Any input as votes, with however few classes. `like` only lends errors its source names."""
    if isinstance(data, Votes):
        votes = data if classes is None else with_classes(data, stated_coding(classes).classes)
        # The votes keep their reading, but `abstain` still marks the unknown rows of gold.
        is_free = abstain is not None and abstain not in votes.classes.tolist()
        return replace(votes, abstain=plain(abstain)) if is_free else votes
    if hasattr(data, "tocsr"):
        return _read_sparse(data, classes, abstain)
    data = computed(data)
    if (frame := factorize_frame(data)) is not None:
        _check_shape((0, len(frame)))
        columns = list(frame.values())
        coding = find_coding(columns, classes, abstain)
        return from_columns(columns, list(frame), coding, row_index(data))
    return _read_matrix(data, classes, abstain, like)


def with_classes(votes: Votes, classes: np.ndarray) -> Votes:
    """The same votes, coded by another list of classes."""
    old, new = votes.classes.tolist(), classes.tolist()
    keeps_abstain = votes.abstain is not None and votes.abstain not in new
    coding = stated_coding(new, votes.abstain if keeps_abstain else None)
    if old == new:
        return replace(votes, classes=classes)
    result = replace(votes, classes=classes, abstain=coding.abstain)
    if votes.codes is not None:
        cells = factorize(votes.codes, _matrix_place(votes.sources))
        return replace(result, codes=_recode(cells, old, classes))
    entries = votes.to_entries()
    cells = factorize(entries.labels, _entry_place(entries.rows, entries.sources, votes.sources))
    labels = _recode(cells, old, classes).astype(np.int32)
    return replace(result, entries=entries._replace(labels=labels))


def with_gold_classes(votes: Votes, gold: Any) -> Votes:
    """`votes` with the classes added that only `gold` holds."""
    if gold is None:
        return votes
    classes = widen_classes(votes.classes, read_gold(gold, votes), votes.abstain)
    return with_classes(votes, classes) if len(classes) > len(votes.classes) else votes


def _with_second_class(votes: Votes) -> Votes:
    """Rules that all vote one class of a usual pair imply the other."""
    if votes.classes.tolist() not in ([0], [1], [-1]):
        return votes
    pair = [-1, 1] if votes.abstain == 0 or votes.classes[0] == -1 else [0, 1]
    if votes.abstain in pair:
        return votes
    return with_classes(votes, np.array(pair, votes.classes.dtype))


def _recode(cells: Factor, old: list[Any], classes: np.ndarray) -> np.ndarray:
    labels = {key: None if code < 0 else old[code] for key, code in cells.values.items()}
    return Coding(classes, None).encode(replace(cells, values=labels))


def _with_sources(votes: Votes, like: Votes) -> Votes:
    """`votes` with its sources in the order of `like`."""
    result = replace(votes, sources=like.sources, named=like.named)
    if votes.sources == like.sources:
        return result
    by_name = votes.named and (like.named or set(votes.sources) <= set(like.sources))
    if not by_name and votes.shape[1] != like.shape[1]:
        raise ValueError(
            f"the votes have {votes.shape[1]} sources, but the fit had {like.shape[1]}. "
            "Give one column for each source of the fit."
        )
    if not by_name:
        return result
    # A long table has no line for a source that is silent on its rows.
    silent = set(like.sources) - set(votes.sources) if votes.is_long else set()
    order = match_columns([*votes.sources, *silent], like.sources, "sources")
    if votes.codes is not None:
        return replace(result, codes=votes.codes.take(order, axis=1))
    rows, sources, labels, mass = votes.to_entries()
    sources = np.argsort(order)[sources]
    passed = None if votes.passed is None else np.pad(votes.passed, (0, len(silent)))[order]
    return replace(result, entries=Entries.merged(rows, sources, labels, mass), passed=passed)


def _is_flat(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return not data or np.ndim(data[0]) == 0
    return (len(data.shape) if hasattr(data, "shape") else np.asarray(data).ndim) == 1


def _read_source(data: Any, classes: Any, abstain: Any) -> Votes:
    """One label for each row. Where all are -1 or 1 those are the classes, as in scikit-learn."""
    data = computed(data)
    factor = factorize_labels(data, "row {} of the votes")
    if classes is None and abstain is None and set(factor.values.values()) == {-1, 1}:
        classes = [-1, 1]
    votes = from_columns([factor], ["0"], find_coding([factor], classes, abstain), row_index(data))
    return replace(votes, named=False)


def _read_matrix(data: Any, classes: Any, abstain: Any, like: Votes | None) -> Votes:
    if isinstance(data, list | tuple) and data and hasattr(data[0], "__len__"):
        for row, cells in enumerate(data):
            if not hasattr(cells, "__len__") or len(cells) != len(data[0]):
                raise ValueError(
                    f"row {row} of the votes needs {len(data[0])} cells, as row 0 has."
                )
    matrix = as_array(data)
    _check_shape(matrix.shape)
    names = source_names(None, matrix.shape[1])
    shown = like.sources if like is not None and like.shape[1] == len(names) else names
    factor = factorize(matrix, _matrix_place(shown))
    coding = find_coding([factor], classes, abstain)
    return Votes(coding.classes, names, False, len(matrix), coding.abstain, coding.encode(factor))


def _read_sparse(data: Any, classes: Any, abstain: Any) -> Votes:
    if classes is None and abstain is None:
        raise ValueError(
            "an absent entry of a sparse matrix is 0, which may abstain or be a class. "
            + BOTH_CODINGS
        )
    if (abstain if classes is None else stated_coding(classes, abstain).abstain) != 0:
        return _read_matrix(data.toarray(), classes, abstain, None)
    _check_shape(data.shape)
    matrix = data.tocsr(copy=True)
    matrix.sum_duplicates()
    names = source_names(None, matrix.shape[1])
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    factor = factorize(matrix.data, _entry_place(rows, matrix.indices, names))
    coding = find_coding([factor], classes, abstain)
    codes = coding.encode(factor)
    entries = Entries.of(rows[codes >= 0], matrix.indices[codes >= 0], codes[codes >= 0])
    return Votes(coding.classes, names, False, matrix.shape[0], coding.abstain, entries=entries)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not shape[1]:
        raise ValueError(
            f"votes need shape (rows, sources) with one source or more, not {shape}. Make a single "
            "source a column, and give probabilities to Votes.from_soft."
        )


def _matrix_place(names: tuple[str, ...]) -> Any:
    return lambda row, source: f"row {row}, source {names[source]!r}"


def _entry_place(rows: np.ndarray, sources: np.ndarray, names: tuple[str, ...]) -> Any:
    return lambda entry: f"row {rows[entry]}, source {names[sources[entry]]!r}"
