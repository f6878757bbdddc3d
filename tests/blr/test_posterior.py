import chex
import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import BayesianRidge

from reference_torch import blr as reference
from wsal_jax import blr
from wsal_jax._core.triangular import tall_factor


@pytest.fixture
def rows(rng):
    features = rng.normal(size=(20, 3))
    return features, 1 + features @ [1.0, -2.0, 0.5] + rng.normal(0, 0.5, 20)


def test_posterior_predictions_and_gradients_match_torch(parity, rows, rng):
    root = rng.normal(size=(3, 3))
    arrays = (*rows, rng.normal(size=3), root @ root.T + np.eye(3), np.array(0.7))

    def evidence(features, targets, *prior):
        posterior = blr.fit(features, targets, blr.Prior(*prior, intercept=False))
        return posterior.log_evidence, (posterior, blr.predict(posterior, features))

    slope = jax.jit(jax.grad(evidence, argnums=(0, 2, 4), has_aux=True))
    slopes, (ours, prediction) = slope(*map(parity.jax, arrays))
    tensors = [parity.torch(array).requires_grad_() for array in arrays]
    mean, cov, log_evidence = reference.posterior(*tensors)
    expected = (mean, cov, log_evidence, *reference.predict(tensors[0], mean, cov, tensors[4]))
    found = (ours.coef, ours.covariance, ours.log_evidence, prediction.mean, prediction.variance)
    expected += torch.autograd.grad(log_evidence, tensors[::2])
    for pair in zip(found + slopes, expected, strict=True):
        parity.close(*pair)


def test_average_over_scales_matches_a_dense_quadrature_in_torch(parity, rows):
    ours = blr.fit(*map(parity.jax, rows), blr.Prior(standardize=False))
    grid = parity.torch(np.linspace(-25, 25, 501))
    expected = reference.averaged_posterior(*map(parity.torch, rows), grid)
    found = ours.coef, ours.covariance, ours.noise_variance, ours.log_evidence
    for value, twin in zip(found, expected, strict=True):
        # Forty nodes leave out tails of a millionth, in either precision.
        np.testing.assert_allclose(value, twin.cpu(), atol=2e-4 * float(twin.abs().max()))


def test_bayesian_ridge_agrees_at_its_own_scales(x64, rows):
    peer = BayesianRidge().fit(*rows)
    ours = blr.fit(*rows, blr.Prior(cov=1 / peer.lambda_, noise=peer.alpha_**-0.5))
    np.testing.assert_allclose(ours.coef, peer.coef_, rtol=1e-9)
    np.testing.assert_allclose(ours.intercept, peer.intercept_, rtol=1e-9)
    np.testing.assert_allclose(ours.covariance, peer.sigma_, rtol=1e-9)


def test_a_flat_prior_gives_the_classical_intervals(x64, rows):
    features, targets = rows
    design = np.column_stack([np.ones(20), features])
    coef, squares = np.linalg.lstsq(design, targets)[:2]
    leverage = np.sum(design * np.linalg.pinv(design).T, axis=1)
    expected = stats.t.interval(0.9, 16, design @ coef, np.sqrt(squares / 16 * (1 + leverage)))
    prediction = blr.predict(blr.fit(*rows, blr.Prior(cov=np.inf)), features)
    np.testing.assert_allclose(blr.interval(prediction, 0.9), expected, rtol=1e-8)


@given(st.integers(0, 2**31))
def test_any_split_into_updates_equals_the_batch_fit(seed):
    rng = np.random.default_rng(seed)
    features, targets = rng.normal(1000, 1, (20, 3)), rng.normal(size=20)
    part = rng.integers(rng.integers(1, 4), size=20)
    with jax.enable_x64(True):
        posterior = blr.fit(features, targets, weights=1.0 * (part == 2))
        for index in (1, 0):
            posterior = blr.update(posterior, features, targets, 1.0 * (part == index))
        whole = blr.fit(features, targets, weights=np.ones(20))
        for name in ("coef", "covariance", "intercept", "noise_variance", "log_evidence"):
            np.testing.assert_allclose(getattr(posterior, name), getattr(whole, name), 1e-6, 1e-10)


def test_a_weight_counts_as_copies_and_zero_hides_even_nan(x64, rows):
    features, targets = rows
    kept = np.r_[0:10, 0:10]
    twice = blr.fit(features[kept], targets[kept], weights=np.ones(20))
    features[10:] = np.nan
    weighted = blr.fit(features, targets, weights=np.repeat([2.0, 0.0], 10))
    chex.assert_trees_all_close(
        (weighted.coef, weighted.covariance), (twice.coef, twice.covariance), rtol=1e-8
    )


def test_each_output_gets_the_fit_it_would_get_alone(x64, rows, rng):
    features, first = rows
    targets = np.column_stack([first, 100 * rng.normal(size=20)])
    together = blr.predict(blr.fit(features, targets), features)
    for output in range(2):
        alone = blr.predict(blr.fit(features, targets[:, output], weights=np.ones(20)), features)
        np.testing.assert_allclose(together.mean[:, output], alone.mean, rtol=1e-8)
        np.testing.assert_allclose(together.std[:, output], alone.std, rtol=1e-8)


def test_samples_have_the_posterior_moments(x64, rows):
    posterior = blr.fit(*rows, weights=np.ones(20))
    coef, intercept = map(np.asarray, blr.sample(jax.random.key(0), posterior, 40_000))
    np.testing.assert_allclose(coef.mean(axis=0), posterior.coef, atol=0.005)
    np.testing.assert_allclose(np.cov(coef.T), posterior.covariance, atol=0.001)
    at_zero = blr.predict(posterior, np.zeros((20, 3))).model_variance[0]
    np.testing.assert_allclose(intercept.var(), at_zero, rtol=0.05)


def test_float32_fits_raw_degree_7_features_where_the_normal_equations_fail(rng):
    x = np.linspace(0, 10, 2000, dtype=np.float32)[:, None]
    features, truth = blr.polynomial_features(x, 7), np.sin(x[:, 0] / 2)
    assert np.linalg.cond(np.asarray(features, float)) ** 2 > 1e6 / np.finfo(np.float32).eps
    targets = truth + rng.normal(0, 0.1, 2000).astype(np.float32)
    prediction = blr.predict(blr.fit(features, targets, blr.Prior(cov=1.0, noise=0.1)), features)
    assert np.abs(prediction.mean - truth).max() < 0.05
    assert prediction.model_variance.min() > 0


@pytest.mark.parametrize("smallest", [1, 1e-6, 0])
def test_a_tall_factor_keeps_small_singular_values(x64, rng, smallest):
    left, right = (
        np.linalg.qr(rng.normal(size=(300, 3)))[0],
        np.linalg.qr(rng.normal(size=(3, 3)))[0],
    )
    factor = jax.jit(tall_factor)(left @ np.diag([1, 1, smallest]) @ right)
    np.testing.assert_allclose(np.linalg.svd(factor)[1], [1, 1, smallest], rtol=1e-8, atol=1e-13)


def test_a_wide_float32_factor_of_collinear_columns_is_finite_and_right(rng):
    rows = (rng.normal(size=(1200, 5)) @ rng.normal(size=(5, 272))).astype(np.float32)
    factor, products = np.asarray(jax.jit(tall_factor)(rows)), rows.T @ rows
    np.testing.assert_allclose(factor.T @ factor, products, atol=1e-3 * products.max())


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"got \(4, 2\) and \(3,\)"):
        blr.fit(np.ones((4, 2)), np.ones(3))
    with pytest.raises(ValueError, match="for 2 coefficients"):
        blr.fit(np.ones((4, 2)), np.ones(4), blr.Prior(cov=np.ones(3)))
