import jax
import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.preprocessing import PolynomialFeatures

from reference_torch import blr as reference
from wsal_jax import blr
from wsal_jax.blr import covariance, tuning

SCALES = np.array([0.7, 1.5])


@pytest.fixture
def rows(rng):
    features = rng.uniform(-2, 2, (30, 2))
    return features, np.sin(2 * features[:, 0]) + rng.normal(0, 0.05, 30)


def test_polynomial_features_match_torch_and_scikit_learn(parity, rows):
    ours = blr.polynomial_features(parity.jax(rows[0]), 3)
    parity.close(ours, reference.polynomial_features(parity.torch(rows[0]), 3))
    peer = PolynomialFeatures(3, include_bias=False).fit(rows[0])
    np.testing.assert_array_equal(blr.polynomial_powers(2, 3), peer.powers_)


@pytest.mark.parametrize(("kind", "noise"), [("matern", None), ("rbf", 0.5)])
def test_correlations_and_the_slope_of_the_evidence_match_torch(parity, rows, kind, noise):
    features, targets = map(parity.jax, rows)
    one, zeros = parity.jax(1.0), parity.jax(np.zeros(2))
    curve = covariance.Covariance(zeros, parity.jax(SCALES), one, None, kind)
    gram = jax.jit(covariance.Covariance.correlation)(curve, features, features)
    twin = reference.kernel(*map(parity.torch, (rows[0], rows[0], SCALES)), kind).requires_grad_()
    parity.close(gram, twin)
    weights, variance = parity.jax(np.ones(30)), noise and parity.jax([noise**2])
    slope = jax.jit(tuning.evidence_gradient)(gram, targets[:, None], weights, variance)
    evidence = reference.kernel_log_evidence(twin, parity.torch(rows[1]), noise)
    parity.close(slope, torch.autograd.grad(evidence, twin)[0])


@pytest.mark.parametrize(
    ("kind", "peer"), [("rbf", RBF(SCALES)), ("matern", Matern(SCALES, nu=2.5))]
)
def test_a_kernel_basis_is_scikit_learns_gaussian_process(x64, rows, rng, kind, peer):
    new = rng.uniform(-4, 4, (30, 2))
    process = GaussianProcessRegressor(2.0 * peer, alpha=0.01, optimizer=None).fit(*rows)
    prior = blr.Prior(cov=2.0, noise=0.1, intercept=False)
    model = blr.fit_model(*rows, blr.Kernel(kind, SCALES, trend=False), prior)
    prediction, (mean, std) = model.predict(new), process.predict(new, return_std=True)
    np.testing.assert_allclose(prediction.mean, mean, atol=1e-5)
    np.testing.assert_allclose(prediction.model_variance, std**2, atol=1e-5)
    evidence = process.log_marginal_likelihood_value_
    np.testing.assert_allclose(model.posterior.log_evidence, evidence, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "peer"), [("rbf", RBF(SCALES)), ("matern", Matern(SCALES, nu=2.5))]
)
def test_fourier_features_approach_their_kernel(rows, kind, peer):
    basis = blr.Kernel(kind, SCALES, trend=False, n_fourier=20_000)
    expanded = np.asarray(blr.expand(blr.adapt(basis, None, *rows, np.ones(30)), rows[0]))
    np.testing.assert_allclose(expanded @ expanded.T, peer(rows[0]), atol=0.03)


def test_the_evidence_finds_the_relevant_input_and_tells_curves_from_lines(rows, rng):
    features, curved = rows
    straight = features @ [1.0, 2.0] + rng.normal(0, 0.05, 30)
    curve, line = (
        blr.adapt(blr.Kernel(), None, features, targets, np.ones(30)).covariance
        for targets in (curved, straight)
    )
    assert curve.length_scale[1] > 5 * curve.length_scale[0]
    assert curve.amplitude > 0.9
    assert line.amplitude < 0.1
