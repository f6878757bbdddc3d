import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

import wsal_jax as wsal
from wsal_jax import end_models
from wsal_jax.sweeps import draw_settings, lanes


def bowl(x, y):
    return {"height": (x - 2) ** 2 + y, "point": jnp.stack([x, y])}


def test_a_grid_runs_every_combination_in_order():
    result = wsal.sweep(bowl, {"x": [1, 2.0, 3], "y": np.array([0.5, 0.25])})
    frame = result.to_frame()
    assert list(frame.columns) == ["x", "y", "height", "diverged"]
    np.testing.assert_allclose(frame.x, [1, 1, 2, 2, 3, 3])
    np.testing.assert_allclose(frame.height, (frame.x - 2) ** 2 + frame.y)
    np.testing.assert_allclose(result.outputs["point"], frame[["x", "y"]])
    assert result.best(minimize="height") == {"x": 2, "y": 0.25}
    assert result.best(maximize="height") == {"x": 1, "y": 0.5}


@pytest.mark.parametrize("chunk_size", [None, 1, 3, 100])
def test_random_draws_in_chunks_trace_once(chunk_size):
    settings, traces = draw_settings({"x": stats.uniform(0, 4), "y": [0.0, 1.0]}, 7), []
    result = wsal.sweep(
        lambda x, y: traces.append(x) or bowl(x, y), settings, chunk_size=chunk_size
    )
    expected = [bowl(**setting)["height"] for setting in settings]
    np.testing.assert_allclose(result.scores["height"], expected, rtol=1e-5)
    assert len(traces) == 1


def test_each_lane_equals_its_solo_run_and_a_diverged_one_is_never_chosen(rng):
    features, soft_labels = rng.normal(size=(40, 2)), rng.random(40)

    def fit(key, rate, width):
        plan = end_models.Plan(optax.sgd, rate, weight_decay=0.1, epochs=5, batch_size=16)
        params = end_models.init_mlp(key, 2, 2, (width,))
        return end_models.train(key, params, features, soft_labels, plan)

    result = wsal.sweep(fit, {"rate": [0.01, 1e9, 0.1], "width": [2, 3]}, ["width"], seeds=[4, 7])
    assert list(result.diverged) == [setting["rate"] == 1e9 for setting in result.settings]
    assert result.best(minimize="status.steps")["rate"] != 1e9
    for run in np.flatnonzero(~result.diverged):
        rate, width, seed = result.settings[run].values()
        solo = fit(jax.random.key(seed), rate, width)
        chex.assert_trees_all_close(result.output(run).params, solo.params, atol=1e-5)
    with pytest.raises(ValueError, match=r"output\(run\)"):
        _ = result.outputs


def test_the_best_setting_is_best_on_average_and_finite_for_every_seed():
    table = np.array([[0.0, 9.0], [3.0, 3.0], [-5.0, np.nan]])

    def lookup(key, row):
        return jnp.asarray(table)[row, jax.random.key_data(key)[-1]]

    assert wsal.sweep(lookup, {"row": range(3)}, seeds=2).best(minimize="value") == {"row": 1}
    with pytest.raises(ValueError, match="every setting diverged"):
        wsal.sweep(lookup, {"row": [2]}, seeds=2).best(minimize="value")


def test_a_second_sweep_does_not_compile_yet_sees_changed_data(compilations):
    data, power = np.arange(5000.0), 1.0

    def total(x):
        return x * jnp.sum(jnp.asarray(data) ** power)

    wsal.sweep(total, {"x": [1.0, 2.0]})
    data = np.ones(5000)
    compilations.clear()
    assert list(wsal.sweep(total, {"x": [3.0, 4.0]}).outputs) == [15000, 20000]
    assert not [event for event, _ in compilations if "backend_compile" in event]
    data, power = 2 * data, 2.0
    assert list(wsal.sweep(total, {"x": [3.0, 4.0]}).outputs) == [60000, 80000]


def test_jitted_functions_that_differ_only_in_a_large_constant_are_told_apart(rng):
    def scaled(data):
        return jax.jit(lambda x: jnp.sum(x * data))

    for data in rng.random((2, 50_000)):
        assert wsal.sweep(scaled(data), {"x": [1.0]}).outputs[0] == pytest.approx(
            data.sum(), rel=1e-5
        )


def test_functions_that_differ_only_in_their_wiring_or_a_callback_are_told_apart():
    def called_back(function):
        like = jax.ShapeDtypeStruct((), np.float32)
        return lambda x, y: jax.pure_callback(function, like, x, vmap_method="sequential")

    functions = [lambda x, y: x - y, lambda x, y: y - x, *map(called_back, [np.sqrt, np.square])]
    outputs = [wsal.sweep(function, {"x": [4.0], "y": [1.0]}).outputs[0] for function in functions]
    assert outputs == [3, -3, 2, 16]


def test_python_numbers_keep_the_datas_precision(x64):
    for dtype in (np.float32, np.float64):
        outputs = wsal.sweep(
            lambda x, dtype=dtype: x * jnp.ones((), dtype), {"x": [0.1, 0.2]}
        ).outputs
        np.testing.assert_array_equal(outputs, dtype([0.1, 0.2]), strict=True)


def test_vectors_keys_and_purely_static_grids():
    keys = jax.random.split(jax.random.key(0), 2)
    grid = {"prior": [[0.5, 0.5], [0.9, 0.1]], "key": keys}
    result = wsal.sweep(lambda prior, key: prior[0] + jax.random.uniform(key), grid)
    expected = [first + jax.random.uniform(key) for first in (0.5, 0.9) for key in keys]
    np.testing.assert_allclose(result.outputs, expected, rtol=1e-6)
    named = wsal.sweep(lambda name: {"name": len(name)}, {"name": ["a", "abc"]}, "name")
    assert list(named.to_frame().name_output) == [1, 3]


def test_chunks_shrink_to_fit_the_memory_budget(monkeypatch):
    monkeypatch.setattr(lanes, "memory_of", lambda _: 4_000_000)
    chunks = lanes.run_lanes(
        lambda x: jnp.full(25_000, x), 0.0, np.arange(64.0), 64, None, jax.local_devices()[:1]
    )
    outputs = [outputs for _, outputs in chunks]
    assert max(chunk.nbytes for chunk in outputs) <= 1_000_000
    np.testing.assert_array_equal(np.concatenate(outputs)[:, 0], np.arange(64))


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"x": 1.0, "y": [1.0]}, {}, "a list of values for 'x'"),
        ({"x": [], "y": [1.0]}, {}, "this one has 0"),
        ({"x": range(10_000), "y": range(10_000)}, {}, "this one has 100,000,000"),
        ({"x": ["a"], "y": [1.0]}, {}, r"static=\['x'\]"),
        ({"x": [2**40], "y": [1.0]}, {}, "does not fit int32"),
        ({"x": [1.0], "y": [1.0]}, {"static": ["z"]}, r"static names \['z'\]"),
        ([{"x": 1.0, "y": 1.0}, {"x": 1.0}], {}, "setting 1 has the keywords"),
        ({"seed": [1]}, {"seeds": 2}, "its own 'seed'"),
    ],
)
def test_bad_grids_are_named(grid, options, message):
    with pytest.raises(ValueError, match=message):
        wsal.sweep(bowl, grid, **options)


def test_a_traced_shape_suggests_static():
    with pytest.raises(TypeError, match=r"sweep traced \['width'\]"):
        wsal.sweep(lambda width: jnp.zeros(width), {"width": [1, 2]})
