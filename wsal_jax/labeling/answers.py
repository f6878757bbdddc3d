"""Read free-form answers, such as a language model's, and the confidences stated with them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wsal_jax._host.alignment import brief, read_frame
from wsal_jax.labeling.coding import Coding, silent_values
from wsal_jax.labeling.entries import Entries
from wsal_jax.labeling.factors import Factor, plain

# Signs, "#" and a point before a digit are part of a label: "-1", "C#", ".5".
_MARKS = ".,;:!?¡¿\"'`*_()[]{}。、«»„“”\u2018\u2019"
_SPACES = re.compile(r"(?<!\d) | (?!\d)")
_BARE_POINT = re.compile(r"(?<![\w.])\.(?=\d)")
_ZERO_DECIMALS = re.compile(r"^(-?\d+)\.0+$")


class Spellings:
    """Maps answers to class codes, through `aliases` and by their `loose_form`."""

    def __init__(self, coding: Coding, aliases: Mapping[Any, Any] | None) -> None:
        self.coding = coding
        classes = {label: code for code, label in enumerate(coding.classes.tolist())}
        self.exact = dict.fromkeys(silent_values(coding.abstain), -1) | classes
        for spelling, label in _alias_pairs(aliases):
            if label is not None and label not in classes:
                raise ValueError(
                    f"aliases map {spelling!r} to {label!r}, which is none of the classes "
                    f"{brief(list(classes))}. Map it to a class, or to None to abstain."
                )
            self.exact[spelling] = classes.get(label, -1)
        self.loose: dict[str, set[int]] = defaultdict(set)
        for spelling, code in self.exact.items():
            self.loose[loose_form("" if spelling is None else spelling)].add(code)

    def encode(self, answers: Factor, lenient: bool) -> np.ndarray:
        """The code of each answer. One that names no single class abstains if `lenient`."""
        codes = {key: self._code(answer) for key, answer in answers.values.items()}
        for key, code in codes.items():
            if code is None and not lenient:
                answer = answers.values[key]
                raise ValueError(
                    f"{answers.find(answer)} holds {answer!r:.80}, which names none of the classes "
                    f"{brief(self.coding.classes.tolist())}, or several. Map it with aliases=, or "
                    'pass unknown="abstain".'
                )
        known = {code: -1 if code is None else code for code in codes.values()}
        return replace(answers, values=codes).recode(known, self.coding.dtype)

    def _code(self, answer: Any) -> int | None:
        if answer in self.exact:
            return self.exact[answer]
        codes = self.loose.get(loose_form(answer), ())
        return next(iter(codes)) if len(codes) == 1 else None


def loose_form(answer: Any) -> str:
    """The same text for answers that differ only in case, spacing or the marks at their ends."""
    words = unicodedata.normalize("NFKC", str(answer)).casefold().split()
    text = _SPACES.sub("", " ".join(words))
    bare = _BARE_POINT.sub("0.", text).strip(_MARKS)
    return _ZERO_DECIMALS.sub(r"\1", bare or text)


def read_confidence(confidence: Any, sources: tuple[str, ...], n_rows: int) -> np.ndarray:
    """A (rows, sources) matrix of probabilities, NaN where none is stated."""
    from wsal_jax._host.features import as_numbers

    matrix = as_numbers(confidence, "confidence")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    read = read_frame(confidence)
    if read and read[1] and not set(read[1]).isdisjoint(sources):
        if strangers := [name for name in read[1] if name not in sources]:
            raise ValueError(
                f"confidence has the columns {brief(strangers)}, which are none of the sources "
                f"{brief(sources)}. Name each column as its source."
            )
        columns = dict(zip(read[1], matrix.T, strict=True))
        matrix = np.stack([columns.get(s, np.full(len(matrix), np.nan)) for s in sources], axis=1)
    if matrix.shape != (n_rows, len(sources)):
        raise ValueError(
            f"confidence has shape {matrix.shape}, and the answers {(n_rows, len(sources))}. "
            "Give one for each answer, with NaN where none was stated."
        )
    for row, source in np.argwhere((matrix < 0) | (matrix > 1))[:1]:
        raise ValueError(
            f"the confidence at row {row}, source {sources[source]!r} is {matrix[row, source]:g}. "
            "Give probabilities from 0 to 1; divide percentages by 100."
        )
    return matrix


def confident_entries(codes: np.ndarray, confidence: np.ndarray, n_classes: int) -> Entries:
    """Votes with mass `confidence` on the answer and the rest spread evenly over other classes.

    An answer at or below chance abstains, since it would count against itself.
    """
    confidence = np.nan_to_num(confidence, nan=1.0)
    rows, sources = np.nonzero((codes >= 0) & (confidence > 1 / n_classes))
    own = confidence[rows, sources, None]
    is_answer = codes[rows, sources, None] == np.arange(n_classes)
    mass = np.where(is_answer, own, (1 - own) / (n_classes - 1))
    vote, labels = np.nonzero(mass)
    return Entries.of(rows[vote], sources[vote], labels, mass[vote, labels])


def _alias_pairs(aliases: Mapping[Any, Any] | None) -> list[tuple[Any, Any]]:
    """(spelling, class) pairs, from entries `spelling: class` or `class: [spellings]`."""
    if not isinstance(aliases, Mapping | None):
        raise ValueError(f"aliases must be a mapping such as {{'y': 'yes'}}, not {aliases!r}.")
    pairs = []
    for key, value in (aliases or {}).items():
        is_list = isinstance(value, list | tuple | set)
        pairs += [(spelling, key) for spelling in value] if is_list else [(key, value)]
    return [(plain(spelling), plain(label)) for spelling, label in pairs]
