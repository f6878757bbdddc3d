"""Audits beside Wilson's interval and ppi_py, and when `should_stop` fires."""

import copy
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import binom, norm
from sklearn.metrics import f1_score

import wsal_jax as wsal
from benchmarks.feature_sets import WITH_RULES, load
from benchmarks.stopping_runs import stopping_table
from wsal_jax._host.tables import text_table

SIZES = (50, 200)
DRAWS = 200
Z = norm.ppf(0.975)
SPOILED = {
    "as given": lambda given, rng: given,
    "overconfident": lambda given, rng: given**5 / np.sum(given**5, axis=1, keepdims=True),
    "shuffled": lambda given, rng: rng.permutation(given),
}


def main(data: Path, toy: bool = False) -> None:
    if toy:
        rows = load(data, "youtube")
        probabilities = (
            wsal.LabelModel(classes=rows.classes).fit(rows.votes).predict_proba(rows.votes)
        )
        print(text_table(audit_table([(probabilities, rows.labels)], (50,), 3, {"wsal": ours})))
        return
    sets = [load(data, name) for name in WITH_RULES]
    for title, chosen, embed in ("Five sets", sets, None), ("Four embedded", sets[:4], True):
        print(f"\n{title}: width over Wilson's (widest set), and coverage in % (worst set)")
        print(text_table(audit_table([after_answers(rows, embed) for rows in chosen]), 2))
    print("\nCoverage in % of 100 audit rows drawn after 50 answers, once 200 more were given")
    print(text_table(learning_table(sets)))
    print(
        "\nCoverage in % of a regression's audit, drawn after 32 answers, once 32 more were given"
    )
    print(text_table(regression_table(data)))
    print("\nMilliseconds on 1M rows of two classes, with 200 audited")
    print(text_table(speed_table()))
    print("\nStopping")
    print(text_table(stopping_table(data)))


def answer(learner, labels, batches):
    for n in batches:
        asked = learner.ask(n)
        learner.tell(asked, labels[asked])
    return learner


def learner_for(rows, embed=None):
    learner = wsal.ActiveLearner(
        rows.pool, "classification", votes=rows.votes, classes=rows.classes, embed=embed
    )
    return answer(learner, rows.labels, [5] * 10)


def after_answers(rows, embed):
    """The probabilities and true labels of the rows that 50 answers leave open."""
    learner = learner_for(rows, embed)
    return [np.delete(part, learner.labelled, 0) for part in (learner.pool_proba(), rows.labels)]


def ours(probabilities, labels, commonest, n, seed):
    audit = wsal.Audit(probabilities, random_state=seed)
    rows = audit.ask(n)
    found = audit.tell(rows, labels[rows]).estimate()
    return [of[1:] for of in (found.accuracy, found.class_shares[commonest], found.macro_f1)]


def wilson(probabilities, labels, commonest, n, seed):
    rows = np.random.default_rng(seed).choice(len(labels), n, replace=False)
    events = probabilities[rows].argmax(axis=1) == labels[rows], labels[rows] == commonest
    return [wilson_interval(event.mean(), n) for event in events]


def ppi(probabilities, labels, commonest, n, seed):
    """PPI++ on uniform rows, with the model's probability of each event as its prediction."""
    from ppi_py import ppi_mean_ci

    rows = np.random.default_rng(seed).choice(len(labels), n, replace=False)
    events = probabilities[rows].argmax(axis=1) == labels[rows], labels[rows] == commonest
    chances = probabilities.max(axis=1), probabilities[:, commonest]
    with warnings.catch_warnings(action="ignore"):  # it divides by 0 on a sample without errors
        return [
            np.ravel(ppi_mean_ci(1.0 * event, chance[rows], np.delete(chance, rows), 0.05)).clip(
                0, 1
            )
            for event, chance in zip(events, chances, strict=True)
        ]


METHODS = {"wsal_jax": ours, "ppi_py": ppi, "Wilson": wilson}


def wilson_interval(rate, n):
    reach = Z * np.sqrt(rate * (1 - rate) / n + Z**2 / (4 * n**2))
    return (rate + Z**2 / (2 * n) + np.array([-reach, reach])) / (1 + Z**2 / n)


def figures(method, probabilities, labels, n, draws):
    """For the accuracy, the commonest class's share and macro-F1: coverage, and relative width."""
    commonest, predicted = np.bincount(labels).argmax(), probabilities.argmax(axis=1)
    truth = np.mean(predicted == labels), np.mean(labels == commonest)
    low, high = np.transpose([method(probabilities, labels, commonest, n, i) for i in range(draws)])
    counts = np.arange(n + 1)
    plain = [
        binom.pmf(counts, n, p) @ np.ptp(wilson_interval(counts / n, n), axis=0) for p in truth
    ]
    truth = np.array([*truth, f1_score(labels, predicted, average="macro")])[: len(low), None]
    return np.mean((low <= truth) & (truth <= high), axis=1), (high - low).mean(axis=1)[:2] / plain


def audit_table(pools, sizes=SIZES, draws=DRAWS, methods=METHODS):
    table = defaultdict(list)
    for kind, spoil in SPOILED.items():
        spoiled = [(spoil(given.astype(float), np.random.default_rng(0)), y) for given, y in pools]
        for n in sizes:
            for name, method in methods.items():
                results = [figures(method, *pool, n, draws) for pool in spoiled]
                covered, widths = map(np.transpose, zip(*results, strict=True))
                coverage = [f"{100 * of.mean():.0f} ({100 * of.min():.0f})" for of in covered]
                table["probabilities"].append(f"{kind}, {n} rows")
                table["method"].append(name)
                for at, quantity in enumerate(("accuracy", "share")):
                    table[quantity].append(f"{widths[at].mean():.2f} ({widths[at].max():.2f})")
                    table[f"{quantity} covered"].append(coverage[at])
                table["macro-F1 covered"].append([*coverage, "-"][2])
    return table


def audited_then_taught(start, labels, n, batches, draws):
    """Copies of a learner with their own audits and later answers; estimates; open rows."""
    for seed in range(draws):
        learner = copy.deepcopy(start)
        learner.random_state = seed
        rows = learner.audit(n)
        answer(learner.tell(rows, labels[rows]), labels, batches)
        yield learner, learner.estimate(), np.delete(np.arange(len(labels)), learner.labelled)


def learning_table(sets, draws=40):
    covered = {}
    for rows in sets:
        inside, commonest = [], np.bincount(rows.labels).argmax()
        runs = audited_then_taught(learner_for(rows), rows.labels, 100, [50] * 4, draws)
        for learner, found, rest in runs:
            labels, predicted = rows.labels[rest], learner.pool_labels()[rest]
            claims = [
                (found.accuracy, np.mean(labels == predicted)),
                (found.class_shares[commonest], np.mean(rows.labels == commonest)),
                (found.macro_f1, f1_score(labels, predicted, average="macro")),
            ]
            inside.append([of.low <= truth <= of.high for of, truth in claims])
        covered[rows.name] = np.mean(inside, axis=0)
    return percent_table(covered, ("accuracy", "share", "macro-F1"))


def regression_table(data, draws=40):
    covered = {}
    for path in sorted((data / "regression").glob("*.npz")):
        with np.load(path) as file:
            order = np.random.default_rng(0).permutation(len(file["targets"]))[:2000]
            pool, targets, inside = file["features"][order], file["targets"][order], []
        start = answer(wsal.ActiveLearner(pool, "regression"), targets, [16, 16])
        for learner, found, rest in audited_then_taught(start, targets, 100, [32], draws):
            errors, (low, high) = learner.pool_labels() - targets, learner.predict_interval(pool)
            claims = [
                (found.rmse, np.sqrt(np.mean(errors[rest] ** 2))),
                (found.mae, np.mean(abs(errors[rest]))),
                (found.coverage, np.mean(((low <= targets) & (targets <= high))[rest])),
                (found.mean, targets.mean()),
            ]
            inside.append([of.low <= truth <= of.high for of, truth in claims])
        covered[path.stem] = np.mean(inside, axis=0)
    return percent_table(covered, ("RMSE", "MAE", "coverage", "mean"))


def percent_table(covered, quantities):
    covered = covered | {"mean": np.mean([*covered.values()], axis=0)}
    cells = {name: [f"{100 * share:.0f}" for share in shares] for name, shares in covered.items()}
    return {"set": quantities, **cells}


def speed_table(n_rows=1_000_000):
    """Each row is the best of five runs, so nothing compiles in it."""
    from ppi_py import ppi_mean_ci

    rng = np.random.default_rng(0)
    chance = rng.beta(0.3, 0.3, n_rows)
    probabilities, labels = np.column_stack([1 - chance, chance]), 1 * (rng.random(n_rows) < chance)
    seconds = defaultdict(list)

    def timed(step, function, *args):
        start, result = time.perf_counter(), function(*args)
        seconds[step].append(time.perf_counter() - start)
        return result

    for _ in range(5):
        audit = timed("Audit(...)", wsal.Audit, probabilities)
        rows = timed("ask", audit.ask, 200)
        timed("first estimate", audit.tell(rows, labels[rows]).estimate)
        timed("later estimates", audit.estimate)
        timed("ppi_py, one share", ppi_mean_ci, 1.0 * labels[:200], chance[:200], chance[200:])
    return {step: [f"{1000 * min(runs):.1f}"] for step, runs in seconds.items()}
