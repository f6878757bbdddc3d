import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import wsal_jax as wsal
from wsal_jax.datasets import make_votes


def by_definition(matrix, gold):
    fired = matrix >= 0
    several = fired.sum(axis=1, keepdims=True) > 1
    differ = np.array([[len(set(row[row >= 0])) > 1] for row in matrix])
    return {
        "coverage": fired.mean(axis=0),
        "overlap": (fired & several).mean(axis=0),
        "conflict": (fired & differ).mean(axis=0),
        "total_coverage": fired.any(axis=1).mean(),
        "total_overlap": several.mean(),
        "total_conflict": differ.mean(),
        "correct": (fired & (matrix == gold[:, None])).sum(axis=0),
        "incorrect": (fired & (matrix != gold[:, None]) & (gold[:, None] >= 0)).sum(axis=0),
    }


@given(arrays(int, (11, 5), elements=st.integers(-1, 2), fill=st.just(-1)))
def test_matrices_and_entries_match_the_definitions(table):
    matrix, gold = table[:, 1:], table[:, 0]
    for summary in (
        wsal.summarize(matrix, gold, abstain=-1),
        wsal.summarize(matrix, gold, classes=range(200)),
        wsal.summarize(sparse.csr_array(matrix + 1), gold + 1, abstain=0),
    ):
        for name, expected in by_definition(matrix, gold).items():
            np.testing.assert_allclose(getattr(summary, name), expected, err_msg=name)


def test_many_blocks_and_more_than_255_votes_on_a_row(rng):
    gold = rng.integers(3, size=4001)
    matrix = make_votes(gold, [0.003] * 256, 0.7)
    matrix[0], matrix[-1, 0] = 1, 3
    long = wsal.Votes.from_long(*np.nonzero(matrix >= 0), matrix[matrix >= 0], row_ids=range(4001))
    for form in (matrix, long):
        summary = wsal.summarize(form, gold)
        assert summary.polarity == [sorted(set(column) - {-1}) for column in matrix.T.tolist()]
        for name, expected in by_definition(matrix, gold).items():
            np.testing.assert_allclose(getattr(summary, name), expected, err_msg=name)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_matches_snorkel(rng):
    snorkel = pytest.importorskip("snorkel.labeling")
    gold = rng.integers(3, size=500)
    matrix = make_votes(gold, [0.1, 0.5, 0.3, 0.01], 0.7).astype(int)
    analysis = snorkel.LFAnalysis(matrix)
    theirs, ours = analysis.lf_summary(gold), wsal.summarize(matrix, gold)
    assert ours.polarity == theirs["Polarity"].tolist()
    np.testing.assert_allclose(ours.to_frame().iloc[:, 1:], theirs.iloc[:, 1:])
    assert ours.total_coverage == analysis.label_coverage()
    assert ours.total_overlap == analysis.label_overlap()
    assert ours.total_conflict == analysis.label_conflict()


def test_set_votes_conflict_only_when_they_exclude_each_other():
    votes = wsal.Votes.from_sets([[{0, 1}, 1], [{0, 1}, 2], [{0, 1}, None]])
    summary = wsal.summarize(votes, [1, 2, None])
    np.testing.assert_allclose([summary.coverage, summary.conflict], [[1, 2 / 3], [1 / 3, 1 / 3]])
    np.testing.assert_allclose(summary.accuracy, [0.25, 1])


def test_it_reads_well():
    frame = pd.DataFrame({"<link>": ["spam", "spam"], "short": ["ham", None], "mute": [None] * 2})
    summary = wsal.summarize(frame, ["spam", None])
    assert str(summary).splitlines() == [
        "source  polarity  coverage  overlap  conflict  correct  incorrect  accuracy",
        "<link>  spam        100.0%    50.0%     50.0%        1          0    100.0%",
        "short   ham          50.0%    50.0%     50.0%        0          1      0.0%",
        "mute    -             0.0%     0.0%      0.0%        0          0         -",
        "Of 2 rows, 100.0% have a vote, 50.0% several, and 50.0% a conflict.",
    ]
    assert "<td>&lt;link&gt;</td>" in summary._repr_html_()
    assert "accuracy" not in wsal.summarize(frame).to_frame()
    assert len(str(wsal.summarize(np.zeros((1, 3000), int))).splitlines()) < 50
