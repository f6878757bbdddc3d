import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from wsal_jax import ActiveLearner, BayesianRegressor, active, blr, joint
from wsal_jax.estimators import regression_task

POOL = np.random.default_rng(0).uniform(-2, 2, (100, 3))
LINE = POOL @ [1.0, -2.0, 0.5] + np.random.default_rng(1).normal(0, 0.1, 100)


def linear(pool=POOL, **settings):
    return ActiveLearner(pool, "regression", basis="linear", **settings)


def run(learner, targets, *batches):
    for n in batches:
        asked = learner.ask(n)
        learner.tell(asked, targets[asked])
    return learner


def test_the_default_beats_random_picks_and_a_line_on_a_curve():
    targets, errors = np.sin(2 * POOL[:, 0]) + POOL[:, 1] ** 2, {}
    for name, settings in {
        "auto": {},
        "random": {"strategy": "random"},
        "line": {"basis": "linear"},
    }.items():
        seeds = range(4 if name == "random" else 1)
        learners = (ActiveLearner(POOL, "regression", random_state=s, **settings) for s in seeds)
        errors[name] = np.mean(
            [np.std(run(it, targets, 15, 15).predict(POOL) - targets) for it in learners]
        )
    assert errors["auto"] < 0.9 * errors["random"]
    assert errors["auto"] < 0.5 * errors["line"]


def test_the_defaults_intervals_hold_from_three_labels(rng):
    inside = []
    for _ in range(20):
        targets = POOL @ rng.normal(size=3) + rng.normal(0, rng.choice([0.1, 0.5, 2]), 100)
        learner = ActiveLearner(POOL, "regression")
        for n in (3, 5):
            low, high = run(learner, targets, n).predict_interval(POOL)
            inside.append(np.delete((low < targets) & (targets < high), learner.labelled).mean())
    shares = np.reshape(inside, (-1, 2)).mean(axis=0)
    assert ((shares > 0.9) & (shares < 0.995)).all()


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_shifted_features_and_targets_get_the_same_questions(basis):
    near = run(ActiveLearner(POOL, "regression", basis=basis), LINE, 8, 8)
    far = run(ActiveLearner(POOL / 100 + 2e6, "regression", basis=basis), LINE + 1e9, 8, 8)
    np.testing.assert_array_equal(far.labelled, near.labelled)
    np.testing.assert_allclose(far.pool_labels() - 1e9, near.pool_labels(), atol=1e-4)


@pytest.mark.parametrize("strategy", ["variance_reduction", "max_variance", "lcmd"])
@pytest.mark.parametrize("n_told", [0, 3])
def test_a_batch_spreads_over_distinct_rows(strategy, n_told):
    kinds = np.arange(100) % 10
    learner = linear(POOL[kinds], strategy=strategy).tell(np.arange(n_told), LINE[:n_told])
    for _ in range(3):
        asked = learner.ask(5)
        assert len(set(kinds[asked])) == 5
        assert not set(asked) & set(learner.labelled)
        learner.tell(asked, LINE[kinds[asked]])


def test_pending_rows_are_not_asked_again_and_count_as_taken():
    learner = linear()
    twice = np.concatenate([learner.ask(3), learner.ask(3)])
    np.testing.assert_array_equal(twice, linear().ask(6))
    np.testing.assert_array_equal(learner.pending, np.sort(twice))
    np.testing.assert_array_equal(learner.release().ask(6), twice)


@pytest.mark.parametrize("n_distinct", [100, 10])
def test_picks_made_ahead_are_those_made_one_by_one(monkeypatch, n_distinct):
    def questions():
        pool = POOL[np.arange(100) % n_distinct]
        learner = run(linear(pool, strategy="max_variance"), LINE, *[1] * 10)
        learner.skip(learner.ask(1)).tell(99, LINE[99])
        history = run(learner, LINE, 1, 1, 2, 2, 1).history
        return [event.positions.tolist() for event in history]

    ahead = questions()
    monkeypatch.setattr(regression_task, "PICKS_AHEAD", 0)
    assert questions() == ahead


def test_largest_variance_asks_where_its_own_deviation_is_largest():
    prior = blr.Prior(cov=2.0, noise=0.3)
    learner = linear(strategy="max_variance", prior=prior).tell([0], LINE[:1])
    for _ in range(10):
        known = learner.labelled
        std = learner.predict(POOL, return_std=True)[1]
        regressor = BayesianRegressor(prior_cov=2.0, noise=0.3).fit(POOL[known], LINE[known])
        np.testing.assert_allclose(std, regressor.predict(POOL, return_std=True)[1])
        std[known] = 0
        assert run(learner, LINE, 1).history[-1].positions == std.argmax()


def test_order_does_not_matter_and_a_correction_replaces_the_label():
    tidy, messy = (
        linear().tell(range(6), LINE[:6]),
        linear().tell([5, 2, 0], [LINE[5], 99.0, LINE[0]]),
    )
    messy.skip(messy.ask(1)).release(messy.skipped)
    messy.tell([4, 3, 2, 1, 7], LINE[[4, 3, 2, 1, 7]]).release(7)
    np.testing.assert_array_equal(messy.predict(POOL), tidy.predict(POOL))
    np.testing.assert_array_equal(messy.ask(4), tidy.ask(4))
    assert [event.action for event in messy.history][:4] == ["tell", "ask", "skip", "release"]


@pytest.mark.parametrize("strategy", ["auto", "random"])
def test_asking_for_more_than_remains_gives_what_remains(strategy):
    learner = linear(strategy=strategy).tell([0, 1], LINE[:2]).skip([2])
    assert sorted(learner.ask(10**9)) == list(range(3, 100))
    assert learner.ask(1).shape == (0,)
    assert learner.skip(learner.pending).should_stop()


def test_equal_labels_so_far_still_give_questions_and_finite_answers():
    learner = run(ActiveLearner(POOL, "regression"), np.full(100, 7.0), 4, 6)
    mean, std = learner.predict(POOL, return_std=True)
    np.testing.assert_array_equal(mean, 7)
    assert np.isfinite(std).all()
    assert len(set(learner.ask(5))) == 5


def test_the_stopping_signal_falls_as_labels_come():
    learner = linear()
    room = [run(learner, LINE, n).room_to_improve() for n in (2, 6, 20, 60)]
    assert room == sorted(room, reverse=True)
    assert room[0] == 1
    assert learner.should_stop()


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_one_more_label_does_not_recompile(compilations, basis):
    learner = run(ActiveLearner(POOL, "regression", basis=basis), LINE, 1)
    learner.predict(POOL)
    compilations.clear()
    for n in (1, 1, 2, 5, 20, 40, 1):
        run(learner, LINE, n).predict(POOL[:n])
    assert not compilations


@pytest.mark.parametrize("basis", ["linear", "auto"])
def test_a_pool_of_two_million_rows(rng, basis):
    pool = rng.random((2_000_000, 3), np.float32)
    tracemalloc.start()
    learner = run(ActiveLearner(pool, "regression", basis=basis), pool[:, 0], 5, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * pool.nbytes
    np.testing.assert_allclose(learner.predict(pool[:100]), pool[:100, 0], atol=0.01)


def test_a_batch_larger_than_the_candidates_comes_in_parts():
    model = joint.Regressor(acquisition=joint.Acquisition(candidates=8))
    np.testing.assert_array_equal(linear(model=model).ask(30), linear().ask(30))


def test_pickle_keeps_the_next_question_and_clone_starts_afresh():
    learner = run(linear(), LINE, 1, 1, 1)
    copy, fresh = pickle.loads(pickle.dumps(learner)), clone(learner)
    copy.predict(POOL)
    for n in (1, 10):
        np.testing.assert_array_equal(copy.ask(n), learner.ask(n))
    np.testing.assert_array_equal(fresh.ask(4), linear().ask(4))


def test_a_score_of_your_own_sees_the_latest_predictions():
    learner = linear(strategy=active.ByScore(lambda mean, std: mean + std / 10))
    means = learner.tell(range(10), LINE[:10]).predict(POOL)
    assert learner.ask(1) == 10 + means[10:].argmax()


def test_scores_that_are_all_nan_are_an_error_and_not_the_first_rows():
    learner = linear(strategy=active.ByScore(lambda mean, std: mean * np.nan))
    with pytest.raises(ValueError, match="every row NaN"):
        learner.ask(2)
    assert len(learner.pending) == 0


def test_targets_steer_variance_reduction():
    corner = np.full((1, 3), 2.0)
    learner = ActiveLearner(POOL, "regression", strategy=active.VarianceReduction(corner))
    assert learner.ask(1) == np.linalg.norm(POOL - corner, axis=1).argmin()


def test_frames_are_matched_by_name_and_rows_by_position():
    frame = pd.DataFrame(POOL, columns=["a", "b", "c"], index=np.arange(100)[::-1] // 2)
    learner = linear(frame).tell(range(8), pd.Series(LINE[:8], index=range(8, 0, -1)))
    expected = linear().tell(range(8), LINE[:8]).predict(POOL)
    np.testing.assert_allclose(learner.predict(frame[["c", "b", "a"]]), expected)


@pytest.mark.parametrize(
    ("positions", "labels", "message"),
    [
        ([3, 100], [1.0, 2.0], "position 100 is out of range"),
        ([-1], [1.0], "position -1 is out of range"),
        ([1.5], [1.0], "list of integers"),
        ([3, 4], [1.0], "2 positions and 1 labels"),
        ([3, 4], [1.0, np.nan], "NaN at row 1"),
        ([3, 3], [1.0, 2.0], "given both"),
        ([3], ["high"], "must be numbers"),
        ([3], [[1.0, 2.0]], "same outputs every time"),
        ([3], [[np.nan, np.nan]], "NaN for every output"),
        ([3], [[[1.0, 2.0]]], "one number for each row"),
    ],
)
def test_a_bad_answer_is_named_and_changes_nothing(positions, labels, message):
    learner = linear().tell([0], [1.0])
    before = pickle.dumps(learner)
    with pytest.raises(ValueError, match=message):
        learner.tell(positions, labels)
    assert pickle.dumps(learner) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "margin"}, "strategy must be one of 'auto'"),
        ({"strategy": active.LCMD}, "or an instance of active.Strategy"),
        ({"classes": [0, 1]}, "for classification"),
        ({"prior": {"noise": 1}}, "must be a blr.Prior"),
        ({"prior": blr.Prior(cov=np.inf)}, "flat prior"),
        ({"pool": POOL[:0]}, "no rows"),
        ({"pool": np.where(np.arange(300).reshape(100, 3) == 17, np.inf, POOL)}, "row 5, column 2"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        linear(**settings)
