import jax
import numpy as np
import pytest
import torch

from reference_torch import joint as reference
from tests.joint.problems import blobs, soft_labels
from wsal_jax import active, joint
from wsal_jax.active.classification import margin_uncertainty

KEY = jax.random.key(0)
CLASS_PRIOR = np.array([0.5, 0.3, 0.2])
SCALES = (2.0, 1.5, 0.7, 0.3)
PROBLEM = blobs(n_rows=60, width=3)
PROBLEM.votes[:20, 0] = PROBLEM.labels[:20]  # one source that votes several classes
INPUTS = soft_labels(PROBLEM.votes, CLASS_PRIOR), CLASS_PRIOR, PROBLEM.votes.astype(np.int8)


def twins(parity, derived_share=None, **settings):
    """Our model and its starting state, and the reference's scaled pool and prior."""
    model = joint.Classifier(3, basis="linear", scales=joint.Scales(*SCALES), **settings)
    weak = joint.WeakLabels(*map(parity.jax, INPUTS), derived_share)
    state = model.init(KEY, parity.jax(PROBLEM.features), weak)
    pool = reference.standardize(*[parity.torch(PROBLEM.features)] * 2)
    prior = reference.start(pool, *map(parity.torch, (*INPUTS, state.targets.held_out)))
    return model, state, pool, prior


def test_the_prior_its_updates_and_the_questions(parity):
    model, state, pool, prior = twins(parity, tol=1e-12 if parity.dtype == "float64" else 1e-6)
    design, scales = reference.design(pool, pool), reference.Scales(*SCALES)
    parity.close(state.probabilities, (design @ prior.mean).softmax(dim=1))

    known = np.full(9, -1)
    for step in range(0, 9, 3):
        state = model.update(state, known, PROBLEM.labels[known])
        known[step : step + 3] = active.select(KEY, model, state, size=3)
    state = model.update(state, known, PROBLEM.labels[known])
    asked, probabilities = reference.simulate(
        prior, pool, parity.torch(PROBLEM.labels), 3, 3, scales
    )
    assert known.tolist() == asked
    parity.close(state.probabilities, probabilities)

    rows, errors = np.arange(60), reference.error_features(prior, design, scales)
    seen = model.design(KEY, state, joint.Request(rows >= 0, rows[:0], None, True))
    covariance = jax.jit(joint.ClassificationDesign.covariance)(seen, rows)
    parity.close(covariance, reference.covariance(errors, errors[asked], probabilities[asked]))


def test_votes_derived_from_the_features_give_a_prior_of_the_assumed_accuracy(parity):
    model, state, pool, prior = twins(parity, 0.8, derived_accuracy=0.4, tol=1e-6)
    design, labels = reference.design(pool, pool), PROBLEM.labels[:9]
    assert state.probabilities.max(axis=1).mean() == pytest.approx(1 - 0.8 * 0.6, abs=0.005)
    prior = reference.doubt_derived(prior, design, 0.8, 0.4)
    theirs = reference.update(prior, design[:9], parity.torch(labels), reference.Scales(*SCALES))
    ours = model.update(state, np.arange(9), labels).probabilities
    np.testing.assert_allclose(ours, theirs(design).cpu(), atol=0.005)  # ours samples the rows


def test_the_default_tolerance_moves_no_probability_by_a_hundredth(parity):
    model, state, pool, prior = twins(parity)
    design, labels = reference.design(pool, pool), PROBLEM.labels[:9]
    theirs = reference.update(prior, design[:9], parity.torch(labels), reference.Scales(*SCALES))
    ours = model.update(state, np.arange(9), labels).probabilities
    np.testing.assert_allclose(ours, theirs(design).cpu(), atol=0.01)


@pytest.mark.parametrize(
    ("strategy", "twin"),
    [
        (active.CloseCalls(), reference.variance_reduction),
        (active.Information(), reference.information),
    ],
)
def test_batch_scores(parity, rng, strategy, twin):
    inputs = rng.dirichlet(np.ones(3), 12), np.cov(rng.normal(size=(12, 20)))
    ours = jax.jit(strategy.gains)(*map(parity.jax, (*inputs, np.ones(12))))
    parity.close(ours, twin(*map(parity.torch, inputs)))
    parity.close(
        jax.jit(margin_uncertainty)(parity.jax(inputs[0])),
        reference.margin(parity.torch(inputs[0])),
    )


def test_the_reference_stops_when_the_pool_runs_out():
    assert sorted(reference.pick_batch(torch.full((2, 2), 0.5), torch.eye(2), 5)) == [0, 1]
