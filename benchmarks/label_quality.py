"""The quality of label models on real rules, crowds and language-model judges.

Each model fits all rows of a set with no class prior, and is scored on the covered rows that have a
true label. The peers' scores are read from `label_model_baselines.csv` in the data folder, or
computed here with Snorkel and crowd-kit where that lacks them.
"""

import csv
import dataclasses
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

import wsal_jax as wsal
from benchmarks.speed.label_models import Labelled, crowdkit, snorkel
from wsal_jax._host.progress import progress
from wsal_jax._host.tables import text_table
from wsal_jax.datasets import make_ring
from wsal_jax.label_models import Auto
from wsal_jax.reports.label_model import score_labels

FAMILIES = ("rule", "crowd", "judge")
PEERS = {
    "snorkel": "Snorkel",
    "crowdkit_ds": "crowd-kit Dawid-Skene",
    "hyperlm": "Hyper Label Model",
}
RUNNABLE = {
    "snorkel": ("snorkel", lambda rows: snorkel(rows, n_epochs=500)),
    "crowdkit_ds": ("crowdkit", crowdkit),
}
ABLATIONS = {
    "unipolar_accuracy": 0.75,
    "multipolar_accuracy": 0.865,
    "vote_balance": 0.0,
    "source_balance": 0.0,
    "prior_power": 0.0,
    "balance_rows": 1.0,
    "correlation": 0.0,
    "shared_correlation": 0.0,
    "noise": 0.0,
    "anchor_misfit": 1e6,
    "copy_agreement": 0.5,
}
GOLD_ABLATIONS = {"gold_weight_scale": 0.0, "gold_bias_scale": 0.0}
SUBSET_SIZES = {"rule": (4, 8, 12), "crowd": (), "judge": (3, 5)}
N_SUBSETS, N_GOLD, GOLD_DRAWS, N_SETTINGS = 8, 50, 3, 40
MIN_SCORED_ROWS, MIN_SCORED_VOTES = 50, 30


class VoteSet(NamedTuple):
    family: str
    name: str
    votes: np.ndarray
    labels: np.ndarray
    n_classes: int

    @property
    def scored(self):
        return (self.votes >= 0).any(axis=1) & (self.labels >= 0)

    def fit(self, method="auto", gold=None):
        return wsal.LabelModel(method, classes=range(self.n_classes)).fit(self.votes, gold)

    def score(self, probabilities, among=True):
        """Macro-F1, the Brier score and |confidence - accuracy|, all x100."""
        rows = self.scored & among
        scores = score_labels(probabilities[rows], self.labels[rows], np.ones(rows.sum()))
        gap = abs(probabilities[rows].max(axis=1).mean() - scores.accuracy)
        return 100 * np.array([scores.macro_f1, scores.brier, gap])

    def run(self, method="auto", gold=None):
        probabilities = self.fit(method, gold).predict_proba(self.votes)
        return self.score(probabilities, True if gold is None else gold < 0)

    def vote(self):
        tally = np.stack([(self.votes == c).sum(axis=1) for c in range(self.n_classes)], 1) + 1e-9
        return self.score(tally / tally.sum(axis=1, keepdims=True))

    def gold(self, rows):
        return np.where(np.isin(np.arange(len(self.labels)), rows), self.labels, -1)

    def run_with_gold(self, method="auto"):
        known = np.flatnonzero(self.labels >= 0)
        orders = (np.random.default_rng(seed).permutation(known) for seed in range(GOLD_DRAWS))
        golds = (self.gold(order[: min(N_GOLD, len(known) // 2)]) for order in orders)
        return np.mean([self.run(method, gold) for gold in golds], axis=0)

    def run_with_questions(self):
        """Five rounds of `ask`. Asked rows are scored too, lest the hard ones drop out."""
        known = np.flatnonzero(self.labels >= 0)
        asked = known[:0]
        for _ in range(5):
            gold = self.gold(asked)
            picks = self.fit(gold=gold).ask(self.votes[known], N_GOLD // 5, gold[known])
            asked = np.append(asked, known[picks])
        drawn = np.random.default_rng(0).permutation(known)[:N_GOLD]
        golds = map(self.gold, (asked, drawn))
        return [self.score(self.fit(gold=gold).predict_proba(self.votes, gold)) for gold in golds]

    def intervals_held(self, method="auto"):
        """For each source with enough scored votes, whether its interval holds its accuracy."""
        cast = ((self.votes >= 0) & self.scored[:, None]).sum(axis=0)
        right = (self.votes == self.labels[:, None])[self.scored].sum(axis=0)
        report, truth = self.fit(method).report(), right / np.maximum(cast, 1)
        return ((report.low <= truth) & (truth <= report.high))[cast >= MIN_SCORED_VOTES]

    def subsets(self):
        rng, n_sources = np.random.default_rng(0), self.votes.shape[1]
        for size in [size for size in SUBSET_SIZES[self.family] if size < n_sources] * N_SUBSETS:
            subset = self._replace(votes=self.votes[:, rng.choice(n_sources, size, replace=False)])
            if subset.scored.sum() >= MIN_SCORED_ROWS:
                yield subset


def main(data, toy=False):
    sets = toy_sets() if toy else read_sets(data)
    show_whole_sets(sets, None if toy else data)
    show_intervals(sets)
    if not toy:
        show_ablations(sets)
        show_left_out(sets)
    show_subsets(sets)


def read_sets(data):
    def read(path):
        family = "crowd" if path.stem.startswith("crowd") else "rule"
        with np.load(path) as arrays:
            votes, labels = arrays["votes"], arrays["labels"].astype(int)
        family = "judge" if path.parent.name == "judges" else family
        return VoteSet(family, path.stem, votes, labels, int(max(votes.max(), labels.max())) + 1)

    return [
        read(path) for kind in ("votes", "judges") for path in sorted(data.glob(f"{kind}/*.npz"))
    ]


def toy_sets():
    rings = {family: make_ring(250, seed) for seed, family in enumerate(FAMILIES)}
    return [VoteSet(family, family, ring.votes, ring.labels, 2) for family, ring in rings.items()]


def by_family(sets, scores):
    """The mean of each family's scores, which are NaN unless all of its sets have them."""
    families = np.array([each.family for each in sets])
    return np.array([np.mean(np.array(scores)[families == name], axis=0) for name in FAMILIES])


def cell(scores):
    return " / ".join(f"{score:.1f}" for score in scores if not np.isnan(score)) or "-"


def show(title, sets, variants):
    means = {name: by_family(sets, scores) for name, scores in variants.items()}
    columns = {
        f"{name} sets": [cell(m[i]) for m in means.values()] for i, name in enumerate(FAMILIES)
    }
    print(text_table({f"{title}: F1 / Brier / gap": list(means)} | columns), end="\n\n")


def show_whole_sets(sets, data):
    ours = np.array([each.run() for each in progress(sets, "whole sets")])
    votes = np.array([each.vote() for each in sets])
    variants = {"majority vote": votes} | (peer_scores(sets, data) if data else {})
    variants |= {"LabelModel()": ours, f"{N_GOLD} labels": [each.run_with_gold() for each in sets]}
    show("Whole sets", sets, variants)
    by_set = {"majority vote": list(map(cell, votes)), "LabelModel()": list(map(cell, ours))}
    print(text_table({"set": [each.name for each in sets]} | by_set))
    print(f"Worst F1 against the vote: {(ours - votes)[:, 0].min():+.1f}", end="\n\n")
    if data:
        asked, drawn = zip(*(each.run_with_questions() for each in sets), strict=True)
        show(f"All rows, {N_GOLD} of them labelled", sets, {"by ask": asked, "at random": drawn})


def peer_scores(sets, data):
    with open(data / "label_model_baselines.csv", newline="") as file:
        lines = {line["set"]: line for line in csv.DictReader(file)}

    def scores(each, key):
        listed = [lines.get(each.name, {}).get(f"{key}_{score}") for score in ("f1", "brier")]
        if all(listed):
            return np.array([*map(float, listed), np.nan])
        if each.family == "judge" and key in RUNNABLE and find_spec(RUNNABLE[key][0]):
            return each.score(RUNNABLE[key][1](Labelled(*each[2:]))())
        return np.full(3, np.nan)

    return {name: [scores(each, key) for each in sets] for key, name in PEERS.items()}


def show_intervals(sets):
    methods = {"LabelModel()": "auto", "accuracy_doubt=0": Auto(accuracy_doubt=0.0)}
    columns = {f"{family} sets": [] for family in FAMILIES}
    for family in FAMILIES:
        for method in methods.values():
            held = [each.intervals_held(method) for each in sets if each.family == family]
            columns[f"{family} sets"].append(f"{np.concatenate(held).mean():.0%}")
    print(text_table({"95% intervals that hold": list(methods)} | columns), end="\n\n")


def show_ablations(sets):
    for title, run, changes in [
        ("Ablations", VoteSet.run, ABLATIONS),
        (f"Ablations with {N_GOLD} labels", VoteSet.run_with_gold, GOLD_ABLATIONS),
    ]:
        methods = {f"{name}={value:g}": Auto(**{name: value}) for name, value in changes.items()}
        scores = [[run(each, method) for method in methods.values()] for each in sets]
        show(title, sets, dict(zip(methods, np.swapaxes(scores, 0, 1), strict=True)))


def show_left_out(sets):
    """Score each set with the random setting that is best on the other sets, or other families."""
    rng, defaults = np.random.default_rng(0), dataclasses.asdict(Auto())
    ranges = {name: (0, 2 * defaults[name]) for name in ABLATIONS}
    ranges |= dict.fromkeys(["unipolar_accuracy", "multipolar_accuracy"], (0.65, 0.95))
    ranges["copy_agreement"] = 0.7, 0.95
    methods = [Auto(**{k: rng.uniform(*r) for k, r in ranges.items()}) for _ in range(N_SETTINGS)]
    grid = np.array([[each.run(m) for m in methods] for each in progress(sets, "settings")])
    merit = grid[:, :, 0] - grid[:, :, 1] / 3
    variants = {"mean of all": grid.mean(axis=1)}
    for unit, field in [("sets", "name"), ("families", "family")]:
        groups = np.array([getattr(each, field) for each in sets])
        best = [merit[groups != group].mean(axis=0).argmax() for group in groups]
        variants[f"best on the other {unit}"] = grid[np.arange(len(sets)), best]
    show(f"{N_SETTINGS} random settings", sets, variants)


def show_subsets(sets):
    subsets = [subset for each in sets for subset in each.subsets()]
    f1, brier, _ = np.transpose([each.run() - each.vote() for each in progress(subsets, "subsets")])
    print(
        f"{len(subsets)} subsets of a few sources, against the vote: F1 {f1.mean():+.1f}, Brier "
        f"{brier.mean():+.1f}; {np.mean(f1 <= -5):.1%} lose 5 points or more; worst {f1.min():+.1f}"
    )
