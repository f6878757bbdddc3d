import dataclasses

import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import wsal_jax as wsal
from tests.joint.problems import ROWS, blobs, weak_labels
from wsal_jax import active, joint
from wsal_jax.datasets import make_votes
from wsal_jax.joint.targets import balanced_targets, make_targets

KEY = jax.random.key(0)
UNIFORM = np.full(3, 1 / 3)
FEATURES, LABELS, VOTES = blobs()
MODEL = joint.Classifier(3, basis="linear", scaling="none", tol=1e-3)
ALL = np.arange(ROWS)


def start(features=FEATURES, votes=VOTES, weights=None, model=MODEL):
    weights = np.ones(ROWS) if weights is None else weights
    return model.init(KEY, features, weak_labels(votes, UNIFORM), weights)


def targets_of(soft_labels, class_prior, votes):
    weak = joint.WeakLabels(*map(np.array, (soft_labels, class_prior, votes)))
    return jax.jit(make_targets)(KEY, weak, np.ones(len(votes)), 0.2)


def test_the_targets_keep_what_is_not_the_class_prior():
    targets = targets_of([[0.8, 0.2], [0.4, 0.6], [1, 0]], [0.8, 0.2], [[-1], [1], [0]])
    np.testing.assert_allclose(targets.excess, [[0, 0], [0, 0.5], [1, 0]], atol=1e-6)


def test_silent_rows_get_the_classes_that_a_classifier_favours():
    targets = targets_of([[1, 0], [0, 1], [0.5, 0.5]], [0.5, 0.5], [[0, -1], [-1, 1], [-1, -1]])
    assert jax.jit(balanced_targets)(targets)[2].sum() == 0
    guessed = jax.jit(balanced_targets)(targets, np.array([[0, 9.0]] * 3))
    np.testing.assert_array_equal(guessed > 0.5, [[True, False], [False, True], [False, True]])


def test_without_votes_the_update_is_a_ridge_logistic_regression():
    state = MODEL.update(MODEL.init(KEY, FEATURES), ALL, LABELS)
    size = 3 * np.sqrt(np.log2(3))
    scaled = size * (FEATURES - FEATURES.mean(axis=0)) / np.sqrt(FEATURES.var(axis=0).sum())
    design = np.column_stack([scaled, np.ones(ROWS)])
    peer = LogisticRegression(fit_intercept=False, tol=1e-8).fit(design, LABELS)
    assert state.model.status.converged
    np.testing.assert_allclose(
        MODEL.predict(state, FEATURES), peer.predict_proba(design), atol=2e-4
    )


@given(st.floats(-6, 6), st.floats(-50, 50))
def test_the_origin_and_scale_of_the_features_do_not_matter(power, shift):
    moved = start((FEATURES + shift) * 10**power)
    np.testing.assert_allclose(moved.probabilities, start().probabilities, atol=3e-3)


def test_rows_of_no_weight_have_no_effect(rng):
    weights, features, votes = 1.0 * (ALL < 400), FEATURES.copy(), VOTES.copy()
    features[400:], votes[400:] = 50, rng.integers(-1, 3, votes[400:].shape)
    first, second = start(weights=weights).prior, start(features, votes, weights).prior
    np.testing.assert_allclose(first.mean.weights, second.mean.weights, atol=1e-4)
    np.testing.assert_allclose(first.directions, second.directions, atol=1e-4)


def test_sparse_rows_give_what_dense_ones_do():
    @jax.jit
    def beliefs(features):
        state = MODEL.update(start(features), ALL, np.where(ALL < 40, LABELS, -1))
        state = dataclasses.replace(state, positions=state.positions[:40], labels=state.labels[:40])
        design = MODEL.design(KEY, state, joint.Request(ALL >= 0, ALL[:0], None, True))
        return state.probabilities, design.covariance(ALL[40:])

    dense = np.where(FEATURES > 1, FEATURES, 0).astype(np.float32)
    sparse = joint.SparseRows.from_scipy(scipy.sparse.csr_array(dense))
    for ours, expected in zip(beliefs(sparse), beliefs(dense), strict=True):
        np.testing.assert_allclose(ours, expected, atol=3e-3 * expected.max())


def test_votes_that_the_features_cannot_predict_leave_the_prior_flat(rng):
    assert start(votes=rng.permutation(VOTES)).probabilities.max(axis=1).mean() < 0.4


def test_the_prior_is_surer_than_sources_that_err_at_random():
    votes = make_votes(LABELS, [0.6] * 6, 0.6)
    soft = softmax(np.log(3) * (votes[:, :, None] == np.arange(3)).sum(axis=1), axis=1)
    weak = joint.WeakLabels(soft, UNIFORM, votes.astype(VOTES.dtype))
    probabilities = np.asarray(MODEL.init(KEY, FEATURES, weak, np.ones(ROWS)).probabilities)
    accuracy = np.mean(probabilities.argmax(axis=1) == LABELS)
    assert accuracy > 0.93 > 0.75 > soft.max(axis=1).mean()
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_answers_lower_the_trust_in_inverted_votes_and_undo_them():
    right, labels = start(), np.where(ALL < 40, LABELS, -1)
    negated = dataclasses.replace(
        right.prior, mean=jax.tree.map(jax.numpy.negative, right.prior.mean)
    )
    kept = MODEL.update(right, ALL, labels)
    undone = MODEL.update(dataclasses.replace(right, prior=negated), ALL, labels)
    assert undone.trust < 0.9 < kept.trust
    assert np.mean(undone.probabilities.argmax(axis=1) == LABELS) > 0.9


def test_a_prior_is_worth_more_answers_if_its_sources_err_at_random(rng):
    stumps = np.column_stack([np.where(FEATURES[:, j] > 1, j % 3, -1) for j in range(6)])
    assert start(votes=rng.permutation(VOTES)).prior.sample_size < 50
    assert start(votes=stumps).prior.sample_size < 50 < 200 < start().prior.sample_size


def test_a_known_class_prior_sets_the_mean_probabilities():
    shares = np.array([0.7, 0.2, 0.1])
    state = start(model=dataclasses.replace(MODEL, class_prior=shares))
    np.testing.assert_allclose(state.probabilities.mean(axis=0), shares, atol=2e-3)


def test_a_batch_spreads_over_distinct_rows_and_runs_out_with_minus_one():
    kinds = ALL % 3
    picks = np.asarray(active.select(KEY, MODEL, start(FEATURES[kinds]), size=6, available=ALL < 5))
    assert sorted(kinds[picks[:3]]) == [0, 1, 2]
    assert sorted(picks[:5]) == [0, 1, 2, 3, 4]
    assert picks[5] == -1


def test_the_loop_sweeps_and_each_lane_is_its_solo_run():
    weak, labels = weak_labels(VOTES[:, [0, 1, 0, 1, 3, 4]], UNIFORM), np.where(ALL % 2, LABELS, -1)

    def run(seed, scale):
        options = {"model": MODEL, "votes": weak, "steps": 4, "batch": 5}
        rows, scales = (FEATURES, labels, FEATURES, LABELS), joint.Scales(features=scale)
        found = active.simulate(jax.random.key(seed), *rows, scales=scales, **options)
        return {"f1": found.macro_f1, "picks": found.picks}

    lanes = wsal.sweep(run, {"seed": [0, 1], "scale": [3.0, 6.0]}).outputs
    solo = run(1, 6.0)
    np.testing.assert_array_equal(lanes["picks"][-1], solo["picks"])
    np.testing.assert_allclose(lanes["f1"][-1], solo["f1"], atol=1e-6)
    assert len(np.unique(solo["picks"])) == 20
    assert (labels[solo["picks"]] >= 0).all()
    assert solo["f1"][0] < 0.6 < 0.9 < solo["f1"][-1]  # no rule votes the third class


def test_learning_curves_compare_strategies_for_classes():
    options = {"model": MODEL, "n_seeds": 4, "n_start": 6, "steps": 5, "batch": 5}
    curves = active.learning_curves(KEY, FEATURES, LABELS, ["margin"], **options)
    assert curves.metric == "macro_f1"
    assert curves.mean[1, -1] < 0.06 < curves.mean[1, 0]
    assert curves.against_random["margin"] < 1


def test_more_questions_than_rows_is_an_error():
    with pytest.raises(ValueError, match="505 labels needs a pool at least that large"):
        active.simulate(KEY, FEATURES, LABELS, FEATURES, LABELS, model=MODEL, steps=101, batch=5)
