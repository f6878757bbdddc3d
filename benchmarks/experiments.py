"""Finding the best row of real tables of experiments, beside BoTorch and random rows.

Each run starts from five random rows and asks seven batches of five. Regret is (best - best found)
/ (best - median), averaged at 10, 20, 30 and 40 rows. "Found" is the number of rows among the top
5%, over the most that 40 rows could hold. Times are CPU seconds a run, after one run to warm up.
"""

import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import wsal_jax as wsal
from wsal_jax._host.progress import progress
from wsal_jax._host.tables import text_table

BATCH, BUDGET = 5, 40


def main(data: Path | None, toy: bool = False, n_seeds: int = 20) -> None:
    searches = {"random rows": random_rows, "wsal_jax": ours}
    if toy:
        designs = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (100, 3)))
        tables, n_seeds = {"toy": (designs, -np.sum(designs.to_numpy() ** 2, axis=1))}, 1
    else:
        paths = sorted((data / "experiments").glob("*.csv*"))
        tables = {path.name.split(".")[0]: read_table(path) for path in paths}
        if find_spec("botorch"):
            searches["BoTorch"] = botorch_search
        else:
            print("BoTorch is not installed.")
    for name, search in searches.items():
        runs = [figures(search, *table, n_seeds) for table in progress(tables.values(), name)]
        means = np.mean(runs, axis=1)
        columns = {name: [*tables, "mean"]}
        for title, values in zip(("regret", "found", "CPU seconds"), means.T, strict=True):
            columns[title] = [f"{value:.3f}" for value in (*values, values.mean())]
        errors = np.sqrt(np.var(runs, axis=1).sum(axis=0) / max(n_seeds - 1, 1)) / len(tables)
        print(f"\n{text_table(columns)}\nStandard errors: {errors[0]:.3f} and {errors[1]:.3f}")


def read_table(path):
    """The distinct designs, and the mean result of each."""
    table = pd.read_csv(path)
    means = table.groupby(list(table.columns.drop("result")), as_index=False)["result"].mean()
    return means.drop(columns="result"), means["result"].to_numpy()


def figures(search, designs, results, n_seeds):
    """The regret, the share found and the time of each seed."""
    is_top, found = results >= np.quantile(results, 0.95), []
    for seed in (0, *range(n_seeds)):
        start = np.random.default_rng(seed).choice(len(results), BATCH, replace=False)
        began = time.process_time()
        rows = search(designs, results, start, seed)
        seconds = time.process_time() - began
        gaps = results.max() - np.maximum.accumulate(results[rows])[9::10]
        share = is_top[rows].sum() / min(BUDGET, is_top.sum())
        found.append((gaps.mean() / (results.max() - np.median(results)), share, seconds))
    return found[1:]


def random_rows(designs, results, start, seed):
    others = np.random.default_rng([seed, 1]).permutation(np.delete(range(len(results)), start))
    return np.concatenate([start, others])[:BUDGET]


def ours(designs, results, start, seed, **settings):
    learner = wsal.ActiveLearner(
        designs, "regression", goal="maximize", random_state=seed, **settings
    )
    batches = [start]
    while len(batches) * BATCH < BUDGET:
        batches.append(learner.tell(batches[-1], results[batches[-1]]).ask(BATCH))
    return np.concatenate(batches)


def botorch_search(designs, results, start, seed):
    """SingleTaskGP and qLogExpectedImprovement, on one-hot columns scaled to the unit cube."""
    with warnings.catch_warnings(action="ignore"):
        import torch
        from botorch import acquisition, fit_gpytorch_mll, models, optim
        from gpytorch.mlls import ExactMarginalLogLikelihood

        columns = pd.get_dummies(designs).to_numpy(float)
        spans = np.ptp(columns, axis=0)
        choices = torch.tensor((columns - columns.min(axis=0)) / np.where(spans > 0, spans, 1))
        targets, rows = torch.tensor(results, dtype=torch.float64)[:, None], start.tolist()
        torch.manual_seed(seed)
        while len(rows) < BUDGET:
            model = models.SingleTaskGP(choices[rows], targets[rows])
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            gain = acquisition.qLogExpectedImprovement(model, targets[rows].max())
            left = np.delete(np.arange(len(results)), rows)
            picks = optim.optimize_acqf_discrete(gain, BATCH, choices[left])[0]
            rows += left[torch.cdist(picks, choices[left]).argmin(dim=1).numpy()].tolist()
    return np.array(rows)
