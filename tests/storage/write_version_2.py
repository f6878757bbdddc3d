"""Write the missing files of `version_2/`: `python -m tests.storage.write_version_2`.

The files of a release are never rewritten.
"""

import numpy as np
from scipy import sparse

import wsal_jax as wsal
from tests.storage.examples import (
    CLASSES,
    FRAME,
    GOLD,
    GUESSES,
    LABELS,
    OUTPUTS,
    TABLE,
    TARGETS,
    VOTES,
    X,
    lengths,
    mid_run,
    write,
)
from wsal_jax import blr
from wsal_jax.end_models import Plan

Learner, Classifier, Regressor = wsal.ActiveLearner, wsal.WeakClassifier, wsal.BayesianRegressor


def audited_learner():
    rules = [wsal.keyword_rule(["rim"], "rim")]
    learner = Learner(TABLE, "classification", votes=VOTES, rules=rules, text="note")
    audited = mid_run(learner, LABELS).audit(12)[:10]
    return learner.tell(audited, LABELS[audited])


def seeking_learner():
    learner = Learner(FRAME, "regression", basis="linear", goal="maximize", cost=1 + X[:, 0] ** 2)
    row = mid_run(learner, TARGETS).labelled[0]
    return learner.tell(row, TARGETS[row] + 0.1, noise=0.2, repeat=True)


def audit():
    found = wsal.Audit(0.5 + 0.4 * X[:, :1] * [-1, 1], CLASSES)
    asked = found.ask(20)
    return found.tell(asked[:17], LABELS[asked[:17]]).skip(asked[17:18])


ESTIMATORS = {
    "votes": lambda: VOTES,
    "soft_votes": lambda: wsal.Votes.from_answers(VOTES.to_frame(), CLASSES, np.full((60, 3), 0.8)),
    "label_model": lambda: wsal.LabelModel(trust={"far": 0.5}).fit(VOTES, GOLD),
    "mlp_classifier": lambda: Classifier("mlp", plan=Plan(epochs=3), threshold=0.4).fit(
        sparse.csr_array(X), VOTES
    ),
    "table_classifier": lambda: Classifier(text="note", embed=lengths, basis="linear").fit(
        TABLE, VOTES, GOLD
    ),
    "linear_regressor": lambda: Regressor(noise=0.5).fit(FRAME, OUTPUTS),
    "kernel_regressor": lambda: Regressor(blr.Kernel(max_landmarks=8), robust=True).fit(X, TARGETS),
    "voteless_learner": lambda: mid_run(Learner(X, "classification"), LABELS),
    "audited_learner": audited_learner,
    "regression_learner": lambda: mid_run(
        Learner(X, "regression", votes=GUESSES, basis="linear"), TARGETS
    ),
    "seeking_learner": seeking_learner,
    "audit": audit,
}

if __name__ == "__main__":
    write(2, ESTIMATORS, {})
