"""Check what a user states about classes and sources, and turn it into arrays."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from wsal_jax.labeling.coding import brief
from wsal_jax.labeling.votes import Votes

MAX_WEIGHT = 1e12  # sums of weights must fit float32


def read_prior(class_prior: Any, votes: Votes) -> np.ndarray | None:
    """The class shares, from a list in the order of the classes or a mapping from each class."""
    if class_prior is None:
        return None
    classes = votes.classes.tolist()
    if hasattr(class_prior, "keys"):
        if set(class_prior.keys()) != set(classes):
            raise ValueError(
                f"class_prior has entries for {brief(list(class_prior.keys()))}, but the classes "
                f"are {brief(classes)}. Give one share for each."
            )
        class_prior = [class_prior[label] for label in classes]
    try:
        shares = np.asarray(class_prior, float)
    except TypeError, ValueError:
        raise ValueError("class_prior must be a list of numbers.") from None
    if shares.shape != (len(classes),):
        raise ValueError(
            f"class_prior has {shares.size} entries, but there are {len(classes)} classes, "
            f"{brief(classes)}. Give a list with one share for each, or state classes=."
        )
    for entry in np.flatnonzero(~((shares > 0) & (shares < 1)))[:1]:
        raise ValueError(
            f"class_prior[{entry}], the entry for class {classes[entry]!r}, is {shares[entry]:g}. "
            "Give shares that lie strictly between 0 and 1, and sum to 1."
        )
    if abs(shares.sum() - 1) > 0.0101:
        raise ValueError(
            f"the entries of class_prior, {brief(shares.tolist())}, sum to {shares.sum():g}. "
            "Give shares that sum to 1."
        )
    return shares / shares.sum()


def read_trust(trust: Any, votes: Votes) -> np.ndarray | None:
    """Each source's stated trust, or NaN."""
    if trust is None:
        return None
    if not isinstance(trust, Mapping):
        raise ValueError(f"trust must map sources to numbers, such as {{'a': 0.9}}, not {trust!r}.")
    levels = np.full(len(votes.sources), np.nan, np.float32)
    for source, level in trust.items():
        if not isinstance(level, Real) or not 0 <= float(level) <= 1:
            raise ValueError(
                f"trust[{source!r}] is {level!r}. Give a number from 0, which mutes the source, "
                "to 1, which lets it override all others."
            )
        levels[_position(source, votes, "trust")] = level
    return levels


def read_groups(groups: Any, votes: Votes) -> np.ndarray | None:
    """A number for each source, which is the same within a group."""
    if groups is None:
        return None
    numbers = np.arange(len(votes.sources), dtype=np.int32)
    for number, group in enumerate(groups if np.iterable(groups) else [groups]):
        if isinstance(group, str) or not np.iterable(group):
            raise ValueError(
                f"groups must list lists of sources, like [['a', 'b']], not {groups!r}."
            )
        for source in group:
            position = _position(source, votes, "groups")
            if numbers[position] < 0:
                raise ValueError(f"source {source!r} stands twice in groups. Put it in only one.")
            numbers[position] = -1 - number
    return numbers


def decode(codes: np.ndarray, votes: Votes, stated_abstain: Any) -> np.ndarray:
    """The labels of class codes. For -1: the abstain value, the empty string or None."""
    classes = votes.classes
    if codes.min(initial=0) >= 0:
        return classes[codes]
    abstain, labels = votes.abstain, classes.tolist()
    are_words = all(isinstance(label, str) for label in labels)
    are_numbers = all(isinstance(label, Real) and not isinstance(label, bool) for label in labels)
    if stated_abstain is None and abstain == -1 and not are_numbers:
        abstain = "" if are_words else None
    is_alike = (are_words and isinstance(abstain, str)) or (
        are_numbers and isinstance(abstain, Real)
    )
    return np.array([*labels, abstain], None if is_alike else object)[codes]


def _position(source: Any, votes: Votes, setting: str) -> int:
    """A source's column, given its name or its position."""
    if str(source) in votes.sources:
        return votes.sources.index(str(source))
    if (
        isinstance(source, Integral)
        and 0 <= int(source) < len(votes.sources)
        and votes.row_ids is None
    ):
        return int(source)
    raise ValueError(
        f"{setting} names {source!r}, which is none of the sources {brief(votes.sources)}."
    )
