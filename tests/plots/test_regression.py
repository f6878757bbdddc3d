import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import wsal_jax as wsal
from wsal_jax import active, blr, plots

X, Y = wsal.datasets.make_cubic(60)
TEST = X[::2], Y[::2]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def learner():
    learner = wsal.ActiveLearner(X, "regression", basis="linear")
    learner.tell([0, 30, 59], Y[[0, 30, 59]]).tell(10, 99.0).skip(10)
    return learner.tell([20, 40], Y[[20, 40]])


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata()


def band_at(ax, x):
    corners = ax.collections[0].get_paths()[0].vertices
    return np.unique(corners[corners[:, 0] == x, 1])


def test_the_band_is_the_predictive_interval(learner):
    ax = plots.regression_fit(learner, X, Y, level=0.5)
    np.testing.assert_allclose(line(ax, "fit")[[0, -1], 1], learner.predict(X[[0, -1]]))
    np.testing.assert_allclose(band_at(ax, 1), np.ravel(learner.predict_interval([[1.0]], 0.5)))
    assert {*map(tuple, ax.collections[1].get_offsets().tolist())} == {
        *zip(X[:, 0], Y, strict=True)
    }


def test_several_features_are_drawn_against_the_prediction():
    wide = np.column_stack([X, X**3])
    model = wsal.BayesianRegressor().fit(wide, Y)
    ax = plots.regression_fit(model, wide, Y)
    np.testing.assert_allclose(line(ax, "fit").T, [np.sort(model.predict(wide))] * 2)
    assert ax.get_xlabel() == "prediction"


def test_the_pool_marks_labelled_rows_and_the_last_picks(learner):
    ax = plots.active_pool(learner, X)
    points = np.column_stack([X, Y])
    np.testing.assert_allclose(line(ax, "labelled"), points[[0, 20, 30, 40, 59]])
    np.testing.assert_allclose(line(ax, "last pick"), points[[20, 40]])
    with pytest.raises(ValueError, match="pool of 60"):
        plots.active_pool(learner, X[:9])


def test_the_animation_replays_each_answer_and_leaves_the_learner(learner, tmp_path):
    n_events = len(learner.history)
    plots.animate_active_loop(learner, X, Y, test=TEST).save(tmp_path / "a.gif", "pillow", dpi=30)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 3
    counts, errors = plt.gcf().axes[1].lines[-1].get_xydata().T
    assert counts.tolist() == [3, 4, 5]
    assert errors[-1] == pytest.approx(np.abs(learner.predict(TEST[0]) - TEST[1]).mean())
    assert len(learner.history) == n_events


def test_a_simulated_run_is_drawn_like_a_learner():
    options = {"basis": "linear", "robust": None, "start": np.array([5, 25, 45]), "steps": 2}
    run = active.simulate(jax.random.key(0), X, Y, *TEST, **options)
    assert plots.animate_active_loop(run, X, Y, test=TEST).to_jshtml()
    np.testing.assert_allclose(plt.gcf().axes[1].lines[-1].get_ydata(), run.mae, rtol=1e-4)
    ax = plots.active_pool(run, X, Y)
    np.testing.assert_allclose(line(ax, "labelled")[:, 1], Y[run.labelled_at(-1)])
    np.testing.assert_allclose(line(ax, "last pick")[:, 1], Y[run.picks[-1]])
    ends = blr.interval(run.model_at(-1).predict(X[-1:]))
    np.testing.assert_allclose(band_at(ax, 1), np.ravel(ends), rtol=1e-4)


def test_simulated_curves_bring_their_own_names():
    curves = active.Curves(np.array([4, 8]), np.ones((2, 3, 2)), ("lcmd", "random"), "mae")
    ax = plots.learning_curves(curves)
    assert line(ax, "random").tolist() == [[4, 1], [8, 1]]
    assert ax.get_ylabel() == "test MAE"
