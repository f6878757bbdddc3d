"""`ActiveLearner` for classification, with the awkward inputs that it must take or refuse."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone

import wsal_jax as wsal
from tests.joint.problems import ROWS, answer, blobs, weak_labels
from wsal_jax import active, joint
from wsal_jax.datasets import make_ring

FEATURES, LABELS, VOTES = blobs()
NEW = blobs(seed=1)
MAJORITY = wsal.LabelModel("majority")
WORDS = np.array(["cat", "dog", "eel"])


def learner(features=FEATURES, votes=VOTES, **options):
    return wsal.ActiveLearner(features, "classification", votes=votes, **options)


def accuracy(model, features=NEW.features):
    return np.mean(model.predict(features) == NEW.labels)


def test_votes_alone_give_a_classifier_with_real_probabilities():
    model = learner()
    probabilities = model.predict_proba(NEW.features)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(NEW.features), probabilities.argmax(axis=1))
    assert accuracy(model) > 0.93
    assert np.mean(np.sum((probabilities - np.eye(3)[NEW.labels]) ** 2, axis=1)) < 0.2


@pytest.mark.parametrize("strategy", ["auto", "information", "margin", "entropy", "random"])
def test_every_strategy_learns_without_votes_or_classes(strategy):
    model = answer(learner(votes=None, strategy=strategy), LABELS, 6, batch=8)
    assert len(model.labelled) == 48
    assert accuracy(model) > 0.9


@pytest.mark.parametrize("votes", [VOTES, None], ids=["votes", "no votes"])
def test_the_learner_asks_and_predicts_what_the_pure_loop_does(votes):
    model = answer(learner(votes=votes, classes=range(3), random_state=3), LABELS, 8, batch=8)
    rows = FEATURES, LABELS, NEW.features, NEW.labels
    options = {"model": "classification", "votes": votes, "steps": 8, "batch": 8}
    run = active.simulate(jax.random.key(3), *rows, **options)
    asked = [event.positions for event in model.history if event.action == "ask"]
    np.testing.assert_array_equal(asked, run.picks)
    probabilities, predicted = run.model_at(-1).predict(NEW.features)
    np.testing.assert_allclose(model.predict_proba(NEW.features), probabilities, atol=2e-3)
    np.testing.assert_array_equal(model.predict(NEW.features), predicted)
    assert run.accuracy[-1] == pytest.approx(accuracy(model))


def test_a_swept_setting_can_be_passed_to_both_classes():
    fixed = joint.Classifier(scales=joint.Scales(0.0, 0.0, 0.0, 0.0), label_model="majority")
    start = learner(label_model=MAJORITY).predict_proba(FEATURES)
    wrong = (LABELS + 1) % 3
    unmoved = learner(model=fixed).tell(np.arange(99), wrong[:99])
    np.testing.assert_allclose(unmoved.predict_proba(FEATURES), start, atol=1e-5)
    weak = wsal.WeakClassifier(fixed).fit(
        FEATURES, VOTES, np.where(np.arange(ROWS) < 99, wrong, -1)
    )
    np.testing.assert_allclose(weak.predict_proba(FEATURES), start, atol=1e-5)


def test_a_strategy_of_your_own_sees_the_pool_as_it_is(rng):
    cost = rng.uniform(1, 2, ROWS)

    @wsal.pytree
    class Cheap(active.Ranking):
        def start(self, key, design):
            assert design.features.shape == FEATURES.shape
            is_voted = (design.votes[:, 1] == 1) & (design.labels < 0)
            return is_voted * design.probabilities[:, 1] * design.features[:, 1] / cost

    model = learner(strategy=Cheap())
    scores = (VOTES[:, 1] == 1) * model.predict_proba(FEATURES)[:, 1] * FEATURES[:, 1] / cost
    np.testing.assert_array_equal(model.ask(5), np.argsort(-scores)[:5])


def test_a_cluster_that_the_rules_get_confidently_wrong_is_found(rng):
    side = rng.integers(0, 2, 1000)
    is_odd = (np.arange(1000) % 25 == 0) & (side == 0)
    rows = rng.normal(size=(1000, 30))
    rows[:, :10] += np.where(side, 0.7, -0.7)[:, None]
    rows[is_odd, :20] -= 1.5
    votes = np.where(rng.random((1000, 6)) < 0.6, side[:, None], -1)

    def n_found(strategy):
        model = learner(rows, votes, classes=range(3), strategy=strategy)
        return is_odd[answer(model, side | is_odd, 10, batch=25).labelled].sum()

    assert n_found(active.CloseCalls(exploration=0.0)) == 0
    assert n_found("auto") > is_odd.sum() / 4  # what as many random rows would find


def test_threads_share_a_learner():
    model = learner()
    with ThreadPoolExecutor(4) as threads:
        asked = np.concatenate(list(threads.map(model.ask, [5] * 4)))
        list(threads.map(lambda row: model.tell([row], [LABELS[row]]), range(200)))
    assert len(set(asked)) == 20
    np.testing.assert_array_equal(model.labels, LABELS[:200])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_later_edits_of_the_pool_and_the_votes_have_no_effect(form):
    pool, votes = form(FEATURES.copy()), form(VOTES.astype(np.int8))
    model = learner(pool, votes)
    pool[:], votes[:] = 0, 0
    rebuilt = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(rebuilt.pool_proba(), learner().pool_proba())


def test_a_pool_of_many_rows_gets_the_probabilities_that_predict_gives():
    """Past 16,384 rows, one release of XLA garbles a product with a constant matrix."""
    features, _, votes = blobs(n_rows=17_000)
    weak = weak_labels(votes, np.full(3, 1 / 3))
    state = joint.Classifier(3, n_directions=0).init(jax.random.key(0), features, weak)
    np.testing.assert_allclose(
        state.probabilities[:ROWS], state.model.predict(features[:ROWS])[0], atol=1e-4
    )


def test_useless_and_inverted_rules_are_overcome_and_inverted_ones_named(rng):
    all_votes = None, rng.permutation(VOTES), np.where(VOTES < 0, -1, (VOTES + 1) % 3)
    models = [learner(votes=votes, classes=range(3)) for votes in all_votes]
    plain, useless, inverted = (answer(model, LABELS, 10, batch=8) for model in models)
    assert min(accuracy(useless), accuracy(inverted)) > accuracy(plain) - 0.02
    assert np.mean(inverted.pool_labels() == LABELS) > 0.9
    assert len(inverted.report().contradicted) >= 4


def test_the_first_answers_do_not_spoil_a_good_start():
    blurred, new = (
        x + np.random.default_rng(1).normal(size=x.shape) for x in (FEATURES, NEW.features)
    )
    models = [learner(blurred, random_state=seed) for seed in range(4)]
    curves = [[accuracy(answer(m, LABELS, rounds), new) for rounds in (0, 1, 1, 2)] for m in models]
    means = np.mean(curves, axis=0)
    assert means.min() > means[0] - 0.02


def test_the_report_counts_each_rule_against_the_answers():
    votes = pd.DataFrame(VOTES, columns=list("abcdef"))
    votes["f"] = np.where(votes["f"] < 0, -1, 0)
    report = learner(votes=votes).tell(np.arange(150), LABELS[:150]).report()
    cast = votes[:150].to_numpy()
    np.testing.assert_array_equal(report.answered, (cast >= 0).sum(axis=0))
    np.testing.assert_array_equal(report.wrong, ((cast >= 0) & (cast != LABELS[:150, None])).sum(0))
    assert report.contradicted == ("f",)
    assert report.agreement[5] < 0.3 < 0.7 < report.agreement[:5].min()
    assert "The answers contradict: f." in str(report)
    assert report.to_frame()["contradicted"].tolist() == [False] * 5 + [True]


def test_pool_labels_beat_the_votes_and_the_features_alone_and_keep_the_answers():
    blurred = FEATURES + 2 * np.random.default_rng(1).normal(size=FEATURES.shape)
    model = learner(blurred).tell([0], [(LABELS[0] + 1) % 3])
    improved = model.pool_labels()
    assert improved[0] != LABELS[0]
    np.testing.assert_array_equal(improved, model.pool_proba().argmax(axis=1))
    for other in wsal.LabelModel().fit(VOTES).predict(VOTES), model.predict(blurred):
        assert np.mean(improved == LABELS) > np.mean(other == LABELS) + 0.02


def test_answers_bend_the_boundary_unless_the_basis_is_linear():
    features, labels, _ = make_ring(ROWS)
    scores = {}
    for basis in "auto", "linear":
        model = answer(learner(features, None, classes=[0, 1], basis=basis), labels, 6)
        scores[basis] = np.mean(model.predict(features) == labels)
    assert scores["linear"] < 0.85 < 0.99 < scores["auto"]


def test_column_units_do_not_matter():
    def moved(features):
        return 2000 + features * np.array([1e-3, 1e6, 1, 30, 0.1, 1e3])

    ours, plain = learner(moved(FEATURES)), learner()
    for model in ours, plain:
        model.tell(np.arange(20), LABELS[:20])
    expected = plain.predict_proba(NEW.features)
    np.testing.assert_allclose(ours.predict_proba(moved(NEW.features)), expected, atol=0.01)


def test_constant_and_repeated_columns():
    def awkward(features):
        return np.column_stack([features[:, :3], features[:, 0], np.full((ROWS, 2), 2000.1)])

    assert accuracy(answer(learner(awkward(FEATURES)), LABELS, 2), awkward(NEW.features)) > 0.93
    featureless = answer(learner(np.ones_like(FEATURES)), LABELS, 2)
    assert np.isfinite(featureless.predict_proba(NEW.features)).all()


def test_sparse_features():
    def sparse(features):
        return scipy.sparse.csr_matrix(np.where(features > 1.5, features, 0))

    model = answer(learner(sparse(FEATURES)), LABELS, 3)
    assert accuracy(model, sparse(NEW.features)) > 0.88
    assert accuracy(model, sparse(NEW.features).toarray()) == accuracy(model, sparse(NEW.features))


def test_labels_may_be_words_and_a_class_may_first_show_in_an_answer():
    votes = np.array([*WORDS[:2], None, None], object)[VOTES]
    model = learner(votes=votes, label_model=MAJORITY)
    assert model.classes_.tolist() == ["cat", "dog"]
    model.tell(np.arange(60), WORDS[LABELS[:60]])
    assert model.classes_.tolist() == WORDS.tolist()
    assert np.mean(model.predict(NEW.features) == WORDS[NEW.labels]) > 0.88
    with pytest.raises(ValueError, match="'Cat'"):
        model.tell([0], ["Cat"])


def test_a_misspelt_answer_is_no_new_class():
    names = np.array(["benign", "malignant", "unclear", None], object)
    model = learner(votes=names[VOTES])
    with pytest.raises(ValueError, match="'bengin', which looks like a slip for 'benign'"):
        model.tell([3, 4], ["benign", "bengin"])
    assert len(model.labelled) == 0
    assert len(model.classes_) == 3


def test_a_known_class_prior_sets_the_predicted_shares():
    model = learner(label_model=wsal.LabelModel("majority", class_prior=[0.6, 0.3, 0.1]))
    shares = np.bincount(model.predict(FEATURES)) / ROWS
    np.testing.assert_allclose(shares, [0.6, 0.3, 0.1], atol=0.01)


@pytest.mark.parametrize("classes", [None, range(3)])
def test_all_labels_so_far_in_one_class(classes):
    model = learner(votes=None, classes=classes).tell(np.flatnonzero(LABELS == 1)[:5], [1] * 5)
    assert np.mean(model.predict(FEATURES[LABELS == 1]) == 1) > 0.95
    assert not model.should_stop()
    assert (LABELS[model.ask(5)] != 1).any()


def test_votes_that_all_abstain_leave_plain_active_learning():
    model = learner(votes=np.full_like(VOTES, -1), classes=range(3))
    np.testing.assert_allclose(model.predict_proba(FEATURES), 1 / 3, atol=1e-5)
    assert accuracy(answer(model, LABELS, 6)) > 0.9


@pytest.mark.parametrize("strategy", ["auto", "margin"])
def test_a_batch_spreads_over_repeated_rows(strategy):
    kinds = np.arange(ROWS) % 5
    model = learner(FEATURES[kinds], VOTES[kinds], classes=range(3), strategy=strategy)
    assert sorted(kinds[model.ask(5)]) == list(range(5))
    assert len(set(model.ask(12)) | set(model.pending)) == 17


def test_pending_skipped_corrected_and_exhausted_rows():
    model = learner()
    first, second = model.ask(5), model.ask(5)
    assert not set(first) & set(second)
    model.tell(second[::-1], (LABELS[second[::-1]] + 1) % 3).skip(first).tell(
        second, LABELS[second]
    )
    direct = learner().tell(second, LABELS[second])
    np.testing.assert_array_equal(model.predict_proba(FEATURES), direct.predict_proba(FEATURES))
    assert sorted([*first, *second, *model.ask(10**6)]) == list(range(ROWS))
    assert len(model.ask(1)) == 0


def test_a_large_pool_needs_no_matrix_of_rows_by_rows():
    features, labels, votes = blobs(n_rows=200_000)
    model = learner(features, votes, label_model=MAJORITY, basis="linear")
    assert accuracy(answer(model, labels, 1)) > 0.95


def test_the_report_gives_no_figure_or_verdict_that_hard_rows_bias(rng):
    votes = VOTES.copy()
    votes[:, 0] = np.where(rng.random(ROWS) < 0.66, LABELS, (LABELS + 1) % 3)
    hard = np.flatnonzero(votes[:, 0] != LABELS)[:40]
    report = learner(votes=votes).tell(hard, LABELS[hard]).report()
    assert report.wrong[0] == report.answered[0] == 40
    assert report.contradicted == ()
    assert report.agreement[0] == pytest.approx(np.mean(votes[:, 0] == LABELS), abs=0.05)


def test_one_more_label_does_not_recompile(compilations):
    model = answer(learner(), LABELS, 2, batch=1)
    model.predict(FEATURES)
    compilations.clear()
    answer(model, LABELS, 10, batch=8).predict(FEATURES[:400])
    answer(learner(FEATURES[:450], VOTES[:450]), LABELS, 1)
    assert not compilations


def test_a_pickled_learner_asks_the_same_and_a_clone_starts_afresh():
    model = answer(learner(), LABELS, 2)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).ask(5), model.ask(5))
    np.testing.assert_array_equal(clone(model).ask(5), learner().ask(5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"votes": VOTES[:90]}, "500 rows of features and 90 rows of votes"),
        ({"votes": VOTES.clip(max=1)}, r"label_model=LabelModel\(abstain="),
        ({"strategy": "lcmd"}, "strategy must be one of 'auto'"),
        ({"basis": "cubic"}, "basis must be one of 'auto'"),
        ({"basis": lambda rows: rows[:3]}, "turned 500 rows into 3"),
        ({"features": scipy.sparse.eye(ROWS), "basis": "rbf"}, "needs dense features"),
        ({"label_model": "tally"}, "must be one of"),
        ({"model": "linear"}, "must be a joint.Classifier"),
        ({"goal": "maximize"}, "goal is for regression"),
        ({"features": pd.DataFrame(FEATURES)[::-1], "votes": pd.DataFrame(VOTES)}, "order"),
        ({"votes": None, "label_model": wsal.LabelModel()}, "no votes to combine"),
        ({"classes": [0, 1, 2], "label_model": wsal.LabelModel(classes=[2, 1, 0])}, "only one"),
        ({"features": np.where(np.eye(ROWS, 6, -7), np.nan, FEATURES)}, "NaN at row 7, column 0"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        learner(**options)


@pytest.mark.parametrize(
    ("label", "message"),
    [(7, "label 1 holds 7"), (None, "label 1 is missing"), (-1, "or abstains"), (0.5, "holds 0.5")],
)
def test_a_bad_label_changes_nothing(label, message):
    model = learner(classes=range(3))
    with pytest.raises(ValueError, match=message):
        model.tell([3, 4], [0, label])
    assert len(model.labelled) == 0


def test_what_needs_votes_or_classes_says_so():
    with pytest.raises(ValueError, match="no class is known yet"):
        learner(votes=None).predict(FEATURES)
    with pytest.raises(ValueError, match="has no votes"):
        learner(votes=None).report()
