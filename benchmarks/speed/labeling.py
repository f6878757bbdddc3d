"""The source summary and keyword rules, beside Snorkel's."""

import re

import numpy as np

import wsal_jax as wsal
from benchmarks.speed import OURS, Job
from wsal_jax.datasets import make_votes
from wsal_jax.labeling import keyword_rule

KEYWORDS = "subscribe http please channel check song love video best views".split()  # noqa: SIM905
PARTS = 20  # Snorkel's applier takes minutes, row by row, so it is timed on one part of the texts


def vote_matrix(scale, data):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=int(1_000_000 * scale))
    return make_votes(labels, rng.uniform(0.05, 0.5, 50), rng.uniform(0.6, 0.9, 50))


def our_summary(matrix):
    def run():
        summary = wsal.summarize(matrix, abstain=-1)
        return np.column_stack([summary.coverage, summary.overlap, summary.conflict])

    return run


def snorkel_summary(matrix):
    from snorkel.labeling import LFAnalysis

    return lambda: LFAnalysis(matrix).lf_summary()[["Coverage", "Overlaps", "Conflicts"]].to_numpy()


def comments(scale, data):
    """Texts of 15 words, in which each keyword stands in about one text in ten."""
    import pandas as pd

    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = ["".join(rng.choice(letters, size)) for size in rng.integers(2, 9, 2800)]
    vocabulary = np.array(words + (KEYWORDS + [word.title() for word in KEYWORDS]) * 10, object)
    picks = rng.integers(len(vocabulary), size=(int(1_000_000 * scale), 15), dtype=np.int16)
    return pd.DataFrame({"text": [" ".join(vocabulary[row].tolist()) for row in picks]})


def our_rules(frame):
    def run():
        rules = [keyword_rule(word, j % 2) for j, word in enumerate(KEYWORDS)]
        return wsal.apply(rules, frame).to_dense()

    return run


def snorkel_rules(frame):
    """Whole words in either case, which is what `keyword_rule` matches by default."""
    from snorkel.labeling import LabelingFunction, PandasLFApplier

    def lookup(row, pattern, label):
        return label if pattern.search(row.text) else -1

    def run():
        patterns = {word: re.compile(rf"\b{word}\b", re.IGNORECASE) for word in KEYWORDS}
        rules = [
            LabelingFunction(word, lookup, {"pattern": pattern, "label": j % 2})
            for j, (word, pattern) in enumerate(patterns.items())
        ]
        return PandasLFApplier(rules).apply(frame[: len(frame) // PARTS], progress_bar=False)

    return run


def same(inputs, ours, theirs):
    return np.allclose(ours[: len(theirs)], theirs)


JOBS = [
    Job(
        "source summary, 1M x 50",
        vote_matrix,
        {OURS: our_summary, "snorkel": snorkel_summary},
        same,
        {"snorkel": 10},
    ),
    Job(
        "ten keyword rules, 1M texts",
        comments,
        {OURS: our_rules, "snorkel": snorkel_rules},
        same,
        {"snorkel": 10},
        repeats={"snorkel": PARTS},
    ),
]
