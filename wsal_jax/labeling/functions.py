"""Labeling functions: rules that vote for a class or abstain."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from wsal_jax.labeling.factors import plain
from wsal_jax.labeling.rows import Batch

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words."""

_MARKS = r"\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # \w lacks them
LETTER = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])"
"""A character that continues a word, in a script with spaces."""


@dataclass(frozen=True)
class LabelingFunction:
    """A named rule. Make one with `labeling_function`, `keyword_rule` or `regex_rule`.

    Call it on a row (on the whole data, if it is column-wise) to try it out.
    """

    name: str
    function: Callable[[Any], Any]
    takes: Literal["row", "columns", "batch", "snorkel row"] = "row"
    label: Any = None

    def __call__(self, data: Any) -> Any:
        if self.takes == "batch":
            return self.label if self.function(Batch([data]))[0] else None
        answer = self.function(data)
        if self.label is None or self.takes == "columns":
            return answer
        return self.label if plain(answer) else None


def labeling_function(
    function: Callable[[Any], Any] | None = None,
    *,
    name: str | None = None,
    label: Any = None,
    columnwise: bool = False,
) -> Any:
    """Make a function of one row, which returns a class or None to abstain, a named rule.

    Use it as a decorator, with or without options.

    Args:
        name: the source's name in reports. By default, the function's.
        label: a class. The function then only says whether to vote for it.
        columnwise: the function takes the whole data and returns an array, a series or a Polars
            expression, with one answer for each row. This is much faster.
    """
    if function is None:
        return partial(labeling_function, name=name, label=label, columnwise=columnwise)
    if not callable(function):
        raise ValueError(f"a labeling function must be callable, and {function!r} is not.")
    if name is None:
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return LabelingFunction(name, function, "columns" if columnwise else "row", label)


@dataclass(frozen=True)
class Keywords:
    """Finds the rows that hold any of some words. Being data, it can be saved."""

    keywords: tuple[str, ...]
    column: Any = None
    whole_words: bool = True
    ignore_case: bool = True

    def __call__(self, batch: Batch) -> np.ndarray:
        texts = batch.texts(_or_text(self.column), self.ignore_case)
        found = np.zeros(len(texts), bool)
        for word in map(str.casefold, self.keywords) if self.ignore_case else self.keywords:
            hits = [row for row, text in enumerate(texts) if word in text]
            if self.whole_words and hits:
                search = _whole(word).search
                hits = [row for row in hits if search(texts[row])]
            found[hits] = True
        return found


@dataclass(frozen=True)
class Regex:
    """Finds the rows that match a regular expression. Being data, it can be saved."""

    pattern: re.Pattern[str]
    column: Any = None

    def __call__(self, batch: Batch) -> np.ndarray:
        texts = batch.texts(_or_text(self.column), False)
        return np.fromiter(map(bool, map(self.pattern.search, texts)), bool, len(texts))


def keyword_rule(
    keywords: str | Iterable[str],
    label: Any,
    *,
    column: Any = None,
    name: str | None = None,
    whole_words: bool = True,
    ignore_case: bool = True,
) -> LabelingFunction:
    """A rule that votes `label` where the text holds any of the words or phrases.

    Args:
        column: of a frame. By default a learner's text, and elsewhere the column "text".
        whole_words: if False, "win" also matches "window". Scripts without spaces, such as
            Chinese, always match within a run of signs.
    """
    words = (keywords,) if isinstance(keywords, str) else tuple(keywords)
    if not words or not all(isinstance(word, str) and word for word in words):
        raise ValueError(f"keywords must be one or more non-empty strings, not {list(words)!r}.")
    find = Keywords(tuple(map(str, words)), column, whole_words, ignore_case)
    return _text_rule(name or f"keyword:{words[0]}", find, label)


def regex_rule(
    pattern: str | re.Pattern[str],
    label: Any,
    *,
    column: Any = None,
    name: str | None = None,
    ignore_case: bool = False,
) -> LabelingFunction:
    """A rule that votes `label` where `re.search` finds `pattern` in the text.

    Args:
        column: of a frame. By default a learner's text, and elsewhere the column "text".
    """
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
    if ignore_case:
        compiled = re.compile(compiled.pattern, compiled.flags | re.IGNORECASE)
    return _text_rule(name or f"regex:{compiled.pattern}", Regex(compiled, column), label)


def as_labeling_function(function: Any) -> LabelingFunction:
    """Ours as they are, Snorkel's with their name, and any other callable as a row-wise rule."""
    if isinstance(function, LabelingFunction):
        return function
    if any(kind.__module__.startswith("snorkel.") for kind in type(function).__mro__):
        return LabelingFunction(function.name, function, "snorkel row")
    return labeling_function(function)


def as_rules(functions: Any) -> list[LabelingFunction]:
    """One function, a list of them or a mapping from their names, as rules of distinct names."""
    if hasattr(functions, "shape"):
        raise ValueError("the functions come first, and then the data: apply(functions, data).")
    if isinstance(functions, Mapping):
        rules = [replace(as_labeling_function(f), name=str(name)) for name, f in functions.items()]
    else:
        rules = list(map(as_labeling_function, [functions] if callable(functions) else functions))
    if not rules:
        raise ValueError("there are no labeling functions to apply. Pass one or more.")
    for name, count in Counter(rule.name for rule in rules).items():
        if count > 1:
            raise ValueError(
                f"{count} labeling functions share the name {name!r}. Give each its own with "
                "name=, or pass a dict from names to functions."
            )
    return rules


def _text_rule(name: str, find: Callable[[Batch], np.ndarray], label: Any) -> LabelingFunction:
    if plain(label) is None:
        raise ValueError(f"rule {name!r} needs a class to vote for, not {label!r}.")
    return LabelingFunction(name, find, "batch", label)


@lru_cache(maxsize=1 << 14)
def _whole(word: str) -> re.Pattern[str]:
    # The look-behind follows the word, so that the search can skip ahead to the literal text.
    literal = re.escape(word)
    before = rf"(?<!{LETTER}{literal})" if re.match(LETTER, word) else ""
    return re.compile(literal + before + (f"(?!{LETTER})" if re.match(LETTER, word[-1]) else ""))


def _or_text(column: Any) -> Any:
    return "text" if column is None else column
