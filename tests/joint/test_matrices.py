import numpy as np
import pytest
import scipy.sparse
from wsal_jax._host.scaling import ColumnScaling

from wsal_jax._host.matrices import row_groups


def test_a_table_is_standardised_and_its_outliers_clipped(rng):
    table = rng.normal(size=(1000, 3)) * [1, 1e6, 0] + 1e9
    scaled = ColumnScaling.of(table)(np.vstack([table, [0, 0, 0]]))
    np.testing.assert_allclose(scaled[:-1].std(axis=0), [1, 1, 0], atol=1e-4)
    np.testing.assert_array_equal(scaled[-1], [-5, -5, 0])


def test_principal_components_keep_their_relative_sizes(rng):
    components = rng.normal(size=(1000, 16)) * np.linspace(4, 1, 16)
    ratios = ColumnScaling.of(components)(components).std(axis=0) / components.std(axis=0)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)


def test_a_number_beside_one_hot_codes_does_not_drown_them(rng):
    table = np.column_stack([rng.normal(5e4, 1e4, 1000), np.eye(10)[rng.integers(10, size=1000)]])
    scaled = ColumnScaling.of(scipy.sparse.csr_array(table))(scipy.sparse.csr_array(table))
    assert scaled.nnz == 2000
    np.testing.assert_array_equal(scaled.toarray()[:, 1:], table[:, 1:])
    assert scaled.toarray()[:, 0].std() == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_equal_rows_share_a_group(form):
    rows = np.array([[1, 0], [0, 1], [1, 0], [0, 0], [-1, 0], [0, 0]], np.float32)
    assert row_groups(form(rows)).tolist() == [0, 1, 0, 3, 4, 3]


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_one_wild_row_does_not_flatten_the_others(rng, unit):
    table = rng.normal(size=(200, 3)) * unit
    table[0] *= 1e9
    np.testing.assert_allclose(ColumnScaling.of(table)(table)[1:].std(axis=0), 1, atol=0.05)
    sparse = scipy.sparse.csr_array(np.where(np.abs(table) > unit, table, 0))
    sizes = np.abs(ColumnScaling.of(sparse)(sparse).data)
    assert 0.3 < sizes.min() < sizes.max() <= 20


def test_a_code_too_rare_for_the_sample_still_counts():
    table = np.zeros((40_000, 130), np.float32)
    table[np.arange(130), np.arange(130)] = 1
    np.testing.assert_allclose(ColumnScaling.of(table)(table[:130]).diagonal(), 5)
