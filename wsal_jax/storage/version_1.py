"""Turn the records of a version-1 file into today's. None of the classes that it names is imported.

Version 1 held the private fields of release 0.1.0's classes. Records are upgraded from the inside
out, so each function here gets fields that are upgraded already. A class with no successor becomes
a namespace of its fields.
"""

import warnings
from collections.abc import Callable
from types import SimpleNamespace as Fields
from typing import Any

import numpy as np
from scipy import sparse

from wsal_jax.storage.codec import Named, Record, check_fields, map_records
from wsal_jax.storage.version_1_fields import CLASSES

_STRATEGIES = {
    ("_close_calls", "_variance_reduction"): "close_calls",
    ("_close_calls", "_information"): "information",
    ("_margin", None): "margin",
    ("_entropy", None): "entropy",
    ("_noise", None): "random",
}
_AUTO_DEFAULTS = 1e-3, 200, 0.74, 0.83, 0.27, 0.6, 0.17, 3.0, 0.1, 1.0
_MAX_KERNEL_INPUTS = 64


def upgrade(value: Any) -> Any:
    """A decoded version-1 value with version-2 records."""
    return map_records(_upgraded, value)


def _upgraded(old: Record | Named) -> Any:
    if isinstance(old, Named):
        return old
    if old.kind not in CLASSES:
        raise ValueError(f"it holds a {old.kind!r}, which is none of this library's saved types")
    kind, fields, *fitted = CLASSES[old.kind]
    more = fitted[0].split() if fitted else []
    required = fields.split() + (more if set(more) & set(old.fields) else [])
    check_fields(old.kind, old.fields, required, ["feature_names_in_"] * bool(more))
    if old.kind in _UPGRADES:
        return _UPGRADES[old.kind](Fields(**old.fields))
    return _record(kind, **old.fields) if kind else Fields(**old.fields)


def _record(kind: str, /, **fields: Any) -> Record:
    return Record(kind, fields, upgraded=True)


def _settings(old: Fields, name: str) -> dict[str, Any]:
    return {field: getattr(old, field) for field in CLASSES[name][1].split()}


def _auto(old: Fields) -> Record:
    names = CLASSES["label_models.Auto"][1].split()
    changed = {n: v for n, d in zip(names, _AUTO_DEFAULTS, strict=True) if (v := vars(old)[n]) != d}
    kept = {name: changed.pop(name) for name in ("tol", "max_steps") if name in changed}
    if changed:
        _warn(f"Auto's settings {changed} belong to an earlier model, and a new fit ignores them.")
    return _record("auto", **kept)


def _strategy(old: Fields) -> Record:
    names = tuple(function and function.name for function in (old.screen, old.score))
    if names in _STRATEGIES:
        return _record(_STRATEGIES[names])
    if old.score is not None:
        _warn(f"a strategy's score {names[1]} is no longer called. Write an active.Strategy.")
    built_in = [kind for (screen, _), kind in _STRATEGIES.items() if screen == names[0]]
    return _record(built_in[0]) if built_in else _record("screen", screen=old.screen)


def _label_fit(old: Fields) -> Record:
    none = np.zeros(np.shape(old.accuracy), bool)
    setup = old.setup.fields | {"constant": none, "unipolar": none}
    new = {"setup": _record("label_setup", **setup), "inflation": np.zeros_like(old.doubt)}
    return _record("label_fit", **vars(old) | new)


def _label_setup(old: Fields) -> Record:
    del old.findings
    return _record("label_setup", **vars(old), constant=None, unipolar=None)


def _label_model(old: Fields) -> Record:
    fitted = {"fit_": vars(old).get("fit_"), "patterns_": vars(old).get("_digest")}
    return _record("label_model", **_settings(old, "estimators.LabelModel"), **fitted)


def _featurizer(width: int, names: Any, allows_sparse: bool) -> Record:
    shape = {"n_features_in": width, "feature_names_in": names, "allows_sparse": allows_sparse}
    return _record("featurizer", **shape, text_columns=[], table=None, text=None, embed=None)


def _weak_classifier(old: Fields) -> Record:
    settings = _settings(old, "estimators.WeakClassifier")
    if not hasattr(old, "classifier_"):
        return _record("weak_classifier", **settings, model_=None)
    columns, posterior, student = old.columns_, old.classifier_.posterior, old.student_
    if student and student.fields["apply"] is None:
        first, *rest = student.fields["params"]
        params = _on_new_columns(first, columns), *rest
        student = _record("network", **student.fields | {"params": params})
    scaling = dict(zip(("center", "factor", "limit", "is_sparse"), _scaling(columns), strict=True))
    column_map = _record(
        "column_map",
        scaling=_record("column_scaling", **scaling),
        kernel=columns.kernel,
        votes_train_kernel=columns.teaches_kernel,
        dtype="float32",
    )
    model = _record(
        "classifier_fit",
        columns=column_map,
        layer=_on_new_columns(posterior.layer, columns),
        offsets=old.classifier_.offsets,
        status=posterior.status,
    )
    return _record(
        "weak_classifier",
        **settings,
        featurizer_=_featurizer(old.n_features_in_, old.names_, True),
        label_model_=old.label_model_,
        basis_=columns.function,
        student_=student,
        model_=model,
    )


def _scaling(columns: Fields) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    old = columns.scaling
    return old.centre, old.factor, np.asarray(old.limit), old.sparse


def _on_new_columns(layer: Record, columns: Fields) -> Record:
    """The layer that gives the same outputs on today's scaled columns.

    Those leave out the image of a row of zeros if they are sparse. Beside a kernel, they are
    divided by the root of the number of columns that vary, where version 1 counted all.
    """
    center, factor, limit, is_sparse = _scaling(columns)
    weights, bias = layer.fields["weights"].copy(), layer.fields["bias"].copy()
    if is_sparse:
        bias += np.clip(-center * factor, -limit, limit) @ weights[: len(factor)]
    if columns.teaches_kernel:
        weights[: len(factor)] *= np.sqrt(max(int(np.count_nonzero(factor)), 1) / len(factor))
    return _record("layer", weights=weights, bias=bias)


def _regression_fit(old: Fields) -> Record:
    is_partial = getattr(old.feature_map, "kind", None) == "nystrom"
    posterior = _record("posterior", **old.posterior.fields, is_partial=is_partial)
    return _record("regression_fit", feature_map=old.feature_map, posterior=posterior)


def _regressor(old: Fields) -> Record:
    settings = _settings(old, "estimators.BayesianRegressor")
    if not hasattr(old, "model_"):
        return _record("bayesian_regressor", **settings, input_=None, stream_=None, model_=None)
    tally = old._tally
    summed = {name: getattr(tally, name) for name in ("feature_map", "summary", "moments")}
    parts = (_record("regression_part", **summed),) if tally.summary else ()
    kept = {name: getattr(tally, name) for name in ("basis", "prior", "output_shape", "kept")}
    reader = _record(
        "regression_input",
        featurizer=_featurizer(old._like[0], old._like[1], False),
        function=old._function,
        output_shape=tally.output_shape,
    )
    stream = _record("regression_stream", **kept, parts=parts)
    return _record(
        "bayesian_regressor", **settings, input_=reader, stream_=stream, model_=old.model_
    )


def _learner(old: Fields) -> Record:
    is_regression = old.task == "regression"
    told = [e.fields["positions"] for e in old.history if e.fields["action"] == "tell"]
    turn = np.zeros(len(old._status), int)
    for positions in told:
        turn[positions] = turn.max() + 1 + np.arange(len(positions))
    order = np.argsort(turn[old._positions])
    absent = "model label_model classes prior goal cost pool sources audit"
    fields = dict.fromkeys(absent.split()) | {
        "task": old.task,
        "random_state": old.random_state,
        "featurizer": _featurizer(old.n_features_in_, old._names, not is_regression),
        "expanded": False,
        "status": old._status,
        "positions": old._positions[order],
        "labels": old._labels[order],
        "noise": np.full(len(order), np.nan),
        "history": old.history,
    }
    task = _regression_task if is_regression else _classification_task
    return _record("active_learner", **fields | task(old._engine))


def _regression_task(engine: Fields) -> dict[str, Any]:
    """With a function as its basis, the learner kept only what that made of the pool."""
    return {
        "features": engine._pool,
        "expanded": engine._function is not None,
        "model": _record("regressor_settings", robust=None, fence=None),
        "basis": engine._function or engine._basis,
        "prior": engine._prior,
        "strategy": engine._picker.strategy,
        "votes": engine._votes and engine._votes.values,
        "sources": engine._votes and engine._votes.names,
    }


def _classification_task(engine: Fields) -> dict[str, Any]:
    columns, features = engine.columns, engine.features
    if columns.teaches_kernel:
        basis = columns.kernel.fields["covariance"].fields["kind"]
    elif columns.kernel or sparse.issparse(features) or features.shape[1] > _MAX_KERNEL_INPUTS:
        basis = "auto"
    else:
        basis = "linear"
    return {
        "features": features,
        "basis": columns.function or basis,
        "strategy": engine.strategy,
        "votes": engine.votes,
        "label_model": engine.settings,
        "classes": engine.given_classes if engine.votes is None else None,
    }


def _warn(message: str) -> None:
    warnings.warn(f"the file was saved by wsal_jax 0.1: {message}", stacklevel=2)


_UPGRADES: dict[str, Callable[[Fields], Record]] = {
    "blr.Model": _regression_fit,
    "estimators.ActiveLearner": _learner,
    "estimators.BayesianRegressor": _regressor,
    "estimators.LabelModel": _label_model,
    "estimators.WeakClassifier": _weak_classifier,
    "joint.Strategy": _strategy,
    "label_models.Auto": _auto,
    "label_models.Fit": _label_fit,
    "label_models.Setup": _label_setup,
}
