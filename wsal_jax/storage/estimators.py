"""The schemas of the estimators: settings, fitted arrays and the record of questions.

A fitted field ends in an underscore, and is None before the fit.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from wsal_jax.storage.schema import Schema, require

_TASK_SETTINGS = {"classification": ("label_model", "classes"), "regression": ("prior", "goal")}


def _write_label_model(model: Any) -> dict[str, Any]:
    return {"fit_": getattr(model, "fit_", None), "patterns_": getattr(model, "_patterns", None)}


def _read_label_model(cls: Any, fit_: Any, patterns_: Any, **settings: Any) -> Any:
    if fit_ is None:
        return cls(**settings)
    model = cls(**settings)._set_fit(fit_, patterns_)
    shapes = model.accuracy_.shape + model.class_prior_.shape
    require(shapes == (len(model.sources_), len(model.classes_)), "label model")
    return model


def _write_weak_classifier(model: Any) -> dict[str, Any]:
    names = "featurizer_", "label_model_", "basis_", "student_", "model_"
    return {name: getattr(model, name, None) for name in names}


def _read_weak_classifier(cls: Any, **fields: Any) -> Any:
    fitted = {name: fields.pop(name) for name in list(fields) if name.endswith("_")}
    model = cls(**fields)
    if fitted["model_"] is not None:
        vars(model).update(fitted)
        require(len(model.classes_) == len(model.model_.layer.bias), "classifier")
    return model


def _write_regressor(model: Any) -> dict[str, Any]:
    names = {"input_": "_reader", "stream_": "_fit", "model_": "_model"}
    return {field: getattr(model, name, None) for field, name in names.items()}


def _read_regressor(cls: Any, input_: Any, stream_: Any, model_: Any, **settings: Any) -> Any:
    if model_ is None:
        return cls(**settings)
    # Version 1 had no limit on how far later rows may lie from a kernel's landmarks.
    parts = (stream_.guarded(p) if p.max_residual is None else p for p in stream_.parts)
    stream = replace(stream_, parts=tuple(parts))
    return cls(**settings)._keep(input_, stream, model_, may_be_empty=True)


def _write_learner(learner: Any) -> dict[str, Any]:
    with learner._lock:
        record, task, pool, features = (
            learner._record,
            learner._task,
            learner._pool,
            learner._matrix,
        )
        is_numbers = learner.featurizer_.table is None and not learner.featurizer_.has_text
        return {
            **dict.fromkeys(["label_model", "classes", "prior", "goal"]),
            "expanded": False,
            **learner._settings,
            "cost": learner._cost,
            "pool": None if is_numbers and not hasattr(pool, "columns") else pool,
            "featurizer": learner.featurizer_,
            "features": features,
            "votes": task.votes,
            "sources": getattr(task, "sources", None),
            "status": record.status.copy(),
            **record.answers._asdict(),
            "history": list(record.history),
            "audit": learner.audit_sample and replace(learner.audit_sample),
        }


def _read_learner(cls: Any, task: str, **fields: Any) -> Any:
    from wsal_jax.labeling.record import LABELLED, Answers, Record

    features, status = fields["features"], fields["status"]
    answers = Answers(*(fields[name] for name in Answers._fields))
    require(
        status.shape == features.shape[:1]
        and len(set(map(len, answers))) == 1
        and np.array_equal(np.unique(answers.positions), np.flatnonzero(status == LABELLED)),
        "learner",
    )
    names = ["model", "basis", "strategy", *_TASK_SETTINGS[task]]
    settings = {name: fields[name] for name in names + ["expanded"] * fields["expanded"]}
    pool = features if fields["pool"] is None else fields["pool"]
    given = fields["votes"], fields["cost"], settings, fields["random_state"]
    learner = object.__new__(cls)
    learner._start(task, pool, fields["featurizer"], features, *given)
    if fields["sources"]:
        learner._task.sources = fields["sources"]
    learner._resume(Record(status, answers, fields["history"]), fields["audit"])
    return learner


def _read_audit(
    cls: Any, probabilities: Any, classes: Any, random_state: int, **record: Any
) -> Any:
    audit = cls(probabilities, classes, random_state)
    require(len(record["codes"]) == len(record["sample"].strata) == len(probabilities), "audit")
    vars(audit).update(record, probabilities=probabilities)
    return audit


def _write_featurizer(featurizer: Any) -> dict[str, Any]:
    state = featurizer.state()
    is_own = "function" in ((state["text"] or {}).get("encoder") or {})
    return state | {"embed": featurizer.text.encoder.function if is_own else None}


KINDS = {
    "label_model": Schema(
        ".estimators.label_model:LabelModel",
        "method classes abstain class_prior trust groups random_state fit_ patterns_",
        _write_label_model,
        _read_label_model,
    ),
    "weak_classifier": Schema(
        ".estimators.weak_classifier:WeakClassifier",
        "model label_model threshold basis plan classes abstain text embed random_state "
        "featurizer_ label_model_ basis_ student_ model_",
        _write_weak_classifier,
        _read_weak_classifier,
    ),
    "bayesian_regressor": Schema(
        ".estimators.regressor:BayesianRegressor",
        "basis degree fit_intercept prior_mean prior_cov noise robust input_ stream_ model_",
        _write_regressor,
        _read_regressor,
    ),
    "active_learner": Schema(
        ".estimators.learner:ActiveLearner",
        "task model basis strategy label_model classes prior goal cost random_state "
        "pool featurizer features expanded votes sources "
        "status positions labels noise history audit",
        _write_learner,
        _read_learner,
    ),
    "audit": Schema(
        ".estimators.audit:Audit",
        "probabilities classes random_state sample codes skipped",
        lambda audit: {"classes": audit.classes_},
        _read_audit,
    ),
    "featurizer": Schema(
        ".features:Featurizer",
        "n_features_in feature_names_in allows_sparse text_columns table text embed",
        _write_featurizer,
        lambda cls, embed, **state: cls.from_state(state, embed),
    ),
}
