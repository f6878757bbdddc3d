import numpy as np
import pytest
from scipy.stats import t

from reference_torch import auditing as reference
from tests.auditing.pools import N_ROWS, wrong_where_surest
from wsal_jax import auditing

SAMPLE = slice(90)


def ends(interval):
    return np.stack([interval.value, interval.low, interval.high], axis=-1)


@pytest.fixture
def strata(parity):
    doubt = 1 - wrong_where_surest()[0].max(axis=1)
    strata = np.asarray(auditing.stratify(parity.jax(doubt), np.ones(N_ROWS, bool)))
    assert np.sum(strata != reference.stratify(parity.torch(doubt)).cpu().numpy()) <= 5
    return strata.astype(int)


def test_class_estimates(parity, strata):
    probabilities, truth = wrong_where_surest()
    predicted, labels = probabilities.argmax(axis=1), np.where(np.arange(N_ROWS) < 90, truth, -1)
    given = parity.jax(probabilities)
    sample = auditing.Sample(given[SAMPLE], strata[SAMPLE], predicted[SAMPLE], truth[SAMPLE])
    tally = auditing.tally(given, predicted, strata, np.full(N_ROWS, -1))
    found = auditing.estimate_classes(tally, sample)

    pool = [*map(parity.torch, (probabilities, strata, labels))]
    for ours, claims in [
        (found.accuracy, predicted),
        (found.precision[1], np.where(predicted == 1, 1, -1)),
    ]:
        parity.close(ends(ours), reference.hit_rate(*pool, parity.torch(claims)))
    parity.close(ends(found.shares[2]), reference.hit_rate(*pool, parity.torch(np.full(N_ROWS, 2))))
    parity.close(ends(found.recall[0]), reference.recall(*pool, 0))
    parity.close(found.macro_f1.value, reference.macro_f1(*pool))


def test_number_estimates(parity, strata, rng):
    answers = np.where(np.arange(N_ROWS) < 90, rng.gamma(2, size=N_ROWS), np.nan)
    zeros, given = parity.jax(np.zeros(N_ROWS)), parity.jax(answers)
    sample = *[zeros[SAMPLE]] * 3, given[SAMPLE], strata[SAMPLE]
    found = auditing.estimate_numbers(zeros, given, strata, *sample)
    pool = parity.torch(answers**2), parity.torch(strata)
    expected = reference.positive_mean(*pool, t.ppf(0.975, 89), 2.0).sqrt()
    np.testing.assert_allclose(ends(found.rmse), expected.cpu(), rtol=1e-5)
