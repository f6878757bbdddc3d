"""Rounds of `tell` and `ask` on a large pool, and a classifier taught by votes."""

import functools

import numpy as np

from benchmarks.speed import OURS, Job

WIDTH, CLASSES, ANSWERS, ROUNDS, BATCH = 256, 4, 100, 20, 5
TARGETS = {"snorkel": 2}


def pool(scale, data):
    """Normal features with a linear truth, and ten simulated sources."""
    from wsal_jax.datasets import make_votes

    rng = np.random.default_rng(0)
    features = rng.standard_normal((max(int(100_000 * scale), 1000), WIDTH), np.float32)
    labels = (features[:, :8] @ rng.normal(size=(8, CLASSES))).argmax(axis=1)
    return features, make_votes(labels, [0.3] * 10, 0.7), labels


def texts(scale, data):
    """TF-IDF of simulated comments with a linear truth, and ten simulated sources."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    from benchmarks.speed.labeling import comments
    from wsal_jax.datasets import make_votes

    features = TfidfVectorizer().fit_transform(comments(max(scale / 10, 0.002), data).text)
    slopes = np.random.default_rng(0).normal(size=(features.shape[1], CLASSES))
    labels = (features @ slopes).argmax(axis=1)
    return features, make_votes(labels, [0.3] * 10, 0.7), labels


def our_rounds(inputs):
    """Without the votes, which the peer cannot use."""
    from wsal_jax import ActiveLearner

    features, _, labels = inputs

    def job():
        learner = ActiveLearner(features, "classification", classes=range(CLASSES))
        asked = np.arange(ANSWERS)
        for _ in range(ROUNDS):
            asked = learner.tell(asked, labels[asked]).ask(BATCH)
        return learner.tell(asked, labels[asked]).pool_labels()

    return job


def peer_rounds(inputs):
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import UncertaintySampling
    from sklearn.linear_model import LogisticRegression

    features, _, labels = inputs

    def job():
        model = SklearnClassifier(LogisticRegression(), classes=list(range(CLASSES)))
        strategy, known = UncertaintySampling("margin_sampling"), np.full(len(labels), np.nan)
        known[:ANSWERS] = labels[:ANSWERS]
        for _ in range(ROUNDS):
            asked = strategy.query(features, known, model, batch_size=BATCH)
            known[asked] = labels[asked]
        return model.fit(features, known).predict(features)

    return job


def our_classifier(inputs):
    from wsal_jax import WeakClassifier

    features, votes, _ = inputs
    return lambda: WeakClassifier(abstain=-1).fit(features, votes).predict(features)


def peer_classifier(inputs):
    from sklearn.linear_model import LogisticRegression
    from snorkel.labeling.model import LabelModel

    features, votes = inputs[0], inputs[1].astype(int)

    def fit_and_predict():
        model = LabelModel(CLASSES, verbose=False)
        model.fit(votes, seed=0, progress_bar=False)
        labels = model.predict(votes)
        voted = labels >= 0
        return LogisticRegression().fit(features[voted], labels[voted]).predict(features)

    return fit_and_predict


def as_accurate(inputs, ours, theirs, margin=0.01):
    return np.mean(ours == inputs[2]) >= np.mean(theirs == inputs[2]) - margin


JOBS = [
    Job(
        "classification learner, set-up, 20 rounds and all labels, 100k x 256",
        pool,
        {OURS: our_rounds, "scikit-activeml": peer_rounds},
        functools.partial(as_accurate, margin=0.03),  # each asks its own rows
    ),
    *(
        Job(name, inputs, {OURS: our_classifier, "snorkel": peer_classifier}, as_accurate, TARGETS)
        for name, inputs in [
            ("weak classifier, 100k x 256", pool),
            ("weak classifier, 100k sparse texts", texts),
        ]
    ),
]
