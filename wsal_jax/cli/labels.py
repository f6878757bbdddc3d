"""Read cells as labels: one spelling for each class, and an error at a word that may be a slip."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from wsal_jax._host.alignment import brief
from wsal_jax.cli.content import MISSING
from wsal_jax.cli.table import Table, unguarded
from wsal_jax.labeling.coding import Coding, distinct_labels, find_coding, stated_coding
from wsal_jax.labeling.factors import MAX_CLASSES, Factor, plain
from wsal_jax.labeling.slips import find_slips

_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+)?")
_MAYBE_MISSING = MISSING | {"-", "?", "abstain"}
_MAYBE_NO_ANSWER = _MAYBE_MISSING | {"unsure", "not sure", "don't know", "skip"}


def parse_label(cell: str) -> Any:
    """A number if the cell spells one, as 1.0 does and the code 01 does not. None if empty."""
    text = " ".join(unguarded(cell).split())
    if not _NUMBER.fullmatch(text):
        return text or None
    return int(text) if text.lstrip("+-").isdigit() else plain(float(text.replace(",", ".")))


def folded(word: str) -> str:
    """The same for words that differ in case, width or a closing full stop."""
    word = unicodedata.normalize("NFKC", word).casefold()
    return word.rstrip(".!。") or word


def read_factor(table: Table, column: int, has_classes: bool) -> Factor:
    """A column's distinct labels, and each row's place among them."""
    cells, index = table.distinct(column)
    most = MAX_CLASSES if has_classes else min(MAX_CLASSES, max(100, len(table) // 2))
    if len(cells) > most + 2:
        raise ValueError(
            f"there are more than {most:,} distinct labels, the limit on classes for this table, "
            f"and column {table.name(column)!r} looks like ids or text. Leave it out, or list up "
            f"to {MAX_CLASSES:,} classes with --classes."
        )
    values = dict(enumerate(map(parse_label, cells)))
    return Factor(index, values, partial(table.place, column=column))


def encode(
    votes: Sequence[Factor], gold: Sequence[Factor], classes: Sequence[Any] | None, abstain: Any
) -> tuple[Coding, list[np.ndarray]]:
    """The classes, and the codes of each column of votes and then of true labels (none or one)."""
    factors = _without_missing([*votes, *gold], len(votes), classes)
    factors = _respelled(factors, [*(classes or ()), abstain])
    votes, gold = factors[: len(votes)], factors[len(votes) :]
    if classes is not None:
        coding = stated_coding(classes, abstain)
    else:
        _refuse_doubtful_words(votes or gold, abstain, are_votes=bool(votes))
        abstain = find_coding(votes or gold, None, abstain).abstain
        coding = stated_coding(distinct_labels(votes or gold, abstain), abstain)
    for answers in gold:
        _refuse_unknown_answers(answers, coding)
    return coding, [coding.encode(factor) for factor in factors]


def lone_classes(
    factors: Sequence[Factor], codes: Sequence[np.ndarray], classes: np.ndarray
) -> list[str]:
    """A remark on each of the first few classes that rest on one cell, which may be a slip."""
    counts = sum(np.bincount(own[own >= 0], minlength=len(classes)) for own in codes)
    places = [
        (factor.place(row), classes.tolist()[code])
        for code in np.flatnonzero(np.equal(counts, 1))[:5]
        for factor, own in zip(factors, codes, strict=True)
        for row in np.flatnonzero(own == code)
    ]
    return [
        f"Check {place}: no other cell holds {label!r}, which was taken for a class."
        for place, label in places
        if place.startswith("row")
    ]


def _count(factors: Sequence[Factor]) -> Counter[Any]:
    counts = Counter[Any]()
    for factor in factors:
        tally = np.bincount(factor.index, minlength=len(factor.values))
        for key, label in factor.values.items():
            counts[label] += int(tally[key])
    return counts


def _words(factors: Sequence[Factor]) -> Counter[str]:
    return Counter({word: n for word, n in _count(factors).items() if isinstance(word, str)})


def _without_missing(
    factors: list[Factor], n_votes: int, classes: Sequence[Any] | None
) -> list[Factor]:
    """Words such as NA abstain where they can be no class.

    That is among numbers, beside listed classes, and for R's NA where no vote is an empty cell.
    """
    labels = set(_count(factors)) - {None}
    words = {label: folded(label) for label in labels if isinstance(label, str)}
    is_numeric = len(words) < len(labels) and set(words.values()) <= MISSING
    missing = MISSING if classes or is_numeric else {"nan"}
    missing = missing - {folded(str(label)) for label in classes or ()}
    gone = {word: None for word, own in words.items() if own in missing}
    if "NA" in words.keys() - gone and not classes:
        voted = _count(factors[:n_votes])
        if not (voted["NA"] and voted[None]):
            print("Read 'NA' as an empty cell. If it is a class, list them all with --classes.")
            gone["NA"] = None
    return _renamed(factors, gone)


def _respelled(factors: list[Factor], stated: list[Any]) -> list[Factor]:
    """Each word in one spelling: as stated in an option, or else the commonest."""
    counts = _words(factors)
    given = {word: word for word in stated if isinstance(word, str)}
    by_rank = [*given, *sorted(counts, key=lambda word: (-counts[word], word.swapcase()))]
    best = {folded(word): word for word in reversed(by_rank)}
    return _renamed(factors, {word: best[folded(word)] for word in counts} | given)


def _renamed(factors: list[Factor], spelling: dict[str, Any]) -> list[Factor]:
    return [
        replace(factor, values={key: spelling.get(v, v) for key, v in factor.values.items()})
        for factor in factors
    ]


def _refuse_doubtful_words(factors: Sequence[Factor], abstain: Any, are_votes: bool) -> None:
    """Stop at a word that would become a class, but may be a slip or mean no label."""
    counts = _words(factors)
    home = {word: factor for factor in reversed(factors) for word in factor.values.values()}
    typed = () if are_votes else find_slips(counts, counts)
    slips = {word: twin for word, twin in typed if counts[twin] > counts[word]}
    for word in (word for word in counts if word != abstain):
        if folded(word) in (_MAYBE_MISSING if are_votes else _MAYBE_NO_ANSWER):
            doubt = f"If it means no {'vote' if are_votes else 'answer'}, pass --abstain {word!r}."
        elif near := _meant(word, counts) or slips.get(word):
            doubt = f"Did you mean {near!r}?"
        else:
            continue
        raise ValueError(
            f"{home[word].find(word)} holds {word!r}. {doubt} "
            "If it is a class, list them all with --classes."
        )


def _meant(word: str, counts: Counter[str]) -> str | None:
    """A far commoner label that a lone `word` resembles, when the classes are few."""
    if counts[word] > 1 or not 3 <= len(counts) <= 31 or word[-1].isdigit():
        return None
    common = [other for other, count in counts.items() if count > 5]
    return next(iter(get_close_matches(word, common, 1)), None)


def _refuse_unknown_answers(answers: Factor, coding: Coding) -> None:
    classes = coding.classes.tolist()
    known = {*classes, None, coding.abstain}
    for label in (label for label in answers.values.values() if label not in known):
        near = get_close_matches(str(label), list(map(str, classes)), 1)
        raise ValueError(
            f"{answers.find(label)} holds {label!r}, which is not one of the classes "
            f"{brief(classes)}. {f'Did you mean {near[0]!r}? ' if near else ''}Correct it, or "
            "empty the cell to skip the row. To add a class, list them all with --classes."
        )
