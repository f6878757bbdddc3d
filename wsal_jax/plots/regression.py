"""Plots of a regression and of its active loop.

With one feature, it runs along the horizontal axis. With more, the model's prediction does.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wsal_jax._host.alignment import check_aligned
from wsal_jax._host.features import as_features, as_numbers
from wsal_jax.plots.canvas import GREY, Axes, Figure, axes, literally, mpl, new_figure

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation

_MAX_POINTS = 5000
_CURVE_POINTS = 200


class _Band(NamedTuple):
    """A fit along the horizontal axis, which is called `title`."""

    across: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    title: str


class _Stage(NamedTuple):
    """An active loop at one step: its model, the rows labelled so far, and the latest of them."""

    model: Any
    labelled: np.ndarray
    labels: np.ndarray
    last: np.ndarray


class _Scene(NamedTuple):
    """All that is drawn of a stage. Points are (across, up) pairs of arrays."""

    band: _Band
    pool: tuple[np.ndarray, np.ndarray | None]
    test: tuple[np.ndarray, np.ndarray] | None
    labelled: tuple[np.ndarray, np.ndarray]
    is_last: np.ndarray


def regression_fit(
    model: Any, X: Any, y: Any = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The prediction over the range of `X`, and the band that should hold `level` of new labels.

    `model` is a fitted `BayesianRegressor`, a regression `ActiveLearner` or a `blr.Model`.
    """
    rows = None if y is None else (_across(model, X), _targets(X, y))
    ax = _draw_band(_band(model, X, level), ax)
    if rows is not None:
        _scatter(ax, *rows, color="black", alpha=0.6, label="rows")
    ax.legend(frameon=False, fontsize="small")
    return ax


def active_pool(
    loop: Any,
    X: Any,
    y: Any = None,
    *,
    test: tuple[Any, Any] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """An active regression's pool, labelled rows, last picks, fit and band.

    Args:
        loop: An `ActiveLearner`, or the result of `active.simulate`.
        X: Its pool.
        y: The pool's true targets. A learner can do without: its pool is then a row of ticks.
        test: Held-out features and targets to show as well.
    """
    _check_loop(loop, X, y)
    stage = _learner_stage(loop) if hasattr(loop, "tell") else _run_stage(loop, y, -1)
    return _draw_scene(_scene(stage, X, y, test, level), ax)


def animate_active_loop(
    loop: Any,
    X: Any,
    y: Any = None,
    *,
    test: tuple[Any, Any],
    level: float = 0.95,
    figure: Figure | None = None,
) -> "FuncAnimation":
    """`active_pool` after each round of answers, beside the test error so far.

    Keep it with `.save("loop.gif")`, or show it in a notebook with `HTML(it.to_jshtml())`.
    """
    from matplotlib.animation import FuncAnimation

    _check_loop(loop, X, y)
    scenes, errors = [], []
    for stage in _stages(loop, y):
        scenes.append(_scene(stage, X, y, test, level))
        errors.append(np.abs(_mean(stage.model, test[0]) - _targets(*test)).mean())
    if not scenes:
        raise ValueError("the learner has no answers to replay. Call tell first.")
    counts = [len(scene.is_last) for scene in scenes]
    figure = new_figure((9, 3.8)) if figure is None else figure
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    _draw_scene(scenes[-1], left)
    left.set(xlim=left.get_xlim(), ylim=left.get_ylim())
    axes(right, xlabel="true labels", ylabel="test mean absolute error")
    right.xaxis.set_major_locator(mpl.ticker.MaxNLocator(integer=True))
    right.plot(counts, errors, color=GREY)
    (so_far,) = right.plot(counts, errors, "o-", markevery=[-1])
    figure.draw_without_rendering()
    figure.set_layout_engine(None)  # so that the axes keep still from frame to frame

    def draw(step: int) -> list[Any]:
        for artist in [*left.lines, *left.collections]:
            artist.remove()
        left.set_prop_cycle(None)
        so_far.set_data(counts[: step + 1], errors[: step + 1])
        return [_draw_scene(scenes[step], left), so_far]

    return FuncAnimation(figure, draw, len(scenes), interval=500)


def _check_loop(loop: Any, X: Any, y: Any) -> None:
    if not hasattr(loop, "tell"):
        if y is None:
            raise ValueError("a simulated run does not hold its labels. Pass the pool's as y.")
    elif len(X) != loop.n_rows:
        raise ValueError(f"X has {len(X)} rows. Pass the learner's pool of {loop.n_rows}.")


def _stages(loop: Any, y: Any) -> Iterator[_Stage]:
    """A learner's history is replayed on a fresh copy, so each stage lasts until the next.

    The history does not hold stated noise, and a row measured again shows its latest answers.
    """
    from sklearn.base import clone

    if not hasattr(loop, "tell"):
        yield from (_run_stage(loop, y, step) for step in range(len(loop.n_labels)))
        return
    copy = clone(loop)
    copy.audit_sample = loop.audit_sample
    for event in loop.history:
        if event.action == "tell":
            copy.release(event.positions).tell(event.positions, event.labels, repeat=True)
            yield _learner_stage(copy)
        elif event.action in ("skip", "release"):
            getattr(copy, event.action)(event.positions)


def _learner_stage(learner: Any) -> _Stage:
    told = [event.positions for event in learner.history if event.action == "tell"]
    return _Stage(learner, learner.labelled, learner.labels, np.array(told[-1:]))


def _run_stage(run: Any, y: Any, step: int) -> _Stage:
    batches = [np.asarray(run.start), *np.asarray(run.picks)]
    batches = batches[: range(len(batches))[step] + 1]
    labelled = np.concatenate(batches)
    return _Stage(run.model_at(step), labelled, np.ravel(y)[labelled], batches[-1])


def _scene(stage: _Stage, X: Any, y: Any, test: Any, level: float) -> _Scene:
    across = _across(stage.model, X)
    return _Scene(
        _band(stage.model, X, level),
        (_thinned(across), None if y is None else _thinned(_targets(X, y))),
        None if test is None else (_across(stage.model, test[0]), _targets(*test)),
        (across[stage.labelled], stage.labels),
        np.isin(stage.labelled, stage.last),
    )


def _band(model: Any, X: Any, level: float) -> _Band:
    if _is_one_number(X):
        features, names = as_features(X)
        rows = np.linspace(features.min(), features.max(), _CURVE_POINTS)[:, None]
        title = literally(names[0]) if names else "feature"
    else:
        rows, title = X, "prediction"
    mean, (low, high) = _mean(model, rows), _interval(model, rows, level)
    across = _across(model, rows)
    order = np.argsort(across)[:: -(-len(across) // _MAX_POINTS)]
    return _Band(across[order], mean[order], low[order], high[order], level, title)


def _mean(model: Any, X: Any) -> np.ndarray:
    is_pure = not hasattr(model, "predict_interval")
    mean = np.asarray(model.predict(as_features(X)[0]).mean if is_pure else model.predict(X))
    if mean.size != len(mean):
        raise ValueError("this model has several outputs, and a plot shows one. Fit one target.")
    return mean.ravel()


def _interval(model: Any, X: Any, level: float) -> np.ndarray:
    from wsal_jax.blr import interval

    if hasattr(model, "predict_interval"):
        return np.reshape(model.predict_interval(X, level), (2, -1))
    return np.reshape(interval(model.predict(as_features(X)[0]), level), (2, -1))


def _across(model: Any, X: Any) -> np.ndarray:
    return as_features(X)[0][:, 0] if _is_one_number(X) else _mean(model, X)


def _is_one_number(X: Any) -> bool:
    return np.shape(X)[1:] == (1,) and np.asarray(X).dtype.kind in "fiub"


def _targets(X: Any, y: Any) -> np.ndarray:
    check_aligned(X=X, y=y)
    targets = as_numbers(y, "targets")
    if targets.size != len(X):
        raise ValueError(f"there are {len(X)} rows and {targets.size} targets. Give one for each.")
    return targets.ravel()


def _thinned(values: np.ndarray) -> np.ndarray:
    """A random part of many values: the same part of any array of this length."""
    return np.random.default_rng(0).choice(values, min(len(values), _MAX_POINTS), replace=False)


def _draw_band(band: _Band, ax: Axes | None) -> Axes:
    ax = axes(ax, xlabel=band.title, ylabel="target")
    (line,) = ax.plot(band.across, band.mean, label="fit")
    style: dict[str, Any] = {"color": line.get_color(), "alpha": 0.18, "lw": 0, "zorder": 1.5}
    ax.fill_between(band.across, band.low, band.high, label=f"{100 * band.level:g}% band", **style)
    return ax


def _draw_scene(scene: _Scene, ax: Axes | None) -> Axes:
    ax = _draw_band(scene.band, ax)
    across, up = scene.pool
    if up is None:
        along = {"transform": ax.get_xaxis_transform(), "marker": "|", "lw": 1}
        _scatter(ax, across, np.full(len(across), 0.02), color=GREY, label="pool", **along)
    else:
        _scatter(ax, across, up, color=GREY, label="pool")
    if scene.test is not None:
        _scatter(ax, *scene.test, color="#bfdcb0", label="test")
    across, up = scene.labelled
    ax.plot(across, up, "o", color="black", ms=4, label="labelled")
    ring: dict[str, Any] = {"mec": "C3", "mfc": "none", "ms": 12, "mew": 2}
    ax.plot(across[scene.is_last], up[scene.is_last], "o", label="last pick", **ring)
    ax.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def _scatter(ax: Axes, across: np.ndarray, up: np.ndarray, **style: Any) -> None:
    style = {"s": np.clip(3000 / len(across), 6, 20), "lw": 0} | style
    ax.scatter(_thinned(across), _thinned(up), **style)
