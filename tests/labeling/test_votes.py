import subprocess
import sys
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from wsal_jax.labeling import Votes, as_votes, encode_gold, encode_labels, join_votes

CLEAN = np.array([[0, 1, -1], [-1, -1, -1], [1, 1, 0], [0, -1, 1]], np.int8)
NAMES = ["a", "b", "c"]
FLOATS = np.where(CLEAN < 0, np.nan, CLEAN)
SIGNED = np.array([-1, 1, 0])[CLEAN]
WORDS = np.array(["ham", "spam", None])[CLEAN]
BOOLEANS = np.array([False, True, None])[CLEAN]


def frame(values):
    return pd.DataFrame(values, columns=NAMES, index=[7, 7, 2, 0])


def columns(values):
    return dict(zip(NAMES, values.T.tolist(), strict=True))


@pytest.mark.parametrize(
    ("values", "stated", "classes", "codes"),
    [
        ([-1, 0, 1], {"abstain": -1}, [0, 1], [-1, 0, 1]),
        ([-1, 0, 1], {"abstain": 0}, [-1, 1], [0, -1, 1]),
        ([9, 3, 5], {"abstain": 9}, [3, 5], [-1, 0, 1]),
        ([-1, 0, 1], {"classes": range(3)}, [0, 1, 2], [-1, 0, 1]),
        ([-1, 0, 1], {"classes": [1, 0]}, [1, 0], [-1, 1, 0]),
        ([-1, 0, 1], {"classes": [-1, 1]}, [-1, 1], [0, -1, 1]),
        ([-1, 0, 1], {"classes": [-1, 0, 1]}, [-1, 0, 1], [0, 1, 2]),
        ([-2, 0.5, None], {"classes": [-2, 0.5]}, [-2, 0.5], [0, 1, -1]),
        ([0, 1, 1], {}, [0, 1], [0, 1, 1]),
        ([-1, 0, 2], {}, [0, 2], [-1, 0, 1]),
        ([-1, 300, 2], {}, [2, 300], [-1, 1, 0]),
        ([-1, 10**12, 2], {}, [2, 10**12], [-1, 1, 0]),
        (["b", -1, "a"], {}, ["a", "b"], [1, -1, 0]),
        (["b", "-1", "a"], {"abstain": -1}, ["a", "b"], [1, -1, 0]),
        (["b", "?", "a"], {"abstain": "?"}, ["a", "b"], [1, -1, 0]),
        ([-1, 1, 1], {"abstain": -1}, [0, 1], [-1, 1, 1]),
        ([0, 1, 1], {"abstain": 0}, [-1, 1], [-1, 1, 1]),
    ],
)
def test_coding_table(values, stated, classes, codes):
    votes = as_votes([values], **stated)
    assert votes.classes.tolist() == classes
    assert votes.codes.tolist() == [codes]


@pytest.mark.parametrize("values", [[-1, 0, 1], [-1, 1, 1], [-1, 0, 0], [-1.0, np.nan, 1.0]])
def test_an_unclear_coding_shows_both_readings(values):
    with pytest.raises(ValueError, match=r"abstain=-1.*abstain=0"):
        as_votes([values])


@pytest.mark.parametrize("wrap", [np.array, np.ndarray.tolist, frame])
@pytest.mark.parametrize(
    ("slip", "stated"),
    [
        (0.8, {"abstain": -1}),
        (0.8, {"classes": [0, 1]}),
        (0.8, {}),
        (np.inf, {"abstain": -1}),
        (-2, {"abstain": -1}),
        (-2, {}),
        (5, {"classes": [0, 1]}),
        ("x", {"abstain": -1}),
    ],
)
def test_a_slip_is_named_by_row_and_source(wrap, slip, stated):
    values = CLEAN.astype(object if slip == "x" else type(slip))
    values[2, 1] = slip
    with pytest.raises(ValueError, match=rf"row 2, source '[1b]' holds '?{slip}"):
        as_votes(wrap(values), **stated)


FORMS = {
    "floats": FLOATS,
    "float32": FLOATS.astype(np.float32),
    "objects": FLOATS.astype(object),
    "masked": np.ma.masked_less(CLEAN, 0),
    "lists": WORDS.tolist(),
    "strings": np.array(["ham", "spam", ""])[CLEAN],
    "booleans": BOOLEANS,
    "pandas floats": frame(FLOATS),
    "nullable": frame(FLOATS).astype("Int64"),
    "nullable objects": frame(FLOATS).astype("Int64").to_numpy(object),
    "arrow-backed": frame(FLOATS).astype("int8[pyarrow]"),
    "pandas booleans": frame(BOOLEANS).astype("boolean"),
    "pandas strings": frame(WORDS),
    "categorical": frame(WORDS).astype(pd.CategoricalDtype(["spam", "unused", "ham"])),
    "polars strings": pl.DataFrame(columns(WORDS)),
    "polars categorical": pl.DataFrame(columns(WORDS)).cast(pl.Categorical),
    "polars booleans": pl.DataFrame(columns(BOOLEANS)),
    "polars integers": pl.DataFrame(columns(BOOLEANS)).cast(pl.Int8),
    "polars lazy": pl.LazyFrame(columns(WORDS)),
    "arrow": pa.table(columns(WORDS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_matrix(form):
    votes = as_votes(FORMS[form])
    np.testing.assert_array_equal(votes.codes, CLEAN, strict=True)
    assert votes.classes.tolist() in ([0, 1], ["ham", "spam"])


def test_jax_arrays_and_other_layouts():
    for data in (jnp.asarray(CLEAN), np.asfortranarray(CLEAN), CLEAN.astype(">i4"), frame(CLEAN)):
        np.testing.assert_array_equal(as_votes(data, abstain=-1).codes, CLEAN, strict=True)


def test_classes_keep_their_type():
    assert as_votes(CLEAN > 0).classes.dtype == bool
    assert as_votes(FLOATS).classes.dtype.kind == "i"


def test_pure_codes_are_not_copied():
    assert as_votes(CLEAN, abstain=-1).codes is CLEAN


@given(
    arrays(np.int64, (5, 3), elements=st.integers(-1, 400)), st.sampled_from([int, float, object])
)
def test_decoding_gives_the_input_back(values, dtype):
    values[0, :2] = 2, 3
    votes = as_votes(values.astype(dtype))
    np.testing.assert_array_equal(np.append(votes.classes, -1)[votes.codes], values)


def test_a_class_or_slip_in_the_last_chunk_is_seen():
    values = np.zeros((100_000, 3), np.int8)
    values[-1, 2] = 4
    assert as_votes(values).classes.tolist() == [0, 4]
    with pytest.raises(ValueError, match="row 99999, source '2'"):
        as_votes(values, classes=[0, 1])


@pytest.mark.parametrize(("values", "abstain"), [(CLEAN, -1), (SIGNED, 0), (FLOATS, None)])
def test_a_mapped_matrix_is_never_copied_into_memory(tmp_path, values, abstain):
    np.save(tmp_path / "votes.npy", np.tile(values, (50_000, 10)))
    mapped = np.load(tmp_path / "votes.npy", mmap_mode="r")
    tracemalloc.start()
    votes = as_votes(mapped, abstain=abstain)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.size / 2
    np.testing.assert_array_equal(votes.codes[-4:, :3], CLEAN)


@pytest.mark.parametrize(
    "wrap", [np.array, pd.DataFrame, lambda ids: pd.DataFrame(ids).astype(str)]
)
def test_ids_are_refused_at_the_class_limit(wrap):
    with pytest.raises(ValueError, match="10,000"):
        as_votes(wrap(np.arange(100_000)[:, None]))


def test_many_classes():
    votes = as_votes(np.arange(-1, 1500)[:, None])
    np.testing.assert_array_equal(
        votes.codes[:, 0], np.arange(-1, 1500, dtype=np.int16), strict=True
    )


@pytest.mark.parametrize(
    ("data", "stated", "message"),
    [
        ([0, 1], {}, "shape"),
        (np.zeros((2, 2, 2)), {}, "from_soft"),
        (np.zeros((2, 0)), {}, "one source"),
        ([[0, 1], [1]], {}, "row 1"),
        ([[0, {1}]], {}, "row 0, source '1'.*from_sets"),
        ([["spam", None]], {}, "two classes"),
        (CLEAN, {"classes": 2}, r"range\(3\)"),
        (CLEAN, {"classes": [0, 0, 1]}, "distinct"),
        (CLEAN, {"classes": [0, 1], "abstain": 0}, "also one of the classes"),
        (pd.DataFrame([[0, 1]], columns=["a", "a"]), {}, "share the name 'a'"),
    ],
)
def test_bad_input(data, stated, message):
    with pytest.raises(ValueError, match=message):
        as_votes(data, **stated)


def test_new_votes_are_read_in_the_fitted_coding():
    like = as_votes(frame(SIGNED), abstain=0).take([])
    for data in (frame(SIGNED)[["c", "a", "b"]], SIGNED, sparse.csr_array(SIGNED)):
        votes = as_votes(data, like=like)
        np.testing.assert_array_equal(votes.to_dense(), CLEAN)
        assert votes.sources == tuple(NAMES)
    assert as_votes([[1, 1, 1]], like=like).codes.tolist() == [[1, 1, 1]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (frame(WORDS)[["a", "c"]], r"missing \['b'\]"),
        (frame(WORDS).assign(d="ham"), r"not seen in the fit \['d'\]"),
        (WORDS[:, :2], "2 sources, but the fit had 3"),
        ([["ham", "eggs", None]], "row 0, source 'b' holds 'eggs'"),
        (as_votes([["ham", "eggs", None]]), "row 0, source '1' holds 'eggs'"),
    ],
)
def test_new_votes_that_do_not_fit(data, message):
    with pytest.raises(ValueError, match=message):
        as_votes(data, like=as_votes(frame(WORDS)).take([]))


def test_votes_carry_their_coding():
    votes = as_votes(SIGNED, abstain=0)
    np.testing.assert_array_equal(as_votes(votes, abstain=-1).codes, CLEAN)
    wider = as_votes(votes, classes=[1, 7, -1])
    np.testing.assert_array_equal(wider.codes, np.array([2, 0, -1])[CLEAN])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_means_what_its_dense_form_means(kind):
    for values, stated in [(CLEAN, {"abstain": -1}), (CLEAN, {"classes": [0, 1]})]:
        np.testing.assert_array_equal(as_votes(kind(values), **stated).codes, CLEAN)
    for stated in ({"abstain": 0}, {"classes": [-1, 1]}):
        np.testing.assert_array_equal(as_votes(kind(SIGNED), **stated).to_dense(), CLEAN)
    with pytest.raises(ValueError, match=r"abstain=-1.*abstain=0"):
        as_votes(kind(CLEAN + 1))


def test_sparse_with_abstain_zero_is_never_made_dense():
    cells = [0, 5, 999_999], [3, 99_999, 0]
    votes = as_votes(sparse.coo_array(([1, 0, 2], cells), (10**6, 10**5)), abstain=0)
    assert [part.tolist() for part in votes.entries[:3]] == [[0, 999_999], [3, 0], [0, 1]]


def test_long_table_equals_the_matrix():
    rows, sources = (axis[::-1] for axis in np.nonzero(CLEAN >= 0))
    votes = Votes.from_long(rows, sources, CLEAN[rows, sources], row_ids=range(4))
    np.testing.assert_array_equal(votes.to_dense(), CLEAN)
    assert len(Votes.from_long(rows, sources, CLEAN[rows, sources], row_ids=range(9))) == 9


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("ids", [["z", "x", "z"], [10**15, 7, 10**15], [3, -4, 3]])
def test_long_table_takes_any_ids(wrap, ids):
    votes = Votes.from_long(wrap(ids), wrap(["bo", "al", "al"]), wrap(["no", "yes", "yes"]))
    assert votes.row_ids.tolist() == [ids[1], ids[0]]
    assert votes.sources == ("al", "bo")
    assert votes.codes is None
    assert votes.to_dense().tolist() == [[1, -1], [1, 0]]


def test_long_table_in_a_given_row_order():
    votes = Votes.from_long(["x", "z"], [0, 0], [0, 1], row_ids=["z", "y", "x"])
    assert votes.to_dense().tolist() == [[1], [-1], [0]]


def test_repeated_answers_share_one_vote():
    assert Votes.from_long([0, 0, 1], [0, 0, 0], [1, 1, 0]).to_dense().tolist() == [[1], [0]]
    split = Votes.from_long([0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [1, 1, 1, 0, 1])
    assert split.entries.mass.tolist() == [0.25, 0.75, 1]
    with pytest.raises(ValueError, match="no matrix form"):
        split.to_dense()


def test_a_long_table_may_lack_a_fitted_source():
    like = as_votes(frame(WORDS)).take([])
    votes = as_votes(Votes.from_long([0, 1], ["c", "a"], ["spam", "spam"]), like=like)
    assert votes.to_dense().tolist() == [[-1, -1, 1], [1, -1, -1]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (([0], [0, 1], [1]), {}, "one length"),
        (([0, None], [0, 1], [1, 0]), {}, "entry 1 of rows is missing"),
        ((["x", "y"], ["p", "q"], [1, 0.8]), {}, "row y, source 'q' holds 0.8"),
        (([0, 1], [0, 1], [1, -1]), {}, "abstain=0"),
        (([0, 5], [0, 1], [1, 0]), {"row_ids": range(3)}, "entry 1 of rows is 5"),
    ],
)
def test_bad_long_table(table, options, message):
    with pytest.raises(ValueError, match=message):
        Votes.from_long(*table, **options)


def test_soft_votes():
    votes = Votes.from_soft([[[0.25, 0.75], [np.nan] * 2], [[0, 0], [1, 0]]], classes=["n", "y"])
    assert [part.tolist() for part in votes.entries] == [
        [0, 0, 1], [0, 0, 1], [0, 1, 0], [0.25, 0.75, 1]
    ]  # fmt: skip
    one_hot = np.eye(3)[CLEAN][:, :, :2]
    np.testing.assert_array_equal(Votes.from_soft(one_hot).to_dense(), CLEAN)


@pytest.mark.parametrize("vote", [[0.7, 0.7], [-0.5, 1.5], [np.nan, 1], [np.inf, 0]])
def test_bad_soft_vote(vote):
    with pytest.raises(ValueError, match="row 1, source 'llm'"):
        Votes.from_soft([[0.5, 0.5], vote], sources=["llm"])


def test_set_votes():
    listed = Votes.from_sets([[{"a", "c"}, "b"], [None, {"a", "b", "c"}]])
    masked = Votes.from_sets(np.array([[[1, 0, 1], [0, 1, 0]], [[0, 0, 0], [1, 1, 1]]], bool))
    for votes in (listed, masked):
        assert len(votes) == 2
        assert [part.tolist() for part in votes.entries] == [
            [0, 0, 0], [0, 0, 1], [0, 2, 1], [0.5, 0.5, 1]
        ]  # fmt: skip


def test_rules_join_a_soft_source():
    soft = Votes.from_soft([[0.25, 0.75]] * 4, classes=["spam", "ham"], sources=["llm"])
    votes = join_votes(frame(WORDS), soft)
    assert votes.sources == (*NAMES, "llm")
    assert [part.tolist() for part in votes[[0]].entries[1:]] == [
        [0, 1, 3, 3], [0, 1, 0, 1], [1, 1, 0.75, 0.25]
    ]  # fmt: skip


@pytest.mark.parametrize("rows", [[], [3, 0, 3, 1], [-1], slice(1, 3), [True, False, False, True]])
def test_take_agrees_between_forms(rows):
    for votes in (as_votes(SIGNED, abstain=0), as_votes(sparse.csr_array(SIGNED), abstain=0)):
        np.testing.assert_array_equal(votes.take(rows).to_dense(), CLEAN[rows])
        assert len(votes.take(rows)) == len(CLEAN[rows])


@pytest.mark.parametrize(
    ("data", "stated", "gold"),
    [
        (CLEAN, {"abstain": -1}, [1, -1, None, 0]),
        (FLOATS, {}, np.array([1, -1, np.nan, 0])),
        (SIGNED, {"abstain": 0}, [1, 0, np.nan, -1]),
        (WORDS, {}, pd.Series(["spam", None, "", "ham"], index=[3, 2, 1, 0])),
        (as_votes(WORDS), {"abstain": "?"}, ["spam", "?", None, "ham"]),
        (WORDS, {}, pl.Series(["spam", None, None, "ham"])),
    ],
)
def test_gold(data, stated, gold):
    codes = encode_gold(gold, as_votes(data, gold=gold, **stated))
    np.testing.assert_array_equal(codes, np.array([1, -1, -1, 0], np.int32), strict=True)


def test_a_class_only_in_gold_is_added():
    votes = as_votes([["spam"], [None]], gold=[None, "ham"])
    assert votes.classes.tolist() == ["ham", "spam"]
    assert votes.codes.tolist() == [[1], [-1]]


@pytest.mark.parametrize(
    ("gold", "message"), [(["ham"], "1 entries for 4 rows"), ([None, 1, 0, 0], "row 1 of gold")]
)
def test_bad_gold(gold, message):
    with pytest.raises(ValueError, match=message):
        encode_gold(gold, as_votes(WORDS, gold=gold))


def test_encode_labels():
    assert encode_labels(["b", None, "a"], ["b", "a"]).tolist() == [0, -1, 1]
    with pytest.raises(ValueError, match="label 1 holds -1"):
        encode_labels([0, -1], [0, 1])


def test_importing_is_light():
    heavy = "{'jax', 'pandas', 'sklearn', 'scipy'} & sys.modules.keys()"
    code = f"import sys, wsal_jax.labeling, wsal_jax.datasets; sys.exit(str({heavy} or '') or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)
