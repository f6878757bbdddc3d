import jax
import numpy as np
import optax

from tests.contracts import Case
from wsal_jax import label_models as lm
from wsal_jax._core import Status
from wsal_jax._core.descent import Plan
from wsal_jax.datasets import make_votes

ROWS, SOURCES, CLASSES = 30, 4, 2


def votes(rng):
    return make_votes(rng.integers(CLASSES, size=ROWS), [0.7] * SOURCES, 0.8, random_state=rng)


def rows(rng):
    return {"votes": votes(rng), "weights": rng.uniform(1, 2, ROWS)}


def prior(rng):
    return rng.dirichlet([9] * CLASSES)


def tables(rng):
    shapes = [CLASSES, (SOURCES, CLASSES), (SOURCES, CLASSES, CLASSES), SOURCES]
    return lm.Tables(*(rng.normal(size=shape) for shape in shapes))


def fitted(rng):
    status = Status(np.array(True), np.array(False), np.array(1))
    shapes = [CLASSES, (SOURCES, CLASSES), (SOURCES, CLASSES, CLASSES)]
    counts = lm.Counts(*(rng.uniform(5, 9, shape) for shape in shapes))
    kinds = np.zeros((2, SOURCES), bool)
    setup = lm.Setup(None, None, np.arange(SOURCES), np.ones(SOURCES), *kinds)
    return lm.Fit(tables(rng), *rng.uniform(0.1, 0.4, (4, SOURCES)), status, counts, setup)


def labelled(rng):
    return rows(rng) | {"gold": rng.integers(-1, CLASSES, ROWS)}


def fit_case(method, number, low, high, **static):
    def draw(rng):
        return rows(rng) | {
            "method": method(max_steps=2, **{number: rng.uniform(low, high)}, **static)
        }

    options = {"n_classes": CLASSES, "differentiable": True}
    return Case(lm.fit, draw, options, "method", variant=method.__name__)


def applied(function):
    return Case(function, lambda rng: {"tables": tables(rng), "votes": votes(rng)}, grad="tables")


CASES = [
    fit_case(lm.Auto, "noise", 0.02, 0.06),
    fit_case(lm.DawidSkene, "smoothing", 1, 2, silence=True),
    fit_case(lm.Triplet, "most_skill", 0.2, 0.3),
    *map(applied, [lm.posterior, lm.log_joint, lm.log_likelihood, lm.contributions]),
    Case(
        lm.majority_vote,
        lambda rng: {"votes": votes(rng), "class_prior": prior(rng)},
        {"n_classes": CLASSES},
    ),
    Case(
        lm.fit_restarts,
        lambda rng: (
            rows(rng)
            | {"key": jax.random.key(rng.integers(99)), "method": lm.OneCoin(max_steps=2)}
            | {"class_prior": prior(rng)}
        ),
        {"n_classes": CLASSES, "n_restarts": 2},
    ),
    Case(lm.predict, lambda rng: {"tables": tables(rng), "votes": votes(rng)}),
    Case(lm.count_correct, labelled, {"n_classes": CLASSES}),
    Case(lm.accuracy_interval, lambda rng: labelled(rng) | {"fit": fitted(rng)}),
    Case(lm.ask, lambda rng: labelled(rng) | {"fit": fitted(rng)}, {"size": 3}),
    Case(
        lm.train_one_coin,
        lambda rng: (
            rows(rng)
            | {"key": jax.random.key(rng.integers(99)), "class_prior": prior(rng)}
            | {"plan": Plan(optax.sgd, rng.uniform(0.1, 1), epochs=2, batch_size=None)}
        ),
        {"n_classes": CLASSES, "differentiable": True},
        grad="class_prior",
    ),
]
