"""From starting Python to the result, with imports and compilation: a script, and the command."""

import functools
import importlib.util
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed import OURS, Job
from benchmarks.speed.label_models import ring, simulated

SCRIPT = """
import io, sys
import numpy as np
votes = np.load(io.BytesIO(sys.stdin.buffer.read()))
{}
answer = io.BytesIO()
np.save(answer, model.predict_proba(votes))
sys.stdout.buffer.write(answer.getvalue())
"""
FITS = {
    OURS: "import wsal_jax as wsal; model = wsal.LabelModel(abstain=-1).fit(votes)",
    "snorkel": "from snorkel.labeling.model import LabelModel; model = LabelModel(verbose=False); "
    "model.fit(votes, seed=0, progress_bar=False)",
}
SNORKEL_COMMAND = """
import sys
import pandas as pd
from snorkel.labeling.model import LabelModel
table = pd.read_csv(sys.argv[1])
votes, model = table.filter(like="lf_").to_numpy(), LabelModel(verbose=False)
model.fit(votes, seed=0, progress_bar=False)
found = model.predict_proba(votes)
table = table.assign(prediction=found.argmax(axis=1), first=found[:, 0], second=found[:, 1])
table.to_csv(sys.argv[2], index=False)
"""


def new_process(rows, package):
    _need(package)
    votes = io.BytesIO()
    np.save(votes, rows.votes)
    command = [sys.executable, "-c", SCRIPT.format(FITS[package])]

    def call():
        done = subprocess.run(command, input=votes.getvalue(), capture_output=True, check=True)
        return np.load(io.BytesIO(done.stdout)).argmax(axis=1)

    return call


def command(rows, package):
    """`wsal label`, which also reports on the sources, or a script of pandas and Snorkel."""
    import pandas as pd

    _need(package)
    text = pd.DataFrame(rows.votes).add_prefix("lf_").to_csv(index=False)

    def call():
        with tempfile.TemporaryDirectory() as folder:
            table, out = Path(folder, "votes.csv"), Path(folder, "labels.csv")
            table.write_text(text, newline="")
            ours = ["-m", "wsal_jax.cli", "label", table, "--votes=lf_*", "--abstain=-1", "-o", out]
            words = ours if package == OURS else ["-c", SNORKEL_COMMAND, table, out]
            subprocess.run([sys.executable, *words], capture_output=True, check=True)
            return pd.read_csv(out, usecols=["prediction"]).prediction.to_numpy()

    return call


def _need(package):
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(name=package)


def as_accurate(rows, ours, theirs):
    covered = (rows.votes >= 0).any(axis=1)
    accuracies = [np.mean((answer == rows.labels)[covered]) for answer in (ours, theirs)]
    return abs(accuracies[0] - accuracies[1]) < 0.05


JOBS = [
    Job(
        "first answer in a new process, 8k x 5",
        ring,
        {package: functools.partial(new_process, package=package) for package in FITS},
        as_accurate,
        {"snorkel": 1},
    ),
    Job(
        "the command on a CSV file, 200k x 20",
        functools.partial(simulated, n_rows=200_000, n_sources=20, n_classes=2),
        {package: functools.partial(command, package=package) for package in FITS},
        as_accurate,
    ),
]
