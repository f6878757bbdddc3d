"""`LabelModel`: its settings, inputs, report and explanation."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tests.label_models.sources import FIVE, coin, draw
from wsal_jax import LabelModel, Votes
from wsal_jax.datasets import make_ring
from wsal_jax.label_models import DawidSkene

DRAWN = draw(FIVE, [0.4, 0.6], 8000)
VOTES = DRAWN.votes
FRAME = pd.DataFrame(VOTES, columns=list("abcde"), index=np.arange(8000)[::-1] // 2)


def fit(votes=VOTES, method="auto", **settings):
    return LabelModel(method, abstain=-1, **settings).fit(votes)


@pytest.fixture(scope="module")
def expected():
    return fit().predict_proba(VOTES)


def long_form():
    rows, sources = np.nonzero(VOTES >= 0)
    return Votes.from_long(rows, sources, VOTES[rows, sources], row_ids=range(len(VOTES)))


@pytest.mark.parametrize(
    ("votes", "coding"),
    [
        (np.where(VOTES < 0, np.nan, VOTES), {}),
        (VOTES.tolist(), {"classes": [0, 1]}),
        (FRAME, {"abstain": -1}),
        (pl.DataFrame(np.array(["ham", "spam", None])[VOTES].tolist(), orient="row"), {}),
        (np.array([-1, 1, 0])[VOTES], {"abstain": 0}),
        (sparse.csr_array(np.array([-1, 1, 0])[VOTES]), {"abstain": 0}),
        (long_form(), {}),
    ],
    ids=["NaN", "lists", "pandas", "polars strings", "signs", "sparse", "long"],
)
def test_every_form_of_the_same_votes_gives_the_same_answer(votes, coding, expected):
    model = LabelModel(**coding).fit(votes)
    np.testing.assert_allclose(model.predict_proba(votes), expected, atol=1e-4)
    guesses = model.predict(votes, undecided="guess")
    np.testing.assert_array_equal(guesses, model.classes_[expected.argmax(axis=1)])


def test_named_columns_are_matched_by_name(expected):
    model = fit(FRAME)
    np.testing.assert_array_equal(model.predict_proba(FRAME[list("edcba")]), expected)
    with pytest.raises(ValueError, match=r"missing \['e'\]"):
        model.predict(FRAME[list("abcd")])


@pytest.mark.parametrize("method", ["auto", "majority", "one_coin", "dawid_skene", "triplet"])
def test_every_method_predicts_explains_reports_and_pickles(method):
    model = fit(FRAME, method)
    found, explanation = model.predict_proba(FRAME), model.explain(FRAME[:1500])
    assert np.mean(model.predict(FRAME, undecided="guess") == DRAWN.labels) > 0.75
    np.testing.assert_allclose(explanation.probabilities, found[:1500], atol=1e-5)
    np.testing.assert_allclose(explanation.contributions[VOTES[:1500] < 0], 0, atol=1e-6)
    report = model.report()
    assert report.converged
    assert ((report.low < report.accuracy) & (report.accuracy < report.high)).all()
    np.testing.assert_allclose(report.to_frame()["coverage"], (VOTES >= 0).mean(axis=0), rtol=1e-4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(FRAME), found)


def test_an_explanation_names_the_strongest_source_first():
    explanation = fit(FRAME).explain([[1, -1, -1, -1, 0]])
    assert explanation.to_frame().index.tolist() == [(0, "a"), (0, "e")]
    assert "e +" in repr(explanation).split(",")[0]


def test_the_report_scores_true_labels_beside_the_vote(expected):
    report = fit().report(VOTES, DRAWN.labels)
    assert report.scores.accuracy == pytest.approx(np.mean(expected.argmax(axis=1) == DRAWN.labels))
    lead = ((DRAWN.labels[:, None] == VOTES) * 2 - (VOTES >= 0)).sum(axis=1)
    assert report.vote_scores.accuracy == pytest.approx(np.mean(np.sign(lead) + 1) / 2)
    assert "On 8,000 true labels: accuracy" in report._repr_html_()


def test_the_report_says_what_could_not_be_learned():
    votes = np.column_stack([VOTES[:, 3:], np.full(8000, -1)])
    model = fit(votes, classes=range(3))
    text = str(model.report())
    for words in (
        "never vote, so nothing is learned of them: ['2']",
        "speak for them: [2]",
        "fewer than three",
    ):
        assert words in text
    assert model.predict([[0, 0, -1], [1, -1, -1]]).tolist() == [0, 1]
    assert np.isnan(model.report().accuracy[2])


def test_one_source_is_followed():
    votes = VOTES[:200, :1]
    voted = votes[:, 0] >= 0
    np.testing.assert_array_equal(fit(votes).predict(votes)[voted], votes[voted, 0])


def test_weights_count_as_repeats_and_shares_as_a_mean_of_one(rng, expected):
    weights = rng.integers(0, 3, len(VOTES))
    weighted = LabelModel(abstain=-1).fit(VOTES, sample_weight=weights)
    repeated = fit(np.repeat(VOTES, weights, axis=0))
    np.testing.assert_allclose(
        weighted.predict_proba(VOTES), repeated.predict_proba(VOTES), atol=1e-5
    )
    shares = LabelModel(abstain=-1).fit(VOTES, sample_weight=np.full(8000, 1 / 8000))
    np.testing.assert_allclose(shares.predict_proba(VOTES), expected, atol=1e-4)


def test_true_labels_on_all_rows_give_the_counted_accuracies():
    votes, labels = VOTES[:150], DRAWN.labels[:150]
    model = LabelModel("one_coin", abstain=-1).fit(votes, labels)
    right, cast = (votes == labels[:, None]).sum(axis=0), (votes >= 0).sum(axis=0)
    np.testing.assert_allclose(model.accuracy_, (right + 0.75) / (cast + 1), rtol=1e-5)


def test_trust_runs_from_muting_a_source_to_letting_it_override():
    voted = VOTES[:, 0] >= 0
    overridden = fit(FRAME, trust={"a": 1}).predict_proba(FRAME)
    np.testing.assert_array_equal(overridden[voted], np.eye(2)[VOTES[voted, 0]])
    silenced = np.where(np.arange(5) == 0, -1, VOTES)
    muted = fit(trust={0: 0}).predict_proba(VOTES)
    np.testing.assert_allclose(muted, fit(silenced).predict_proba(silenced), atol=2e-3)
    assert fit(trust={0: 0.8}).fit_.weight[0] == pytest.approx(np.log(0.9 / 0.1))
    assert np.isfinite(fit(trust={0: 1, 1: 1}).predict_proba(VOTES)).all()


def test_a_declared_group_counts_as_one_source():
    model = fit(FRAME, "majority", groups=[["a", "c", "d"]])
    np.testing.assert_allclose(model.predict_proba([[1, 0, 1, 1, 0]]), [[2 / 3, 1 / 3]], atol=1e-6)
    assert model.report().copies == [("a", "c", "d")]


def test_a_class_prior_may_be_a_mapping_and_follows_the_order_of_classes():
    model = fit(classes=[1, 0], class_prior={0: 0.3, 1: 0.7})
    np.testing.assert_allclose(model.predict_proba([[-1] * 5]), [[0.7, 0.3]], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"class_prior": [0.7, 0.7]}, r"\[0.7, 0.7\], sum to 1.4"),
        ({"class_prior": [70, 30]}, r"class_prior\[0\].* is 70"),
        ({"class_prior": [1, 0]}, r"class_prior\[0\].* is 1"),
        ({"class_prior": [0.5, np.nan]}, r"class_prior\[1\].* is nan"),
        ({"class_prior": [0.2, 0.3, 0.5]}, "3 entries, but there are 2 classes"),
        ({"class_prior": {"ham": 0.5, 1: 0.5}}, "'ham'"),
        ({"method": "snorkel"}, "method must be one of"),
        ({"trust": {"z": 1}}, "trust names 'z'"),
        ({"trust": {0: 95}}, r"trust\[0\] is 95"),
        ({"groups": ["0", "1"]}, "lists of sources"),
        ({"groups": [[0, 1], [1, 2]]}, "stands twice"),
        ({"random_state": -1}, "random_state"),
        ({"abstain": None}, "abstain=-1.*abstain=0"),
        ({"method": DawidSkene(), "classes": range(5000)}, "limit"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(settings, message, expected):
    model = fit().set_params(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(VOTES[:50])
    np.testing.assert_array_equal(model.predict_proba(VOTES), expected)


@pytest.mark.parametrize(
    ("votes", "weights", "message"),
    [
        (VOTES[:3], [1, -1, 1], "row 1 of sample_weight"),
        (VOTES[:3], [1, 1], "each of 3 rows"),
        (VOTES[:3], [0, 0, 0], "no rows to fit"),
        (VOTES[:0], None, "no rows to fit"),
        ([[0, 1], [1, -2]], None, "row 1, source '1'"),
    ],
)
def test_bad_rows_are_refused(votes, weights, message):
    with pytest.raises(ValueError, match=message):
        LabelModel(classes=[0, 1]).fit(votes, sample_weight=weights)


def test_it_clones_and_says_when_it_is_not_fitted():
    model = clone(fit(method="majority", class_prior=[0.5, 0.5]))
    assert repr(model) == "LabelModel(method='majority', abstain=-1, class_prior=[0.5, 0.5])"
    for call in (model.predict, model.explain, lambda _: model.report()):
        with pytest.raises(NotFittedError):
            call(VOTES)


def test_no_rows_give_no_predictions_and_new_sizes_do_not_recompile(compilations):
    model = fit()
    assert model.predict_proba(VOTES[:0]).shape == (0, 2)
    model.predict_proba(VOTES)
    compilations.clear()
    votes = draw([coin(0.5, 0.8)] * 5, [0.5, 0.5], 7001).votes
    fit(votes).predict_proba(votes)
    assert not compilations


def test_importing_it_loads_no_slow_library():
    script = "import sys, wsal_jax; wsal_jax.LabelModel; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"optax", "sklearn", "pandas", "torch"} & set(loaded.stdout.split())


@pytest.mark.parametrize("method", ["auto", "one_coin"])
def test_a_wrong_class_prior_does_not_mirror_the_sources(method):
    model = fit(make_ring(2000).votes, method, class_prior=[0.75, 0.25])
    assert model.accuracy_.min() > 0.55
    assert model.fit_.weight.min() > 0
    assert method == "auto" or "contradict class_prior" in str(model.report())
