"""The files of every release open whole."""

import json

import numpy as np
import optax
import pytest

import wsal_jax as wsal
from tests.storage.examples import FOLDER, FUNCTIONS, TARGETS, VOTES, X, answers, spread
from wsal_jax import active, blr, label_models

FILES = sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("version_*/*.json"))
LEARNERS = [name for name in FILES if name.endswith("learner")]


def load(name):
    return wsal.load(FOLDER / f"{name}.wsal", *FUNCTIONS)


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


@pytest.mark.parametrize("name", sorted(set(FILES) - set(LEARNERS)))
def test_an_estimator_answers_as_it_did(name, reloaded):
    found, expected = answers(load(name)), recorded(name)
    assert answers(reloaded(load(name), *FUNCTIONS)) == found
    if "proba" in expected:
        order = list(map(found["classes"].index, expected.pop("classes", ["rim", "hub"])))
        found["proba"] = np.array(found["proba"])[:, order]
    if name.startswith("version_1") and name.endswith("label_model"):  # which always guessed
        is_decided = load(name).decided(VOTES)
        found["labels"] = np.where(is_decided, found["labels"], expected["labels"]).tolist()
        assert is_decided.mean() > 0.8
    for key, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[key], values, rtol=1e-3, atol=1e-3, err_msg=key)
        else:
            assert found[key] == values, key


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_keeps_its_record_and_goes_on(name, reloaded):
    learner, expected = load(name), recorded(name)
    again = reloaded(learner, *FUNCTIONS)
    found = answers(learner)
    assert answers(again) == found
    for key in ("labelled", "labels", "pending", "skipped", "history"):
        assert found[key] == expected[key], key
    assert len({*found["next"]} - {*found["labelled"], *found["pending"], *found["skipped"]}) == 3
    # Today's method refits, so predictions are near the old ones and no more.
    new, old = (np.array(own.get("predictions", [""])) for own in (found, expected))
    assert np.corrcoef(new, old)[0, 1] > 0.9 if old.dtype.kind == "f" else (new == old).mean() > 0.8


def test_a_version_1_learner_keeps_its_settings():
    dense = load("version_1/dense_learner")
    assert (dense.random_state, dense.featurizer_.feature_names_in) == (7, ("u", "v"))
    assert dense._settings["basis"] == "matern"
    assert isinstance(dense._settings["strategy"], active.Margin)
    assert dense._settings["label_model"].class_prior == [0.5, 0.5]
    np.testing.assert_array_equal(dense._task.votes, VOTES)
    with pytest.raises(ValueError, match="neither one of the classes"):
        load("version_1/fresh_learner").tell(0, "axle")


def test_version_1_estimators_go_on_learning():
    model = load("version_1/triplet_label_model").partial_fit(VOTES)
    twice = wsal.LabelModel("triplet").fit(VOTES, sample_weight=2)
    np.testing.assert_allclose(model.accuracy_, twice.accuracy_, atol=1e-4)
    assert "höhe" in str(load("version_1/label_model").report())
    regressor = load("version_1/polynomial_regressor").partial_fit(X, TARGETS)
    whole = wsal.BayesianRegressor("polynomial").fit(X, TARGETS, sample_weight=2)
    np.testing.assert_allclose(regressor.coef_, whole.coef_, atol=1e-6)
    streamed = load("version_1/streamed_regressor").partial_fit(X[:16], TARGETS[:16])
    assert streamed.score(X, TARGETS) > 0.9


def test_version_1_settings_open(reloaded):
    found = reloaded(load("version_1/settings"), spread)
    assert found["label_model"].method == label_models.Auto(max_steps=50)
    assert found["classifier"].label_model.class_prior == [0.5, 0.3, 0.2]
    assert found["classifier"].plan.optimizer is optax.sgd
    assert repr(found["regressor"]) == repr(wsal.BayesianRegressor(blr.Polynomial(3), noise=0.5))
    assert found["methods"][1:3] == [
        label_models.OneCoin(smoothing=2.0),
        label_models.DawidSkene(silence=True),
    ]
    assert found["bases"] == [blr.Linear(), blr.Kernel("rbf", length_scale=2.0, trend=False)]
    assert (found["prior"].noise, found["prior"].intercept) == (0.3, False)
    assert found["strategies"][1].exact
    assert found["strategies"][4].score is spread
    kinds = [type(strategy).__name__ for strategy in found["class_strategies"].values()]
    assert kinds == ["CloseCalls", "Information", "Margin", "Entropy", "Random"]


def test_version_1_results_open(reloaded):
    found = reloaded(load("version_1/results"))
    assert label_models.posterior(found["fit"].tables, VOTES.to_dense()).shape == (60, 2)
    interval = recorded("version_1/polynomial_regressor")["interval"]
    np.testing.assert_allclose(found["model"].predict(X).mean, np.mean(interval, 0), atol=1e-3)
    assert found["weak_posterior"].layer.weights.shape == found["weak_prior"].mean.weights.shape
    assert [event.action for event in found["history"]] == ["ask", "tell", "skip"]
