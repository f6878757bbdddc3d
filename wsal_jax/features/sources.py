"""A pool's weak sources as one set of votes: given votes, rules, and class descriptions."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from wsal_jax._host.alignment import brief, computed
from wsal_jax._host.execution import host_call
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax.features.featurizer import Featurizer
from wsal_jax.features.text import Text
from wsal_jax.label_models.descriptions import from_descriptions
from wsal_jax.labeling import LabelingFunction, Votes, apply, join_votes
from wsal_jax.labeling.coding import stated_coding
from wsal_jax.labeling.functions import Keywords, Regex, as_rules
from wsal_jax.labeling.inputs import read_votes
from wsal_jax.labeling.rows import Batch
from wsal_jax.labeling.rule_files import read_rules

DESCRIPTIONS = "descriptions"
"""The name of the source that class descriptions make."""

_NEGLIGIBLE = 1e-4  # probabilities below it are left out, which keeps many classes' votes small


def weak_votes(
    featurizer: Featurizer,
    pool: Any,
    matrix: Any,
    votes: Any = None,
    rules: Any = None,
    descriptions: Any = None,
    classes: Any = None,
    abstain: Any = None,
) -> Votes | None:
    """All the sources that are given, side by side, or None if there is none.

    Args:
        pool: the rows as the user gave them, and `matrix` their features. Only descriptions need
            the matrix.
        votes: in any form that `as_votes` reads, with `abstain`.
        rules: labeling functions, or the path of a rules file.
        descriptions: a mapping from each class to a few words, or a list of the classes' names.
        classes: the labels in order. By default those of `descriptions`, or else those voted.
    """
    parts = []
    if descriptions is not None:
        descriptions = _read_descriptions(descriptions, classes)
        classes = list(descriptions)
    if votes is not None:
        parts.append(read_votes(votes, classes, abstain))
        if matrix is not None and len(parts[0]) != matrix.shape[0]:
            raise ValueError(
                f"the votes have {len(parts[0]):,} rows and the pool {matrix.shape[0]:,}. "
                "Give one row of votes for each row of the pool."
            )
    if rules is not None and (rules := _read(rules)):
        if featurizer.has_text:
            pool = computed(pool)
            texts = Batch(featurizer.texts(pool))
            rules = [_on_texts(rule, texts) for rule in rules]
        parts.append(apply(rules, pool, classes=classes, abstain=abstain))
    if descriptions is not None:
        parts.append(_description_votes(featurizer, matrix, descriptions, parts))
    if len(parts) < 2:
        return parts[0] if parts else None
    joined = join_votes(*parts, classes=classes)
    return joined if parts[0].abstain is None else read_votes(joined, None, parts[0].abstain)


def described_share(votes: Votes) -> float:
    """The share of the rows on which descriptions are the only source that votes."""
    if DESCRIPTIONS not in votes.sources or votes.entries is None:
        return 0.0
    rows, is_own = votes.entries.rows, votes.entries.sources == votes.sources.index(DESCRIPTIONS)
    return len(np.setdiff1d(rows[is_own], rows[~is_own])) / len(votes)


def _read(rules: Any) -> list[LabelingFunction]:
    if isinstance(rules, str | os.PathLike):
        return read_rules(rules)
    return [] if isinstance(rules, list | tuple | Mapping) and not rules else as_rules(rules)


def _on_texts(rule: LabelingFunction, texts: Batch) -> LabelingFunction:
    """A keyword or regex rule that names no column reads the text that the model reads."""
    find = rule.function
    if not isinstance(find, Keywords | Regex) or find.column is not None:
        return rule
    return LabelingFunction(rule.name, lambda _: find(texts), "columns", rule.label)


def _read_descriptions(descriptions: Any, classes: Any) -> dict[Any, str]:
    """Each class's words as one text, in the order of the classes."""
    if isinstance(descriptions, list | tuple | np.ndarray):
        descriptions = {name: name for name in stated_coding(descriptions).classes.tolist()}
    if not hasattr(descriptions, "items") or len(descriptions) < 2:
        raise ValueError(
            "descriptions must give a few words for each of two classes or more, such as "
            f'{{"spam": "advertising", "ham": "a personal message"}}, not {descriptions!r:.60}.'
        )
    given = dict(descriptions.items())
    labels = stated_coding(list(given) if classes is None else classes).classes.tolist()
    if set(labels) != set(given):
        raise ValueError(
            f"descriptions are for {brief(list(given))}, and the classes are {brief(labels)}. "
            "Describe each class, and no other."
        )
    texts: dict[str, Any] = {}
    for label in labels:
        words = given[label] if isinstance(given[label], list | tuple) else [given[label]]
        if not words or not all(isinstance(word, str) and word.strip() for word in words):
            raise ValueError(f"class {label!r} needs a few words, not {given[label]!r:.40}.")
        if (other := texts.setdefault(", ".join(words).replace("_", " "), label)) != label:
            raise ValueError(
                f"classes {other!r} and {label!r} have the same description. Say how they differ."
            )
    return {label: text for text, label in texts.items()}


def _description_votes(
    featurizer: Featurizer, matrix: Any, descriptions: dict[Any, str], beside: list[Votes]
) -> Votes:
    if featurizer.text is None:
        raise ValueError(
            "descriptions need text to compare with. Pass a list of texts as the pool, or name "
            "the frame's text column with text=."
        )
    rows, names, has_text = _in_one_space(featurizer.text, matrix, descriptions)
    size, weights = bucket(len(rows)), has_text.astype(rows.dtype)
    others = pad_rows(_plurality(beside), size, -1) if beside else None
    found = host_call(from_descriptions)(
        pad_rows(rows, size), names, pad_rows(weights, size), others
    )
    mass = np.asarray(found)[: len(rows)]
    mass = np.where(has_text[:, None] & (mass >= _NEGLIGIBLE), mass, 0)
    mass /= np.maximum(mass.sum(axis=1, keepdims=True), _NEGLIGIBLE)
    return Votes.from_soft(mass, classes=list(descriptions), sources=[DESCRIPTIONS])


def _plurality(parts: list[Votes]) -> np.ndarray:
    """The class with most votes on each row, or -1 where there is no vote or a tie."""
    counts = np.zeros((len(parts[0]), len(parts[0].classes)), np.float32)
    for entries in map(Votes.to_entries, parts):
        np.add.at(counts, (entries.rows, entries.labels), entries.weights)
    is_top = counts == counts.max(axis=1, keepdims=True)
    return np.where(is_top.sum(axis=1) == 1, counts.argmax(axis=1), -1).astype(np.int32)


def _in_one_space(
    text: Text, matrix: np.ndarray, descriptions: dict[Any, str]
) -> tuple[Any, Any, Any]:
    """The pool's vectors, the descriptions', and which rows say anything. The others abstain."""
    if text.encoder is None:
        rows, names = matrix[:, -text.width :], text.words(list(descriptions.values()))
        if unknown := [
            label for label, own in zip(descriptions, names, strict=True) if not own.any()
        ]:
            raise ValueError(
                f"no word in the descriptions of {brief(unknown)} stands in two texts of the pool. "
                "Use words that the texts use, or pass embed=True to compare by meaning."
            )
        return rows, names, rows.any(axis=1)
    rows, vectors = matrix[:, -text.encoder.width :], text.encoder([*descriptions.values(), ""])
    names, empty = vectors[:-1], text.scales[1] * vectors[-1]
    return rows, names, np.abs(rows - empty).max(axis=1) > 1e-4 * np.abs(empty).max()
