"""Scaling, hashing and sparse rows."""

import jax
import numpy as np
import pytest
import scipy.sparse

from wsal_jax._core import matrices
from wsal_jax._core.hashing import row_hashes
from wsal_jax._core.matrices import SparseRows
from wsal_jax._host.matrices import to_host
from wsal_jax.joint.scaling import fit_scaling

pytestmark = pytest.mark.usefixtures("x64")


def sparse(table):
    return SparseRows.from_scipy(scipy.sparse.csr_array(table))


@jax.jit
def _scaled(pool, rows):
    return fit_scaling(pool, jax.numpy.ones(len(pool)), "auto")(rows, "float32")


def scaled(pool, rows=None):
    return to_host(_scaled(pool, pool if rows is None else rows))


def test_a_table_is_standardised_and_its_outliers_clipped(rng):
    table = rng.normal(size=(1000, 3)) * [1, 1e6, 0] + 1e9
    found = scaled(table, np.vstack([table, [0, 0, 0]]))
    np.testing.assert_allclose(found[:-1].std(axis=0), [1, 1, 0], atol=1e-4)
    np.testing.assert_array_equal(found[-1], [-5, -5, 0])


def test_principal_components_keep_their_relative_sizes(rng):
    components = rng.normal(size=(1000, 16)) * np.linspace(4, 1, 16)
    ratios = scaled(components).std(axis=0) / components.std(axis=0)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)


def test_correlated_columns_are_standardised_in_any_order(rng):
    table = (rng.normal(size=(1000, 16)) + rng.normal(size=(1000, 1))) * np.linspace(4, 1, 16)
    np.testing.assert_allclose(scaled(table).std(axis=0), 1, atol=1e-3)


def test_a_number_beside_one_hot_codes_does_not_drown_them(rng):
    table = np.column_stack([rng.normal(5e4, 1e4, 1000), np.eye(10)[rng.integers(10, size=1000)]])
    found = scaled(sparse(table))
    assert found.nnz == 2000
    np.testing.assert_array_equal(found.toarray()[:, 1:], table[:, 1:])
    assert found.toarray()[:, 0].std() == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_one_wild_row_does_not_flatten_the_others(rng, unit):
    table = rng.normal(size=(200, 3))
    table[0] *= 1e9
    np.testing.assert_allclose(scaled(table * unit)[1:].std(axis=0), 1, atol=0.05)
    thin = np.where(np.abs(table) > np.quantile(np.abs(table), 0.7), table, 0)
    sizes = np.abs(scaled(sparse(thin * unit)).data)
    assert 0.3 < sizes.min() < sizes.max() <= 20


def test_a_code_too_rare_for_the_sample_still_counts():
    table = np.zeros((40_000, 30), np.float32)
    table[np.arange(30), np.arange(30)] = 1
    np.testing.assert_allclose(scaled(table, table[:30]).diagonal(), 5)


@pytest.mark.parametrize("form", [np.asarray, sparse])
def test_equal_rows_share_a_hash(form):
    rows = np.array([[1, 0], [0, 1], [1, 0], [0, 0], [-1, 0], [0, 0]], np.float32)
    hashes = np.asarray(jax.jit(row_hashes)(form(rows)))
    assert (hashes[:, None] == hashes).argmax(axis=1).tolist() == [0, 1, 0, 3, 4, 3]


def test_sparse_rows_gather_and_multiply_in_blocks_as_dense_ones_do(rng, monkeypatch):
    monkeypatch.setattr(matrices, "_BLOCK_ENTRIES", 7)
    dense = rng.normal(size=(70, 8)) * (rng.random((70, 8)) < 0.4)
    weights, slopes, center = rng.normal(size=(8, 3)), rng.normal(size=(70, 3)), rng.normal(size=8)
    positions = np.array([69, -1, 3, 3, 0])

    @jax.jit
    def products(rows, weights):
        backward = jax.linear_transpose(lambda at: rows @ at, weights)(jax.numpy.asarray(slopes))[0]
        return (
            rows @ weights,
            backward,
            rows[positions] @ weights,
            matrices.gram(rows, jax.numpy.asarray(center), weights[:, 0]),
        )

    moved, taken = (dense - center) * weights[:, 0], dense[positions] * (positions >= 0)[:, None]
    expected = dense @ weights, dense.T @ slopes, taken @ weights, moved @ moved.T
    for ours, theirs in zip(products(sparse(dense), weights), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


def test_the_last_row_of_many_sets_a_scale_and_padding_does_not():
    table, weights = np.zeros((9000, 2), np.float32), np.ones(9000, np.float32)
    table[-2, 0], table[-1, 1], weights[-1] = 1, 1, 0
    factor = jax.jit(fit_scaling, static_argnums=2)(table, weights, "standardize").factor
    assert factor[0] > 0
    assert factor[1] == 0
