"""How the files in `version_1/` were made. It runs under wsal_jax 0.1.0 only."""

from unittest.mock import patch

import numpy as np
import optax
from scipy import sparse

import wsal_jax as wsal
from tests.storage.examples import (
    CLASSES,
    FRAME,
    GOLD,
    GUESSES,
    LABELS,
    OUTPUTS,
    TARGETS,
    VOTES,
    X,
    affine,
    mid_run,
    spread,
    waves,
    write,
)
from wsal_jax import active, blr, joint, label_models
from wsal_jax.end_models import Plan
from wsal_jax.estimators import columns, label_digest, regression_chunks, regression_tally

Learner, Classifier, Regressor = wsal.ActiveLearner, wsal.WeakClassifier, wsal.BayesianRegressor
CODES = VOTES.to_dense()
SHARES = np.where(CODES[..., None] < 0, np.nan, 0.2 + 0.6 * (CODES[..., None] == [0, 1]))
SOFT = wsal.Votes.from_soft(SHARES, classes=CLASSES, sources=VOTES.sources)
THREE = np.where(X[:, :1] > 0.7, "axle", np.append(CLASSES, None)[CODES])
BY_PRIOR = wsal.LabelModel(classes=["rim", "hub", "axle"], class_prior=[0.5, 0.3, 0.2])


@patch.multiple(label_digest, LEAST_ROWS=8, MOST_ROWS=16)
def sampled_label_model():
    return wsal.LabelModel().partial_fit(VOTES)


@patch.object(regression_tally, "MOST_KEPT_ROWS", 10)
def streamed_regressor():
    return Regressor("rbf").partial_fit(X[:16], TARGETS[:16]).partial_fit(X[16:], TARGETS[16:])


def planning_learner():
    learner = mid_run(Learner(FRAME, "regression"), TARGETS)
    learner.ask(1)
    return learner


def settings():
    return {
        "label_model": wsal.LabelModel(label_models.Auto(max_steps=50), classes=range(3)),
        "classifier": Classifier("mlp", label_model=BY_PRIOR, plan=Plan(optax.sgd, 0.1)),
        "regressor": Regressor(blr.Polynomial(3), noise=0.5),
        "methods": [
            label_models.Majority(),
            label_models.OneCoin(smoothing=2.0),
            label_models.DawidSkene(silence=True),
            label_models.Triplet(default_skill=0.4),
        ],
        "bases": [blr.Linear(), blr.Kernel("rbf", length_scale=2.0, trend=False)],
        "prior": blr.Prior(np.ones(2), np.eye(2), 0.3, intercept=False),
        "strategies": [
            active.Random(),
            active.LCMD(exact=True),
            active.MaxVariance(),
            active.VarianceReduction(X[:3]),
            active.ByScore(spread),
        ],
        "class_strategies": joint.STRATEGIES,
        "nested": (None, 1.5, range(3), np.float32(2), np.array(["a", None]), sparse.eye_array(2)),
    }


def results():
    classifier = Classifier(basis="linear").fit(X, VOTES, GOLD)
    classifying = Learner(X, "classification", votes=VOTES, basis="linear")
    regressing = Learner(X, "regression", votes=GUESSES, basis="linear")
    return {
        "fit": wsal.LabelModel().fit(VOTES).fit_,
        "model": Regressor("polynomial").fit(X, TARGETS).model_,
        "moments": blr.moments(X),
        "standardized": blr.fit_model(X, TARGETS),
        "weak_posterior": classifier.classifier_.posterior,
        "weak_prior": classifying._engine.prior,
        "numeric_sources": regressing._engine._votes.sources,
        "history": mid_run(regressing, TARGETS).history,
    }


ESTIMATORS = {
    "votes": lambda: VOTES,
    "soft_votes": lambda: SOFT,
    "matrix_votes": lambda: wsal.labeling.as_votes(np.array([-1, 1, 0])[CODES], abstain=0),
    "label_model": lambda: wsal.LabelModel(trust={"far": 0.5}).fit(VOTES, GOLD),
    "majority_label_model": lambda: wsal.LabelModel("majority").fit(VOTES),
    "one_coin_label_model": lambda: wsal.LabelModel(
        "one_coin", class_prior={"rim": 0.4, "hub": 0.6}, groups=[["near", "far"]]
    ).fit(VOTES, sample_weight=1 + np.arange(60) % 3),
    "dawid_skene_label_model": lambda: wsal.LabelModel(
        label_models.DawidSkene(silence=True), classes=CLASSES
    ).fit(VOTES.to_frame()),
    "triplet_label_model": lambda: wsal.LabelModel("triplet").fit(VOTES),
    "soft_label_model": lambda: wsal.LabelModel().fit(SOFT, GOLD),
    "sampled_label_model": sampled_label_model,
    "linear_classifier": lambda: Classifier(basis="linear").fit(X, VOTES, GOLD),
    "mlp_classifier": lambda: Classifier(
        "mlp", basis="linear", plan=Plan(epochs=3), threshold=0.4
    ).fit(X, VOTES),
    "auto_classifier": lambda: Classifier(threshold="f1").fit(FRAME, VOTES, GOLD),
    "kernel_classifier": lambda: Classifier(basis="rbf", threshold=None).fit(X, VOTES),
    "sparse_classifier": lambda: Classifier().fit(sparse.csr_array(X), VOTES, GOLD),
    "sparse_mlp_classifier": lambda: Classifier("mlp", plan=Plan(epochs=3)).fit(
        sparse.csr_array(X + 2), VOTES, GOLD
    ),
    "constant_column_classifier": lambda: Classifier("mlp", basis="rbf", plan=Plan(epochs=3)).fit(
        X * [1, 0], VOTES, GOLD
    ),
    "function_classifier": lambda: Classifier(basis=waves).fit(X, VOTES),
    "three_class_classifier": lambda: Classifier(label_model=BY_PRIOR).fit(X, THREE, GOLD),
    "network_classifier": lambda: Classifier(
        ({"weights": np.zeros((2, 2)), "bias": np.zeros(2)}, affine), plan=Plan(epochs=3)
    ).fit(X, VOTES, GOLD),
    "polynomial_regressor": lambda: Regressor("polynomial").fit(X, TARGETS),
    "kernel_regressor": lambda: Regressor("auto").fit(X[:20], TARGETS[:20]),
    "linear_regressor": lambda: Regressor(prior_mean=1, prior_cov=4, noise=0.5).fit(FRAME, TARGETS),
    "function_regressor": lambda: Regressor(waves, fit_intercept=False).fit(X, OUTPUTS),
    "fourier_regressor": lambda: Regressor(blr.Kernel(n_fourier=16)).fit(X, OUTPUTS),
    "streamed_regressor": streamed_regressor,
    "outputs_regressor": lambda: Regressor("matern").fit(X[:16], OUTPUTS[:16]),
    "regression_learner": lambda: mid_run(
        Learner(X, "regression", votes=GUESSES, basis="linear"), TARGETS
    ),
    "planning_learner": planning_learner,
    "function_learner": lambda: mid_run(
        Learner(
            X, "regression", basis=waves, prior=blr.Prior(cov=4.0), strategy=active.ByScore(spread)
        ),
        TARGETS,
    ),
    "classification_learner": lambda: mid_run(
        Learner(sparse.csr_array(X), "classification", votes=VOTES), LABELS
    ),
    "dense_learner": lambda: mid_run(
        Learner(
            FRAME,
            "classification",
            votes=VOTES,
            label_model=wsal.LabelModel("one_coin", class_prior=[0.5, 0.5]),
            strategy=joint.STRATEGIES["margin"],
            basis="matern",
            random_state=7,
        ),
        LABELS,
    ).release(),
    "voteless_learner": lambda: mid_run(Learner(X, "classification", strategy="entropy"), LABELS),
    "fresh_learner": lambda: Learner(X, "classification", classes=CLASSES, basis="linear"),
}

if __name__ == "__main__":
    # Fewer landmarks and less padding keep the files small.
    with patch.object(columns, "LANDMARKS", 16), patch.object(regression_chunks, "FEWEST_ROWS", 16):
        write(1, ESTIMATORS, {"settings": settings, "results": results})
