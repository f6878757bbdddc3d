"""Rows, columns and true labels reach the place that they were meant for."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import cross_validate

import wsal_jax as wsal
from wsal_jax._host.alignment import check_aligned
from wsal_jax._host.features import as_features
from wsal_jax.labeling import Votes, as_votes, encode_gold, join_votes
from wsal_jax.labeling.coding import widen_classes
from wsal_jax.labeling.slips import find_slips

TABLE = pd.DataFrame({"a": ["ham", "spam", None], "b": ["spam"] * 3}, index=[7, 3, 5])
LONG = Votes.from_long(["t2", "t1", "t3", "t1"], list("aaab"), ["no", "yes", "no", None])


def dask(frame):
    return dd.from_pandas(frame, npartitions=2, sort=False)


def echo(row):
    return row.b


HOLDERS = {
    "frame": lambda table: table,
    "series": lambda table: table["a"],
    "dask": dask,
    "votes": as_votes,
    "rows of votes": lambda table: as_votes(table.iloc[::-1])[[2, 1, 0]],
    "applied": lambda table: wsal.apply([echo], table),
    "applied with dask": lambda table: wsal.apply([echo], dask(table)),
    "answers": lambda table: Votes.from_answers(table, ["ham", "spam"]),
    "joined": lambda table: join_votes([["ham"]] * 3, table),
    "long": lambda table: Votes.from_long([3], ["a"], ["ham"], row_ids=table.index),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_the_same_labels_in_another_order_are_an_error(holder):
    check_aligned(X=TABLE, votes=holder(TABLE), gold=None)
    with pytest.raises(ValueError, match=r"row 0 is 3 in X and 7 in votes.*to_numpy"):
        check_aligned(X=TABLE.sort_index(), votes=holder(TABLE))


@pytest.mark.parametrize(
    "index", [[1, 1, 2], [np.nan, 1, 2], pd.MultiIndex.from_arrays([[1, 1, 2], list("aba")])]
)
def test_repeated_missing_and_compound_labels(index):
    table = TABLE.set_axis(index)
    check_aligned(X=table, y=table.copy(), other_labels=TABLE, array=table.to_numpy(), rows=[1])
    with pytest.raises(ValueError, match="different orders"):
        check_aligned(X=table, y=table.iloc[::-1])


@pytest.mark.parametrize("index", [range(4), list("dcba")])
def test_answers_that_were_sorted_after_asking_are_an_error(index):
    pool = pd.DataFrame({"x": [0.0, 1, 2, 3]}, index)
    learner = wsal.ActiveLearner(pool, "regression", basis="linear")
    with pytest.raises(ValueError, match="in another order"):
        learner.tell([3, 1], pool.x.iloc[[1, 3]])
    assert not len(learner.labelled)
    learner.tell([3, 1], pool.x.iloc[[3, 1]]).tell([2, 0], pd.Series([2.0, 0.0], [7, 8]))
    assert learner.labels.tolist() == learner.labelled.tolist()


def test_an_audits_answers_that_were_sorted_are_an_error():
    audit, truth = wsal.Audit(np.full((50, 2), 0.5)), pd.Series([0, 1] * 25)
    rows = audit.ask(10)
    with pytest.raises(ValueError, match="in another order"):
        audit.tell(rows, truth[rows].sort_index())
    assert not len(audit.tell(rows, truth[rows]).pending)


def test_gold_and_joined_votes_are_checked():
    with pytest.raises(ValueError, match="votes and gold hold the same"):
        wsal.summarize(TABLE, TABLE["a"].sort_index())
    with pytest.raises(ValueError, match="part 0 and part 1 hold the same"):
        join_votes(TABLE[["a"]], TABLE[["b"]].sort_index())
    with pytest.raises(ValueError, match="different items"):
        join_votes(LONG, Votes.from_long(["t1", "t2", "t4"], list("ccc"), ["no"] * 3))


@pytest.mark.parametrize(
    "gold",
    [
        {"t3": "yes", "t1": "no"},
        pd.Series({"t3": "yes", "t2": None, "t1": "no"}),
        pd.Series(["yes", "no", None, "no"], ["t3", "t1", "t1", "t1"]),
        pd.DataFrame({"truth": {"t3": "yes", "t1": "no"}}),
        pd.Series(["no", None, "yes"]),
        ["no", None, "yes"],
    ],
)
def test_gold_is_matched_to_the_items_of_a_long_table(gold):
    check_aligned(votes=LONG, gold=gold)
    assert encode_gold(gold, LONG).tolist() == [0, -1, 1]
    joined = join_votes(LONG, [["no"]] * 3)
    assert encode_gold(gold, joined).tolist() == [0, -1, 1]


def test_gold_that_fits_no_item_is_never_silent():
    numbered = Votes.from_long([2, 1, 3], list("aaa"), ["no", "yes", "no"])
    for gold, message in [
        ({"1": "no"}, "none is among the items"),
        (pd.Series(["no", "yes", "no"]), "counts from 0"),
        (pd.Series(["no", "yes"], [2, 2]), "item 2 both 'no' and 'yes'"),
        ({2: "maybe"}, "item 2 of gold holds 'maybe'"),
    ]:
        with pytest.raises(ValueError, match=message):
            encode_gold(gold, numbered)
    with pytest.warns(UserWarning, match=r"gold for \[9\] is unused"):
        assert encode_gold({9: "no", 3: "yes"}, numbered).tolist() == [-1, -1, 1]


def test_a_mapping_names_other_rows_by_index_or_position():
    assert encode_gold({5: "ham"}, as_votes(TABLE)).tolist() == [-1, -1, 0]
    assert encode_gold({1: "ham"}, as_votes(TABLE.to_numpy())).tolist() == [-1, 0, -1]


def test_item_numbers_are_ids():
    lines = [1002, 1001, 1002], list("aab"), ["x", "y", "x"]
    assert Votes.from_long(*lines).row_ids.tolist() == [1001, 1002]
    assert len(Votes.from_long(*lines, row_ids=range(1005))) == 1005
    with pytest.raises(ValueError, match="1002, which is not in"):
        Votes.from_long(*lines, row_ids=range(1002))


def test_a_source_abstains_only_on_rows_that_it_saw():
    assert as_votes(TABLE).abstaining.tolist() == [True, False]
    assert join_votes(TABLE).abstaining.tolist() == [True, False]
    assert LONG.abstaining.tolist() == [False, True]
    like = as_votes(pd.DataFrame({"c": ["no"], "b": ["yes"], "a": ["no"]}))
    assert as_votes(LONG, like=like).abstaining.tolist() == [False, True, False]


NAMES = [[2020, "b", 1.5], [("x", 1), ("x", 2), ("y", 1)], [0, 1, 2], [2, 0, 1], list("abc")]


@pytest.mark.parametrize("names", NAMES, ids=str)
def test_columns_are_matched_by_names_of_any_type(names):
    frame = pd.DataFrame([[0.0, 1, 2], [2, 0, 1]], columns=pd.Index(names))
    matrix, fitted = as_features(frame)
    votes = as_votes(frame)
    for other in (frame.iloc[:, ::-1], frame.iloc[:, [1, 2, 0]], dask(frame.iloc[:, ::-1])):
        np.testing.assert_array_equal(as_features(other, like=(3, fitted))[0], matrix)
        np.testing.assert_array_equal(as_votes(other, like=votes), matrix)
    with pytest.raises(ValueError, match=r"missing|has 2 features"):
        as_features(frame.iloc[:, 1:], like=(3, fitted))


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_other_frame_libraries_are_matched_by_name(frame):
    features = as_features(frame({"^b$": [2.0], "a": [1]}), like=(2, ("a", "^b$")))[0]
    assert features.tolist() == [[1, 2]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_of_probabilities_and_of_sets(frame):
    soft = Votes.from_soft(frame({"spam": [1.0, None], "ham": [0, None]}), classes=["ham", "spam"])
    assert soft.to_dense().tolist() == [[1], [-1]]
    with pytest.raises(ValueError, match=r"missing \['ham'\]"):
        Votes.from_soft(frame({"spam": [1.0], "hma": [0.0]}), classes=["ham", "spam"])
    sets = Votes.from_sets(frame({"a": [["x", "y"], ["z"]], "b": [["x"], None]}))
    assert (sets.sources, sets.classes.tolist()) == (("a", "b"), ["x", "y", "z"])
    assert sets.to_entries().weights.tolist() == [0.5, 0.5, 1, 1]


def test_copied_features_do_not_follow_later_edits():
    frame = pd.DataFrame(np.zeros((2, 2)))
    kept = as_features(frame, copy=True)[0]
    frame.iloc[:, :] = 1.0
    assert not kept.any()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_list_in_a_cell_is_named(frame):
    with pytest.raises(ValueError, match=r"row 0, source 'a' holds .*from_sets"):
        as_votes(frame({"a": [["x", "y"], ["x"]], "b": [["y"], ["x"]]}))
    with pytest.raises(ValueError, match="row 1 of gold"):
        as_votes(TABLE, gold=pd.Series(["ham", ["ham"], None], TABLE.index))


def test_lists_in_nested_lists_are_named():
    with pytest.raises(ValueError, match=r"row 1, source '0' holds .*from_sets"):
        as_votes([["x", "y"], [["x", "y"], "x"]])


@pytest.mark.parametrize("slip", ["bengin", "benig", "beniggn", "Benigm", "benign ", "BENIGN"])
def test_a_slip_is_no_new_class(slip):
    with pytest.raises(ValueError, match=f"label 1 holds '{slip}'.*'benign'.*classes="):
        widen_classes(["benign", "malignant"], ["benign", slip, slip])
    with pytest.raises(ValueError, match="row 1 of gold"):
        as_votes([["benign"], ["malignant"]], gold=[None, slip])


def test_other_new_labels_are_classes():
    known = ["cat", "grade1", "male"]
    new = ["car", "female", "grade12", "grade2", "unsure"]
    assert widen_classes(known, new).tolist() == sorted(known + new)
    assert widen_classes(["b", "a"], ["c", None]).tolist() == ["b", "a", "c"]
    assert widen_classes([], ["horse", "house"]).tolist() == ["horse", "house"]
    with pytest.raises(ValueError, match="slip for 'benign'"):
        widen_classes([], ["benign", "bengin", "benign"])


@given(st.text("abc", min_size=4, max_size=5), st.text("abc", min_size=3, max_size=6))
def test_slips_are_the_words_one_edit_away(word, label):
    cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)]
    edits = {a + c + b[n:] for a, b in cuts for c in ["", *"abc"] for n in (0, 1)}
    edits |= {a + b[1::-1] + b[2:] for a, b in cuts}
    assert bool(list(find_slips([label], [word]))) == (label in edits - {word})


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series])
def test_a_column_of_labels_may_be_one_source(column):
    assert as_votes(column([1, -1]), one_source=True).classes.tolist() == [-1, 1]
    assert as_votes(column([2, -1, 0]), one_source=True).to_dense().tolist() == [[1], [-1], [0]]
    with pytest.raises(ValueError, match="Make a single source a column"):
        as_votes(column([2, 0]))


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.rows_, self.votes_ = X[:, 0], y
        return self

    def score(self, X, y):
        return len(y)


@pytest.mark.parametrize(
    "votes",
    [
        as_votes(pd.concat([TABLE] * 4)),
        LONG[[0, 1, 2] * 4],
        Votes.from_soft(np.column_stack([np.arange(12) / 11, 1 - np.arange(12) / 11])),
    ],
)
def test_scikit_learn_splits_votes_into_votes(votes):
    found = cross_validate(Recorder(), np.arange(12)[:, None], votes, cv=2, return_estimator=True)
    assert found["test_score"].tolist() == [6, 6]
    for fitted in found["estimator"]:
        np.testing.assert_equal(fitted.votes_.to_entries(), votes[fitted.rows_].to_entries())
