import numpy as np
import pytest

from wsal_jax import blr, label_models
from wsal_jax.datasets import make_votes
from wsal_jax.sweeps import Comparison, compare


def crowd(seed):
    labels = np.random.default_rng(seed).integers(2, size=2000)
    votes = make_votes(labels, [1.0] * 5, [0.95, 0.6, 0.6, 0.6, 0.6], random_state=seed + 9)
    return {"votes": votes, "labels": labels}


def test_label_models_share_splits_that_change_with_the_seed():
    methods = {"vote": label_models.Majority(), "coin": label_models.OneCoin(), "again": "majority"}
    data = {"first": crowd(0), "second": crowd(1)}
    result = compare(data, label_models=methods, seeds=6, metric="accuracy")
    frame = result.to_frame()
    for name, rows in data.items():
        of_the_vote = np.mean((rows["votes"].sum(axis=1) > 2) == rows["labels"])
        assert frame.loc[name, "vote"]["mean"] == pytest.approx(of_the_vote, abs=0.02)
    assert result.scores.std(axis=2).min() > 0.002
    assert frame.loc["mean", "coin"].difference > 3 * frame.loc["mean", "coin"].difference_error
    assert not frame.loc["mean", "again"][["difference", "difference_error"]].any()
    assert "minus vote" in repr(result)


def test_strategies_are_scored_against_random_picks_in_any_unit(rng):
    features = rng.standard_t(3, size=(120, 3))
    labels = features @ [1, -2, 0.5] + rng.normal(size=120)
    data = {unit: {"features": features, "labels": unit * labels} for unit in (1, 1000)}
    settings = {"model": "regression", "basis": blr.Linear(), "n_start": 6, "steps": 6}
    result = compare(data, strategies=["max_variance"], seeds=16, **settings)
    assert (result.contenders, result.metric) == (("random", "max_variance"), "relative rmse")
    np.testing.assert_allclose(result.summary()["mean"][:, 0], 1)
    assert result.summary()["difference"][:, 1].max() < 0


def test_two_standard_errors_cover_the_populations_score_however_many_seeds(rng):
    rows = rng.normal(size=(1000, 1, 1, 200))  # each row's score, in 1,000 tables
    scores = rng.permuted(rows.repeat(40, axis=2), axis=3)[..., :50].mean(axis=3)
    found = Comparison(scores, tuple(range(1000)), ("one",), "score", 0.25).summary()
    assert 0.92 < np.mean(np.abs(found["mean"]) < 2 * found["mean_error"]) < 0.98


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"strategies": ["random"]}, "either label_models= or strategies="),
        ({}, {"seeds": 1}, "seeds of 2 or more"),
        ({}, {"metric": "auc"}, "metric must be one of"),
        ({}, {"label_models": [label_models.Majority()]}, "mapping from names"),
        ({}, {"label_models": ["vote"]}, "'vote'"),
        ({"labels": ["spam"] * 2000}, {}, "data set 'set': labels must be .* class codes"),
        ({"labels": np.full(2000, -1)}, {}, "fewer than 10 rows"),
        ({"votes": None}, {}, "no 'votes'"),
        ({}, {"label_models": None, "strategies": ["random"]}, 'pass model="classification"'),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(ValueError, match=message):
        compare({"set": crowd(0) | changes}, **{"label_models": ["majority"]} | options)
