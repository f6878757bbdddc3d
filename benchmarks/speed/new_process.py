"""From starting Python to the result, with imports and compilation: scripts, and the command.

"Nothing cached" gives every run an empty cache folder. "Cached" keeps the first run's.
"""

import functools
import importlib.util
import io
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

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
TUMOURS = """
import sys
import numpy as np
from sklearn.datasets import load_breast_cancer
data = load_breast_cancer(as_frame=True)
table, truth = data.data, data.target_names[data.target]
{}
np.save(sys.argv[1], predicted == "malignant")
"""
OUR_LOOP = """
import wsal_jax as wsal
if sys.argv[2] == "cached":
    wsal.cache_compilations()

@wsal.labeling_function
def large(row):
    return "malignant" if row["mean radius"] > 16 else None

@wsal.labeling_function
def flat(row):
    return "benign" if row["mean concavity"] < 0.05 else None

learner = wsal.ActiveLearner(table, "classification", votes=wsal.apply([large, flat], table))
for _ in range(4):
    rows = learner.ask(5)
    learner.tell(rows, truth[rows])
predicted = learner.predict(table)
"""
SNORKEL_LOOP = """
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from snorkel.labeling import PandasLFApplier, labeling_function
from snorkel.labeling.model import LabelModel

@labeling_function()
def large(row):
    return 0 if row["mean radius"] > 16 else -1

@labeling_function()
def flat(row):
    return 1 if row["mean concavity"] < 0.05 else -1

votes = PandasLFApplier([large, flat]).apply(table, progress_bar=False)
votes = np.c_[votes, np.full(len(votes), -1)]  # Snorkel needs three sources
model = LabelModel(verbose=False)
model.fit(votes, seed=0, progress_bar=False)
labels = np.where((votes >= 0).any(axis=1), model.predict(votes), -1)
X, known = StandardScaler().fit_transform(table), np.zeros(len(table), bool)
for step in range(5):
    classifier = LogisticRegression().fit(X[labels >= 0], labels[labels >= 0])
    if step < 4:
        rows = np.where(known, np.inf, abs(classifier.decision_function(X))).argsort()[:5]
        labels[rows], known[rows] = data.target.to_numpy()[rows], True
predicted = data.target_names[classifier.predict(X)]
"""
SNORKEL_ROUND = """
import sys
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from snorkel.labeling.model import LabelModel
table, classes = pd.read_csv(sys.argv[1]), np.array(["ham", "spam"])
def codes(cells):
    return np.select([cells == label for label in classes], [0, 1], -1)
votes, gold = codes(table.filter(like="lf_").to_numpy()), codes(table["gold"].to_numpy())
model = LabelModel(verbose=False)
model.fit(votes, seed=0, progress_bar=False)
labels = np.where(gold >= 0, gold, np.where((votes >= 0).any(axis=1), model.predict(votes), -1))
words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2)
X = words.fit_transform(table["text"].fillna(""))
found = LogisticRegression().fit(X[labels >= 0], labels[labels >= 0]).predict_proba(X)
rows = np.where(gold >= 0, np.inf, abs(found[:, 1] - 0.5)).argsort()[:25]
table["next"] = pd.Series(range(1, 26), rows)
table = table.assign(prediction=classes[found.argmax(axis=1)], ham=found[:, 0], spam=found[:, 1])
table.to_csv(sys.argv[2], index=False)
"""


class Comments(NamedTuple):
    table: Path
    labels: np.ndarray


def tumours(scale, data):
    from sklearn.datasets import load_breast_cancer

    return load_breast_cancer().target == 0


def comments(scale, data):
    with np.load(data / "votes" / "youtube.npz") as arrays:
        is_spam = arrays["labels"][arrays["split"] == 0] == 1
    return Comments(data / "files" / "youtube.csv", is_spam)


def whole_script(is_malignant, package, is_cached):
    """Two rules on 569 tumours, and four rounds of five questions."""
    _need(package)
    script = TUMOURS.format(OUR_LOOP if package == OURS else SNORKEL_LOOP)

    def job(folder):
        words = ["-c", script, folder / "out.npy", "cached" if is_cached else "plain"]
        return words, lambda: np.load(folder / "out.npy")

    return _runner(job, is_cached)


def whole_round(inputs, package, is_cached):
    """Ten rules, 20 true labels and the text of 1,686 comments; 25 rows are marked."""
    import pandas as pd

    _need(package)

    def job(folder):
        out = folder / "out.csv"
        options = ["--votes", "lf_*", "--gold", "gold", "--text", "text", "--next", "25"]
        ours = ["-m", "wsal_jax.cli", "label", inputs.table, *options, "-o", out]
        words = ours if package == OURS else ["-c", SNORKEL_ROUND, inputs.table, out]
        return words, lambda: (pd.read_csv(out)["prediction"] == "spam").to_numpy()

    return _runner(job, is_cached)


def _runner(job, is_cached):
    """`job` takes a folder, and gives Python's arguments and the function that reads the answer."""
    kept = tempfile.mkdtemp()
    plain = {name: value for name, value in os.environ.items() if "CACHE" not in name}

    def call():
        with tempfile.TemporaryDirectory() as folder:
            words, read = job(Path(folder))
            variables = plain | {"WSAL_CACHE_DIR": kept if is_cached else folder}
            subprocess.run([sys.executable, *words], env=variables, capture_output=True, check=True)
            return read()

    weakref.finalize(call, shutil.rmtree, kept)
    return call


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

    def job(folder):
        table, out = folder / "votes.csv", folder / "labels.csv"
        table.write_text(text, newline="")
        ours = ["-m", "wsal_jax.cli", "label", table, "--votes=lf_*", "--abstain=-1", "-o", out]
        words = ours if package == OURS else ["-c", SNORKEL_COMMAND, table, out]
        return words, lambda: pd.read_csv(out, usecols=["prediction"]).prediction.to_numpy()

    return _runner(job, is_cached=False)


def _need(package):
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(name=package)


def as_accurate(rows, ours, theirs):
    covered = (rows.votes >= 0).any(axis=1)
    accuracies = [np.mean((answer == rows.labels)[covered]) for answer in (ours, theirs)]
    return abs(accuracies[0] - accuracies[1]) < 0.05


def both_learned(inputs, ours, theirs):
    """Both are right on four rows in five, which no constant answer is."""
    truth = getattr(inputs, "labels", inputs)
    return all(np.mean(answer == truth) > 0.8 for answer in (ours, theirs))


def _whole_jobs(name, inputs, contender, share_when_cached, **options):
    """The targets are the peer's time with nothing cached, and a share of it once cached."""
    for is_cached, share in ((False, 1), (True, share_when_cached)):
        yield Job(
            f"{name}, {'cached' if is_cached else 'nothing cached'}",
            inputs,
            {own: functools.partial(contender, package=own, is_cached=is_cached) for own in FITS},
            both_learned,
            {"snorkel": 1 / share},
            **options,
        )


JOBS = [
    *_whole_jobs("a whole script of rules and questions", tumours, whole_script, 0.65),
    *_whole_jobs("a round of wsal label --text", comments, whole_round, 0.6, needs_data=True),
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
