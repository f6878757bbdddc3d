import jax
import numpy as np

from tests.contracts import Case
from wsal_jax import active, joint
from wsal_jax._core import jit

from .blr import ROWS, given, rows


def looping(rng):
    pool, test = rows(rng), rows(rng)
    return {
        "key": jax.random.key(rng.integers(99)),
        "pool": pool["features"],
        "targets": pool["targets"],
        "test_features": test["features"],
        "test_targets": test["targets"],
        "start": np.arange(ROWS - 2),
        "prior": given(rng),
    }


def answering(rng):
    pool = rows(rng)
    return {"pool": pool["features"], "labels": pool["targets"][:4], "prior": given(rng)}


@jit
def regression_round(pool, labels, prior):
    """The methods of a `Regressor` that a simulation does not call."""
    model = joint.Regressor("linear", prior, "maximize", robust=None, fence=None)
    state = model.update(model.prepare(pool), np.arange(4), labels)
    return model.predict(state, pool), model.pool_labels(state), model.best(state)


LINEAR = {"basis": "linear", "robust": None, "fence": None, "goal": "maximize", "steps": 2}

CASES = [
    Case(active.simulate, looping, LINEAR, grad="prior", variant="regression"),
    Case(regression_round, answering, grad="labels"),
]
