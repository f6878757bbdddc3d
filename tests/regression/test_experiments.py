"""What experiments bring: slips, wild cells, categories, outputs, noise, repeats, costs, goals."""

import jax
import numpy as np
import pandas as pd
import pytest

from benchmarks.regression import rmse
from tests.regression.test_learner import LINE, POOL, linear, run
from wsal_jax import ActiveLearner, active, blr, joint
from wsal_jax.joint.wild_cells import find_wild_cells

CURVE = 10 + np.sin(2 * POOL[:, 0]) + POOL[:, 1]
SEEN = CURVE + np.random.default_rng(2).normal(0, 0.1, 100)
PEAK = -np.sum((POOL - [1.0, -0.5, 0.3]) ** 2, axis=1)


def learner(pool=POOL, **settings):
    return ActiveLearner(pool, "regression", **settings)


def test_a_slipped_decimal_point_does_little_harm_and_is_named():
    rows, slipped = np.arange(40)[::-1], SEEN * np.where(np.arange(100) == 7, 10, 1)
    clean, spoilt = (learner().tell(rows, it[rows]) for it in (SEEN, slipped))
    assert rmse(spoilt.predict(POOL), CURVE) < 1.2 * rmse(clean.predict(POOL), CURVE)
    assert spoilt.report().wild_answers.tolist() == [7]
    assert "leaves out: row 7." in str(spoilt.report())
    assert spoilt.pool_labels()[7] == slipped[7]
    assert "No answer" in str(spoilt.tell(7, SEEN[7]).report())


def test_a_few_answers_keep_their_long_tail():
    answers = [0.07, 1.9, 2.7, 2.8, 4.0, 4.2, 5.1, 52.0]
    few = learner().tell(range(8), answers)
    assert not len(few.report().wild_answers)
    assert np.median(few.predict_interval(POOL)[1]) > 20


def test_wild_cells_do_little_harm_and_are_named():
    frame = pd.DataFrame(POOL.copy(), columns=["a", "b", "c"])
    frame.loc[7, "a"], frame.loc[60, "b"] = 99999, -9999
    clean, spoilt = (run(learner(it), SEEN, 20, 20) for it in (POOL, frame))
    errors = [rmse(np.delete(it.pool_labels() - CURVE, [7, 60]), 0) for it in (clean, spoilt)]
    assert errors[1] < 1.35 * errors[0]
    assert spoilt.report().wild_cells == ((7, "a"), (60, "b"))
    assert "row 60 in column 'b'" in str(spoilt.report())
    assert "row 60 in column" in spoilt.report()._repr_html_()
    assert abs(spoilt.predict(frame)[60]) < 20


def test_a_clean_pool_leaves_a_line_free_to_extrapolate():
    far = linear().tell(range(40), LINE[:40]).predict([[1000.0, 0, 0]])
    np.testing.assert_allclose(far, 1000, rtol=0.05)


def test_equal_first_answers_leave_intervals_as_wide_as_the_priors():
    low, high = learner().tell(range(10), np.zeros(10)).predict_interval(POOL)
    assert (high - low)[10:].min() > 1


def test_a_frame_with_a_category_and_missing_cells():
    kinds = np.arange(100) % 2
    frame = pd.DataFrame({"x": POOL[:, 0], "kind": np.array(["acid", "base"])[kinds]})
    targets = np.sin(2 * POOL[:, 0]) + 3 * kinds
    frame.loc[5, "x"] = np.nan
    taught = run(learner(frame), targets, 15, 15)
    assert rmse(np.delete(taught.predict(frame) - targets, 5), 0) < 0.1
    lengths = taught.model_.feature_map.covariance.length_scale
    assert len(set(lengths[taught.featurizer_.is_categorical])) == 1


def test_each_output_is_fitted_as_if_alone_whatever_is_missing():
    labels = np.column_stack([SEEN, 1000 * np.cos(2 * POOL[:, 2])])[:40]
    labels[30:, 0] = labels[:5, 1] = np.nan
    both = learner().tell(range(40), labels)
    for output, rows in enumerate([range(30), range(5, 40)]):
        alone = learner().tell(rows, labels[rows, output]).predict(POOL, return_std=True)
        together = [part[:, output] for part in both.predict(POOL, return_std=True)]
        np.testing.assert_allclose(together, alone, rtol=1e-5)
    np.testing.assert_array_equal(both.pool_labels()[5:30], labels[5:30])
    np.testing.assert_allclose(both.pool_labels()[:5, 1], both.predict(POOL)[:5, 1])
    assert len(set(both.ask(5)) - set(range(40))) == 5


def test_repeats_add_up_as_a_smaller_noise_does_and_a_correction_replaces_them():
    prior = blr.Prior(cov=2.0, noise=0.3)
    repeated, stated, single = (linear(prior=prior).tell([0, 1], LINE[:2]) for _ in range(3))
    repeated.tell([2, 2], [1.0, 2.0], repeat=True).tell([2, 2], [3.0, 6.0], repeat=True)
    stated.tell(2, 3.0, noise=0.15)
    np.testing.assert_allclose(*(it.predict(POOL, return_std=True) for it in (repeated, stated)))
    np.testing.assert_array_equal(repeated.ask(5), stated.ask(5))
    assert repeated.pool_labels()[2] == 3
    np.testing.assert_array_equal(*(it.tell(2, 0.5).predict(POOL) for it in (repeated, single)))


def test_a_goal_finds_the_best_row_whichever_way_and_on_whatever_scale():
    seekers = [
        run(learner(goal=goal).tell(range(5), targets[:5]), targets, 5, 5, 5)
        for goal, targets in [("maximize", PEAK), ("minimize", np.exp(-PEAK))]
    ]
    np.testing.assert_array_equal(*(it.labelled for it in seekers))
    best = seekers[0].best()
    assert best.position == PEAK.argmax()
    assert best.low <= PEAK.max() <= best.high
    assert best.low < best.value < best.high


def test_a_search_counts_pending_rows_as_picks():
    once, twice = (learner(goal="maximize").tell(range(8), PEAK[:8]) for _ in range(2))
    np.testing.assert_array_equal(once.ask(6), [*twice.ask(2), *twice.ask(4)])


def test_best_sees_through_a_lucky_answer_and_its_interval_holds(rng):
    inside, regrets = [], []
    for _ in range(40):
        seen = PEAK + rng.normal(0, 1.5, 100)
        best = learner(goal="maximize").tell(range(60), seen[:60]).best()
        inside.append(best.low < PEAK[best.position] < best.high)
        regrets.append(PEAK[:60].max() - PEAK[[best.position, seen[:60].argmax()]])
    assert np.mean(inside) >= 0.9
    assert np.less(*np.mean(regrets, axis=0))


def test_a_score_that_closes_over_a_number_for_each_row_sees_no_padding():
    price = np.linspace(1, 2, 100)
    taught = linear(strategy=active.ByScore(lambda mean, std: std / price)).tell([0, 1], LINE[:2])
    std = np.sqrt(
        taught.predict(POOL, return_std=True)[1] ** 2 - taught.model_.posterior.noise_variance
    )
    assert taught.ask(1) == 2 + (std / price)[2:].argmax()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linear(goal="largest"), "goal must be"),
        (lambda: linear(model=joint.Classifier()), "must be a joint.Regressor"),
        (lambda: linear().tell(0, 1.0).best(), "needs a goal"),
        (lambda: learner(goal="maximize").best(), "no measured row"),
        (lambda: linear(goal="maximize").tell([0], [[1.0, 2.0]]), "one number for each row"),
    ],
)
def test_a_call_that_cannot_work_says_why(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_wild_cell_among_many_rows_is_found(rng):
    pool, weights = rng.normal(size=(5000, 2)).astype(np.float32), np.ones(5000, np.float32)
    find = jax.jit(find_wild_cells, static_argnums=3)
    assert not find(pool, weights, 10.0, 512)[1].any()
    pool[4321, 1] = 60
    fences, is_wild = find(pool, weights, 10.0, 512)
    assert np.flatnonzero(is_wild).tolist() == [4321]
    assert np.isinf(fences.high).tolist() == [True, False]
