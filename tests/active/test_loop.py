import jax
import numpy as np
import pytest

from benchmarks.regression import cubic_error, diabetes_error, rmse, simulated_sources
from reference_torch import active as reference
from wsal_jax import ActiveLearner, active, blr
from wsal_jax.datasets import make_cubic

KEY = jax.random.key(0)


def test_the_loop_matches_torch(parity, rng):
    features = rng.normal(size=(60, 3))
    targets = features @ [1.0, -2.0, 0.5] + rng.normal(0, 0.5, 60)
    rows = features[:40], targets[:40], features[40:], targets[40:]
    prior = blr.Prior(cov=2.0, noise=0.5, intercept=False)
    options = {"start": np.arange(2), "strategy": active.MaxVariance(), "steps": 8}
    run = active.simulate(
        KEY, *map(parity.jax, rows), basis="linear", prior=prior, robust=None, **options
    )
    tensors, cov = tuple(map(parity.torch, rows)), parity.torch(2 * np.eye(3))
    picks, errors = reference.simulate(reference.max_variance, tensors, [0, 1], cov, 0.5, 8)
    assert run.picks.ravel().tolist() == picks
    parity.close(run.mae, errors)
    assert run.labelled_at(3).tolist() == [0, 1, *picks[:3]]
    parity.close(
        np.abs(run.model_at(3).predict(parity.jax(rows[2])).mean - rows[3]).mean(), errors[3]
    )


@pytest.mark.parametrize("settings", [{}, {"votes": True}, {"goal": "minimize"}], ids=str)
def test_the_learner_and_the_scan_ask_and_predict_alike(x64, rng, settings):
    features = rng.uniform(-2, 2, (130, 3))
    targets = np.sin(2 * features[:, 0]) + features[:, 1] + rng.normal(0, 0.1, 130)
    rows = features[:100], targets[:100], features[100:], targets[100:]
    if "votes" in settings:
        settings = {"votes": simulated_sources(targets[:100], rng)}
    run = active.simulate(
        jax.random.key(3), *rows, start=np.array([4, 2]), steps=3, batch=4, **settings
    )
    learner = ActiveLearner(rows[0], "regression", random_state=3, **settings)
    learner.tell([4, 2], targets[[4, 2]])
    for picks, error in zip(np.asarray(run.picks), run.rmse[1:], strict=True):
        np.testing.assert_array_equal(learner.ask(4), picks)
        predicted = learner.tell(picks, targets[picks]).predict(rows[2])
        np.testing.assert_allclose(rmse(predicted, rows[3]), error, rtol=1e-5)


def test_diabetes_with_23_labels():
    assert diabetes_error() < 0.1574


@pytest.mark.parametrize("degree", [5, 7])
def test_the_cubic_with_20_picks(degree):
    assert cubic_error(degree) < 0.45


def test_learning_curves_include_random_picks_and_largest_variance_wins_on_a_right_model():
    options = {"basis": blr.Polynomial(3), "n_seeds": 16, "n_start": 2, "steps": 8}
    curves = active.learning_curves(KEY, *make_cubic(200), ["max_variance"], **options)
    assert curves.strategies == ("random", "max_variance")
    assert curves.n_labels.tolist() == [*range(2, 11)]
    np.testing.assert_array_equal(curves.errors[0, :, 0], curves.errors[1, :, 0])
    assert curves.against_random["max_variance"] < 0.8
    expected = np.std(curves.errors, axis=1, ddof=1) / 4
    np.testing.assert_allclose(curves.standard_error, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["margin"]}, "unknown strategy 'margin'"),
        ({"metric": "r2"}, "metric must be"),
        ({"test_share": 1.0}, "both pool and test rows"),
        ({"steps": 100}, "103 labels needs a pool"),
    ],
)
def test_impossible_simulations_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        active.learning_curves(KEY, *make_cubic(200), basis="linear", **options)
