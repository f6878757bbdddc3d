import jax
import numpy as np

from tests.contracts import Case
from wsal_jax import joint

ROWS, WIDTH, CLASSES = 12, 2, 3


def learn(key, pool, weak, settings, labels):
    """`init`, `update` and both predictions of the classifier."""
    model = joint.Classifier(CLASSES, basis="linear", tol=1e-9, **settings)
    state = model.update(model.init(key, pool, weak), np.arange(len(labels)), labels)
    return model.predict(state, pool), model.predict_pool(state), state.model.offsets


def draw(rng):
    votes = np.where(rng.random((ROWS, 2)) < 0.5, -1, [0, 1])
    soft_labels, class_prior = rng.dirichlet(np.ones(CLASSES), ROWS), rng.dirichlet([9] * CLASSES)
    return {
        "key": jax.random.key(int(rng.integers(1000))),
        "pool": rng.normal(size=(ROWS, WIDTH)),
        "weak": joint.WeakLabels(soft_labels, class_prior, votes),
        "settings": {"scales": joint.Scales(*rng.uniform(0.5, 1, 4)), "ridge": rng.uniform(0.5, 1)},
        "labels": rng.integers(0, CLASSES, 5),
    }


CASES = [Case(learn, draw, grad="settings")]
