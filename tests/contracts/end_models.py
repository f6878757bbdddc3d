import jax
import numpy as np

from tests.contracts import Case
from wsal_jax import end_models, metrics, thresholds
from wsal_jax.end_models import Layer, Plan


def key(rng):
    return jax.random.key(int(rng.integers(1000)))


def network(rng):
    shapes = [(2, 4), (4, 3)]
    params = tuple(Layer(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in shapes)
    return {"params": params, "features": rng.normal(size=(12, 2))}


def soft_labels(rng):
    return {"soft_labels": rng.dirichlet(np.ones(3), 12), "weights": rng.random(12)}


def plan(rng):
    return Plan(
        learning_rate=rng.uniform(0.01, 0.1), weight_decay=rng.random(), epochs=2, batch_size=8
    )


def start(rng):
    return {"key": key(rng), "params": network(rng)["params"], "plan": plan(rng)}


def resumed(rng):
    begun = start(rng)
    return soft_labels(rng) | {
        "training": end_models.start_training(**begun),
        "plan": begun["plan"],
        "features": rng.normal(size=(12, 2)),
        "until": int(rng.integers(1, 3)),
    }


def predictions(rng):
    labels, predicted = rng.integers(0, 3, (2, 12))
    return {"labels": labels, "predictions": predicted, "weights": rng.random(12)}


def ranked(rng):
    return {"labels": rng.integers(-1, 2, 12), "scores": rng.normal(size=12)}


def logits(rng):
    return {"logits": rng.normal(size=(12, 3))}


CASES = [
    Case(end_models.class_logits, lambda rng: {"outputs": rng.normal(size=12)}, grad="outputs"),
    Case(end_models.soft_label_loss, lambda rng: logits(rng) | soft_labels(rng), grad="logits"),
    Case(end_models.row_losses, lambda rng: logits(rng) | {"soft_labels": rng.random((12, 3))}),
    Case(end_models.init_mlp, lambda rng: {"key": key(rng)}, {"n_features": 2, "n_classes": 3}),
    Case(end_models.forward, network, grad="params"),
    Case(end_models.predict_proba, network, grad="params"),
    Case(end_models.start_training, start),
    Case(end_models.continue_training, resumed),
    Case(
        end_models.train,
        lambda rng: start(rng) | network(rng) | soft_labels(rng),
        {"differentiable": True},
        grad="plan",
    ),
    Case(metrics.confusion_matrix, predictions, {"n_classes": 3}, grad="weights"),
    Case(metrics.scores, predictions, {"n_classes": 3}, grad="weights"),
    Case(metrics.precision_recall_curve, ranked),
    Case(
        metrics.brier_score,
        lambda rng: {"labels": rng.integers(-1, 3, 12), "probabilities": rng.random((12, 3))},
        grad="probabilities",
    ),
    Case(thresholds.best_f1_threshold, ranked, grad="scores"),
    Case(
        thresholds.prior_threshold,
        lambda rng: {"scores": rng.normal(size=12), "positive_share": rng.uniform(0.2, 0.8)},
        grad="scores",
    ),
    Case(
        thresholds.prior_offsets,
        lambda rng: logits(rng) | {"class_prior": rng.dirichlet(np.ones(3)), "rounds": 2},
    ),
]
