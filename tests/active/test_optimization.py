import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from reference_torch import active as reference
from wsal_jax import active, blr, joint
from wsal_jax.active import optimization
from wsal_jax.joint import ranks

KEY, NOISE = jax.random.key(0), 0.3
KNOWN, PENDING = np.array([3, 7, 11, 20, -1]), np.array([-1, 5, 30])
TWINS = {"upper_confidence_bound": "upper_bound", "expected_improvement": "expected_improvement"}


def fitted(rng, goal):
    pool = rng.uniform(-2, 2, (40, 2))
    basis, prior = blr.Kernel(length_scale=1.0), blr.Prior(cov=1.0, noise=NOISE)
    model = joint.Regressor(basis, prior, goal, robust=None, fence=None)
    return model, model.update(model.prepare(pool), KNOWN, np.sin(pool[KNOWN].sum(axis=1)))


@pytest.mark.parametrize(("name", "goal"), list(zip(TWINS, ["minimize", "maximize"], strict=True)))
def test_a_batch_by_gain_over_cost_conditions_on_pending_rows_as_torch_does(x64, rng, name, goal):
    (model, state), cost = fitted(rng, goal), rng.uniform(1, 2, 40)
    picks = active.select(KEY, model, state, name, 36, pending=PENDING, cost=cost)
    mean = model.predict(state, state.pool).mean * (-1 if goal == "minimize" else 1)
    cov = blr.covariance_between(state.model, state.pool, state.pool)
    mean, cov, cost = (torch.tensor(np.asarray(it)) for it in (mean, cov, cost))
    gain = getattr(reference, TWINS[name])
    assert picks.tolist() == reference.seek(
        gain, mean, cov, NOISE, cost, [3, 7, 11, 20], [5, 30], 36
    )


def test_a_score_gets_the_deviation_that_a_refit_with_the_pending_rows_has(x64, rng):
    model, state = fitted(rng, None)

    @jax.jit
    def deviations(state):
        design = model.design(KEY, state, joint.Request(np.ones(40, bool), PENDING, None, True))
        rule = active.ByScore(lambda mean, std: std)
        return design.std, rule.start(KEY, design).std

    known = np.array([3, 7, 11, 20, 5, 30])
    refits = state, model.update(state, known, rng.normal(size=6))
    for found, refit in zip(deviations(state), refits, strict=True):
        np.testing.assert_allclose(found**2, model.predict(refit, state.pool).model_variance, 1e-5)


def test_candidates_of_a_large_pool_give_the_batch_that_all_rows_give(x64, rng, monkeypatch):
    model, state = fitted(rng, "maximize")
    expected = active.select(KEY, model, state, size=4, pending=PENDING)
    monkeypatch.setattr(optimization, "CANDIDATES", 20)
    picks = active.select(KEY, model, state, size=5, pending=PENDING)  # a new size is traced anew
    np.testing.assert_array_equal(picks[:4], expected)


def test_log_improvement_is_the_integral_far_into_the_tail():
    z = np.array([-200, -20, -3.01, -2.99, 0, 4], np.float32)
    scaled = [
        integrate.quad(lambda t, z=float(it): t * np.exp(t * z - t * t / 2), 0, np.inf) for it in z
    ]
    expected = np.log([area for area, _ in scaled]) + stats.norm.logpdf(z)
    np.testing.assert_allclose(jax.jit(optimization.log_improvement)(z), expected, rtol=1e-5)


@jax.jit
def by_rank(pool, is_used):
    return ranks.normal_scores(pool[:, 0], is_used), ranks.normal_columns(pool, is_used, 512)


def test_ranks_match_torch_whatever_the_padding(parity, rng):
    pool = np.column_stack([rng.integers(9, size=40) ** 2, rng.lognormal(size=40)])
    scores, columns = by_rank(parity.jax(pool), np.arange(40) < 33)
    parity.close(scores[:33], reference.normal_scores(parity.torch(pool[:33, 0])))
    parity.close(columns[:33], reference.normal_columns(parity.torch(pool[:33])))


@given(st.integers(0, 2**31), st.integers(1, 40))
def test_ranks_keep_the_order_and_leave_a_column_of_two_values(seed, n_rows):
    rng = np.random.default_rng(seed)
    pool = np.column_stack([rng.integers(9, size=40) ** 3, rng.random(40) < 0.3]).astype("f4")
    scores, columns = (np.asarray(it)[:n_rows] for it in by_rank(pool, np.arange(40) < n_rows))
    order = np.argsort(pool[:n_rows, 0])
    for found in (scores, columns[:, 0]):
        np.testing.assert_array_equal(np.diff(found[order]) > 0, np.diff(pool[order, 0]) > 0)
    np.testing.assert_allclose(columns[:, 1], pool[:n_rows, 1], atol=1e-5)
