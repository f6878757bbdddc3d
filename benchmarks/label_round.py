"""One round of `wsal label`: label, fill in the 25 marked rows, run again, measure the gain."""

import contextlib
import csv
import io
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

from wsal_jax import cli

N_MARKED = 25
CLASSES = np.array(["ham", "spam"])
MODES = {"votes alone": [], "with --text": ["--text", "text"]}


def main(data: Path, toy: bool = False) -> None:
    rows = _read(data / "files" / "youtube.csv")[: 200 if toy else None]
    with np.load(data / "votes" / "youtube.npz") as arrays:
        truth = CLASSES[arrays["labels"]][: len(rows)]
    print(f"Macro-F1 and Brier score x100, on the rows of {len(rows):,} that had no true label.\n")
    print(f"| | before | after {N_MARKED} marked rows | after {N_MARKED} random rows |")
    print("|---|--:|--:|--:|")
    for name, options in MODES.items():
        cells = (f"{f1:.1f}, {brier:.1f}" for f1, brier in round_of(rows, truth, options, toy))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def round_of(rows: list[dict], truth: np.ndarray, options: list[str], toy: bool) -> list:
    """The scores before, after the marked rows, and on average after as many random rows.

    No score counts a row that was answered in any of the runs.
    """
    first = _label(rows, options)
    unknown = np.flatnonzero([not row["gold"] for row in rows])
    marked = np.flatnonzero([bool(row["wsal_next"]) for row in first])
    rng = np.random.default_rng(0)
    draws = [rng.choice(unknown, N_MARKED, replace=False) for _ in range(1 if toy else 5)]
    scored = np.setdiff1d(unknown, [marked, *draws])
    runs = [first, *(_label(_filled(first, picks, truth), options) for picks in [marked, *draws])]
    before, after, *at_random = (_scores(run, truth, scored) for run in runs)
    return [before, after, np.mean(at_random, axis=0)]


def _filled(rows: list[dict], picks: np.ndarray, truth: np.ndarray) -> list[dict]:
    return [row | {"gold": truth[i]} if i in picks else row for i, row in enumerate(rows)]


def _label(rows: list[dict], options: list[str]) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        source, out = Path(folder, "in.csv"), Path(folder, "out.csv")
        with source.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        words = ["--votes", "lf_*", "--gold", "gold", "--next", str(N_MARKED), *options]
        if status := cli.main(["label", str(source), *words, "-o", str(out)]):
            raise SystemExit(status)
        return _read(out)


def _read(path: Path) -> list[dict]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _scores(rows: list[dict], truth: np.ndarray, scored: np.ndarray) -> np.ndarray:
    predicted = [rows[i]["prediction"] for i in scored]
    stated = np.array([[rows[i][f"wsal_prob_{name}"] for name in CLASSES] for i in scored], float)
    brier = np.mean(np.sum((stated - (truth[scored, None] == CLASSES[None])) ** 2, axis=1))
    f1 = f1_score(truth[scored], predicted, labels=CLASSES, average="macro")
    return 100 * np.array([f1, brier])
