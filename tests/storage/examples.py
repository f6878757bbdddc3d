"""The data behind the saved files, and what a loaded object must still answer.

The scripts that wrote those files import this under their own release, so it keeps to the names
that all releases have.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import wsal_jax as wsal

FOLDER = Path(__file__).parent
CLASSES = np.array(["rim", "hub"])


def inputs():
    """Rows from a formula, since random streams may change between NumPy releases."""
    steps = np.arange(60)
    features = np.column_stack([np.sin(steps**2), np.cos(1.7 * steps)])
    codes = (features.sum(axis=1) > 0).astype(int)
    dice = np.sin(np.outer(steps + 1, [12.9, 78.2, 37.7])) * 437 % 1
    cast = np.where(dice < 0.7, codes[:, None], 1 - codes[:, None])
    rows, sources = np.nonzero(dice < 0.85)
    names = np.array(["near", "far", "höhe"])[sources]
    labels = CLASSES[cast[rows, sources]]
    votes = wsal.Votes.from_long(rows, names, labels, classes=CLASSES, row_ids=range(60))
    targets = features @ [2, -1] + np.sin(3 * features[:, 0]) + dice[:, 0] / 5
    return features, votes, CLASSES[codes], targets, targets[:, None] + dice


X, VOTES, LABELS, TARGETS, GUESSES = inputs()
GOLD = [label if row < 8 else None for row, label in enumerate(LABELS)]
FRAME = pd.DataFrame(X, columns=["u", "v"])
TABLE = FRAME.assign(
    v=np.where(np.arange(60) % 7, X[:, 1], np.nan),
    side=np.where(X[:, 0] > 0, "right", "left"),
    note=[
        f"the {label} wheel {'turns' if row % 3 else 'rests'}" for row, label in enumerate(LABELS)
    ],
)
OUTPUTS = np.column_stack([TARGETS, X[:, 1] ** 2])


def waves(x):
    return np.sin(np.column_stack([x, 2 * x]))


def affine(params, rows):
    return rows @ params["weights"] + params["bias"][None]


def spread(mean, std):
    return std


def lengths(texts):
    return np.array([[len(text), text.count("e"), 1.0] for text in texts])


FUNCTIONS = waves, affine, spread, lengths


def mid_run(learner, answers):
    asked = learner.ask(8)
    return learner.tell(asked[:5], answers[asked[:5]]).skip(asked[5])


def answers(obj):
    """What a user can read from the object, as lists. Asking changes a learner."""
    names = getattr(getattr(obj, "featurizer_", None), "feature_names_in", None)
    rows = TABLE[list(names)] if names and len(names) > 2 else X
    if isinstance(obj, wsal.Votes):
        entries = obj.to_entries()
        mass = np.zeros((*obj.shape, len(obj.classes)))
        mass[entries[:3]] = entries.weights
        found = {"sources": obj.sources, "classes": obj.classes}
        found |= {"codes": obj.to_dense()} if entries.mass is None else {"mass": mass}
    elif isinstance(obj, wsal.LabelModel):
        found = {"proba": obj.predict_proba(VOTES), "labels": obj.predict(VOTES)}
        found |= {"sources": obj.sources_, "accuracy": obj.accuracy_, "classes": obj.classes_}
    elif isinstance(obj, wsal.WeakClassifier):
        found = {"proba": obj.predict_proba(rows), "labels": obj.predict(rows)}
        found |= {"classes": obj.classes_}
        found |= {"cut": obj.threshold_} if len(obj.classes_) == 2 else {}
    elif isinstance(obj, wsal.BayesianRegressor):
        found = {"interval": obj.predict_interval(X)}
    elif not hasattr(obj, "history"):
        accuracy = obj.estimate().accuracy
        found = {"accuracy": [accuracy.value, accuracy.low, accuracy.high], "pending": obj.pending}
    else:
        found = {name: getattr(obj, name) for name in ("labelled", "labels", "pending", "skipped")}
        found |= {"history": [event.action for event in obj.history]}
        found |= {"predictions": obj.predict(rows)} if len(obj.labelled) else {}
        found |= {"next": obj.ask(3)}
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def write(version, estimators, others):
    """Write the files that are not there yet, each estimator's with its answers beside it."""
    folder = FOLDER / f"version_{version}"
    folder.mkdir(exist_ok=True)
    for kind, make in (estimators | others).items():
        if not (folder / f"{kind}.wsal").exists():
            wsal.save(made := make(), folder / f"{kind}.wsal")
            if kind in estimators:
                (folder / f"{kind}.json").write_text(json.dumps(answers(made)) + "\n")
