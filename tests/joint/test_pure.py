import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.experimental.sparse import BCOO
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import wsal_jax as wsal
from tests.joint.problems import ROWS, blobs, soft_labels
from wsal_jax import joint
from wsal_jax.datasets import make_votes
from wsal_jax.joint import logistic

KEY = jax.random.key(0)
UNIFORM = np.full(3, 1 / 3)
FEATURES, LABELS, VOTES = blobs()


def prior_of(features=FEATURES, votes=VOTES, weights=None):
    weights = np.ones(ROWS) if weights is None else weights
    lesson = joint.make_lesson(KEY, soft_labels(votes, UNIFORM), UNIFORM, votes, weights)
    return joint.add_faults(joint.start(features, lesson), features, lesson, votes)


def starting_probabilities(prior, features=FEATURES):
    return softmax(prior.mean(features), axis=1)


def test_a_lesson_keeps_what_is_not_the_class_prior():
    class_prior = np.array([0.8, 0.2])
    lesson = joint.make_lesson(KEY, np.array([[0.8, 0.2], [0.4, 0.6], [1, 0]]), class_prior)
    np.testing.assert_allclose(lesson.claims, [[0, 0], [0, 0.5], [1, 0]], atol=1e-6)
    with pytest.raises(ValueError, match="one entry for each column"):
        joint.make_lesson(KEY, np.eye(2), UNIFORM)


def test_without_votes_the_update_is_a_ridge_logistic_regression():
    posterior = joint.update(joint.flat_prior(FEATURES, 3), FEATURES, LABELS)
    scaled = 3 * (FEATURES - FEATURES.mean(axis=0)) / np.sqrt(FEATURES.var(axis=0).sum())
    design = np.column_stack([scaled, np.ones(ROWS)])
    peer = LogisticRegression(fit_intercept=False, tol=1e-8).fit(design, LABELS)
    assert posterior.status.converged
    ours = joint.predict_proba(posterior, FEATURES)
    np.testing.assert_allclose(ours, peer.predict_proba(design), atol=2e-4)


@given(st.floats(-6, 6), st.floats(-50, 50))
def test_the_origin_and_scale_of_the_features_do_not_matter(power, shift):
    moved = (FEATURES + shift) * 10**power
    ours = starting_probabilities(prior_of(moved), moved)
    np.testing.assert_allclose(ours, starting_probabilities(prior_of()), atol=3e-3)


def test_rows_of_no_weight_have_no_effect(rng):
    weights, features, votes = np.arange(ROWS) < 400, FEATURES.copy(), VOTES.copy()
    features[400:], votes[400:] = 50, rng.integers(-1, 3, votes[400:].shape)
    first, second = prior_of(weights=1.0 * weights), prior_of(features, votes, 1.0 * weights)
    np.testing.assert_allclose(first.mean.weights, second.mean.weights, atol=1e-4)
    np.testing.assert_allclose(first.directions, second.directions, atol=1e-4)


def test_sparse_rows_give_what_dense_ones_do():
    dense = np.where(FEATURES > 1, FEATURES, 0).astype(np.float32)
    results = []
    for features in dense, BCOO.fromdense(dense):
        prior = prior_of(features)
        posterior = joint.update(prior, features, LABELS)
        covariance = joint.logit_covariance(prior, posterior, features, np.ones(20))
        results.append((joint.predict_proba(posterior, features), covariance))
    for ours, expected in zip(*results, strict=True):
        np.testing.assert_allclose(ours, expected, atol=3e-3 * expected.max())


def test_votes_that_the_features_cannot_predict_leave_the_prior_flat(rng):
    assert starting_probabilities(prior_of(votes=rng.permutation(VOTES))).max(axis=1).mean() < 0.4


def test_the_prior_is_surer_than_sources_that_err_at_random():
    votes = make_votes(LABELS, [0.6] * 6, 0.6)
    counts = (votes[:, :, None] == np.arange(3)).sum(axis=1)
    soft = softmax(np.log(3) * counts, axis=1)
    prior = joint.start(FEATURES, joint.make_lesson(KEY, soft, UNIFORM, votes, np.ones(ROWS)))
    probabilities = starting_probabilities(prior)
    accuracy = np.mean(probabilities.argmax(axis=1) == LABELS)
    assert accuracy > 0.93 > 0.75 > soft.max(axis=1).mean()
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_answers_lower_the_trust_in_inverted_votes_and_undo_them():
    right = prior_of()
    inverted = dataclasses.replace(right, mean=jax.tree.map(np.negative, right.mean))
    labels = np.where(np.arange(ROWS) < 40, LABELS, -1)
    kept, undone = joint.update(right, FEATURES, labels), joint.update(inverted, FEATURES, labels)
    assert undone.trust < 0.9 < kept.trust
    assert np.mean(joint.predict_proba(undone, FEATURES).argmax(axis=1) == LABELS) > 0.9


def test_a_prior_is_worth_more_answers_if_its_sources_err_at_random(rng):
    stumps = np.column_stack([np.where(FEATURES[:, j] > 1, j % 3, -1) for j in range(6)])
    assert prior_of(votes=rng.permutation(VOTES)).worth < 50
    assert prior_of(votes=stumps).worth < 50 < 200 < prior_of().worth


def test_silent_rows_get_the_classes_that_a_classifier_favours():
    votes, soft = np.array([[0, -1], [-1, 1], [-1, -1]]), np.array([[1, 0], [0, 1], [0.5, 0.5]])
    lesson = joint.make_lesson(KEY, soft, soft[2], votes)
    assert joint.masses(lesson)[2].sum() == 0
    guessed = joint.masses(lesson, np.array([[0, 9.0]] * 3))
    np.testing.assert_array_equal(guessed > 0.5, [[True, False], [False, True], [False, True]])


def test_a_known_class_prior_sets_the_mean_probabilities():
    shares = np.array([0.7, 0.2, 0.1])
    matched = joint.match_shares(prior_of(), FEATURES, shares)
    np.testing.assert_allclose(starting_probabilities(matched).mean(axis=0), shares, atol=2e-3)


def test_a_batch_spreads_over_distinct_rows_and_runs_out_with_minus_one():
    kinds = np.array([0, 0, 0, 1, 1, 2])
    covariance, halves = 100.0 * (kinds[:, None] == kinds), np.full((6, 2), 0.5)
    picks = np.asarray(joint.pick_batch(halves, covariance, np.arange(6) > 0, 6))
    assert sorted(kinds[picks[:3]]) == [0, 1, 2]
    assert sorted(picks[:5]) == [1, 2, 3, 4, 5]
    assert picks[5] == -1


def test_only_ignorance_counts_as_reducible():
    halves = np.full((6, 2), 0.5)
    assert joint.reducible_share(halves, np.zeros(6)) == pytest.approx(0, abs=1e-6)
    assert joint.reducible_share(halves, np.full(6, 1e4)) > 0.95


def test_the_loop_sweeps_and_each_lane_is_its_solo_run():
    prior, labels = prior_of(votes=VOTES[:, [0, 1, 0, 1, 3, 4]]), LABELS.copy()
    labels[::2] = -1

    def run(seed, scale):
        key, scales = jax.random.key(seed), joint.Scales(features=scale)
        found = joint.simulate(
            key, prior, FEATURES, labels, (FEATURES, LABELS), rounds=4, scales=scales
        )
        return {"f1": found.macro_f1, "picks": found.picks}

    lanes = wsal.sweep(run, {"seed": [0, 1], "scale": [3.0, 6.0]}).outputs
    solo = run(1, 6.0)
    np.testing.assert_array_equal(lanes["picks"][-1], solo["picks"])
    np.testing.assert_allclose(lanes["f1"][-1], solo["f1"], atol=1e-6)
    assert len(np.unique(solo["picks"])) == 20
    assert (labels[solo["picks"]] >= 0).all()
    assert solo["f1"][0] < 0.6 < 0.9 < solo["f1"][-1]  # no rule votes the third class


def test_more_questions_than_rows_is_an_error():
    with pytest.raises(ValueError, match="need more than 500 pool rows"):
        joint.simulate(KEY, prior_of(), FEATURES, LABELS, (FEATURES, LABELS), rounds=101)


def test_a_sparse_product_in_blocks_and_its_transpose_match_the_dense_ones(x64, rng, monkeypatch):
    monkeypatch.setattr(logistic, "_BLOCK_ENTRIES", 7)
    dense = rng.normal(size=(30, 8)) * (rng.random((30, 8)) < 0.4)
    sparse, weights = BCOO.fromdense(dense, nse=150), jax.device_put(rng.normal(size=(8, 3)))
    slopes = rng.normal(size=(30, 3))
    backward = jax.linear_transpose(lambda at: logistic.times(sparse, at), weights)
    np.testing.assert_allclose(logistic.times(sparse, weights), dense @ weights, atol=1e-12)
    np.testing.assert_allclose(backward(slopes)[0], dense.T @ slopes, atol=1e-12)
