import pickle

import numpy as np
import pandas as pd
import pytest

import wsal_jax as wsal
from benchmarks.regression import SOURCES, rmse, simulated_sources
from reference_torch.numeric import unbiased_targets
from tests.regression.test_learner import run
from wsal_jax import blr
from wsal_jax._core import Status
from wsal_jax.joint import NumericSources
from wsal_jax.joint.numeric_prior import numeric_targets

N_ROWS, WIDTH = 4000, 12


def problem(seed, hidden=0.3):
    rng = np.random.default_rng(seed)
    pool = rng.normal(size=(N_ROWS, WIDTH))
    signal = 10 + pool @ rng.normal(size=WIDTH) / WIDTH**0.5
    targets = signal + rng.normal(0, hidden, N_ROWS)
    return pool, signal, targets, simulated_sources(targets, rng)


def learner(pool, votes, **settings):
    return wsal.ActiveLearner(pool, "regression", votes=votes, basis="linear", **settings)


def test_8_answers_with_sources_beat_24_without():
    errors = []
    for seed in range(6):
        pool, signal, targets, votes = problem(seed)
        learners = run(learner(pool, votes), targets, 8), run(learner(pool, None), targets, 8, 16)
        errors.append([rmse(it.predict(pool), signal) for it in learners])
    assert np.less(*np.mean(errors, axis=0))


def test_sources_predict_before_any_answer_and_their_noise_is_recovered():
    pool, signal, _, votes = problem(0)
    fresh = learner(pool, pd.DataFrame(votes, columns=list(SOURCES)))
    assert np.corrcoef(fresh.predict(pool), signal)[0, 1] > 0.99
    report, (_, scale, noise, coverage) = fresh.report(), np.transpose(list(SOURCES.values()))
    assert report.sources == tuple(SOURCES)
    found = [learner(it[0], it[3]).report().noise / it[2].std() for it in map(problem, range(8))]
    np.testing.assert_allclose(np.mean(found, axis=0), noise, rtol=0.15)
    np.testing.assert_allclose(report.scale / report.scale[0], scale / scale[0], rtol=0.1)
    np.testing.assert_allclose(report.to_frame().coverage, coverage, atol=0.05)


def test_answers_repair_sources_in_the_wrong_unit_and_direction():
    pool, signal, targets, votes = problem(1)
    taught = run(learner(pool, 500 - 30 * votes), targets, 40)
    assert rmse(taught.predict(pool), signal) < 0.2
    assert {"source_0", "source_1"} <= set(taught.report().contradicted)
    assert "The answers contradict: " in str(taught.report())
    assert not run(learner(pool, votes), targets, 20).report().contradicted


def test_useless_sources_cost_little(rng):
    errors = []
    for pool, signal, targets, votes in map(problem, range(8)):
        both = (run(learner(pool, it), targets, 30, 30) for it in (rng.permutation(votes), None))
        errors.append([rmse(it.predict(pool), signal) for it in both])
    misled, alone = np.mean(errors, axis=0)
    assert misled < alone + 0.03


def test_pool_labels_use_what_the_sources_know_beyond_the_features():
    pool, _, targets, votes = problem(3, hidden=1.0)
    taught = run(learner(pool, votes), targets, 30)
    labels = taught.pool_labels()
    np.testing.assert_array_equal(labels[taught.labelled], taught.labels)
    assert rmse(labels, targets) < 0.75 * rmse(taught.predict(pool), targets)


def test_intervals_hold_with_sources():
    inside = []
    for seed in range(25):
        pool, _, targets, votes = problem(seed)
        taught = learner(pool, votes)
        for n in (3, 7):
            low, high = run(taught, targets, n).predict_interval(pool)
            inside.append(np.mean((low < targets) & (targets < high)))
    shares = np.reshape(inside, (-1, 2)).mean(axis=0)
    assert ((shares > 0.9) & (shares < 0.995)).all()


def test_rules_that_return_numbers_are_sources():
    pool = problem(0)[0]
    rules = [
        wsal.labeling_function(lambda row: 5.0 if row[0] > 0.5 else None, name="high"),
        wsal.labeling_function(lambda row: 1.0 if row[0] < -0.5 else None, name="low"),
    ]
    taught = pickle.loads(pickle.dumps(learner(pool, wsal.apply(rules, pool))))
    assert taught.report().sources == ("high", "low")
    np.testing.assert_allclose(
        taught.predict(np.outer([-1.2, 1.2], np.eye(WIDTH)[0])), [1, 5], atol=0.5
    )


@pytest.mark.parametrize(
    ("votes", "message"),
    [
        (np.ones((3, 2)), "votes have 3 rows"),
        (np.full((N_ROWS, 2), np.nan), "every source abstains"),
        (np.full((N_ROWS, 2), np.inf), "infinity at row 0, column 'source_0'"),
        (np.full((N_ROWS, 2), "spam"), "column of numbers"),
    ],
)
def test_bad_votes_are_named(votes, message):
    with pytest.raises(ValueError, match=message):
        learner(problem(0)[0], votes)


def test_votes_exclude_a_prior_on_the_coefficients_and_several_outputs():
    pool, _, _, votes = problem(0)
    with pytest.raises(ValueError, match="only the noise"):
        learner(pool, votes, prior=blr.Prior(cov=1.0))
    with pytest.raises(ValueError, match="one number for each row"):
        learner(pool, votes).tell([0], [[1.0, 2.0]])


def test_the_targets_that_train_the_guess_match_torch(parity, rng):
    values = np.column_stack([rng.normal(size=9), np.where(rng.random(9) < 0.5, np.nan, 2.0)])
    (bias, scale, noise), done = rng.uniform(0.5, 2, (3, 2)), Status.start()
    fields = map(parity.jax, (bias, scale, noise, np.ones(2), np.array(0.7), np.array(1.5)))
    ours = numeric_targets(NumericSources(*fields, done), parity.jax(values))
    twin = unbiased_targets(*map(parity.torch, (values, bias, scale, noise)), 1.5)
    for found, expected in zip(ours, twin, strict=True):
        parity.close(found, expected)
