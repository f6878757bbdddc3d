"""Each kind of fit sweeps over its numbers, and each lane equals its solo run."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import wsal_jax as wsal
from wsal_jax import active, blr, end_models, joint, label_models, thresholds

KEY = jax.random.key(0)
RING = wsal.datasets.make_ring(200)
X, Y = wsal.datasets.make_cubic(30)


def default_label_model(number):
    return label_models.fit(label_models.Auto(balance_rows=1000 * number), RING.votes, 2).accuracy


def restarts(number):
    prior = jnp.array([number, 1 - number])
    method = label_models.DawidSkene()
    fit, _ = label_models.fit_restarts(KEY, method, RING.votes, 2, n_restarts=3, class_prior=prior)
    return fit.accuracy


def votes_to_threshold(number):
    prior = jnp.array([number, 1 - number])
    tables = label_models.fit(label_models.OneCoin(), RING.votes, 2, class_prior=prior).tables
    plan = end_models.Plan(learning_rate=number / 10, epochs=5)
    params = end_models.init_mlp(KEY, 2, 2, (4,), float)
    soft_labels = label_models.posterior(tables, RING.votes)
    params = end_models.train(KEY, params, RING.features, soft_labels, plan).params
    scores = end_models.predict_proba(params, RING.features)[:, 1]
    return thresholds.prior_threshold(scores, prior[1])


def active_loop(number):
    prior, basis = blr.Prior(cov=10 * number, noise=number), blr.Polynomial(3)
    pool, strategy = X + X**2 / 5, active.MaxVariance()  # lopsided, so that no two rows tie
    return active.simulate(KEY, pool, Y, X, Y, strategy=strategy, basis=basis, prior=prior).rmse


def joint_loop(number):
    model, rows = (
        joint.Classifier(2, scales=joint.Scales(10 * number)),
        (RING.features, RING.labels),
    )
    return active.simulate(KEY, *rows, *rows, model=model, votes=RING.votes, steps=2).brier


@pytest.mark.parametrize(
    "fit", [default_label_model, restarts, votes_to_threshold, active_loop, joint_loop]
)
def test_each_lane_equals_its_solo_run(fit, x64):
    numbers = [0.2, 0.4, 0.6]
    runs = wsal.sweep(fit, {"number": numbers}, chunk_size=3)
    assert not runs.diverged.any()
    assert np.abs(runs.output(0) - runs.output(2)).max() > 1e-5
    solo = jax.jit(fit)
    chex.assert_trees_all_close(runs.outputs, np.stack([solo(n) for n in numbers]), rtol=1e-6)
