"""Past the usual sizes: a label model fitted from disk, and picks from millions of rows.

Each job runs at a tenth of its size and then in full, in a process of its own. The memory is what
the call added to the process; the warm time is the median of later calls.
"""

import tempfile
from pathlib import Path

import numpy as np

import wsal_jax as wsal
from benchmarks.measure import Measurement, apart, measure_call
from wsal_jax.datasets import make_votes

NEEDS_DATA = False
ACCURACY = np.linspace(0.6, 0.9, 50)
COVERAGE = np.random.default_rng(0).uniform(0.05, 0.5, 50)
VOTE_ROWS, POOL_ROWS, BLOCK_ROWS = 50_000_000, 2_000_000, 1_000_000


def write_votes(path: Path, n_rows: int) -> None:
    votes = np.lib.format.open_memmap(path, "w+", np.int8, (n_rows, len(ACCURACY)))
    for start in range(0, n_rows, BLOCK_ROWS):
        rng, block = np.random.default_rng(start), votes[start : start + BLOCK_ROWS]
        labels = rng.integers(2, size=len(block))
        block[:] = make_votes(labels, COVERAGE, ACCURACY, random_state=rng)
    votes.flush()


def fit_from_disk(path: Path) -> Measurement:
    model = wsal.LabelModel(abstain=-1)

    def call() -> str:
        error = np.abs(model.fit(np.load(path, mmap_mode="r")).accuracy_ - ACCURACY).max()
        return f"accuracies within {error:.4f}"

    return measure_call(call, warm_seconds=0)


def pick(n_rows: int, strategy: str) -> Measurement:
    pool = np.random.default_rng(0).standard_normal((n_rows, 64), np.float32)

    def call() -> str:
        learner = wsal.ActiveLearner(pool, "regression", strategy=strategy, basis="linear")
        picks = learner.tell(np.arange(8), pool[:8].sum(axis=1)).ask(256)
        return f"{len(set(picks))} distinct picks"

    # Several calls, since the system's time to hand over fresh memory varies widely.
    return measure_call(call, warm_seconds=n_rows / 200_000)


def report(job: str, sizes: list[int], found: list[Measurement]) -> None:
    for n_rows, one in zip(sizes, found, strict=True):
        growth = f"{one.warm / found[0].warm:.1f}x"
        figures = f"{one.cold:.2f} | {one.warm:.2f} | {growth} | {one.peak_megabytes:.0f}"
        print(f"| {job} | {n_rows:,} | {figures} | {one.answer} |", flush=True)


def main(data: Path | None, toy: bool = False) -> None:
    run = (lambda function, *arguments: function(*arguments)) if toy else apart
    print("| job | rows | cold s | warm s | growth | added MB | result |")
    print("|---|--:|--:|--:|--:|--:|---|")
    sizes, found = [500, 1000] if toy else [VOTE_ROWS // 10, VOTE_ROWS], []
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in sizes:
            write_votes(path := Path(folder, f"{n_rows}.npy"), n_rows)
            found.append(run(fit_from_disk, path))
    report("label model from disk, 50 sources", sizes, found)
    sizes = [600, 1000] if toy else [POOL_ROWS // 10, POOL_ROWS]
    for strategy in ["max_variance"] if toy else ["max_variance", "variance_reduction", "lcmd"]:
        report(f"256 picks, {strategy}", sizes, [run(pick, n_rows, strategy) for n_rows in sizes])
