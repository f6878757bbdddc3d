import datetime
import pickle
from decimal import Decimal

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn.base import clone

import wsal_jax as wsal
from tests.storage.examples import FUNCTIONS, LABELS, TABLE, TARGETS, VOTES, X, answers, mid_run
from tests.storage.write_version_2 import ESTIMATORS
from wsal_jax import active, blr, joint, label_models
from wsal_jax.end_models import Plan
from wsal_jax.labeling import as_votes, encode_gold


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_saved_or_pickled_object_gives_the_same_answers(kind, reloaded):
    original = ESTIMATORS[kind]()
    loaded, unpickled = reloaded(original, *FUNCTIONS), pickle.loads(pickle.dumps(original))
    assert answers(loaded) == answers(unpickled) == answers(original)


@pytest.mark.parametrize(
    ("task", "options", "truth"),
    [
        ("regression", {"basis": "linear"}, TARGETS),
        ("classification", {"strategy": "random", "random_state": None}, LABELS),
        ("classification", {"votes": VOTES}, LABELS),
    ],
)
def test_a_learner_reloaded_every_round_runs_as_one_that_never_stopped(
    task, options, truth, reloaded
):
    steady = wsal.ActiveLearner(pd.DataFrame(X, columns=["u", "v"]), task, **options)
    resumed = reloaded(steady)
    for _ in range(3):
        steady, resumed = mid_run(steady, truth), reloaded(mid_run(resumed, truth))
    assert answers(resumed) == answers(steady)


def test_a_loaded_learner_keeps_its_audit_and_takes_new_rules(reloaded):
    original = ESTIMATORS["audited_learner"]()
    loaded = reloaded(original)
    assert str(loaded.estimate()) == str(original.estimate())
    rule = wsal.labeling_function(lambda row: "hub" if row.side == "right" else None)
    np.testing.assert_array_equal(
        *(own.add_rules([rule]).pool_proba() for own in (loaded, original))
    )


def test_a_pandas_frame_keeps_its_cells_types_and_labels(reloaded):
    times = pd.date_range("2024-03-30", periods=2, tz="Europe/Berlin")
    frame = pd.DataFrame(
        {
            "text": ["é", None],
            2020: pd.array([2**60 + 1, None], "Int64"),
            ("a", 1): pd.Categorical(["y", None], ["z", "y"]),
            "zoned": times,
            "naive": times.tz_localize(None),
            "span": times - times[0],
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "day": [datetime.date(2024, 1, 1), None],
            "price": [Decimal("1.10"), None],
            "vector": [[1.0, 2.0], [3.0, 4.0]],
            "arrow": pd.array([1.5, None], "double[pyarrow]"),
        }
    ).set_axis(["b", "a"])
    pd.testing.assert_frame_equal(reloaded(frame), frame)
    pd.testing.assert_series_equal(reloaded(pd.Series({"b": 0.3})), pd.Series({"b": 0.3}))


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_other_frames_keep_their_library_and_cells(make, reloaded):
    frame = make({"text": ["a", None], "n": [1, None], "x": [0.5, 1.5], "list": [[1], [2, 3]]})
    assert reloaded(frame).equals(frame)


def test_votes_keep_the_labels_of_their_rows(reloaded):
    votes = reloaded(as_votes(TABLE[["side"]].iloc[::-1]))
    assert encode_gold({0: "left"}, votes)[-1] == 0
    with pytest.raises(ValueError, match="different orders"):
        encode_gold(TABLE["side"], votes)


def test_keyword_and_regex_rules_need_no_code(reloaded):
    rules = [
        wsal.keyword_rule(["Rim"], "rim", column="note"),
        wsal.regex_rule("s$", 3, column="note"),
    ]
    for loaded, rule in zip(reloaded(rules), rules, strict=True):
        found, expected = wsal.apply(loaded, TABLE), wsal.apply(rule, TABLE)
        pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def decay(step):
    return 0.1 / (1 + step)


def test_settings_keep_schedules_options_and_types(reloaded):
    plan = reloaded(Plan("sgd", decay, {"nesterov": True}), decay)
    assert (plan.learning_rate(1), dict(plan.options)) == (0.05, {"nesterov": True})
    assert reloaded(wsal.LabelModel(groups=[{"a", "b"}])).groups == [{"a", "b"}]
    assert reloaded(joint.Classifier(dtype=jnp.float32)).dtype == np.float32


def test_a_loaded_model_goes_on_learning(reloaded):
    regressor = reloaded(wsal.BayesianRegressor().fit(X[:30], TARGETS[:30]))
    whole = wsal.BayesianRegressor().fit(X, TARGETS)
    np.testing.assert_allclose(regressor.partial_fit(X[30:], TARGETS[30:]).coef_, whole.coef_)
    model, whole = reloaded(wsal.LabelModel().fit(VOTES[:30])), wsal.LabelModel().fit(VOTES)
    np.testing.assert_allclose(model.partial_fit(VOTES[30:]).accuracy_, whole.accuracy_, atol=1e-5)
    assert str(reloaded(whole).report()) == str(whole.report())


@pytest.mark.parametrize(
    "estimator",
    [
        wsal.LabelModel(label_models.DawidSkene(), classes=range(3), class_prior={0: 1.0}),
        wsal.WeakClassifier(joint.Classifier(ridge=2.0), text="note", embed=True),
        wsal.WeakClassifier(label_model=wsal.LabelModel("triplet"), threshold=0.3),
        wsal.BayesianRegressor(blr.Polynomial(3), noise=0.5),
    ],
    ids=type,
)
def test_an_unfitted_estimator_keeps_its_settings(estimator, reloaded):
    assert repr(reloaded(estimator)) == repr(clone(estimator)) == repr(estimator)


def waves(x):
    return jnp.sin(x)


def test_a_users_function_is_named_and_must_be_passed(reloaded):
    model = wsal.BayesianRegressor(waves).fit(X, TARGETS)
    assert answers(reloaded(model, waves)) == answers(model)
    with pytest.raises(ValueError, match=r"wsal.load\(path, waves\)"):
        reloaded(model)
    with pytest.raises(ValueError, match="two are called '<lambda>'"):
        reloaded([active.ByScore(lambda mean, std: std), active.ByScore(lambda mean, std: mean)])


plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
leaves = plain | arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0))


@given(st.recursive(leaves, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(plain, x)))
def test_values_keep_their_type_and_content(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value.wsal"
    wsal.save(value, path)
    assert repr(wsal.load(path)) == repr(value)
