"""What a slipped decimal point costs a regression, with and without `robust=True`."""

from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1

import wsal_jax as wsal
from benchmarks.regression import cells, rmse, split
from wsal_jax._host.progress import progress
from wsal_jax._host.tables import text_table

SLIPS = {"none": [], "one x 10": [10], "one / 10": [0.1], "three": [10, 100, 0.1]}


def main(data: Path | None, toy: bool = False) -> None:
    if toy:
        sets, options = {"toy": make_friedman1(200, 5, random_state=0)}, ((32,), 1, "linear")
    else:
        files = {path.stem: np.load(path) for path in sorted((data / "regression").glob("*.npz"))}
        sets = {name: (file["features"], file["targets"]) for name, file in files.items()}
        options = (32, 64), 6, "auto"
    logs = [log_ratios(*rows, *options) for rows in progress(sets.values(), "sets")]
    columns = {name: [log[name] for log in logs] for name in logs[0]}
    columns = {name: cells(np.exp([*values, np.mean(values)])) for name, values in columns.items()}
    print("Test RMSE over that of the plain fit to labels without slips")
    print(text_table({"slips, fit": [*sets, "geometric mean"], **columns}))


def log_ratios(features, targets, sizes, n_seeds, basis):
    logs = {}
    for seed in range(n_seeds):
        pool, answers, test, truth = split(features, targets, seed)
        for n in sizes:
            for slip, factors in SLIPS.items():
                labels = answers[:n] * np.pad(factors, (0, n - len(factors)), constant_values=1)
                for fit in ("plain", "robust"):
                    model = wsal.BayesianRegressor(basis, robust=fit == "robust")
                    error = rmse(model.fit(pool[:n], labels).predict(test[:256]), truth[:256])
                    logs.setdefault(f"{slip}, {fit}", []).append(np.log(error))
    return {name: np.mean(values) - np.mean(logs["none, plain"]) for name, values in logs.items()}
