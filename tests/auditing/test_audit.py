"""`Audit`, against the truth of simulated pools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, binomtest
from sklearn.metrics import f1_score, precision_recall_fscore_support

from tests.auditing import pools
from tests.auditing.pools import N_ROWS, calibrated, covers
from wsal_jax.estimators.audit import Audit

WORDS = np.array(["benign", "malign", "other"])


def audited(probabilities, labels, n, seed=0, **options):
    audit = Audit(probabilities, random_state=seed, **options)
    rows = audit.ask(n)
    return audit.tell(rows, labels[rows])


def wilson_width(rate, n):
    low, high = binomtest(round(rate * n), n).proportion_ci(method="wilson")
    return high - low


@pytest.mark.parametrize(
    ("pool", "widest"),
    [
        (calibrated, 0.95),
        (pools.overconfident, 1.0),
        (pools.shuffled, 1.2),
        (pools.wrong_where_surest, 1.2),
        (pools.hard_with_rare_errors, 1.2),
    ],
)
def test_intervals_hold_however_wrong_the_model_is(pool, widest):
    probabilities, labels = pool()
    predicted = probabilities.argmax(axis=1)
    precision, recall, f1, support = precision_recall_fscore_support(
        labels, predicted, average=None
    )
    accuracy = np.mean(predicted == labels)
    truth = np.array([accuracy, f1.mean(), *precision, *recall, *support / N_ROWS])
    reports = [audited(probabilities, labels, 60, seed).estimate() for seed in range(240)]
    value, low, high = np.transpose([[of for *_, of in found.estimates()] for found in reports])
    inside = (low <= truth[:, None]) & (truth[:, None] <= high)
    assert inside.mean() >= 0.93
    assert inside.mean(axis=1).min() >= 0.87
    np.testing.assert_allclose(value.mean(axis=1), truth, atol=0.035)
    assert np.mean(high[0] - low[0]) < widest * wilson_width(accuracy, 60)


def test_many_classes_of_which_the_rare_ones_are_confidently_wrong(rng):
    shares = np.arange(1, 78.0) ** -1.2
    predicted = rng.choice(77, N_ROWS, p=shares / shares.sum())
    labels = np.where(predicted > 30, rng.integers(77, size=N_ROWS), predicted)
    truth = f1_score(labels, predicted, average="macro")
    reports = [audited(np.eye(77)[predicted], labels, 100, seed).estimate() for seed in range(20)]
    assert np.mean([covers(found.macro_f1, truth) for found in reports]) >= 0.9
    widths = [found.width for found in reports[0].precision.values()]
    assert widths[0] < 0.15
    assert np.nanmedian(widths) > 0.9


@pytest.mark.parametrize("n", [1, 3, 10, 50])
def test_a_sample_without_errors_leaves_room_for_them(n):
    labels = calibrated()[1]
    found = audited(np.eye(3)[labels], labels, n).estimate()
    assert found.accuracy.value == found.accuracy.high == 1
    assert found.accuracy.low == pytest.approx(beta.ppf(0.025, n + 0.5, 0.5), abs=0.07 / n**0.5)


def test_an_audit_of_every_row_is_exact():
    probabilities, labels = calibrated()
    audit, predicted = audited(probabilities[:200], labels[:200], 500), probabilities.argmax(axis=1)
    precision, recall, f1, support = precision_recall_fscore_support(
        labels[:200], predicted[:200], average=None
    )
    truth = [np.mean((predicted == labels)[:200]), f1.mean(), *precision, *recall, *support / 200]
    for end in ("value", "low", "high"):
        np.testing.assert_allclose(audit.estimate().to_frame()[end], truth, atol=2e-4)
    assert len(audit.ask(5)) == audit.rows_needed(0.01) == 0


def test_skipping_the_mistakes_does_not_flatter():
    probabilities, labels = calibrated()
    is_right, inside = probabilities.argmax(axis=1) == labels, []
    for seed in range(40):
        audit = Audit(probabilities, random_state=seed)
        rows = audit.ask(200)
        found = audit.tell(rows[is_right[rows]], labels[rows[is_right[rows]]]).estimate()
        inside.append(covers(found.accuracy, is_right.mean()))
    assert np.mean(inside) >= 0.9
    assert audit.skip(audit.pending).estimate().n_missing == np.sum(~is_right[rows])
    assert "without an answer" in repr(found)
    with pytest.raises(ValueError, match="unanswered audit rows alone"):
        audit.rows_needed(0.05)


def test_rows_not_yet_reached_change_nothing_and_more_rows_reach_the_width():
    probabilities, labels = calibrated()
    audit = audited(probabilities, labels, 60)
    before, first = audit.estimate(), audit.sample.positions
    more = audit.ask(audit.rows_needed(0.09))
    assert audit.estimate() == before
    assert audit.pending.tolist() == more.tolist()
    assert not np.isin(more, first).any()
    assert audit.tell(more, labels[more]).estimate().accuracy.width == pytest.approx(0.09, rel=0.25)


@given(st.integers(0, 1000), st.floats(0, 30), st.integers(1, 200), st.floats(0, 0.5))
def test_intervals_are_ordered_and_nested(seed, scale, n, skipped):
    audit = audited(calibrated(seed, scale)[0], calibrated(seed)[1], n, seed)
    audit.skip(audit.sample.positions[: int(skipped * n)])
    narrow, wide = (
        audit.estimate(level).to_frame().dropna(subset="value") for level in (0.8, 0.99)
    )
    ends = [0 * wide.low, wide.low, narrow.low, narrow.value, narrow.high, wide.high, wide.low**0]
    assert (np.diff(ends, axis=0) >= -1e-5).all()


def test_named_classes_corrections_and_copies():
    probabilities, labels = calibrated()
    expected = audited(probabilities, labels, 40).estimate()
    frame = pd.DataFrame(probabilities, columns=WORDS)
    audit = audited(frame[WORDS[::-1]], WORDS[labels - 1], 40, classes=WORDS)
    frame.iloc[:] = 1 / 3
    rows = audit.sample.positions
    found = pickle.loads(pickle.dumps(audit.tell(rows, WORDS[labels[rows]]))).estimate()
    assert found.class_shares["malign"] == expected.class_shares[1]
    assert sum(share.value for share in found.class_shares.values()) == pytest.approx(1)
    assert Audit(frame).classes_.tolist() == WORDS.tolist()
    assert found.accuracy.cell() in repr(found)
    assert "<td>malign</td>" in found._repr_html_()
    assert repr(audit) == "<Audit of 1,000 rows: 40 answered, 0 pending, 0 skipped>"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda audit, rows: audit.tell(rows[:2], ["other", "bengin"]), "bengin"),
        (lambda audit, rows: audit.tell(rows[:2], ["other"]), "2 positions and 1 labels"),
        (lambda audit, rows: audit.tell(rows[[0, 0]], WORDS[:2]), "two labels"),
        (lambda audit, rows: audit.tell(-1, "other"), "was not asked"),
        (lambda audit, rows: audit.skip(rows > 0), "list of integers"),
        (lambda audit, rows: audit.ask(-1), "whole number"),
        (lambda audit, rows: audit.estimate(95), "between 0 and 1"),
        (lambda audit, rows: audit.estimate(), r"audit\.ask\(100\)"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(call, message):
    audit = Audit(calibrated()[0], WORDS)
    rows = audit.ask(5)
    with pytest.raises(ValueError, match=message):
        call(audit, rows)
    assert audit.pending.tolist() == rows.tolist()


@pytest.mark.parametrize(
    ("probabilities", "classes", "message"),
    [
        ([0.2, 0.9], None, "column_stack"),
        ([[0.5, 0.5], [2.0, -1.0]], None, "row 1"),
        ([[0.5, 0.5], [np.nan, 0.5]], None, "row 1"),
        ([[70, 30]], None, "sum to 1"),
        ([[0.5, 0.5]], WORDS, "2 columns"),
    ],
)
def test_bad_probabilities_are_refused(probabilities, classes, message):
    with pytest.raises(ValueError, match=message):
        Audit(probabilities, classes)
