import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from wsal_jax import BayesianRegressor, blr
from wsal_jax._host import streaming, streaming_fit
from wsal_jax.blr.streaming import moments_at

COEF = np.array([1.0, -2.0, 0.5])


@pytest.fixture
def rows(rng):
    features = rng.normal(size=(100, 3))
    return features, 4 + features @ COEF + rng.normal(0, 0.1, 100)


def assert_same_fit(first, second, features, rtol=1e-7):
    expected = second.predict(features, return_std=True)
    np.testing.assert_allclose(first.predict(features, return_std=True), expected, rtol=rtol)


def test_scikit_learns_estimator_checks():
    assert len(check_estimator(BayesianRegressor(), on_skip=None)) > 50


def test_a_grid_search_over_a_pipeline_prefers_the_right_prior(rows):
    pipeline = make_pipeline(StandardScaler(), BayesianRegressor(noise=0.1))
    search = GridSearchCV(pipeline, {"bayesianregressor__prior_cov": [1e-6, 1.0]}, cv=3).fit(*rows)
    assert search.best_params_ == {"bayesianregressor__prior_cov": 1.0}
    assert search.best_score_ > 0.99


def test_coefficients_and_noise_are_in_the_users_units(rows):
    units = np.array([1e-4, 1, 1e6])
    model = BayesianRegressor().fit(rows[0] * units, rows[1])
    np.testing.assert_allclose(model.coef_ * units, COEF, atol=0.03)
    np.testing.assert_allclose(np.sqrt(np.diag(model.coef_cov_)) * units, 0.01, rtol=0.25)
    np.testing.assert_allclose([model.intercept_, model.noise_], [4, 0.1], atol=0.03)


def test_nists_certified_coefficients(data_folder):
    paths = sorted((data_folder / "nist").glob("*.npz"))
    assert len(paths) == 11
    for problem in map(np.load, paths):
        model = BayesianRegressor(prior_cov=np.inf, fit_intercept=False)
        model.fit(problem["design"], problem["y"])
        np.testing.assert_allclose(model.coef_, problem["certified_coefficients"], rtol=1e-5)


@pytest.mark.parametrize("n_labels", [3, 4, 6, 20])
def test_intervals_hold_from_three_labels(rng, n_labels):
    inside = []
    for _ in range(150):
        features = rng.normal(size=(100, 3))
        targets = features @ rng.normal(size=3) + rng.normal(0, rng.choice([0.1, 0.5, 2]), 100)
        model = BayesianRegressor().fit(features[:n_labels], targets[:n_labels])
        low, high = model.predict_interval(features)
        inside.append(((low < targets) & (targets < high))[n_labels:])
    assert 0.9 < np.mean(inside) < 0.995


@pytest.mark.parametrize("n_rows", [0, 1, 2])
def test_unseen_directions_keep_the_priors_variance(n_rows):
    model = BayesianRegressor(prior_mean=COEF, prior_cov=4.0, noise=0.5, fit_intercept=False)
    mean, std = model.fit(np.eye(3)[:n_rows], np.ones(n_rows)).predict(np.eye(3), return_std=True)
    np.testing.assert_allclose(std[n_rows:] ** 2, 4.25)
    np.testing.assert_allclose(mean[n_rows:], COEF[n_rows:])
    assert (std[:n_rows] < 0.75).all()


def test_an_inferred_prior_is_also_unsure_off_the_span_of_the_rows():
    features = np.outer([-1, 0, 1, 2], np.ones(3))
    model = BayesianRegressor().fit(features, [-3, 0.01, 3, 6])
    on, off = model.predict([[1, 1, 1], [2, -1, 0.5]], return_std=True)[1]
    assert off > 20 * on


@pytest.mark.parametrize("basis", ["linear", "polynomial", "auto"])
def test_shifts_and_units_change_nothing(rows, basis):
    features, targets = rows
    mean, std = BayesianRegressor(basis).fit(*rows).predict(features, return_std=True)
    moved = features * [0.01, 1, 100] + 2000
    far = BayesianRegressor(basis).fit(moved, 10 * targets + 1e9).predict(moved, return_std=True)
    np.testing.assert_allclose([(far[0] - 1e9) / 10, far[1] / 10], [mean, std], atol=1e-5)


@pytest.mark.parametrize("basis", ["linear", "polynomial", "auto"])
def test_constant_and_repeated_columns_and_a_constant_target(rows, basis):
    column = rows[0][:, 0]
    features = np.column_stack([column, column, np.full(100, 0.1)])
    mean, std = BayesianRegressor(basis).fit(features, 3 * column).predict(features, True)
    np.testing.assert_allclose(mean, 3 * column, atol=1e-4)
    assert ((std >= 0) & (std < 0.01)).all()
    mean, std = BayesianRegressor(basis).fit(features, np.full(100, 1e9)).predict(features, True)
    np.testing.assert_array_equal(mean, 1e9)
    assert ((std > 1) & (std < 10)).all()  # equal targets give no scale, so the prior's stands


def test_the_intercepts_uncertainty_is_included(rows):
    features, targets = (part[:4] for part in rows)
    model = BayesianRegressor(prior_cov=1.0, noise=2.0).fit(features, targets)
    std = model.predict(features.mean(axis=0, keepdims=True), return_std=True)[1]
    np.testing.assert_allclose(std**2, 4 * (1 + 1 / 4))


def test_a_raw_degree_8_polynomial(rng):
    x, coef = np.linspace(0, 10, 100)[:, None], rng.normal(size=8) / 5.0 ** np.arange(8)
    raw = x ** np.arange(1, 9)[None]
    for model, features in (
        (BayesianRegressor("polynomial", degree=8), x),
        (BayesianRegressor(), raw),
    ):
        np.testing.assert_allclose(model.fit(features, 2 + raw @ coef).coef_, coef, rtol=1e-6)
        np.testing.assert_allclose(model.intercept_, 2)


def test_the_formula_names_the_columns(rows):
    frame = pd.DataFrame(rows[0], columns=["a", "b", "c"])
    model = BayesianRegressor("polynomial").fit(frame, 3 * frame.a**2 - 2 * frame.a * frame.b + 7)
    assert model.formula().startswith("3 a^2 - 2 a b ")
    assert model.formula().endswith(" + 7")
    np.testing.assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.predict(frame))
    with pytest.raises(ValueError, match="polynomial basis"):
        BayesianRegressor().fit(*rows).formula()


def test_a_function_as_the_basis(rows):
    model = BayesianRegressor(np.sin).fit(rows[0], np.sin(rows[0]) @ COEF)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).predict([[1, 2, 3]]), np.sin([1, 2, 3]) @ COEF
    )


@pytest.mark.parametrize("basis", ["linear", "polynomial", "auto"])
def test_partial_fit_and_batches_equal_one_fit(rows, basis):
    order = np.argsort(rows[0][:, 0])
    batches = [(rows[0][part], rows[1][part]) for part in np.split(order, [0, 1, 3, 50])]
    whole, stepwise = BayesianRegressor(basis).fit(*rows), BayesianRegressor(basis)
    for batch in batches:
        stepwise.partial_fit(*batch)
    assert_same_fit(stepwise, whole, rows[0])
    assert_same_fit(BayesianRegressor(basis).fit_batches(iter(batches)), whole, rows[0])


def test_a_memory_map_is_read_in_chunks(rng, tmp_path, monkeypatch):
    features = rng.normal(size=(500, 3))
    targets = features @ COEF + rng.normal(size=500)
    whole = BayesianRegressor().fit(features, targets)
    expected = whole.predict(features, return_std=True)
    np.save(tmp_path / "features.npy", features)
    mapped = np.load(tmp_path / "features.npy", mmap_mode="r")
    monkeypatch.setattr(streaming, "chunk_rows", lambda row_bytes: 128)
    found = BayesianRegressor().fit(mapped, targets).predict(mapped, return_std=True)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", ["plain", "far and constant", "collinear", "collinear later"])
def test_many_chunks_give_the_least_squares_fit_whatever_the_conditioning(kind, rng, monkeypatch):
    monkeypatch.setattr(streaming, "chunk_rows", lambda row_bytes: 128)
    features, weights = rng.normal(size=(1000, 3)), rng.integers(0, 3, 1000) * (np.arange(1000) > 0)
    if kind == "far and constant":
        features = np.column_stack([features[:, :2] + 1e6, np.full(1000, 0.1)])
    if kind.startswith("collinear"):
        first = 500 if kind == "collinear later" else 0
        features[first:] += 1e6 * rng.normal(size=(1000 - first, 1))
    targets = features @ COEF + rng.normal(size=1000)
    summary = BayesianRegressor().fit(features, targets, weights).model_.posterior.summary
    rows = np.repeat(np.column_stack([features, targets]), weights, axis=0)
    expected = np.linalg.qr(rows - rows.mean(axis=0), mode="r")
    if kind == "far and constant":
        assert not summary.factor[:, 2].any()
        expected = np.linalg.qr(np.delete(rows - rows.mean(axis=0), 2, axis=1), mode="r")
    found = np.linalg.qr(summary.factor[:, summary.factor.any(axis=0)], mode="r")
    np.testing.assert_allclose(summary.mean, rows.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(np.abs(np.diag(found)), np.abs(np.diag(expected)), rtol=1e-8)


SAMPLED = blr.Kernel(max_landmarks=64, max_tuning_rows=32, seed=3)


@pytest.fixture
def stream(rng, monkeypatch):
    """Four batches of a wave, sorted along it, and more rows than a fit keeps."""
    monkeypatch.setattr(streaming_fit, "MAX_KEPT_ROWS", 150)
    features = np.sort(rng.uniform(0, 10, (400, 1)), axis=0)
    targets = np.sin(2 * features[:, 0]) + rng.normal(0, 0.1, 400)
    return list(zip(np.split(features, 4), np.split(targets, 4), strict=True))


def joined(batches):
    return tuple(map(np.concatenate, zip(*batches, strict=True)))


@pytest.mark.parametrize(
    ("basis", "n_rows", "robust"),
    [("linear", 400, False), (SAMPLED, 400, False), ("linear", 100, True)],
)
def test_the_class_gives_what_fit_model_gives(stream, basis, n_rows, robust):
    features, first = (part[:n_rows] for part in joined(stream))
    targets = np.column_stack([first, 5 + features[:, 0] + first / 10])
    targets[3::7, 0], targets[5, 1] = np.nan, 60
    model = BayesianRegressor(basis, robust=robust).fit(features, targets)
    with jax.enable_x64(True):
        pure = blr.fit_model(features, targets, basis, robust=blr.Robust() if robust else None)
        expected, own = jax.device_get([moments_at(m, features) for m in (pure, model.model_)])
    for found in (model.predict(features, return_std=True), (own[0], own[2] ** 0.5)):
        np.testing.assert_allclose(found, (expected[0], expected[2] ** 0.5), rtol=1e-5, atol=1e-6)
    if robust:
        assert np.argwhere(model.outliers_).tolist() == [[5, 1]]
        np.testing.assert_allclose(features @ model.coef_.T + model.intercept_[None], own[0])


def test_an_output_may_go_missing_in_a_later_batch(rows):
    features, targets = rows[0], np.column_stack([rows[1], -rows[1]])
    targets[70:, 1] = np.nan
    model = BayesianRegressor().fit(features[:50], targets[:50])
    model.partial_fit(features[50:], targets[50:])
    alone = BayesianRegressor().fit(features[:70], targets[:70, 1])
    np.testing.assert_allclose(model.coef_, [BayesianRegressor().fit(*rows).coef_, alone.coef_])


def test_a_sorted_stream_with_a_kernel_is_as_fit_or_an_error(stream, monkeypatch):
    features, targets = joined(stream)
    whole = BayesianRegressor(SAMPLED).fit(features, targets)
    assert np.abs(whole.predict(features) - np.sin(2 * features[:, 0])).mean() < 0.03
    assert_same_fit(BayesianRegressor(SAMPLED).fit_batches(iter(stream)), whole, features, 1e-5)
    monkeypatch.setattr(streaming_fit, "MAX_HELD_BYTES", 10_000)
    assert_same_fit(BayesianRegressor(SAMPLED).fit_batches(stream), whole, features, 1e-5)
    with pytest.raises(ValueError, match="sorted stream"):
        BayesianRegressor(SAMPLED).fit_batches(iter(stream))
    with pytest.raises(ValueError, match="sorted stream"):
        BayesianRegressor(SAMPLED).fit(*joined(stream[:2])).partial_fit(*stream[3])


def test_a_kernel_on_many_rows_stops_keeping_them_and_still_learns(stream):
    model, sizes, (features, targets) = BayesianRegressor(SAMPLED), [], joined(stream)
    for start in range(4):
        model.partial_fit(features[start::4], targets[start::4])
        assert np.abs(model.predict(features) - np.sin(2 * features[:, 0])).mean() < 0.05
        sizes.append(len(pickle.dumps(model)))
    assert model.model_.posterior.summary.count == 400
    assert sizes[3] < sizes[1] + 100


def test_a_shuffled_stream_without_noise_is_not_taken_for_a_sorted_one(stream, rng):
    model = BayesianRegressor(SAMPLED)
    for features in rng.uniform(0, 1, (8, 100, 1)):
        model.partial_fit(features, features[:, 0] ** 2)
    np.testing.assert_allclose(model.predict(features), features[:, 0] ** 2, atol=1e-3)


def test_a_frame_may_hold_categories(rows, rng):
    frame = pd.DataFrame({"x": rows[0][:, 0], "kind": rng.choice(["a", "b", "c"], 100)})
    targets = np.sin(frame.x + frame.kind.map({"a": 0, "b": 1, "c": 2}))
    model = BayesianRegressor("auto").fit(frame, targets)
    assert model.score(frame[["kind", "x"]], targets) > 0.99
    assert len(set(model.model_.feature_map.covariance.length_scale)) == 2
    with pytest.raises(ValueError, match="row 0 of column 'kind' holds a category"):
        model.partial_fit(frame.assign(kind="d"), targets)
    with pytest.raises(ValueError, match="row 0, column 'x'"):
        model.fit(frame.assign(x=frame.x.shift()), targets)


def test_rows_in_different_orders_are_an_error(rows):
    frame, targets = pd.DataFrame(rows[0]), pd.Series(rows[1])
    for batch in ((frame, targets[::-1]), (frame, targets, targets[::-1])):
        with pytest.raises(ValueError, match="different orders"):
            BayesianRegressor().fit(*batch)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_six_by_six_prior_on_a_polynomial_of_degree_five(rows, fit_intercept):
    x, prior = rows[0][:, :1], {"prior_mean": np.arange(6), "prior_cov": np.eye(6) + 1, "noise": 2}
    model = BayesianRegressor("polynomial", degree=5, fit_intercept=fit_intercept, **prior)
    powers = np.vander(x[:, 0], 6, increasing=True)
    expected = BayesianRegressor(fit_intercept=False, **prior).fit(powers, rows[1]).coef_
    np.testing.assert_allclose(np.r_[model.fit(x, rows[1]).intercept_, model.coef_], expected)


def test_more_rows_and_other_widths_do_not_recompile(rows, compilations):
    model = BayesianRegressor().fit(rows[0][:5], rows[1][:5])
    model.predict(rows[0][:1], return_std=True)
    compilations.clear()
    for n in (6, 7, 100):
        model.partial_fit(rows[0][:n], rows[1][:n]).predict(rows[0][:n], return_std=True)
    BayesianRegressor().fit(rows[0][:, :2], rows[1]).predict(rows[0][:, :2], return_std=True)
    assert not compilations


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_number_is_named_by_row_and_column_and_changes_nothing(rows, value, word):
    model = BayesianRegressor().fit(*rows)
    before, (features, targets) = pickle.dumps(model), (part.copy() for part in rows)
    features[7, 2] = targets[9] = value
    with pytest.raises(ValueError, match=f"features hold {word} at row 107, column 2"):
        model.fit_batches([rows, (features, rows[1])])
    with pytest.raises(ValueError, match=f"labels hold {word} at row 9, column 0"):
        model.partial_fit(rows[0], targets)
    with pytest.raises(ValueError, match="row 7, column 2"):
        model.predict(features)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"basis": "cubic"}, "basis must be one of"),
        ({"basis": "polynomial", "degree": 0}, "degree must be"),
        ({"basis": "polynomial", "degree": 40}, "the limit is 5,000"),
        ({"basis": "rbf", "prior_mean": 1.0}, "no coefficients in your units"),
        ({"basis": lambda rows: rows[:2]}, "made 2 rows of 100"),
        ({"robust": "yes"}, "robust must be"),
        ({"noise": 0}, "noise must be"),
        ({"noise": "low"}, "noise must be"),
        ({"prior_mean": [1, 2, 3, 4]}, "the model has 3 coefficients"),
        ({"prior_cov": [1, -1, 1]}, "coefficient 1 a variance of -1"),
        ({"prior_cov": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]}, "positive definite"),
    ],
)
def test_bad_settings_are_named(rows, settings, message):
    with pytest.raises(ValueError, match=message):
        BayesianRegressor(**settings).fit(*rows)


def test_a_flat_prior_refuses_what_the_rows_cannot_determine(rows):
    model = BayesianRegressor(prior_cov=np.inf)
    for features in (rows[0][:2], rows[0][:, [0, 1, 1]]):
        with pytest.raises(ValueError, match="do not determine"):
            model.fit(features, rows[1][: len(features)])


def test_the_score_refuses_rows_in_different_orders(rng):
    features = pd.DataFrame(rng.normal(size=(30, 2)))
    model = BayesianRegressor().fit(features, features[0])
    assert model.score(features, features[0]) > 0.99
    with pytest.raises(ValueError, match="to_numpy"):
        model.score(features, features[0][::-1])
