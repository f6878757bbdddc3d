"""The pure label models against enumeration, closed forms and known parameters."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.label_models.sources import FIVE, accuracy, coin, draw
from wsal_jax import label_models as lm
from wsal_jax._core import pytree
from wsal_jax._core.descent import Plan
from wsal_jax.datasets import make_ring
from wsal_jax.datasets.simulated import RING_ACCURACY, RING_COVERAGE
from wsal_jax.label_models.restarts import best_oriented
from wsal_jax.label_models.votes import as_list

EVERY_ROW = np.array(list(itertools.product(range(-1, 3), repeat=3)))
RING = make_ring(8000)
RING_PRIOR = np.array([0.4, 0.6], np.float32)
rates = st.lists(st.floats(0.05, 0.95), min_size=3, max_size=3).map(np.array)


@given(rates, rates, rates)
def test_one_coin_is_the_product_of_its_sources_and_sums_to_one(coverage, right, prior):
    prior = prior / prior.sum()
    parts = [coin(*pair, k=3)[own] for *pair, own in zip(coverage, right, EVERY_ROW.T, strict=True)]
    joint, tables = prior * np.prod(parts, axis=0), lm.one_coin(coverage, right, prior)
    np.testing.assert_allclose(np.exp(lm.log_joint(tables, EVERY_ROW)), joint, rtol=1e-4)
    assert np.exp(lm.log_likelihood(tables, EVERY_ROW)).sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(lm.posterior(tables, EVERY_ROW)[0], prior, atol=1e-5)


@pytest.mark.parametrize("n_classes", [3, 20])
def test_a_matrix_soft_votes_and_a_list_give_one_answer(n_classes, rng):
    shapes = [n_classes, (3, n_classes), (3, n_classes, n_classes), 3]
    tables = lm.Tables(*(rng.normal(size=shape).astype(np.float32) for shape in shapes))
    soft = (EVERY_ROW[:, :, None] == np.arange(n_classes)).astype(np.float32)
    expected = np.einsum("njc,jcy->ny", soft, tables.evidence) + tables.bias
    for votes in (EVERY_ROW, soft, as_list(EVERY_ROW)):
        np.testing.assert_allclose(lm.posterior(tables, votes), jax.nn.softmax(expected), atol=1e-5)


def test_the_majority_vote_gives_shares_and_the_prior_where_nobody_votes():
    votes, prior = np.array([[0, 0, 2], [1, -1, -1], [-1, -1, -1]]), np.array([0.5, 0.3, 0.2])
    expected = [[2 / 3, 0, 1 / 3], [0, 1, 0], prior]
    np.testing.assert_allclose(lm.majority_vote(votes, 3, prior), expected, atol=1e-6)


@pytest.mark.parametrize("method", [lm.OneCoin(), lm.Triplet()], ids=["one coin", "triplet"])
def test_the_ring_sources_are_recovered(method):
    fit = lm.fit(method, RING.votes, 2, class_prior=RING_PRIOR)
    assert fit.status.converged
    np.testing.assert_allclose(fit.accuracy, RING_ACCURACY, atol=0.05)
    np.testing.assert_allclose(1 - np.exp(fit.tables.silence[:, 0]), RING_COVERAGE, atol=0.02)
    assert 0.74 < accuracy(np.asarray(lm.posterior(fit.tables, RING.votes)), RING.labels) < 0.78


def test_descent_with_a_schedule_and_restarts_reaches_the_likelihood_of_em():
    def decaying(rate):
        return optax.adam(optax.exponential_decay(rate, 100, 0.7))

    plan = Plan(decaying, 0.1, epochs=40, batch_size=512)
    options = {"n_restarts": 2, "class_prior": RING_PRIOR, "validation": make_ring(8000, 1).votes}
    run = lm.train_one_coin(jax.random.key(0), RING.votes, 2, plan, **options)
    by_em = lm.fit(lm.OneCoin(), RING.votes, 2, class_prior=RING_PRIOR).tables
    ours, best = (lm.log_likelihood(t, RING.votes) for t in (run.params.tables(RING_PRIOR), by_em))
    assert best.mean() - 1e-3 < ours.mean() <= best.mean() + 1e-5
    assert run.best_loss == run.validation_losses.min() < run.validation_losses[0]
    np.testing.assert_allclose(jax.nn.sigmoid(run.params.accuracy), RING_ACCURACY, atol=0.06)


def test_restarts_find_the_oriented_optimum_and_the_class_prior():
    drawn = draw(FIVE, [0.25, 0.75], 8000)
    fit, likelihoods = lm.fit_restarts(jax.random.key(0), lm.OneCoin(), drawn.votes, 2)
    np.testing.assert_allclose(fit.accuracy, [0.6, 0.7, 0.75, 0.8, 0.9], atol=0.03)
    np.testing.assert_allclose(np.exp(fit.tables.log_prior), [0.25, 0.75], atol=0.03)
    reached = lm.log_likelihood(fit.tables, drawn.votes).mean()
    assert reached == pytest.approx(float(likelihoods.max()), abs=1e-4)


@pytest.mark.parametrize(
    ("scores", "oriented", "best"),
    [
        ([np.nan, -2, -1], [1, 1, 0], 1),
        ([np.nan, -2, -1], [1, 0, 0], 2),
        ([np.inf, -3, -4], [1, 1, 1], 1),
    ],
)
def test_a_diverged_or_flipped_restart_is_not_chosen(scores, oriented, best):
    assert best_oriented(jnp.array(scores), jnp.array(oriented, bool)) == best


def test_a_diverged_lane_of_a_sweep_is_marked_and_leaves_the_others_alone():
    def run(smoothing):
        return lm.fit(lm.OneCoin(smoothing=smoothing), RING.votes, 2, class_prior=RING_PRIOR)

    lanes = jax.vmap(run)(jnp.array([jnp.nan, 1.0]))
    assert lanes.status.diverged.tolist() == [True, False]
    np.testing.assert_allclose(lanes.accuracy[1], run(1.0).accuracy, atol=1e-4)


def test_a_new_model_needs_only_its_update_and_a_short_run_is_not_converged():
    @pytree
    class SharedCoin(lm.Method):
        def update(self, counts, setup):
            right = jnp.full(5, counts.right.sum() / counts.votes.sum())
            return lm.one_coin(right / 2, right, counts.class_shares)

    fit = lm.fit(SharedCoin(max_steps=2), RING.votes, 2)
    assert np.ptp(fit.weight) < 1e-5 < fit.weight[0]
    assert (fit.status.steps, fit.status.converged) == (2, False)


@pytest.mark.parametrize(
    ("votes", "options", "message"),
    [
        (np.zeros(4, int), {}, "shape"),
        (np.zeros((4, 2)), {}, "signed integers"),
        (np.zeros((4, 2), int), {"gold": np.zeros(3, int)}, "gold"),
        (np.zeros((4, 2), int), {"class_prior": np.ones(3)}, "class_prior"),
        (np.zeros((4, 2), int), {"trust": np.ones(3)}, "trust"),
    ],
)
def test_wrong_shapes_are_refused(votes, options, message):
    with pytest.raises(ValueError, match=message):
        lm.fit(lm.OneCoin(), votes, 2, **options)


def test_a_matrix_too_large_for_the_cache_gives_the_same_posterior(rng):
    shapes = [2, (5, 2), (5, 2, 2), 5]
    tables = lm.Tables(*(rng.normal(size=shape).astype(np.float32) for shape in shapes))
    found = lm.posterior(tables, np.tile(RING.votes, (110, 1)))
    np.testing.assert_allclose(found[-8000:], lm.posterior(tables, RING.votes), atol=1e-6)


@pytest.mark.parametrize("votes", [np.zeros((0, 3), np.int8), np.zeros((0, 3, 2), np.float32)])
def test_no_rows_have_no_posteriors(votes):
    tables = lm.one_coin(np.full(3, 0.5), np.full(3, 0.7), np.full(2, 0.5))
    assert lm.posterior(tables, votes).shape == (0, 2)
