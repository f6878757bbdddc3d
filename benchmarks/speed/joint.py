"""One round of `tell` and `ask` on a large pool, and a classifier taught by votes."""

import numpy as np

from benchmarks.speed import OURS, Job

WIDTH, CLASSES, ANSWERS, BATCH = 256, 4, 100, 5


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


def our_round(inputs):
    import wsal_jax as wsal

    features, votes, labels = inputs
    learner = wsal.ActiveLearner(features, "classification", votes=votes, classes=range(CLASSES))
    asked = np.arange(ANSWERS)

    def one_round():
        nonlocal asked
        asked = learner.tell(asked, labels[asked]).ask(BATCH)
        return asked

    return one_round


def peer_round(inputs):
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import UncertaintySampling
    from sklearn.linear_model import LogisticRegression

    features, _, labels = inputs
    model = SklearnClassifier(LogisticRegression(), classes=list(range(CLASSES)))
    strategy, known = UncertaintySampling("margin_sampling"), np.full(len(labels), np.nan)
    asked = np.arange(ANSWERS)

    def one_round():
        nonlocal asked
        known[asked] = labels[asked]
        asked = strategy.query(features, known, model, batch_size=BATCH)
        return asked

    return one_round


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
        model.fit(votes, n_epochs=500, seed=0, progress_bar=False)
        labels = model.predict(votes)
        voted = labels >= 0
        return LogisticRegression().fit(features[voted], labels[voted]).predict(features)

    return fit_and_predict


def both_ask_new_rows(inputs, first, second):
    return all(len(set(asked) - set(range(ANSWERS))) == BATCH for asked in (first, second))


def as_accurate(inputs, first, second):
    return np.mean(first == inputs[2]) >= np.mean(second == inputs[2]) - 0.01


JOBS = [
    Job(
        "joint round, 100k x 256",
        pool,
        {OURS: our_round, "scikit-activeml": peer_round},
        both_ask_new_rows,
    ),
    *(
        Job(name, inputs, {OURS: our_classifier, "snorkel": peer_classifier}, as_accurate)
        for name, inputs in [
            ("weak classifier, 100k x 256", pool),
            ("weak classifier, 100k sparse texts", texts),
        ]
    ),
]
