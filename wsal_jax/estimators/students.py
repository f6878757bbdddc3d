"""The models that votes can teach in place of the linear one. Each gives logits for rows."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from wsal_jax import end_models, joint
from wsal_jax._host.execution import host_call
from wsal_jax._host.matrices import in_blocks, packed
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.progress import progress
from wsal_jax._host.settings import key_of
from wsal_jax.end_models.partition import Network, network_logits

HIDDEN = (64,)
_PAUSE_SECONDS = 0.2


class TrainingSet(NamedTuple):
    """What `joint.Classifier.training_set` gives, on the host."""

    scaled: Any
    masses: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class TrainedNetwork:
    """The best checkpoint of a user's `apply`, or of the perceptron if that is None."""

    params: Any
    apply: Any
    history: dict[str, np.ndarray]

    def logits(self, features: Any, scaled: Callable[[slice], Any]) -> np.ndarray:
        network, arrays = Network.split(self.params, self.apply or end_models.forward)

        def of_block(at: slice) -> np.ndarray:
            rows = packed(features[at] if self.apply else scaled(at))
            return np.asarray(host_call(network_logits)(network, arrays, rows))

        return in_blocks(of_block, features.shape[0])


@dataclass(frozen=True)
class TrainedEstimator:
    """A scikit-learn classifier, fitted to class codes."""

    estimator: Any
    n_classes: int

    def logits(self, features: Any, scaled: Callable[[slice], Any]) -> np.ndarray:
        probabilities = np.zeros((features.shape[0], self.n_classes), np.float32)
        if len(probabilities):
            probabilities[:, self.estimator.classes_] = self.estimator.predict_proba(features)
        return np.log(probabilities + 1e-3)  # trees give probabilities of exactly 0


type Student = TrainedNetwork | TrainedEstimator


def is_linear(model: Any, plan: Any) -> bool:
    """Whether `model` needs no student. An error if it cannot be trained with `plan`."""
    name = (
        "linear"
        if isinstance(model, joint.Classifier)
        else model
        if isinstance(model, str)
        else None
    )
    is_pair = isinstance(model, tuple | list) and len(model) == 2 and callable(model[1])
    is_estimator = hasattr(model, "predict_proba") and has_fit_parameter(model, "sample_weight")
    if not (name in ("linear", "mlp") or is_pair or is_estimator):
        raise ValueError(
            "model must be 'linear', 'mlp', a joint.Classifier, a pair (params, apply), or a "
            "scikit-learn classifier with predict_proba whose fit takes sample_weight, "
            f"not {model!r}."
        )
    if plan is not None and not (isinstance(plan, end_models.Plan) and (name == "mlp" or is_pair)):
        raise ValueError(
            "plan must be an end_models.Plan, and suits only model='mlp' or a pair (params, apply)."
        )
    return name == "linear"


def fit_student(model: Any, features: Any, given: TrainingSet, plan: Any, seed: int) -> Student:
    """Train `model` without the held-out rows."""
    n_classes = given.masses.shape[1]
    if hasattr(model, "predict_proba"):
        return TrainedEstimator(_fit_estimator(model, features, given), n_classes)
    if isinstance(model, str):
        width = given.scaled.shape[1]
        model, features = (
            (end_models.init_mlp(key_of(seed), width, n_classes, HIDDEN), None),
            given.scaled,
        )
    network, arrays = Network.split(model[0], model[1] or end_models.forward)
    outputs = jax.eval_shape(network, arrays, packed(features[:1])).shape[1:]
    if outputs != (n_classes,):
        raise ValueError(
            f"apply gives outputs of shape {outputs} for each row, and there are {n_classes} "
            "classes. Return one logit for each class, or a single one for two classes."
        )
    plan = plan or end_models.Plan(
        learning_rate=0.003, weight_decay=1e-4, batch_size=128, patience=8
    )
    run = _train(network, arrays, features, given, plan, seed)
    status, arrays, *losses = jax.device_get(
        (run.status, run.params, run.train_losses, run.validation_losses)
    )
    if status.diverged:
        raise ValueError(
            f"training diverged in epoch {status.steps}. Scale the features, or lower the rate "
            "with plan=Plan(learning_rate=...)."
        )
    history = {"train": losses[0][: status.steps], "validation": losses[1][: status.steps]}
    return TrainedNetwork(network.params(arrays), model[1], history)


def _train(
    network: Network, arrays: list[Any], features: Any, given: TrainingSet, plan: Any, seed: int
) -> Any:
    """Train in steps that Ctrl-C can stop. Held-out rows choose the checkpoint, unless few."""
    taught, held_out = given.masses.sum(axis=1) > 0, given.held_out
    if min(np.sum(taught & held_out), np.sum(taught & ~held_out)) < 10:
        held_out = np.zeros_like(held_out)
    validation = _part(features, given.masses, taught & held_out) if held_out.any() else None
    parts = _part(features, given.masses, taught & ~held_out), validation
    (rows, soft_labels, weights), validation = jax.device_put(parts)
    options: Any = {"weights": weights, "validation": validation, "apply": network}
    run, done, stride = end_models.start_training(key_of(seed), arrays, plan), 0, 1
    try:
        with progress(None, "training", total=plan.epochs, unit="epoch") as bar:
            while taught.any() and done < plan.epochs and not jax.device_get(run.status).finished:
                began, options["until"] = time.perf_counter(), done + stride
                run = jax.block_until_ready(
                    end_models.continue_training(run, rows, soft_labels, plan, **options)
                )
                bar.update(stride)
                done += stride
                stride *= 2 if time.perf_counter() - began < _PAUSE_SECONDS / 2 else 1
    except KeyboardInterrupt:
        if not done:
            raise
        message = f"training was interrupted after {done} epochs; the best checkpoint is kept."
        warnings.warn(message, stacklevel=2)
    return run


def _part(features: Any, masses: np.ndarray, chosen: np.ndarray) -> tuple[Any, Any, Any]:
    """Padded features, soft labels and weights of some rows."""
    positions = np.flatnonzero(chosen)
    masses = pad_rows(masses[positions], bucket(len(positions)))
    weights = masses.sum(axis=1)
    soft_labels = masses / np.maximum(weights, 1e-30)[:, None]
    return packed(features[positions], trimmed=True), soft_labels, weights


def _fit_estimator(model: Any, features: Any, given: TrainingSet) -> Any:
    """A soft label is its row once for each class, weighted."""
    masses = given.masses * ~given.held_out[:, None]
    rows, codes = np.nonzero(masses > 1e-3 * masses.max())
    if len(np.unique(codes)) < 2:
        raise ValueError(
            "the votes tell no two classes apart, so they cannot train your model. "
            "Add sources, or use model='linear'."
        )
    return clone(model).fit(features[rows], codes, sample_weight=masses[rows, codes])
