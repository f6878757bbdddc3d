import numpy as np
import pandas as pd
import polars as pl
import pytest

from wsal_jax import Votes

CLASSES = ["spam", "not spam"]


def codes(answers, classes=CLASSES, **options):
    return Votes.from_answers(answers, classes, **options).to_dense()[:, 0].tolist()


def masses(votes):
    entries, mass = votes.to_entries(), np.zeros((*votes.shape, len(votes.classes)))
    mass[entries[:3]] = entries.weights
    return mass


def test_case_spacing_and_end_punctuation_do_not_matter():
    spam = ["Spam.", " SPAM\n", '"spam"', "**Spam**!", "(spam).", "\uff33pam。"]
    assert codes([*spam, "Not  Spam.", "notspam", None, "", " "]) == [0] * 6 + [1, 1, -1, -1, -1]


def test_numbers_are_read_from_text_and_keep_their_sign_and_point():
    assert codes(["2", "2.", " 2.0", 2.0, "[3]", "-1"], range(6)) == [2, 2, 2, 2, 3, -1]
    assert codes(["-2", ".5", "1 2", "2.5"], range(13), unknown="abstain") == [-1] * 4
    assert codes(["true.", "FALSE"], [False, True]) == [1, 0]


def test_classes_that_differ_only_in_marks_or_case_stay_apart():
    assert codes(["c#.", "C", "c++!"], ["C", "C#", "C++"]) == [1, 0, 2]
    assert codes(["a", "A"], ["A", "a"]) == [1, 0]
    with pytest.raises(ValueError, match="or several"):
        codes(["a."], ["A", "a"])


@pytest.mark.parametrize(
    "aliases", [{"junk": "spam", "N/A": None}, {"spam": ["junk"], None: ["n/a"]}]
)
def test_aliases_are_matched_as_loosely(aliases):
    assert codes(["Junk!", "n/a.", "spam"], aliases=aliases) == [0, -1, 0]


def test_an_unknown_answer_is_named_or_abstains():
    frame = pd.DataFrame({"judge": ["spam", "It is spam, I think"]})
    with pytest.raises(ValueError, match=r"row 1, source 'judge' holds 'It is.*aliases="):
        codes(frame)
    assert codes(frame, unknown="abstain") == [0, -1]
    refusals = pd.DataFrame({"judge": [f"cannot say {row}" for row in range(11_000)]})
    assert set(codes(refusals, unknown="abstain")) == {-1}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_confidence_is_the_answers_mass_and_is_matched_by_name(frame):
    answers = frame({"a": ["x", "y", None, "z"], "b": ["z", "z", "z", "z"], "c": ["y"] * 4})
    stated = frame({"b": [1.0, 0.5, 0.5, 0.5], "a": [0.8, None, 0.9, 0.2]})
    mass = masses(Votes.from_answers(answers, ["x", "y", "z"], stated))
    np.testing.assert_allclose(mass[:, 0], [[0.8, 0.1, 0.1], [0, 1, 0], [0, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(mass[:2, 1], [[0, 0, 1], [0.25, 0.25, 0.5]])
    np.testing.assert_allclose(mass[:, 2], [[0, 1, 0]] * 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": [0.9, 85]}, "row 1, source 'a' is 85.*percentages"),
        ({"confidence": [0.9]}, "one for each answer"),
        ({"confidence": pd.Series([0.9, 0.8], [1, 0])}, "different orders"),
        ({"confidence": pd.DataFrame({"a": [1, 1], "z": [1, 1]})}, r"columns \['z'\]"),
        ({"aliases": {"junk": "spm"}}, "none of the classes"),
        ({"aliases": ["junk"]}, "must be a mapping"),
        ({"unknown": "skip"}, "'error' or 'abstain'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        codes(pd.Series(["spam", "spam"], name="a"), **options)
