"""Tell a mistyped label from a new class."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_FEWEST_LETTERS = 4


def find_slips(labels: Iterable[object], known: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Each label that is one edit or transposition from a known one, with that one.

    Known labels of fewer than four letters have too many true neighbours ("cat" and "car"), and so
    do labels that differ in digits ("grade1" and "grade2"). Neither kind counts.
    """
    # Two words within one edit share a form with at most one character left out.
    near = defaultdict(list)
    for word in known:
        if isinstance(word, str) and sum(map(str.isalpha, word)) >= _FEWEST_LETTERS:
            for form in _shortened(word):
                near[form].append(word)
    for label in labels:
        if isinstance(label, str):
            twins = {twin for form in _shortened(label) for twin in near.get(form, ())}
            yield from ((label, twin) for twin in sorted(twins) if _is_slip(label, twin))


def _shortened(word: str) -> set[str]:
    word = word.strip().casefold()
    return {word[:i] + word[i + 1 :] for i in range(len(word) + 1)}


def _is_slip(label: str, twin: str) -> bool:
    a, b = label.strip().casefold(), twin.strip().casefold()
    if re.sub(r"\d", "", a) == re.sub(r"\d", "", b):
        return False
    start = next(i for i in range(len(a) + 1) if a[i : i + 1] != b[i : i + 1])
    a, b = a[start:], b[start:]
    return a[1:] in (b[1:], b) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
