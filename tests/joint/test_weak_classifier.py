import pickle

import equinox
import flax.linen
import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import wsal_jax as wsal
from tests.joint.problems import ROWS, answer, blobs, gold_at
from wsal_jax import end_models
from wsal_jax.datasets import make_ring

FEATURES, LABELS, VOTES = blobs()
NEW = blobs(seed=1)
RARE = blobs(2, shares=[0.85, 0.15])
EXCEPTIONS = {
    "check_fit_score_takes_y": "the second argument of fit is called votes",
    "check_supervised_y_2d": "one column is one source of votes, which needs no warning",
}


def apply(params, rows):
    return rows @ params["weights"]


OWN = {"weights": np.zeros((6, 3))}, apply


def fitted(model="linear", features=FEATURES, votes=VOTES, gold=None, **options):
    return wsal.WeakClassifier(model, **options).fit(features, votes, gold)


def test_the_network_learns_the_ring_without_a_true_label():
    scores = []
    for seed in range(5):
        features, labels, votes = make_ring(random_state=seed)
        model = fitted("mlp", features[:8000], votes[:8000], abstain=-1, random_state=seed)
        scores.append(f1_score(labels[8000:], model.predict(features[8000:]), average="weighted"))
    assert np.mean(scores) >= 0.99
    assert len(model.history_["train"]) == len(model.history_["validation"]) > 1


@pytest.mark.parametrize("basis", ["matern", lambda rows: rows**2])
def test_a_basis_lets_the_linear_model_learn_the_ring(basis):
    features, labels, votes = make_ring(ROWS)
    assert fitted("linear", features, votes, abstain=-1, basis=basis).score(features, labels) > 0.97


@pytest.mark.parametrize("rounds", [0, 4])
def test_with_gold_it_is_the_learner_after_those_answers(rounds):
    learner = answer(wsal.ActiveLearner(FEATURES, "classification", votes=VOTES), LABELS, rounds)
    model = fitted(gold=gold_at(learner.labelled, LABELS))
    expected = learner.predict_proba(NEW.features)
    np.testing.assert_allclose(model.predict_proba(NEW.features), expected, atol=1e-5)
    np.testing.assert_array_equal(model.predict(NEW.features), learner.predict(NEW.features))


def flax_pair():
    module = flax.linen.Dense(3)
    return module.init(jax.random.key(0), FEATURES[:1]), module.apply


def equinox_pair():
    network = equinox.nn.MLP(6, 3, 16, 1, key=jax.random.key(0))
    return network, lambda network, rows: jax.vmap(network)(rows)


def forest():
    return RandomForestClassifier(20, min_samples_leaf=10, random_state=0)


@pytest.mark.parametrize("make", [flax_pair, equinox_pair, forest])
def test_a_model_of_your_own(make):
    assert fitted(make()).score(NEW.features, NEW.labels) > 0.88


def test_true_labels_correct_a_model_of_your_own():
    inverted, gold = np.where(VOTES < 0, -1, (VOTES + 1) % 3), gold_at(np.arange(100), LABELS)
    assert fitted(OWN, votes=inverted).score(NEW.features, NEW.labels) < 0.1
    assert fitted(OWN, votes=inverted, gold=gold).score(NEW.features, NEW.labels) > 0.88


@pytest.mark.parametrize("model", ["mlp", OWN])
def test_networks_take_sparse_rows(model):
    rows, new = (scipy.sparse.csr_array(np.where(x > 1.5, x, 0)) for x in (FEATURES, NEW.features))
    assert fitted(model, rows).score(new, NEW.labels) > 0.85


def test_ctrl_c_keeps_the_best_checkpoint(monkeypatch):
    finished, step = [], end_models.continue_training

    def interrupted(*args, **options):
        if len(finished) == 3:
            raise KeyboardInterrupt
        finished.append(step(*args, **options))
        return finished[-1]

    monkeypatch.setattr(end_models, "continue_training", interrupted)
    with pytest.warns(UserWarning, match="the best checkpoint is kept"):
        model = fitted(OWN)
    np.testing.assert_array_equal(model.params_["weights"], finished[-1].params[0])
    assert len(model.history_["train"]) == finished[-1].status.steps
    assert model.score(NEW.features, NEW.labels) > 0.85


def test_thresholds():
    def with_threshold(threshold, gold=None, class_prior=None):
        label_model = wsal.LabelModel("majority", abstain=-1, class_prior=class_prior)
        options = {"threshold": threshold, "label_model": label_model}
        model = fitted("linear", RARE.features, RARE.votes, gold, **options)
        scores, predicted = model.predict_proba(RARE.features)[:, 1], model.predict(RARE.features)
        np.testing.assert_array_equal(predicted, scores > model.threshold_)
        return model.threshold_, scores, predicted

    assert with_threshold(0.8)[0] == pytest.approx(0.8)
    assert with_threshold("auto")[0] == with_threshold(None, RARE.labels)[0] == 0.5
    assert with_threshold("auto", RARE.labels)[0] < 0.45
    for rule in "auto", "prior":
        assert with_threshold(rule, class_prior=[0.9, 0.1])[2].sum() == 50
    _, scores, predicted = with_threshold("f1", RARE.labels)
    cuts = np.sort(scores)[-120:]
    best = max(f1_score(RARE.labels, scores > cut, average="weighted") for cut in cuts)
    assert f1_score(RARE.labels, predicted, average="weighted") == pytest.approx(best)


@pytest.mark.parametrize("label_model", [None, wsal.LabelModel("majority")])
def test_rules_that_all_vote_the_positive_class(label_model):
    votes = np.where(RARE.votes == 1, 1, -1)
    votes[:, 0] = np.where(RARE.features[:, 1] > 3, 1, -1)
    model = fitted("linear", RARE.features, votes, classes=[0, 1], label_model=label_model)
    assert f1_score(RARE.labels, model.predict(RARE.features)) > 0.7


def test_other_codings_and_forms_of_votes_give_the_same_model():
    expected = fitted("linear", RARE.features, RARE.votes, abstain=-1).predict(RARE.features)
    signed = fitted("linear", RARE.features, np.array([-1, 1, 0])[RARE.votes], abstain=0)
    np.testing.assert_array_equal(signed.predict(RARE.features), 2 * expected - 1)
    rows, sources = np.nonzero(RARE.votes >= 0)
    long = wsal.Votes.from_long(rows, sources, RARE.votes[rows, sources], row_ids=range(ROWS))
    np.testing.assert_array_equal(
        fitted("linear", RARE.features, long).predict(RARE.features), expected
    )


def test_frames_are_matched_by_name_and_no_rows_give_no_labels():
    frame = pd.DataFrame(FEATURES, columns=list("abcdef"))
    model = fitted(features=frame)
    np.testing.assert_array_equal(model.predict(frame[list("fedcba")]), model.predict(FEATURES))
    assert model.predict_proba(FEATURES[:0]).shape == (0, 3)
    with pytest.raises(ValueError, match="expecting 6 features"):
        model.predict(FEATURES[:, :2])


@pytest.mark.parametrize("kind", ["linear", OWN])
def test_pickle_clone_and_pipeline(kind):
    model = fitted(kind)
    expected = model.predict_proba(FEATURES)
    for copy in pickle.loads(pickle.dumps(model)), clone(model).fit(FEATURES, VOTES):
        np.testing.assert_array_equal(copy.predict_proba(FEATURES), expected)
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(FEATURES, VOTES)
    assert pipeline.score(NEW.features, NEW.labels) > 0.88


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "tree"}, "model must be 'linear', 'mlp'"),
        ({"model": ({"weights": np.zeros((6, 4))}, apply)}, r"shape \(4,\) for each row"),
        ({"model": ({"weights": np.full((6, 3), np.nan)}, apply)}, "diverged in epoch 1"),
        ({"model": ({}, apply)}, "no floating-point array"),
        ({"plan": end_models.Plan()}, "suits only model='mlp'"),
        ({"threshold": 1.5}, "threshold must be"),
        ({"threshold": 0.3}, "is for two classes"),
        ({"threshold": "prior"}, "needs a class prior"),
        ({"votes": RARE.votes, "abstain": -1, "threshold": "f1"}, "true labels of both classes"),
        ({"gold": [0, 1]}, "gold has 2 entries for 500 rows"),
        ({"features": FEATURES[:0], "votes": VOTES[:0], "classes": range(3)}, "no rows"),
        ({"votes": np.full_like(VOTES, -1), "classes": range(3)}, "nothing to learn from"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**options)


def test_classes_are_sorted_while_the_prior_and_threshold_follow_those_given():
    names = np.array(["plain", "odd", None], object)
    options = {"classes": ["plain", "odd"], "votes": names[RARE.votes], "features": RARE.features}
    model = fitted(label_model=wsal.LabelModel("majority", class_prior=[0.9, 0.1]), **options)
    assert model.classes_.tolist() == ["odd", "plain"]
    assert np.sum(model.predict(RARE.features) == "odd") == 50
    assert get_scorer("roc_auc")(model, RARE.features, names[RARE.labels].astype(str)) > 0.95
    model = fitted(threshold=0.8, **options)
    is_odd = model.predict_proba(RARE.features)[:, 0] > 0.8
    np.testing.assert_array_equal(model.predict(RARE.features) == "odd", is_odd)


def test_the_score_takes_labels_partial_labels_and_votes():
    model = fitted()
    is_right = model.predict(FEATURES) == LABELS
    assert model.score(FEATURES, LABELS) == pytest.approx(is_right.mean())
    assert model.score(FEATURES, gold_at(np.arange(50), LABELS)) == pytest.approx(
        is_right[:50].mean()
    )
    assert model.score(FEATURES, LABELS + 3) == 0
    cast = (VOTES >= 0).sum(axis=1)
    shares = (model.predict(FEATURES)[:, None] == VOTES).sum(axis=1)[cast > 0] / cast[cast > 0]
    assert model.score(FEATURES, VOTES) == pytest.approx(shares.mean())


def test_model_selection_on_votes_and_on_one_source():
    settings = {"basis": [lambda rows: rows[:, 3:], "linear"]}
    assert GridSearchCV(wsal.WeakClassifier(), settings, cv=2).fit(FEATURES, VOTES).best_index_ == 1
    assert cross_val_score(wsal.WeakClassifier(), FEATURES, LABELS, cv=2).min() > 0.93
    model, options = wsal.WeakClassifier(), {"cv": 2, "method": "predict_proba"}
    assert np.mean(cross_val_predict(model, FEATURES, VOTES, cv=2) == LABELS) > 0.9
    found = cross_val_predict(model, FEATURES, params={"votes": VOTES}, **options)
    assert np.mean(found.argmax(axis=1) == LABELS) > 0.9
    with pytest.raises(ValueError, match="garbles votes"):
        cross_val_predict(model, FEATURES, VOTES, **options)


def test_features_and_votes_in_different_orders_are_refused():
    features, votes = pd.DataFrame(FEATURES).sample(frac=1, random_state=0), pd.DataFrame(VOTES)
    with pytest.raises(ValueError, match="to_numpy"):
        fitted(features=features, votes=votes)


@pytest.mark.parametrize("cut", [2.7, 3.0])
def test_a_rare_class_stays_rare(rng, cut):
    truth, rows = rng.random(8000) < 0.005, rng.normal(size=(8000, 10))
    rows[truth, :4] += 2
    votes = np.c_[np.where(rows[:, :2] > cut, 1, -1), np.where(rows[:, 2:4] < -0.5, 0, -1)]
    predicted = fitted(features=rows, votes=votes, abstain=-1).predict(rows)
    assert predicted.sum() < 5 * truth.sum()
    assert predicted[truth].mean() > 0.5


def test_it_passes_the_checks_of_scikit_learn():
    results = check_estimator(
        wsal.WeakClassifier(), expected_failed_checks=EXCEPTIONS, on_skip=None, on_fail=None
    )
    failed = {
        it["check_name"]: str(it["exception"])[:300] for it in results if it["status"] == "failed"
    }
    assert not failed
    assert {it["check_name"] for it in results if it["status"] == "xfail"} == EXCEPTIONS.keys()


def test_predict_before_fit():
    with pytest.raises(NotFittedError):
        wsal.WeakClassifier().predict(FEATURES)
