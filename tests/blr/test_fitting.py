"""Several outputs, stated noise, outliers, categories and samples, on one padded shape."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from reference_torch import blr as reference
from wsal_jax import blr
from wsal_jax.blr.residuals import smoother
from wsal_jax.blr.robust import find_outliers
from wsal_jax.blr.subsampling import sample_rows

ROWS = 48
ONES = np.ones(ROWS)
SCALES = np.array([0.7, 1.5, 2.0, 3.0])
FIXED = blr.Kernel(length_scale=SCALES, trend=False)
EXACT = blr.Prior(cov=2.0, noise=0.1, intercept=False)

pytestmark = pytest.mark.usefixtures("x64")


def curves(features):
    return np.sin(2 * features[:, ::2]) + np.sin(features[:, 1::2])


@pytest.fixture
def rows(rng):
    features = rng.uniform(-2, 2, (ROWS, 4))
    return features, 4 + curves(features)[:, 0] + rng.normal(0, 0.05, ROWS)


@pytest.fixture
def new(rng):
    return np.random.default_rng(1).uniform(-2, 2, (ROWS, 4))


def fit(features, targets, weights=ONES, **options):
    return blr.fit_model(features, targets, "auto", weights=weights, **options)


def error(model, new):
    return np.sqrt(np.mean((model.predict(new).mean - 4 - curves(new)[:, 0]) ** 2))


def assert_same(first, second, rtol=1e-6):
    np.testing.assert_allclose([first.mean, first.std], [second.mean, second.std], rtol=rtol)


def test_each_output_gets_its_own_fit_to_the_targets_that_it_has(rows, new, rng):
    features, targets = rows[0], curves(rows[0]) * [[1, 100]] + rng.normal(0, 0.05, (ROWS, 2))
    targets[::5, 1] = np.nan
    model = fit(features, targets)
    together = model.predict(new)
    for output, column in enumerate(targets.T):
        alone = fit(features, np.nan_to_num(column), 1.0 * ~np.isnan(column))
        np.testing.assert_allclose(together.mean[:, output], alone.predict(new).mean, rtol=1e-6)
        assert_same(model.output(output).predict(new), alone.predict(new))
    scales = model.feature_map.covariance.length_scale
    assert scales[0, 0] < scales[0, 2] / 4
    assert scales[1, 2] < scales[1, 0] / 4
    assert not model.feature_map.covariance.status.diverged.any()


@pytest.mark.parametrize("noise", [None, 0.01])
def test_equal_targets_leave_the_intervals_as_wide_as_the_priors(rows, new, noise):
    options = {"scaling": blr.standardizer(blr.moments(new)), "prior": blr.Prior(noise=noise)}
    none, ten = (fit(rows[0], 0 * ONES, 1.0 * (np.arange(ROWS) < n), **options) for n in (0, 10))
    np.testing.assert_allclose(ten.posterior.prior_variance, none.posterior.prior_variance, 0.01)
    assert none.posterior.prior_variance > 1
    if noise is None:  # with a known noise, the ten rows do pin the function down near them
        before, after = (np.ptp(blr.interval(model.predict(new)), axis=0) for model in (none, ten))
        assert (after > 0.5 * before).all()


def test_a_stated_noise_for_each_target_gives_scikit_learns_process(rows, new, rng):
    noise = rng.choice([0.02, 0.5, np.nan], ROWS)
    alpha = np.nan_to_num(noise, nan=0.1) ** 2
    peer = GaussianProcessRegressor(2.0 * Matern(SCALES, nu=2.5), alpha=alpha, optimizer=None)
    model = blr.fit_model(*rows, FIXED, EXACT, noise=noise)
    mean, covariance = peer.fit(*rows).predict(new, return_cov=True)
    np.testing.assert_allclose(model.predict(new).mean, mean, atol=1e-5)
    np.testing.assert_allclose(blr.covariance_between(model, new, new), covariance, atol=1e-5)
    evidence = peer.log_marginal_likelihood_value_
    np.testing.assert_allclose(model.posterior.log_evidence, evidence, atol=1e-4)


def test_stated_noise_and_missing_targets_match_torch(parity, rng):
    features, targets, noise = rng.normal(size=(12, 2)), *rng.uniform(0.2, 1, (2, 12, 2))
    targets[3, 1] = noise[5, 0] = np.nan
    model = blr.fit_model(
        *map(parity.jax, (features, targets)), prior=EXACT, noise=parity.jax(noise)
    )
    means = jax.jit(blr.Model.predict)(model, parity.jax(features)).mean
    covariances, gram = (
        blr.covariance_between(model, *[parity.jax(features)] * 2),
        2 * features @ features.T,
    )
    for output, kept in enumerate(~np.isnan(targets.T)):
        known = targets[kept, output], np.nan_to_num(noise[kept, output], nan=0.1)
        arrays = gram[kept][:, kept], gram[kept], gram, *known
        mean, covariance = reference.process(*(torch.tensor(array) for array in arrays))
        parity.close(means[:, output], mean)
        parity.close(covariances[output], covariance)


def test_the_noise_of_the_other_targets_is_inferred(rng):
    features, is_rough = rng.normal(size=(400, 2)), np.arange(400) % 2 == 0
    targets = features @ [1.0, -2.0] + rng.normal(size=400) * np.where(is_rough, 10, 0.1)

    def posterior(noise):
        return blr.fit_model(features, targets, noise=noise).posterior

    for level, is_stated, inferred in ((10, is_rough, 0.1), (0.1, ~is_rough, 10)):
        found = posterior(np.where(is_stated, level, np.nan))
        np.testing.assert_allclose(found.noise_variance**0.5, inferred, rtol=0.15)
        np.testing.assert_allclose(found.coef / features.std(axis=0) / 2**0.5, [1, -2], atol=0.03)
    np.testing.assert_allclose(posterior(np.full(400, 3.0)).noise_variance, 9)
    plain = posterior(None).noise_variance
    np.testing.assert_allclose(posterior(np.full(400, np.nan)).noise_variance, plain)


def test_a_stated_noise_reaches_the_length_scales(rows):
    features = rows[0]
    targets = features[:, 0] + 0.3 * np.sin(6 * features[:, 0])
    exact, rough = (
        blr.adapt("auto", None, features, targets, ONES, blr.Prior(noise=noise)).covariance
        for noise in (0.01, 1.0)
    )
    assert rough.length_scale[0] > 3 * exact.length_scale[0]


@pytest.mark.parametrize("slips", [{}, {3: 10}, {3: 0.1}, {3: 1e6, 7: 10, 11: -1}])
def test_slips_are_named_and_the_fit_is_that_of_the_other_rows(rows, new, slips):
    features, targets = rows
    targets[list(slips)] *= list(slips.values())
    scaling = blr.standardizer(blr.moments(features))
    model = fit(features, targets, scaling=scaling, robust=blr.Robust())
    assert list(np.flatnonzero(model.outliers)) == list(slips)
    assert model.status.converged
    without = fit(features, targets, ONES * ~model.outliers, scaling=scaling)
    assert_same(model.predict(new), without.predict(new))


def test_a_repeat_confirms_an_extreme_target(rows):
    features, targets = rows
    features[4], targets[3:5] = features[3], (12.0, 12.05)
    scaling = blr.standardizer(blr.moments(features))
    assert not fit(features, targets, scaling=scaling, robust=blr.Robust()).outliers.any()


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_rise_is_no_outlier(seed):
    features = np.random.default_rng(seed).uniform(-2, 2, (ROWS, 4))
    targets, scaling = np.exp(1.5 * features[:, 0]), blr.standardizer(blr.moments(features))
    weights = 1.0 * (np.arange(ROWS) < 16)
    assert not fit(features, targets, weights, scaling=scaling, robust=blr.Robust()).outliers.any()


def test_many_outliers_among_many_rows_do_not_hide_each_other(rng):
    features, is_wild = rng.normal(size=(400, 2)), np.arange(400) % 12 == 0
    targets = (20 + features @ [1.0, -2.0] + rng.normal(size=400)) * np.where(is_wild, 10, 1)
    model = blr.fit_model(features, targets, robust=blr.Robust())
    np.testing.assert_array_equal(model.outliers, is_wild)


def test_leave_one_out_errors_and_outliers_match_refits_in_torch(parity, rng):
    features = rng.normal(size=(30, 3))
    targets = features @ [1.0, -2.0, 0.5] + rng.normal(0, 0.3, 30)
    targets[[4, 9]] += 15, -40
    prior = blr.Prior(cov=2.0, noise=0.5, intercept=False)

    @jax.jit
    def judge(features, targets):
        model = blr.Model(blr.Identity(), blr.fit(features, targets, prior))
        fit = smoother(model, features, targets, 1 + 0 * targets)
        return fit.residuals / (1 - fit.leverage), find_outliers(blr.Robust(), fit, targets)

    errors, outliers = judge(parity.jax(features), parity.jax(targets))
    gram, twin = parity.torch(8 * features @ features.T), parity.torch(targets)
    parity.close(errors, reference.leave_one_out(gram, twin)[0])
    assert list(np.flatnonzero(outliers)) == sorted(reference.outliers(gram, twin)) == [4, 9]


def test_fences_name_sentinels_and_spare_long_tails_and_rare_values(parity, rng):
    pool = np.column_stack([rng.normal(size=300), rng.lognormal(0, 2.5, 300), np.arange(300) == 5])
    pool[7, 0], pool[9, 1] = 99999, -99999
    fences = blr.fences(parity.jax(np.pad(pool, ((0, 20), (0, 0)))), np.arange(320) < 300)
    assert np.argwhere(fences.is_wild(parity.jax(pool))).tolist() == [[7, 0], [9, 1]]
    parity.close(fences(parity.jax(pool)), reference.without_wild_cells(parity.torch(pool)))


def test_a_category_has_one_length_scale_and_equally_distant_levels(rng):
    levels = rng.choice(3, ROWS, p=[0.7, 0.2, 0.1])
    features = np.column_stack([np.eye(3)[levels], rng.uniform(-2, 2, ROWS)])
    targets = np.sin(2 * features[:, 3] + levels)
    groups = np.array([0, 0, 0, 1], np.int32)
    scaling = blr.standardizer(blr.moments(features), groups, groups == 0)
    np.testing.assert_allclose(scaling.n_inputs, 2)
    np.testing.assert_allclose(scaling(features).var(axis=0) @ np.eye(2)[groups], 1)
    scales = fit(features, targets, scaling=scaling).feature_map.covariance.length_scale
    np.testing.assert_allclose(scales[:3], scales[0])


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_columns_of_zeros_change_nothing(rows, new, basis):
    narrow = blr.fit_model(rows[0][:, :2], rows[1], basis, weights=ONES).predict(new[:, :2])
    mask = np.array([[1, 1, 0, 0]])
    wide = blr.fit_model(rows[0] * mask, rows[1], basis, weights=ONES).predict(new * mask)
    assert_same(wide, narrow)


@given(st.integers(0, 2**31))
def test_a_sample_has_distinct_used_rows_and_ignores_padding(seed):
    rng = np.random.default_rng(seed)
    is_used = rng.random(100) < rng.random()
    positions, is_drawn = sample_rows(is_used, 16, seed % 7)
    drawn = np.asarray(positions)[np.asarray(is_drawn)]
    assert len(set(drawn)) == len(drawn) == min(16, is_used.sum())
    assert is_used[drawn].all()
    np.testing.assert_array_equal(sample_rows(np.pad(is_used, (0, 28)), 16, seed % 7)[0], positions)


def test_draws_of_a_kernel_model_have_its_mean_and_deviation(rows, new):
    model, key = fit(*rows, 1.0 * (np.arange(ROWS) < 20)), jax.random.key(0)
    far = 2 * new
    draws, prediction = np.asarray(blr.sample(key, model, 4000, far)), model.predict(far)
    deviation = np.sqrt(prediction.model_variance)
    np.testing.assert_allclose(draws.std(axis=0), deviation, rtol=0.07)
    assert (np.abs(draws.mean(axis=0) - prediction.mean) < 0.1 * deviation).all()
    covariance = blr.covariance_between(model, far, far)
    assert np.abs(np.corrcoef(draws.T) - covariance / np.outer(deviation, deviation)).max() < 0.25
    with pytest.raises(ValueError, match="Draw the function"):
        blr.sample(key, model.posterior, 1)


@pytest.mark.parametrize("prior", [blr.Prior(), EXACT], ids=["inferred", "given"])
def test_derivatives_by_a_length_scale_are_right(rows, new, prior):
    features, weights = rows[0], 1.0 * (np.arange(ROWS) < 40)
    features[1] = features[0]

    @jax.jit
    def results(scale):
        basis = replace(FIXED, length_scale=scale)
        model = blr.fit_model(features, rows[1], basis, prior, weights)
        prediction = model.predict(new)
        return jax.numpy.stack(
            [model.posterior.log_evidence, prediction.mean[0], prediction.std[0]]
        )

    difference = (results(1.5 + 1e-5) - results(1.5 - 1e-5)) / 2e-5
    np.testing.assert_allclose(jax.jit(jax.jacrev(results))(1.5), difference, rtol=1e-4)


def test_a_polynomials_prior_may_include_its_constant(rng):
    x, mean = rng.uniform(-1, 1, (20, 1)), rng.normal(size=6)
    targets, cov = rng.normal(size=20), np.eye(6) + 0.5
    model = blr.fit_model(x, targets, blr.Polynomial(5), blr.Prior(mean, cov, 0.5))
    arrays = np.vander(x[:, 0], 6, increasing=True), targets, mean, cov
    expected = reference.posterior(*map(torch.tensor, arrays), 0.5)[0]
    coef, intercept, _ = blr.polynomial_coefficients(model)
    np.testing.assert_allclose(np.r_[intercept, coef], expected, rtol=1e-9)
