"""`AuditSample`: its design, its two columns, sources of votes and numbers."""

import jax
import numpy as np
import pytest
from scipy.stats import t

from tests.auditing.pools import N_ROWS, calibrated, covers
from wsal_jax import auditing
from wsal_jax.estimators.audit import AuditSample
from wsal_jax.labeling.inputs import as_votes

EVERY_ROW = np.ones(N_ROWS, bool)


def drawn(n, seed=0, available=EVERY_ROW, **guide):
    sample = AuditSample.empty(N_ROWS)
    sample.draw(n, available, seed, **guide)
    return sample


def test_every_row_has_its_stratum_s_known_chance():
    probabilities, available = calibrated()[0], np.arange(N_ROWS) >= 200
    samples = [drawn(60, seed, available, probabilities=probabilities) for seed in range(100)]
    for seed, sample in enumerate(samples):
        sample.draw(60, available, seed)
    strata, chances = samples[0].strata, np.mean([s.numbers > 0 for s in samples], axis=0)
    np.testing.assert_allclose(np.bincount(strata), [200, *800 * np.array(auditing.SHARES)], atol=1)
    assert (np.diff(strata[200:][probabilities[200:].max(axis=1).argsort()]) >= 0).all()
    assert not chances[:200].any()
    expected = (20 / np.bincount(strata))[strata[200:]]
    errors = (chances[200:] - expected) / np.sqrt(expected * (1 - expected) / 100)
    assert np.mean(errors**2) == pytest.approx(1, abs=0.2)


def test_equal_doubts_give_one_stratum():
    assert len(np.unique(drawn(5, probabilities=np.full((N_ROWS, 3), 1 / 3)).strata)) == 1


def test_the_two_columns_restore_an_audit_in_any_row_order(rng):
    (probabilities, truth), later = calibrated(), calibrated(scale=2)[0]
    sample = drawn(80, probabilities=probabilities)
    labels, order = np.where(sample.numbers > 0, truth, -1), rng.permutation(N_ROWS)
    numbers = np.where(sample.numbers > 0, sample.numbers, np.nan)
    restored = AuditSample.from_columns(sample.strata[order], numbers[order])
    assert order[restored.positions].tolist() == sample.positions.tolist()
    found = restored.estimate_classes(later[order], labels[order], range(3))
    expected = sample.estimate_classes(later, labels, range(3))
    np.testing.assert_allclose(found.accuracy, expected.accuracy, atol=1e-5)


def test_rows_that_could_not_be_drawn_may_hold_anything():
    probabilities, truth = calibrated()
    sample = drawn(200, available=np.arange(N_ROWS) >= 300, probabilities=probabilities)
    labels = np.where(sample.numbers > 0, truth, -1)
    assert sample.estimate_classes(probabilities, labels, range(3)).accuracy.width > 300 / 800
    more = sample.draw(56, EVERY_ROW, 0)
    labels[more] = truth[more]
    assert sample.estimate_classes(probabilities, labels, range(3)).accuracy.width < 0.2


@pytest.mark.parametrize(
    ("strata", "numbers", "message"),
    [
        ([1, 9], [1, 0], "row 1 has the stratum 9"),
        ([1, 2], [1, 1.5], "row 1 has the audit number 1.5"),
        ([1, 2], [1, 1], "1 stands twice"),
        ([1, 2], [1, 3], "2 is missing"),
    ],
)
def test_damaged_columns_are_refused(strata, numbers, message):
    with pytest.raises(ValueError, match=message):
        AuditSample.from_columns(strata, numbers)


def test_source_accuracy_counts_training_answers_and_is_nan_without_votes(rng):
    probabilities, truth = calibrated()
    codes = np.where(rng.random((N_ROWS, 4)) < [[0.9, 0.6, 0.9, 1]], truth[:, None], 0)
    codes[rng.random((N_ROWS, 4)) > [[1, 0.5, 0.02, 0]]] = -1
    votes, hardest = as_votes(codes, classes=range(3)), probabilities.max(axis=1) < 0.6
    accuracy = (codes == truth[:, None]).sum(axis=0)[:3] / (codes >= 0).sum(axis=0)[:3]
    inside = []
    for seed in range(200):
        sample = drawn(100, seed, ~hardest, probabilities=probabilities)
        labels = np.where((sample.numbers > 0) | hardest, truth, -1)
        found = sample.estimate_classes(probabilities, labels, range(3), votes=votes)
        *voting, silent = found.source_accuracy.values()
        inside.append([*map(covers, voting, accuracy, strict=True)])
    assert np.mean(inside, axis=0).min() >= 0.88
    assert voting[0].width < voting[1].width < 0.3
    assert np.isnan(silent.value)


def test_intervals_for_numbers_hold_with_skewed_errors_and_a_large_offset(rng):
    mean, deviations = 1e9 + rng.normal(size=(N_ROWS, 2)), rng.uniform(1, 2, (N_ROWS, 2))
    errors = deviations * np.column_stack([rng.normal(size=N_ROWS), rng.gamma(2, size=N_ROWS) - 1])
    bounds, inside = (mean - 2 * deviations, mean + 2 * deviations), []
    for seed in range(100):
        sample = drawn(80, seed, deviations=deviations)
        labels, rest = (
            np.where(sample.numbers[:, None] > 0, mean + errors, np.nan),
            sample.numbers == 0,
        )
        found = sample.estimate_numbers(mean, *bounds, labels, outputs=["yield", "cost"])
        truth = (
            np.sqrt(np.mean(errors[rest] ** 2, axis=0)),
            abs(errors[rest]).mean(axis=0),
            (abs(errors) <= 2 * deviations)[rest].mean(axis=0),
            (mean + errors).mean(axis=0),
        )
        inside.append(
            [*map(covers, (found.rmse, found.mae, found.coverage, found.mean), truth, strict=True)]
        )
    assert np.mean(inside) >= 0.93
    assert np.mean(inside, axis=0).min() >= 0.88
    assert found.rmse.width[0] < 0.5 * found.rmse.value[0]
    assert "cost estimate" in repr(found)

    labels[sample.positions[3:]] = np.nan
    assert np.isinf(sample.estimate_numbers(mean, *bounds, labels).rmse.high).all()


def test_the_pool_mean_of_one_stratum_has_student_s_interval(rng, x64):
    values = rng.normal(size=5)
    answers = np.concatenate([values, -values, np.full(90, np.nan)])
    zeros, strata = np.zeros(100), np.ones(100, int)
    sample = zeros[:10], zeros[:10], zeros[:10], answers[:10], strata[:10]
    found = jax.device_get(auditing.estimate_numbers(zeros, answers, strata, *sample).mean)
    reach = t.ppf(0.975, 9) * answers[:10].std(ddof=1) * np.sqrt(1 / 10 - 1 / 100)
    np.testing.assert_allclose([found.low, found.high], [-reach, reach], rtol=1e-3)
