"""Learning curves from rules or class names, beside peers with the same features and answers."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import wsal_jax as wsal
from benchmarks.feature_sets import WITH_NAMES, WITH_RULES, FeatureSet, featurized, load
from wsal_jax import joint
from wsal_jax.features.pretrained import DEFAULT_MODEL, Pretrained

BUDGETS = (0, 10, 25, 50, 100, 200, 400, 800)
BUDGETS_FROM_NAMES = {"banking77": (0, 400, 800), "reviews": (0, 50, 800)}
SEEDS = (0, 1, 2)
SCALES = {"features": (1.5, 3.0, 6.0), "votes": (0.0, 2.0, 4.0)}
ANSWER_WEIGHT = 10
"""Of a true label against a row of votes, for the peers."""

Curve = Iterator[tuple[float, float]]
"""Macro-F1 and Brier score on the test rows, x100, at each budget."""


def main(data: Path, toy: bool = False) -> None:
    print("Macro-F1 and Brier score x100 on the test rows, as means over sets and seeds.")
    if toy:
        _table("youtube", {"wsal_jax": learner}, [load(data, "youtube")], (0, 5), SEEDS[:1])
        return
    with_rules, with_names = ([load(data, n) for n in names] for names in (WITH_RULES, WITH_NAMES))
    texts = [rows for rows in with_rules if rows.is_text]
    from_rules(with_rules, embed=False)
    from_rules(texts, embed=True)
    for rows in with_names:
        from_names(rows)
    bad_sources(with_rules, with_names)
    suggestions(texts + with_names)
    left_out(with_rules)


def from_rules(sets: list[FeatureSet], embed: bool) -> None:
    methods = {
        "wsal_jax": learner,
        "the same, random rows": partial(learner, strategy="random"),
        "the same, no rules": partial(learner, sources="none"),
        "majority vote + logistic regression": partial(regression, start=_majority),
        "Snorkel + logistic regression": partial(regression, start=_snorkel),
        "scikit-activeml, no rules": peer_learner,
    }
    methods = {title: partial(method, embed=embed) for title, method in methods.items()}
    curves = _table("rules, embed=True" if embed else "rules, TF-IDF or a table", methods, sets)
    _all_labels(sets, embed)
    _header("wsal_jax", (*BUDGETS, "800 random rows"))
    for at, rows in enumerate(sets):
        _row(rows.name, [*curves["wsal_jax"][at], curves["the same, random rows"][at, -1]])


def from_names(rows: FeatureSet) -> None:
    methods = {
        "wsal_jax": learner,
        "the same, random rows": partial(learner, strategy="random"),
        "the same, no names": partial(learner, sources="none"),
        "nearest name": nearest_name,
        "nearest name + logistic regression": partial(regression, start=_nearest),
        "scikit-activeml, no names": peer_learner,
    }
    methods = {title: partial(method, embed=True) for title, method in methods.items()}
    methods["wsal_jax, TF-IDF alone"] = learner
    _table(f"class names, {rows.name}", methods, [rows], BUDGETS_FROM_NAMES[rows.name])
    _all_labels([rows], embed=True)


def bad_sources(with_rules: list[FeatureSet], with_names: list[FeatureSet]) -> None:
    """Shuffled rules vote on the wrong rows. Shifted rules and names are for the next class."""
    sets = with_rules + with_names
    _header("200 true labels", [rows.name for rows in sets])
    for kind in "none", "shuffled", "shifted":
        method = partial(learner, sources=kind)
        runs = [_mean(partial(method, embed=r.votes is None), r, (200,), SEEDS) for r in sets]
        _row(f"sources: {kind}", [run[0] for run in runs])


def suggestions(sets: list[FeatureSet]) -> None:
    """The ten best suggested rules after 50 answers, against the pool's hidden labels."""
    _header("suggested rules", ("number", "right", "estimated", "largest overlap"))
    for rows in sets:
        model = _start(rows, 0, rows.votes is None, "real")
        _answer(model, rows, 50)
        found = model.suggest_rules(10)
        votes = wsal.apply(found, rows.pool, classes=rows.classes).to_dense().T
        right = np.mean([np.mean((own == rows.labels)[own >= 0]) for own in votes])
        overlap = max(np.sum(a & b) / np.sum(a | b) for a, b in combinations(votes >= 0, 2))
        shares = right, np.mean([rule.precision for rule in found]), overlap
        print(f"| {rows.name} | {len(found)} | {' | '.join(f'{it:.0%}' for it in shares)} |")


def left_out(sets: list[FeatureSet]) -> None:
    """Score each set with the prior's scales that are best on the others."""
    grid = [dict(zip(SCALES, values, strict=True)) for values in product(*SCALES.values())]
    methods = [partial(learner, model=joint.Classifier(scales=joint.Scales(**s))) for s in grid]
    scores = np.array([[_mean(m, rows, (50,), SEEDS)[0, 0] for m in methods] for rows in sets])
    chosen, means = (scores.sum(axis=0) - scores).argmax(axis=1), scores.mean(axis=0)
    print(f"\nMacro-F1 at 50 labels over {SCALES}: {means.min():.1f} to {means.max():.1f}.")
    print(f"With scales chosen on the other sets: {np.choose(chosen, scores.T).mean():.1f}.")


def learner(
    rows: FeatureSet, budgets: tuple, seed: int, embed: bool = False, sources="real", **options
) -> Curve:
    model = _start(rows, seed, embed, sources, **options)
    for budget in budgets:
        _answer(model, rows, budget)
        yield _scores(rows, model.predict_proba(rows.test), model.predict(rows.test))


def regression(rows: FeatureSet, budgets: tuple, seed: int, embed: bool, start: Callable) -> Curve:
    """A logistic regression on the soft labels of `start`, and on answers by margin sampling."""
    masses, rows = start(rows, seed), featurized(rows, embed)
    is_known = np.zeros(len(masses), bool)
    model = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=1000)

    def fit() -> None:
        at, labels = np.nonzero(masses)
        # An answer may bring a class that had no vote, for which the last fit has no weights.
        model.warm_start = len(set(labels)) == len(getattr(model, "classes_", ()))
        model.fit(rows.pool[at], labels, masses[at, labels])

    fit()
    for budget in budgets:
        for size in _rounds(is_known.sum(), budget):
            second, first = np.sort(model.predict_proba(rows.pool), axis=1)[:, -2:].T
            asked = np.argsort(first - second + is_known, kind="stable")[:size]
            masses[asked] = ANSWER_WEIGHT * np.eye(len(rows.classes))[rows.labels[asked]]
            is_known[asked] = True
            fit()
        probabilities = np.zeros((len(rows.test), len(rows.classes)))
        probabilities[:, model.classes_] = model.predict_proba(rows.test)
        yield _scores(rows, probabilities)


def peer_learner(rows: FeatureSet, budgets: tuple, seed: int, embed: bool) -> Curve:
    """scikit-activeml's margin sampling. It picks at random until it has two classes."""
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import RandomSampling, UncertaintySampling

    rows, known = featurized(rows, embed), np.full(len(rows.labels), np.nan)
    by_margin = UncertaintySampling("margin_sampling", random_state=seed)
    at_random = RandomSampling(random_state=seed)
    inner = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=1000)
    model = SklearnClassifier(inner, classes=list(rows.classes), random_state=seed)
    for budget in budgets:
        with warnings.catch_warnings(action="ignore"):  # of fewer than two classes, or very many
            for size in _rounds(np.count_nonzero(~np.isnan(known)), budget):
                if len(np.unique(known[~np.isnan(known)])) > 1:
                    asked = by_margin.query(rows.pool, known, model, batch_size=size)
                else:
                    asked = at_random.query(rows.pool, known, batch_size=size)
                known[asked] = rows.labels[asked]
            probabilities = model.fit(rows.pool, known).predict_proba(rows.test)
        yield _scores(rows, probabilities)


def nearest_name(rows: FeatureSet, budgets: tuple, seed: int, embed: bool) -> Curve:
    """It takes no answers, so its curve is one point."""
    yield _scores(rows, _nearest(rows._replace(pool=rows.test), seed))


def _start(rows: FeatureSet, seed: int, embed: bool, sources: str, **options) -> wsal.ActiveLearner:
    rng, votes, names = np.random.default_rng(seed), rows.votes, rows.class_names
    if sources != "none" and votes is not None:
        shifted = np.where(votes < 0, -1, (votes + 1) % len(rows.classes))
        options["votes"] = {"real": votes, "shuffled": rng.permutation(votes), "shifted": shifted}[
            sources
        ]
    elif sources != "none":
        shifted = np.roll(names, 1)
        words = {"real": names, "shuffled": rng.permutation(names), "shifted": shifted}[sources]
        options["descriptions"] = dict(enumerate(words))
    return wsal.ActiveLearner(
        rows.pool, "classification", classes=rows.classes, embed=embed, random_state=seed, **options
    )


def _answer(model: wsal.ActiveLearner, rows: FeatureSet, budget: int) -> None:
    for size in _rounds(len(model.labelled), budget):
        asked = model.ask(size)
        model.tell(asked, rows.labels[asked])


def _rounds(n_known: int, budget: int) -> list[int]:
    """The sizes of the rounds up to a budget: a tenth of it, and at least five."""
    size = max(budget // 10, 5)
    return [min(size, budget - done) for done in range(n_known, budget, size)]


def _majority(rows: FeatureSet, seed: int) -> np.ndarray:
    counts = np.stack([(rows.votes == label).sum(axis=1) for label in rows.classes], axis=1)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _snorkel(rows: FeatureSet, seed: int) -> np.ndarray:
    from snorkel.labeling.model import LabelModel

    model, votes = LabelModel(len(rows.classes), verbose=False), rows.votes.astype(int)
    model.fit(votes, n_epochs=500, seed=seed, progress_bar=False)
    likeliest = model.predict_proba(votes).argmax(axis=1)
    return np.eye(len(rows.classes))[likeliest] * (votes >= 0).any(axis=1)[:, None]


def _nearest(rows: FeatureSet, seed: int) -> np.ndarray:
    embed = Pretrained(DEFAULT_MODEL)
    cosines = embed(rows.pool) @ embed([name.replace("_", " ") for name in rows.class_names]).T
    return np.eye(len(rows.classes))[cosines.argmax(axis=1)]


def _scores(
    rows: FeatureSet, probabilities: np.ndarray, predicted: np.ndarray | None = None
) -> tuple[float, float]:
    predicted = probabilities.argmax(axis=1) if predicted is None else predicted
    errors = probabilities - np.eye(len(rows.classes))[rows.test_labels]
    f1 = f1_score(rows.test_labels, predicted, average="macro")
    return 100 * f1, 100 * np.mean(np.sum(errors**2, axis=1))


def _mean(method: Callable, rows: FeatureSet, budgets: tuple, seeds: tuple) -> np.ndarray:
    return np.mean([list(method(rows, budgets, seed)) for seed in seeds], axis=0)


def _table(
    corner: str, methods: dict, sets: list[FeatureSet], budgets=BUDGETS, seeds=SEEDS
) -> dict[str, np.ndarray]:
    """Print each method's mean curve, and return its curves, of shape (sets, budgets, 2)."""
    _header(corner, budgets)
    curves = {}
    for title, method in methods.items():
        # With the vote or the nearest name for a start, a regression has nothing random.
        is_fixed = getattr(method, "keywords", {}).get("start") in (_majority, _nearest)
        try:
            runs = [_mean(method, rows, budgets, seeds[:1] if is_fixed else seeds) for rows in sets]
        except ModuleNotFoundError as error:
            print(f"| {title} | needs {error.name}, of the bench extra |")
        else:
            curves[title] = np.array(runs)
            _row(title, curves[title].mean(axis=0))
    return curves


def _all_labels(sets: list[FeatureSet], embed: bool) -> None:
    def truth(rows: FeatureSet, seed: int) -> np.ndarray:
        return np.eye(len(rows.classes))[rows.labels]

    scores = [next(regression(rows, (0,), 0, embed, truth)) for rows in sets]
    print(f"\nLogistic regression on all true labels: {np.mean(scores, axis=0)[0]:.1f}")


def _header(corner: str, columns: Sequence) -> None:
    print(f"\n| {corner} | {' | '.join(map(str, columns))} |\n|---|{'--:|' * len(columns)}")


def _row(title: str, cells: Sequence) -> None:
    texts = (", ".join(f"{value:.1f}" for value in cell) for cell in cells)
    print(f"| {title} | {' | '.join(texts)} |", flush=True)
