"""Audits and stopping, through `ActiveLearner`."""

import copy

import numpy as np
import pytest

import wsal_jax as wsal
from tests.auditing.pools import N_ROWS, covers

RNG = np.random.default_rng(0)
POOL = RNG.normal(size=(N_ROWS, 3))
SIGNAL = POOL @ [2.0, -1.0, 0.5]
TARGETS = SIGNAL + RNG.normal(0, 0.5, N_ROWS)
LABELS = (TARGETS > 0.5).astype(int)
VOTES = np.where(RNG.random((N_ROWS, 3)) < [[0.9, 0.75, 0.6]], LABELS[:, None], 1 - LABELS[:, None])


def classifier(**options):
    return wsal.ActiveLearner(POOL, "classification", basis="linear", classes=[0, 1], **options)


def regressor(**options):
    return wsal.ActiveLearner(POOL, "regression", basis="linear", **options)


def answer(learner, labels, *batches, by="ask"):
    for n in batches:
        rows = getattr(learner, by)(n)
        learner.tell(rows, labels[rows])
    return learner


def unanswered(learner):
    return np.delete(np.arange(N_ROWS), learner.labelled)


@pytest.mark.parametrize(("make", "labels"), [(classifier, LABELS), (regressor, TARGETS)])
def test_audit_rows_neither_train_the_model_nor_are_asked(make, labels):
    learner = answer(make(), labels, 20)
    with pytest.raises(ValueError, match=r"learner\.audit\(100\)"):
        learner.estimate()
    before, rows = learner.predict(POOL), learner.audit(60)
    assert set(learner.pending) == set(rows)
    learner.tell(rows[:50], 1 - labels[rows[:50]]).skip(rows[50]).release(rows[51:])
    np.testing.assert_array_equal(learner.predict(POOL), before)
    np.testing.assert_allclose(learner.pool_labels()[rows[:50]], 1 - labels[rows[:50]])
    found = learner.estimate()
    assert (found.n_audited, found.n_missing, found.n_rows) == (50, 1, N_ROWS - 70)
    learner.skip(np.setdiff1d(unanswered(learner), rows)[5:])
    assert len(learner.ask(30)) == 5


def test_the_estimate_holds_after_the_hardest_rows_are_answered():
    start, errors, inside = answer(classifier(votes=VOTES), LABELS, 16), [], []
    for seed in range(40):
        learner = copy.deepcopy(start)
        learner.random_state = seed
        found = answer(answer(learner, LABELS, 100, by="audit"), LABELS, 30, 30, 30).estimate()
        accuracy = np.mean((learner.pool_labels() == LABELS)[unanswered(learner)])
        claims = found.accuracy, found.class_shares[1], *found.source_accuracy.values()
        truth = accuracy, LABELS.mean(), *np.mean(LABELS[:, None] == VOTES, axis=0)
        inside.append([*map(covers, claims, truth, strict=True)])
        errors.append(found.accuracy.value - accuracy)
    assert np.mean(inside) >= 0.92
    assert np.mean(inside, axis=0).min() >= 0.85
    assert abs(np.mean(errors)) < 0.008


def test_an_audit_shows_the_real_error_of_a_model_that_is_too_sure():
    curved = np.column_stack([TARGETS, TARGETS + 3 * (POOL[:, 0] > 0.5)])
    learner, easy = regressor(), np.flatnonzero(POOL[:, 0] < 0.5)[:100]
    found = answer(learner.tell(easy, curved[easy]), curved, 200, by="audit").estimate()
    errors = (learner.pool_labels() - curved)[unanswered(learner)]
    assert covers(found.rmse, np.sqrt(np.mean(errors**2, axis=0))).all()
    assert covers(found.mean, curved.mean(axis=0)).all()
    assert found.coverage.high[1] < 0.9 < found.coverage.high[0]


@pytest.mark.parametrize(("make", "labels"), [(classifier, LABELS), (regressor, TARGETS)])
def test_a_plateau_stops_and_a_handful_of_answers_does_not(make, labels):
    learner = make()
    assert not learner.should_stop()
    assert answer(learner, labels, 10).room_to_improve() == 1
    assert answer(learner, labels, 22, 32, 32, 32).should_stop()
    assert not learner.should_stop(tolerance=0)


def test_answers_that_are_all_alike_never_stop():
    assert not classifier(votes=VOTES).tell(np.flatnonzero(LABELS)[:100], [1] * 100).should_stop()
    assert not regressor().tell(np.arange(100), np.full(100, 7.0)).should_stop()


def test_answers_that_still_change_the_model_do_not_stop():
    learner = answer(classifier(votes=VOTES), LABELS, 32, 32)
    rows = unanswered(learner)[:64]
    assert not learner.tell(rows, 1 - LABELS[rows]).should_stop()
    learner = regressor().tell(np.arange(64), TARGETS[:64])
    assert not learner.tell(np.arange(64, 128), -TARGETS[64:128]).should_stop()


def test_the_plot_shows_each_interval():
    import matplotlib.pyplot as plt

    learner = answer(classifier(votes=VOTES), LABELS, 100, by="audit")
    ax, found = wsal.plots.audit_estimates(learner), learner.estimate()
    assert len(ax.get_yticklabels()) == 2 + 3 * 2 + 3
    assert list(ax.lines[0].get_xdata()) == [found.accuracy.low, found.accuracy.high]
    ax = wsal.plots.audit_estimates(answer(regressor(), TARGETS, 50, by="audit"))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["RMSE", "MAE"]
    plt.close("all")
    with pytest.raises(ValueError, match="class_shares"):
        wsal.plots.audit_estimates(found, ["shares"])
