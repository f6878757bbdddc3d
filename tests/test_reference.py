"""The reference's top-level names take what a torch script has, and agree with the library."""

import numpy as np
import pytest

import reference_torch as reference
from wsal_jax import blr, label_models
from wsal_jax.datasets import make_ring


@pytest.mark.parametrize("method", ["majority", "one_coin"])
def test_soft_labels_from_int8_votes(method):
    votes = make_ring(2000).votes.astype(np.int8)
    expected = label_models.posterior(label_models.fit(method, votes, 2).tables, votes)
    voted = (votes >= 0).any(axis=1)
    found = reference.soft_labels(votes, 2, method).numpy()
    np.testing.assert_allclose(found[voted], expected[voted], atol=0.005)


def test_a_regression_on_lists_and_a_pool_that_runs_out():
    pool, targets = [[1, 0], [0, 2], [1, 1]], [1.0, -2.0, 0.5]
    mean, std = reference.fit_regression(pool, targets, cov=2.0, noise=0.5).predict(pool)
    rows, prior = np.array(pool, np.float32), blr.Prior(cov=2.0, noise=0.5, intercept=False)
    expected = blr.predict(blr.fit(rows, np.array(targets), prior), rows)
    np.testing.assert_allclose([mean, std], [expected.mean, expected.std], atol=1e-5)
    assert reference.select_rows(pool, np.array([0]), 5, "max_variance") == [1, 2]


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="from -1 to 1"):
        reference.soft_labels([[0, 2]], 2)
    with pytest.raises(ValueError, match="strategy must be one of"):
        reference.select_rows([[1.0]], [], 1, "best")
    with pytest.raises(ValueError, match=r"targets need shape \(1,\)"):
        reference.fit_regression([[1.0]], [[1.0]], cov=1.0, noise=1.0)
