"""Runs to 1,024 answers, and whether `should_stop` fires where a doubling gains little."""

from collections import defaultdict

import numpy as np
from sklearn.metrics import f1_score

import wsal_jax as wsal
from benchmarks.feature_sets import WITH_RULES, load

SEEDS = (0, 1, 2)
ANSWERS = (16, 32, 64, 128, 256, 512, 1024)
SMALL_GAIN = {"classification": (0.01, 0.02), "regression": (0.03, 0.07)}
"""A doubling below the first gain is flat. One above the second should not follow a stop."""


def run(learner, labels, score):
    """The score, and the verdict, after each doubling. A doubling takes two batches."""
    scores, stops = [], []
    for total in (n for n in ANSWERS if n <= len(labels)):
        for n in (3 * total // 4, total):
            asked = learner.ask(n - len(learner.labelled))
            learner.tell(asked, labels[asked])
        scores.append(score(learner))
        stops.append(learner.should_stop())
    return np.array(scores), np.array(stops)


def classification_runs(data, with_rules):
    for rows in (load(data, name) for name in WITH_RULES):

        def f1(learner, rows=rows):
            return f1_score(rows.test_labels, learner.predict(rows.test), average="macro")

        for seed in SEEDS:
            given = {"votes": rows.votes if with_rules else None, "classes": rows.classes}
            learner = wsal.ActiveLearner(rows.pool, "classification", random_state=seed, **given)
            scores, stops = run(learner, rows.labels, f1)
            yield np.diff(scores), stops


def regression_runs(data):
    for path in sorted((data / "regression").glob("*.npz")):
        with np.load(path) as file:
            features, targets = file["features"], file["targets"]
        for seed in SEEDS:
            order = np.random.default_rng(seed).permutation(len(targets))
            test, pool = np.split(order[:5000], [min(len(order) // 5, 1000)])

            def rmse(learner, rows=features[test], truth=targets[test]):
                return np.sqrt(np.mean((learner.predict(rows) - truth) ** 2))

            learner = wsal.ActiveLearner(features[pool], "regression", random_state=seed)
            scores, stops = run(learner, targets[pool], rmse)
            yield 1 - scores[1:] / scores[:-1], stops


def stopping_table(data):
    table = defaultdict(list)
    for title, task, runs in (
        ("classes, with rules", "classification", classification_runs(data, True)),
        ("classes, without", "classification", classification_runs(data, False)),
        ("regression", "regression", regression_runs(data)),
    ):
        (flat, large), outcomes = SMALL_GAIN[task], defaultdict(list)
        for gains, stops in runs:
            fired = np.maximum.accumulate(stops)[1:]
            outcomes["flat doublings, fired by their end"] += [*fired[gains < flat]]
            outcomes["runs, fired by the end of the first"] += [*fired[gains < flat][:1]]
            outcomes["first stops, then a small gain"] += list(gains[stops[:-1]][:1] < large)
        table["runs"].append(title)
        for name, held in outcomes.items():
            table[name].append(f"{sum(held)} of {len(held)}")
    return table
