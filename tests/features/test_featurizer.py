import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from tests.features.examples import TOPICS, comments, embed
from wsal_jax.features import Featurizer, keep, top_features, words
from wsal_jax.features.columns import MOST_CATEGORIES

TEXTS, TRUTH = comments()
CELLS = {
    "age": [30.0, None, 50.0, 20.0],
    "member": [True, False, None, True],
    "city": ["Oslo", "Rome ", None, "Rome"],
    "since": [datetime.date(1970, 1, day) for day in (2, 3, 5)] + [None],
    "place": [[1.0, 2.0], None, [3.0, 4.0], [5.0, 0.0]],
}
CODED = {
    "age": [30, 30, 50, 20],
    "age is missing": [0, 1, 0, 0],
    "member": [1, 0, 1, 1],
    "member is missing": [0, 0, 1, 0],
    "city = Oslo": [1, 0, 0, 0],
    "city = Rome": [0, 1, 0, 1],
    "city is missing": [0, 0, 1, 0],
    "since": [1, 2, 4, 2],
    "since is missing": [0, 0, 0, 1],
    "place[0]": [1, 3, 3, 5],
    "place[1]": [2, 2, 4, 0],
    "place is missing": [0, 1, 0, 0],
}


def mixed_frame():
    rng = np.random.default_rng(0)
    income, city = rng.normal(5e4, 1e4, len(TEXTS)), rng.choice(["Oslo", "Rome"], len(TEXTS))
    return pd.DataFrame({"comment": TEXTS, "income": income, "city": city})


def test_numbers_pass_through_uncopied(rng):
    for pool in rng.normal(size=(5, 3)), scipy.sparse.csr_array(np.eye(5, 3)):
        featurizer, matrix = Featurizer.fit(pool)
        assert np.shares_memory(*(np.asarray(own.data) for own in (matrix, pool)))
        assert not featurizer.is_scaled
        assert featurizer.groups.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        featurizer(np.array([[0, np.nan, 0]]))
    with pytest.raises(ValueError, match="sparse"):
        Featurizer.fit(pool, sparse=False)


@pytest.mark.parametrize(
    "make",
    [pd.DataFrame, lambda cells: pd.DataFrame(cells).convert_dtypes(), pl.DataFrame, pa.table],
)
def test_each_library_s_frame_is_coded_alike(make):
    featurizer, matrix = Featurizer.fit(make(CELLS))
    assert dict(zip(featurizer.names, matrix.T.tolist(), strict=True)) == CODED
    assert matrix.dtype == np.float64
    assert featurizer.groups.tolist() == [0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4]
    assert np.flatnonzero(featurizer.is_categorical).tolist() == [4, 5, 6]
    assert list(featurizer.kinds.values()) == ["number", "number", "category", "date", "vector"]
    np.testing.assert_array_equal(featurizer(pl.DataFrame(dict(reversed(CELLS.items())))), matrix)
    assert featurizer(make(CELLS)[:0]).shape == (0, len(CODED))


def test_new_rows_may_have_other_types_unseen_categories_and_gaps():
    pool = pd.DataFrame(
        {
            "size": [1, 2, 6],
            "grade": pd.Categorical([1, 2, 2]),
            "at": pd.date_range("1970-01-02 01:00", periods=3, tz="Etc/GMT-1"),
            "wait": pd.to_timedelta([12, 24, 36], unit="h"),
        }
    )
    featurizer, matrix = Featurizer.fit(pool)
    assert matrix[0].tolist() == [1, 1, 0, 1, 0.5]
    new = {"size": ["7.5", ""], "grade": [2.0, 9.0], "at": ["1970-01-11", None], "wait": [None] * 2}
    assert featurizer(pd.DataFrame(new)).tolist() == [[7.5, 0, 1, 10, 1], [2, 0, 0, 2, 1]]


def test_an_array_may_follow_a_frame_of_numbers():
    featurizer, _ = Featurizer.fit(pd.DataFrame({"a": [1, None], 7: [3, 4]}))
    assert featurizer(np.array([[5.0, 6.0]])).tolist() == [[5, 0, 6]]
    with pytest.raises(ValueError, match="Pass such a frame"):
        Featurizer.fit(pd.DataFrame(CELLS))[0](np.zeros((1, 5)))


def test_rare_categories_beyond_the_limit_get_no_column():
    cities = [f"c{i}" for i in range(1000)] + ["Oslo"] * 2000
    featurizer, matrix = Featurizer.fit(pd.DataFrame({"city": cities}))
    assert matrix.shape[1] == MOST_CATEGORIES
    assert matrix[:, featurizer.names.index("city = Oslo")].sum() == 2000


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (TEXTS, r"no category.*text='x'"),
        (TEXTS[:3], r"no category.*text='x'"),
        ([f"id{i}" for i in range(50)], "If it holds ids"),
        ([*map(str, range(40)), "n/a"], "row 40, column 'x' holds 'n/a'"),
        ([1.0, np.inf], "infinity at row 1, column 'x'"),
        ([[1, 2], [3]], "row 1, column 'x'.*list of 2 numbers"),
        (["a", {"b": 1}], "row 1, column 'x'.*single value"),
    ],
)
def test_a_column_that_cannot_be_coded_is_named(cells, message):
    with pytest.raises(ValueError, match=message):
        Featurizer.fit(pd.DataFrame({"x": cells}))


def test_wrong_arguments_and_columns_are_named():
    frame = mixed_frame()
    featurizer, _ = Featurizer.fit(frame, text="comment")
    for call, message in [
        (lambda: featurizer(frame.drop(columns="city")), r"missing \['city'\]"),
        (lambda: featurizer(frame.assign(more=1)), r"not seen in the fit \['more'\]"),
        (lambda: featurizer(frame.assign(income="much")), "row 0, column 'income'"),
        (lambda: featurizer(TEXTS), "Pass such a frame"),
        (lambda: Featurizer.fit(frame, text="body"), r"names \['body'\]"),
        (lambda: Featurizer.fit(frame, embed=embed), "Name its column"),
        (lambda: Featurizer.fit(np.eye(3), embed=embed), "only numbers"),
        (lambda: Featurizer.fit(pd.DataFrame(CELLS), missing=False), "row 1, column 'age'"),
        (lambda: Featurizer.fit([{"text": "a"}]), "Put records"),
        (lambda: Featurizer.fit("one text"), "not one string"),
        (lambda: Featurizer.fit(["a", b"b"]), "row 1.*Decode"),
        (lambda: Featurizer.fit(["", "?"]), "teach nothing"),
        (lambda: Featurizer.fit(TEXTS)[0](np.eye(2)), "pass a list of texts"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_few_texts_keep_the_whole_geometry_of_tfidf():
    featurizer, matrix = Featurizer.fit(TEXTS[:40])
    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(TEXTS[:40])
    products = matrix @ matrix.T / featurizer.text.scales[0] ** 2
    np.testing.assert_allclose(products, (tfidf @ tfidf.T).toarray(), atol=1e-4)


def test_texts_come_in_any_container():
    texts = [None, *TEXTS[:20]]
    featurizer, matrix = Featurizer.fit(texts)
    assert not matrix[0].any()
    assert featurizer([]).shape == (0, matrix.shape[1])
    containers = (
        tuple,
        np.array,
        pd.Index,
        pd.Series,
        pl.Series,
        lambda own: pa.chunked_array([own]),
    )
    for container in containers:
        np.testing.assert_allclose(Featurizer.fit(container(texts))[1], matrix, atol=1e-5)
    by_frame, _ = Featurizer.fit(pd.DataFrame({3: texts}), text=3)
    np.testing.assert_allclose(by_frame(texts), matrix, atol=1e-5)


def test_blocks_have_like_sizes_whatever_their_units():
    frame = mixed_frame()
    frame.loc[0, "income"] = 1e12
    featurizer, matrix = Featurizer.fit(frame, text="comment", embed=lambda t: 1e3 * embed(t))
    assert featurizer.is_scaled
    assert matrix.dtype == np.float32
    variances = matrix.var(axis=0)
    np.testing.assert_allclose([variances[3:-16].sum(), variances[-16:].sum()], [1, 2], rtol=1e-3)
    np.testing.assert_allclose(variances[:3], 1 / 8, rtol=0.15)
    np.testing.assert_allclose(featurizer(frame), matrix, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "terms"),
    [("免费赢钱", ["免", "免 费"]), ("मुफ़्त पैसा", ["पैसा"]), ("STRASSE Straße😀", ["strasse 😀"])],
)
def test_other_scripts_have_words(text, terms):
    assert set(terms) <= set(Featurizer.fit([text, "other"])[0].text.words.terms)


def test_a_large_pool_is_fitted_on_a_sample_and_a_long_text_is_cut(monkeypatch):
    monkeypatch.setattr(words, "_MOST_SAMPLED_ROWS", 120)
    monkeypatch.setattr(words, "_ROWS_AT_ONCE", 128)
    featurizer, matrix = Featurizer.fit(TEXTS)
    assert LogisticRegression().fit(matrix, TRUTH).score(matrix, TRUTH) > 0.97
    long = "song " * words.MOST_CHARACTERS
    np.testing.assert_array_equal(*featurizer([long, long + "money"]))


@given(st.lists(st.text(max_size=12), max_size=6))
def test_any_texts_give_finite_features_row_by_row(texts):
    featurizer, matrix = Featurizer.fit(["a word", *texts])
    assert np.isfinite(matrix).all()
    np.testing.assert_allclose(featurizer(texts[::-1]), matrix[:0:-1], atol=1e-4)


def test_the_state_is_plain_and_rebuilds_the_map():
    frame = mixed_frame()
    featurizer, _ = Featurizer.fit(frame, text="comment", embed=embed)
    arrays = []
    text = json.dumps(featurizer.state(), default=lambda a: arrays.append(a) or {"at": len(arrays)})
    assert all(array.dtype.kind == "f" for array in arrays)
    state = json.loads(
        text, object_hook=lambda node: arrays[node["at"] - 1] if "at" in node else node
    )
    np.testing.assert_array_equal(Featurizer.from_state(state, embed)(frame), featurizer(frame))


def test_weights_are_traced_back_to_words_and_columns():
    frame = mixed_frame().assign(city=np.where(TRUTH == "spam", "Rome", "Oslo"))
    # What an embedding explains shows in no word, so this one knows nothing of the topics.
    featurizer, matrix = Featurizer.fit(frame, "comment", lambda t: [[len(own)] for own in t])
    slope = LogisticRegression().fit(matrix, TRUTH).coef_[0]
    top = top_features(featurizer, np.stack([0 * slope, slope], axis=1), ["ham", "spam"], n=4)
    for label, city in ("ham", "Oslo"), ("spam", "Rome"):
        first, *others = (name for name, _ in top[label])
        assert first == f"city = {city}"
        assert {name.strip('"') for name in others} <= set(TOPICS[label])
    assert str(top).startswith("ham   city = Oslo (+")


def test_a_kept_pool_ignores_later_edits():
    frame, texts = mixed_frame(), list(TEXTS)
    kept = keep(frame), keep(texts)
    frame.loc[0, "comment"] = texts[0] = "edited"
    assert kept[0].comment[0] == kept[1][0] == TEXTS[0]
