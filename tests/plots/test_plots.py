import subprocess
import sys
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.colors import to_rgba
from sklearn.metrics import average_precision_score, f1_score

import wsal_jax as wsal
from wsal_jax import plots
from wsal_jax.plots.canvas import GREY
from wsal_jax.sweeps import Sweep

POINTS = pd.DataFrame({"width": [0.0, 1, 2, 3], "height": [5.0, 4, 7, 6]})


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def colours_from_left_to_right(ax):
    (dots,) = ax.collections
    return dots.get_facecolors()[np.argsort(dots.get_offsets()[:, 0])]


def test_labelled_data_colours_each_row_by_its_class():
    ax = plots.labelled_data(POINTS, ["$_$", None, "_b", "$_$"])
    expected = [to_rgba(colour) for colour in ("C0", GREY, "C1", "C0")]
    np.testing.assert_allclose(colours_from_left_to_right(ax), expected, atol=1e-9)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")
    assert legend(ax) == [r"\$_\$", " _b", "no label"]
    ax.figure.draw_without_rendering()  # as a formula, the first name would raise


def test_doubtful_rows_fade_to_grey():
    ax = plots.labelled_data(POINTS, [[1, 0], [0.5, 0.5], [0.25, 0.75], [0, 1]], classes=["a", "b"])
    first, grey, second = (np.array(to_rgba(colour)) for colour in ("C0", GREY, "C1"))
    expected = [first, grey, (grey + second) / 2, second]
    np.testing.assert_allclose(colours_from_left_to_right(ax), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("width", "wrap"), [(1, np.asarray), (9, np.asarray), (9, scipy.sparse.csr_array)]
)
def test_any_width_is_laid_in_the_plane(rng, width, wrap):
    labels = np.arange(50) % 2
    ax = plots.labelled_data(wrap(rng.random((50, width)) + 3 * labels[:, None]), labels)
    assert np.count_nonzero(np.diff(colours_from_left_to_right(ax)[:, 0])) == 1


def test_precision_recall_agrees_with_scikit_learn(rng):
    truth = rng.random(200) < 0.3
    scores = np.round(0.3 * truth + 0.7 * rng.random(200), 1)
    labels = np.where(truth, "a", "b").astype(object)
    labels[:9] = None
    both = np.column_stack([scores, 1 - scores])
    ax = plots.precision_recall(labels, both, threshold=0.5, positive="a")
    truth, called = truth[9:], scores[9:] > 0.5
    assert legend(ax) == [
        f"average precision {average_precision_score(truth, scores[9:]):.3f}",
        f"threshold 0.5: F1 {f1_score(truth, called):.3f}",
    ]
    expected = [[called[truth].mean(), truth[called].mean()]]
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), expected)


def test_reliability_of_two_classes_and_of_more():
    ax = plots.reliability([0, 0, 0, 1, 1, 1], [0.2, 0.2, 0.2, 0.2, 1, 1])
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.2, 0.25], [1, 1]])
    assert legend(ax) == [f"Brier score {(3 * 0.08 + 1.28) / 6:.3f}"]
    ax = plots.reliability(["z", "y"], [[0.6, 0.3, 0.1]] * 2, classes=["z", "y", "x"])
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.6, 0.5]])


@pytest.mark.parametrize(
    ("conflict", "expected"),
    [(False, [[np.nan, 2 / 3], [1, np.nan]]), (True, [[np.nan, 1 / 3], [1 / 2, np.nan]])],
)
def test_overlap_counts_pairs(conflict, expected):
    votes = np.tile([[0, 0, -1], [1, 0, -1], [1, -1, -1], [-1, -1, -1]], (20_000, 1))
    shares = plots.source_overlap(votes, conflict=conflict, abstain=-1).images[0].get_array()
    np.testing.assert_allclose(shares.filled(np.nan)[:2, :2], expected)
    assert shares.mask[2].all()


def test_of_many_sources_the_busiest_are_shown():
    ax = plots.source_overlap(np.triu(np.ones((100, 100))), abstain=0)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(map(str, range(60, 100)))
    assert "40 of 100" in ax.get_ylabel()


def test_source_accuracy_draws_the_report():
    votes = wsal.datasets.make_votes(np.arange(60) % 2, [0.5, 0.5, 0.4], [0.95, 0.9, 0.85])
    model = wsal.LabelModel(abstain=-1).fit(votes)
    ax, report = plots.source_accuracy(model, [0.95, 0.9, 0.85]), model.report()
    np.testing.assert_allclose(ax.lines[0].get_xdata(), report.accuracy)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends.T, [report.low, report.high])
    assert legend(ax) == ["estimated", "true"]


def test_loss_history_stops_where_training_did():
    losses = np.array([3.0, 1, 2, 2, 2])
    status = SimpleNamespace(steps=3)
    pure = SimpleNamespace(train_losses=losses + 1, validation_losses=losses, status=status)
    host = SimpleNamespace(history_={"train": losses[:3] + 1, "validation": losses[:3]})
    for training in (pure, host):
        lines = plots.loss_history(training).lines
        assert [np.ravel(line.get_ydata()).tolist() for line in lines] == [
            [4, 2, 3],
            [3, 1, 2],
            [1],
        ]


def test_learning_curves_show_the_mean_within_two_standard_errors():
    given = plt.subplots()[1]
    ax = plots.learning_curves({"a": [[1, 2], [3, 6]], "b": [0, 1]}, [10, 20], ax=given)
    assert ax is given
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[10, 2], [20, 4]],
        [[10, 0], [20, 1]],
    ]
    (band,) = ax.collections
    assert set(map(tuple, band.get_paths()[0].vertices.round(9))) == {
        (10, 0),
        (10, 4),
        (20, 0),
        (20, 8),
    }


def test_the_heat_map_averages_seeds_and_never_frames_a_diverged_cell():
    settings = [
        {"rate": rate, "kind": kind, "other": other, "seed": seed}
        for rate in (0.1, 0.01)
        for kind in ("z", "a")
        for other in (0, 1)
        for seed in (0, 1)
    ]
    losses = np.arange(16.0)
    losses[[0, 2]] = np.nan
    sweep = Sweep(settings, [(list(range(16)), {"loss": losses})], repeats=2)
    ax = plots.sweep_heatmap(sweep, "rate", "kind", minimize="loss")
    np.testing.assert_allclose(
        ax.images[0].get_array().filled(np.nan), [[8.5, np.nan], [12.5, 4.5]]
    )
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0.01", "0.1"]
    assert ax.patches[-1].get_xy() == (0.5, 0.5)
    with pytest.raises(ValueError, match="'rate', 'kind'"):
        plots.sweep_heatmap(sweep, "rate", "width", minimize="loss")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.labelled_data(POINTS, [0, 1]), "4 rows of features and 2 labels"),
        (lambda: plots.labelled_data(POINTS, np.ones((4, 2))), "row 0 .* sum to 1"),
        (lambda: plots.precision_recall([0, 1, 2], [0, 1, 2]), "positive="),
        (lambda: plots.precision_recall([0, 1], [0, np.nan]), "NaN at row 1"),
        (lambda: plots.precision_recall([0, 0], [0, 1], classes=[0, 1]), "no true label is 1"),
        (lambda: plots.reliability([0, 2], np.eye(3)[:2]), "classes_"),
        (lambda: plots.reliability([None], [0.5], classes=[0, 1]), "no row has a true label"),
        (lambda: plots.source_accuracy(wsal.summarize([[0, 1]])), "LabelModel"),
        (lambda: plots.source_overlap([[-1, 0, 1]]), "abstain=-1"),
        (lambda: plots.loss_history(wsal.WeakClassifier()), "mlp"),
        (lambda: plots.learning_curves({"a": [1, 2]}, [1, 2, 3]), "n_labels"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not plt.get_fignums()


def test_a_missing_extra_names_its_install_command():
    code = "import sys; sys.modules['matplotlib'] = None; import wsal_jax.plots"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install" in done.stderr
    assert "[plot]" in done.stderr


@pytest.mark.parametrize("plot", [plots.precision_recall, plots.reliability])
def test_labels_in_another_order_are_refused(plot):
    labels = pd.Series([0, 1, 1, 0])[::-1]
    with pytest.raises(ValueError, match="different orders"):
        plot(labels, pd.Series([0.1, 0.9, 0.8, 0.2]))
    with pytest.raises(ValueError, match="different orders"):
        plots.labelled_data(POINTS, labels)
