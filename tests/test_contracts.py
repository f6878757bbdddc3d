"""What every pure function promises, checked on the calls listed under tests/contracts."""

import inspect
import pkgutil
import re
from importlib import import_module

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests import contracts
from tests.shapes import PURE
from wsal_jax import blr, joint

CASES = [
    case
    for module in pkgutil.iter_modules(contracts.__path__)
    for case in import_module(f"tests.contracts.{module.name}").CASES
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def draw(case, seed):
    return case.draw(np.random.default_rng(seed))


def is_float(leaf):
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)


def assert_same(ours, expected):
    def comparable(leaf):
        is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(leaf) if is_key else leaf, float)

    chex.assert_trees_all_close(*jax.tree.map(comparable, (ours, expected)), rtol=1e-6, atol=1e-8)


@every_case
def test_vmap_agrees_with_a_loop_and_new_values_do_not_retrace(case, x64, compilations):
    first, second = draw(case, 0), draw(case, 1)
    results = [case(first)]
    compilations.clear()
    results.append(case(second))
    assert not compilations

    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), first, second)
    lanes = jax.vmap(case)(stacked)
    for index, result in enumerate(results):
        assert_same(jax.tree.map(lambda leaf, index=index: leaf[index], lanes), result)


@every_case
def test_eager_agrees_with_jit(case, x64):
    compiled = case(draw(case, 0))
    with jax.disable_jit():
        assert_same(case(draw(case, 0)), compiled)


@every_case
def test_float32_stays_float32_where_float64_is_enabled(case, x64):
    narrow = jax.tree.map(
        lambda leaf: leaf.astype(np.float32) if is_float(leaf) else leaf, draw(case, 0)
    )
    dtypes = {
        leaf.dtype for leaf in jax.tree.leaves(jax.eval_shape(case, narrow)) if is_float(leaf)
    }
    assert dtypes <= {np.dtype("float32")}


differentiable_cases = pytest.mark.parametrize(
    "case", [case for case in CASES if case.grad], ids=lambda case: case.name
)


def along_a_line(case, rng):
    """A number made of all the results, as a function of a step in the differentiable keyword."""
    traced = draw(case, 0)
    point = traced[case.grad]
    rates = jax.tree.map(lambda leaf: rng.uniform(0.5, 1, np.shape(leaf)), point)

    def summary(step):
        def move(leaf, rate):
            return leaf * (1 + step * rate) if is_float(jnp.asarray(leaf)) else leaf

        moved = jax.tree.map(move, point, rates)
        leaves = filter(is_float, jax.tree.leaves(case(traced | {case.grad: moved})))
        return sum(jnp.sin(jnp.where(jnp.isfinite(leaf), leaf, 0)).sum() for leaf in leaves)

    return summary


@differentiable_cases
def test_gradient_matches_a_finite_difference_and_keeps_its_precision_on_a_gpu(case, x64, rng):
    traced = jax.jit(jax.value_and_grad(along_a_line(case, rng))).trace(0.0)
    value_and_slope = traced.lower().compile()
    difference = (value_and_slope(1e-6)[0] - value_and_slope(-1e-6)[0]) / 2e-6
    assert difference != 0
    np.testing.assert_allclose(value_and_slope(0.0)[1], difference, rtol=1e-3, atol=1e-6)

    assert not rounded_products(traced)


def rounded_products(traced):
    """The matrix products that a GPU would round to TF32."""
    for_cuda = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo\.dot_general.*x?f\d\d>$", for_cuda, re.MULTILINE)
    return [product for product in products if "HIGHEST" not in product]


def test_methods_of_results_keep_their_precision_on_a_gpu():
    def methods(key, pool, labels):
        rows, classifier = jnp.arange(4), joint.Classifier()
        state = classifier.init(key, pool)
        design = classifier.design(key, state, joint.Request(labels >= 0, rows[:0], None, True))
        model = blr.fit_model(pool, pool[:, 0], "matern")
        features = model.feature_map
        return (
            design.covariance(rows),
            state.model.layer(state.columns),
            model.posterior.covariance,
            features(pool),
            features.residual_covariance(pool, pool),
            features.residual_features(key, pool),
        )

    arguments = jax.random.key(0), np.ones((8, 2)), np.zeros(8, int)
    assert rounded_products(jax.jit(jnp.matmul).trace(np.eye(2), np.eye(2)))
    assert not rounded_products(jax.jit(methods).trace(*arguments))


@pytest.mark.parametrize("area", PURE)
def test_every_jitted_function_has_a_case(area):
    module = import_module(f"wsal_jax.{area}")
    public = [getattr(module, name) for name in module.__all__]
    jitted = {
        item
        for item in public
        if hasattr(item, "lower") and inspect.isfunction(inspect.unwrap(item))
    }
    covered = {case.function for case in CASES}
    assert any(callable(item) and item in covered for item in public)
    assert not jitted - covered
