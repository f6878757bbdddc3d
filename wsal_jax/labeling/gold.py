"""Put true labels in the order of the votes' rows."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wsal_jax._host.alignment import brief, check_aligned, computed, row_index
from wsal_jax.labeling.coding import factorize_labels, silent_values
from wsal_jax.labeling.factors import Factor, factorize, plain
from wsal_jax.labeling.votes import Votes

_PLACE = "row {} of gold"


def read_gold(gold: Any, votes: Votes) -> Factor:
    """One true label for each row of `votes`, None where it is unknown.

    A mapping is matched by id, and so is a series beside a long table. The ids of other votes are
    their index, or else their positions. Anything else is read by position.
    """
    gold = computed(gold)
    if isinstance(gold, Mapping):
        labels = np.fromiter(gold.values(), object, len(gold))
        return _by_id(list(gold), factorize_labels(labels, _PLACE), votes)
    factor, index = factorize_labels(gold, _PLACE), row_index(gold)
    if votes.is_long and index is not None and _holds_ids(index, votes):
        return _by_id(index.tolist(), factor, votes)
    check_aligned(votes=votes, gold=gold)
    if len(factor.index) != len(votes):
        raise ValueError(
            f"gold has {len(factor.index)} entries for {len(votes)} rows. "
            "Give one for each row, with None where the label is unknown."
        )
    return factor


def _holds_ids(index: Any, votes: Votes) -> bool:
    """Whether an index names items. One that merely counts from 0 may not be meant to."""
    if index.tolist() != list(range(len(index))):
        return True
    shared = len(set(_ids(votes)).intersection(range(len(index))))
    if 0 < shared < len(index):
        raise ValueError(
            "the index of gold counts from 0, and only some of those numbers are items of the "
            "votes. Index it by item, or pass .to_numpy() for labels in the order of votes.row_ids."
        )
    return shared > 0


def _ids(votes: Votes) -> list[Any]:
    ids = votes.index if votes.row_ids is None else votes.row_ids
    return list(range(len(votes))) if ids is None else list(map(plain, ids.tolist()))


def _by_id(keys: list[Any], factor: Factor, votes: Votes) -> Factor:
    silent, ids = silent_values(votes.abstain), _ids(votes)
    label_of: dict[Any, Any] = {}
    for key, code in zip(map(plain, keys), factor.index.tolist(), strict=True):
        label = factor.values[int(code)]
        if label not in silent and label_of.setdefault(key, label) != label:
            raise ValueError(
                f"gold gives item {key!r} both {label_of[key]!r} and {label!r}. Keep one."
            )
    listed = set(ids)
    strangers = [key for key in label_of if key not in listed]
    if strangers and listed.isdisjoint(map(plain, keys)):
        raise ValueError(
            f"gold is keyed by {brief(strangers)}, and none is among the items {brief(ids)}. "
            "Key it by item, or pass .to_numpy() or a list to pair rows by position."
        )
    if strangers:
        warnings.warn(f"gold for {brief(strangers)} is unused: the votes lack them.", stacklevel=2)
    labels = np.fromiter(map(label_of.get, ids), object, len(ids))
    return replace(factorize(labels, str), place=lambda row: f"item {ids[row]!r} of gold")
