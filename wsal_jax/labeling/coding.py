"""Decide which values are classes and which abstain."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wsal_jax._host.alignment import brief, computed
from wsal_jax.labeling.factors import MAX_CLASSES, Factor, as_array, factorize, plain
from wsal_jax.labeling.slips import find_slips

BOTH_CODINGS = (
    "Pass abstain=-1 if -1 abstains and classes count from 0, as in Snorkel, "
    "or abstain=0 if 0 abstains and the classes are -1 and +1."
)


class Coding(NamedTuple):
    """The classes in order, and the value that abstains besides missing ones."""

    classes: np.ndarray
    abstain: Any

    @property
    def dtype(self) -> type:
        return np.int8 if len(self.classes) <= 128 else np.int16

    def encode(self, factor: Factor, dtype: type | None = None) -> np.ndarray:
        """-1 where `factor` abstains, else the position of its class."""
        code_of: dict[Any, int] = dict.fromkeys(silent_values(self.abstain), -1)
        code_of |= {label: code for code, label in enumerate(self.classes.tolist())}
        for value in factor.values.values():
            if value not in code_of:
                raise ValueError(
                    f"{factor.find(value)} holds {value!r}, which is neither one of the classes "
                    f"{brief(self.classes.tolist())} nor an abstention. Correct it, or state the "
                    "coding with classes= and abstain=."
                )
        return factor.recode(code_of, dtype or self.dtype)


def silent_values(abstain: Any) -> set[Any]:
    """All that abstains. A column of strings holds a numeric abstain value as text."""
    return {None} if abstain is None else {None, abstain, str(abstain)}


def stated_coding(classes: Iterable[Any], abstain: Any = None) -> Coding:
    """The coding that `classes` implies, with `abstain` if that is given."""
    labels, abstain = _check_classes(classes), plain(abstain)
    if abstain in labels:
        raise ValueError(
            f"abstain={abstain!r} is also one of the classes {brief(labels)}. Remove it from one."
        )
    if abstain is None:
        abstain = -1 if -1 not in labels else 0 if set(labels) == {-1, 1} else None
    return Coding(class_array(labels), abstain)


def find_coding(factors: Sequence[Factor], classes: Any = None, abstain: Any = None) -> Coding:
    """The coding of some votes: as stated, or else as their values leave no doubt."""
    if classes is not None:
        return stated_coding(classes, abstain)
    abstain = plain(abstain)
    labels = distinct_labels(factors, -1 if abstain is None else abstain)
    has_minus_one = any(-1 in factor.values.values() for factor in factors)
    if abstain is None and has_minus_one and set(labels) <= {0, 1}:
        raise ValueError(
            "the votes hold -1 and nothing outside -1, 0 and 1, which fits two codings. "
            + BOTH_CODINGS
        )
    return Coding(class_array(labels), -1 if abstain is None else abstain)


def distinct_labels(factors: Sequence[Factor], abstain: Any, known: Iterable = ()) -> list[Any]:
    """The sorted values that do not abstain. One that looks like a slip is an error.

    A slip may be another spelling of one of these values, or of one of the `known` classes.
    """
    silent = silent_values(abstain)
    home = {v: f for f in reversed(factors) for v in f.values.values() if v not in silent}
    words = sum(isinstance(value, str) for value in home)
    spelling = {_spelling(label): label for label in [*sorted(home, key=_tidiness), *known]}
    for value, factor in home.items():
        if isinstance(value, str) != (2 * words > len(home)):
            fault = (
                "but other labels are of another type. Use strings or numbers, and None to abstain"
            )
        elif (twin := spelling[_spelling(value)]) != value:
            fault = f"another spelling of {twin!r}. Correct it"
        elif not isinstance(value, str | int):
            fault = "which is continuous, not a class. Give probabilities to Votes.from_soft"
        elif isinstance(value, int) and value < -1:
            fault = "which is neither a class nor an abstention. Correct it"
        else:
            continue
        raise ValueError(
            f"{factor.find(value)} holds {value!r}, {fault}, "
            "or state the coding with classes= and abstain=."
        )
    return _check_classes(sorted(home))


def widen_classes(classes: Any, labels: Any, abstain: Any = None) -> np.ndarray:
    """`classes` and the new ones among the true `labels`, sorted if `classes` are.

    A label that looks like a slip is an error: another spelling of a class, or one edit from a
    class of four letters or more. A label of another type is left for `Coding.encode` to name.
    """
    known = _check_classes(classes)
    factor = labels if isinstance(labels, Factor) else factorize_labels(labels, "label {}")
    listed = set(known)
    unknown = {key: value for key, value in factor.values.items() if value not in listed}
    added = distinct_labels([replace(factor, values=unknown)], plain(abstain), known)
    if not added or len({isinstance(label, str) for label in known + added}) > 1:
        return classes if isinstance(classes, np.ndarray) else class_array(known)
    _refuse_slips(factor, added, known)
    return class_array(sorted(known + added) if known == sorted(known) else known + added)


def _refuse_slips(factor: Factor, added: list[Any], known: list[Any]) -> None:
    """Among the `added` labels, one that stands once may also be a slip for a commoner one."""
    keys, counts = np.unique(factor.index, return_counts=True)
    count = {factor.values[int(key)]: n for key, n in zip(keys, counts, strict=True)}
    lone = [label for label in added if count.get(label) == 1]
    common = [label for label in added if count.get(label, 0) > 1]
    for label, twin in [*find_slips(added, known), *find_slips(lone, common)][:1]:
        raise ValueError(
            f"{factor.find(label)} holds {label!r}, which looks like a slip for {twin!r}. Correct "
            "it, or give None to skip the row. If it is a class, list every class with classes=."
        )


def class_array(labels: Sequence[Any]) -> np.ndarray:
    """An array that gives each label back with its own type."""
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, dtype=str)
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def encode_labels(values: Any, classes: Any, abstain: Any = None) -> np.ndarray:
    """Each value's position in `classes` as int32; -1 for a missing value or `abstain`."""
    coding = Coding(class_array(_check_classes(classes)), plain(abstain))
    return coding.encode(factorize_labels(values, "label {}"), np.int32)


def factorize_labels(values: Any, place: str, limit: float = MAX_CLASSES) -> Factor:
    """Factor one label for each row. `place` is a template that takes the position."""
    values = computed(values)
    values = values if hasattr(values, "factorize") else as_array(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"expected a list with one label for each row, not shape {values.shape}.")
    return factorize(values, place.format, limit)


def _spelling(label: Any) -> Any:
    """The same for words that differ only in case or outer spaces. Single letters keep case."""
    if not isinstance(label, str):
        return label
    return label.strip().casefold() if len(label.strip()) > 1 else label.strip()


def _tidiness(label: Any) -> tuple[bool, bool]:
    return label == str(label).strip(), label == str(label).lower()


def _check_classes(classes: Any) -> list[Any]:
    if isinstance(classes, str | set | frozenset) or not hasattr(classes, "__len__"):
        raise ValueError(
            f"classes must list the labels in order, such as range(3) or ['ham', 'spam'], "
            f"not {classes!r}."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Leave out columns of ids or text."
        )
    labels = [plain(c) for c in (classes.tolist() if hasattr(classes, "tolist") else classes)]
    if None in labels or len(set(labels)) < len(labels):
        raise ValueError(f"classes {brief(labels)} must be distinct, and none may be missing.")
    return labels
