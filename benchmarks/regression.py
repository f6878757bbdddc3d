"""Active regression against random picks and a Gaussian process, and its intervals' coverage."""

import warnings
from pathlib import Path

import jax
import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, minmax_scale

import wsal_jax as wsal
from wsal_jax import active, blr
from wsal_jax._host.progress import progress
from wsal_jax._host.tables import text_table
from wsal_jax.datasets import make_cubic

BATCHES = (16, 16, 32, 64)
RULES = ("variance_reduction", "lcmd", "max_variance")
SOURCES = {  # bias, scale, noise over the target's deviation, coverage
    "sharp": (0.0, 1.1, 0.3, 0.4),
    "biased": (1.0, 0.8, 0.5, 0.7),
    "doubled": (-0.5, 2.0, 1.5, 0.8),
    "noisy": (0.3, 1.0, 1.2, 0.9),
}


def main(data: Path | None, toy: bool = False) -> None:
    if toy:
        print(
            text_table(real_sets(against_peers, {"toy": make_friedman1(200, 5, random_state=0)}, 1))
        )
        return
    print(f"Diabetes, 23 labels: MAE {diabetes_error():.4f}")
    for degree in (5, 7):
        print(f"Cubic at degree {degree}, 20 picks: MAE {cubic_error(degree):.3f}")
    files = {path.stem: np.load(path) for path in sorted((data / "regression").glob("*.npz"))}
    sets = {name: (file["features"], file["targets"]) for name, file in files.items()}
    print("\nThe default's test RMSE over that of random picks, and of scikit-learn's process")
    print(text_table(real_sets(against_peers, sets)))
    print("\nTest RMSE over that of random picks on the same basis")
    print(text_table(real_sets(against_random, sets)))
    print("\nShare of new labels inside the 95% interval, on linear data with 5 features")
    print(text_table(coverage()))
    print("\nTest RMSE with and without four simulated sources")
    print(text_table(numeric_sources(sets)))


def diabetes_split():
    """Body mass index against progression, both scaled to [0, 1], and the three starting labels."""
    features, targets = load_diabetes(return_X_y=True)
    pool, test, answers, truth = train_test_split(
        minmax_scale(features[:, [2]]), minmax_scale(targets), test_size=0.5, random_state=0
    )
    start = train_test_split(np.arange(len(pool)), train_size=3, random_state=0)[0]
    return (pool, answers, test, truth), start


def diabetes_error():
    rows, start = diabetes_split()
    run = active.simulate(
        jax.random.key(0), *rows, start=start, strategy="max_variance", basis="linear"
    )
    return float(run.mae[-1])


def cubic_error(degree, n_seeds=20):
    def error(seed):
        rows = train_test_split(*make_cubic(random_state=seed), test_size=0.5, random_state=seed)
        pool, test, answers, truth = rows
        options = {"strategy": active.MaxVariance(), "basis": blr.Polynomial(degree)}
        key, start = jax.random.key(seed), np.arange(degree + 2)
        return active.simulate(key, pool, answers, test, truth, start=start, **options).mae[-1]

    return float(np.mean([error(seed) for seed in range(n_seeds)]))


def split(features, targets, seed):
    """A fifth of the rows test, up to 1500; up to 1200 of the rest are the pool."""
    order = np.random.default_rng(seed).permutation(len(targets))
    test, pool = np.split(order, [min(len(order) // 5, 1500)])
    return features[pool[:1200]], targets[pool[:1200]], features[test], targets[test]


def learner_errors(pool, answers, test, truth, batches=BATCHES, **settings):
    learner, errors = wsal.ActiveLearner(pool, "regression", **settings), []
    for n in batches:
        asked = learner.ask(n)
        errors.append(rmse(learner.tell(asked, answers[asked]).predict(test), truth))
    return errors


def process_errors(pool, answers, test, truth, by_variance):
    """scikit-learn's Gaussian process: Matern 5/2 with a length scale for each column, and noise.

    The first batch is random. Later ones are too, or else each pick has the largest variance given
    all earlier ones, under the kernel of the last fit.
    """
    scaler, width = StandardScaler().fit(pool), pool.shape[1]
    pool, test = scaler.transform(pool), scaler.transform(test)
    curve = ConstantKernel() * Matern(np.full(width, width**0.5), (0.01, 1000), nu=2.5)
    model = GaussianProcessRegressor(curve + WhiteKernel(0.1, (1e-6, 10)), normalize_y=True)
    labelled, errors = [], []
    for size in np.cumsum(BATCHES):
        if by_variance and labelled:
            labelled = largest_variances(model.kernel_(pool), labelled, size)
        else:
            labelled = [*range(size)]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            errors.append(rmse(model.fit(pool[labelled], answers[labelled]).predict(test), truth))
    return errors


def largest_variances(covariance, labelled, size):
    """The labelled rows and then more, up to `size`, by a pivoted Cholesky factor."""
    factor, picks = np.zeros((size, len(covariance))), []
    variances = np.diag(covariance).copy()
    for step in range(size):
        picks.append(row := labelled[step] if step < len(labelled) else int(variances.argmax()))
        factor[step] = (covariance[row] - factor[:, row] @ factor) / np.sqrt(variances[row])
        variances -= factor[step] ** 2
    return picks


def log_error(splits, **settings):
    runs = [learner_errors(*rows, random_state=i, **settings) for i, rows in enumerate(splits)]
    return np.log(runs).mean()


def against_peers(splits):
    """The logs of the default's error over that of random picks and of scikit-learn's process."""
    peers = {
        "random rows": log_error(splits, strategy="random"),
        "process, random rows": np.log([process_errors(*rows, False) for rows in splits]).mean(),
        "process, variance": np.log([process_errors(*rows, True) for rows in splits]).mean(),
    }
    ours = log_error(splits)
    return {name: ours - error for name, error in peers.items()}


def against_random(splits):
    """The logs of each strategy's error over that of random picks on the same basis."""
    gaps = {}
    for basis in ("auto", "linear"):
        random = log_error(splits, basis=basis, strategy="random")
        for rule in RULES:
            gaps[f"{basis}, {rule}"] = log_error(splits, basis=basis, strategy=rule) - random
    return gaps


def real_sets(compare, sets, n_seeds=4):
    """The ratios that `compare` finds on each set, and their geometric mean."""
    found = [
        compare([split(*rows, seed) for seed in range(n_seeds)])
        for rows in progress(sets.values(), "sets")
    ]
    logs = {name: [gaps[name] for gaps in found] for name in found[0]}
    columns = {name: cells(np.exp([*gaps, np.mean(gaps)])) for name, gaps in logs.items()}
    return {"set": [*sets, "geometric mean"], **columns}


def coverage(sizes=(3, 4, 6, 10, 20, 50), n_seeds=100):
    inside = {}
    for seed in progress(range(n_seeds), "intervals"):
        rng = np.random.default_rng(seed)
        features = rng.normal(size=(400, 5))
        targets = features @ rng.normal(size=5) + rng.normal(0, rng.choice([0.1, 0.5, 2]), 400)
        learner = wsal.ActiveLearner(features[:200], "regression", random_state=seed)
        for n in sizes:
            asked, rows = learner.ask(n - len(learner.labelled)), (features[:n], targets[:n])
            mean, std = BayesianRidge().fit(*rows).predict(features, return_std=True)
            intervals = {
                "ActiveLearner": learner.tell(asked, targets[asked]).predict_interval(features),
                "BayesianRegressor": wsal.BayesianRegressor().fit(*rows).predict_interval(features),
                "BayesianRidge": (mean - 1.96 * std, mean + 1.96 * std),
            }
            for name, (low, high) in intervals.items():
                inside.setdefault(name, []).append(
                    ((low < targets) & (targets < high))[200:].mean()
                )
    shares = {name: np.reshape(values, (n_seeds, -1)).mean(0) for name, values in inside.items()}
    return {"labels": [*map(str, sizes)], **{name: cells(share) for name, share in shares.items()}}


def simulated_sources(targets, rng):
    """Independent sources, each with its own bias, scale, noise and coverage."""
    bias, scale, noise, covered = np.transpose(list(SOURCES.values()))
    shape, centred = (len(targets), len(SOURCES)), targets - targets.mean()
    errors = targets.std() * (bias[None] + noise[None] * rng.normal(size=shape))
    values = targets.mean() + np.outer(centred, scale) + errors
    return np.where(rng.random(shape) < covered[None], values, np.nan)


def numeric_sources(sets, batches=(0, 8, 8, 16, 32, 64), n_seeds=2):
    """Errors are in units of the target's deviation: a geometric mean over sets and seeds."""
    logs = {"with sources": [], "without": []}
    for features, targets in progress(sets.values(), "sources"):
        for seed in range(n_seeds):
            rows = split(features, targets, seed)
            votes = simulated_sources(rows[1], np.random.default_rng(seed))
            for name, given in zip(logs, (votes, None), strict=True):
                errors = learner_errors(*rows, batches, votes=given, random_state=seed)
                logs[name].append(np.log(errors) - np.log(targets.std()))
    columns = {name: cells(np.exp(np.mean(values, axis=0))) for name, values in logs.items()}
    return {"labels": [*map(str, np.cumsum(batches))], **columns}


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def cells(values):
    return [f"{value:.3f}" for value in values]
