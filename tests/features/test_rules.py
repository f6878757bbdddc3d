import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.examples import COMMON, TOPICS, comments
from wsal_jax import Votes, apply, keyword_rule, regex_rule
from wsal_jax.features import Featurizer, mistakes, suggest_rules, uncovered, weak_votes
from wsal_jax.labeling.rule_files import read_rules, rule_record, write_rules

TEXTS, TRUTH = comments()
CLASSES = list(TOPICS)
SURE = np.where(TRUTH[:, None] == CLASSES, 0.95, 0.05)


def fires(rule, texts=TEXTS):
    return apply([rule], texts).to_dense()[:, 0] >= 0


@pytest.mark.parametrize(
    ("keyword", "text", "is_found"),
    [
        ("免费", "现在免费领取", True),
        ("iphone", "买iphone手机", True),
        ("iphone", "买iphones", False),
        ("पैस", "पैसा", False),
    ],
)
def test_whole_words_in_other_scripts(keyword, text, is_found):
    assert (keyword_rule(keyword, 1)(text) == 1) == is_found


def test_a_rule_without_a_column_reads_the_text_whatever_its_name():
    frame = pd.DataFrame({"title": ["win", "hi", None], "body": ["x", "win", "y"], "n": [1, 2, 3]})
    featurizer, matrix = Featurizer.fit(frame, text=["title", "body"])
    rules = {
        "anywhere": keyword_rule("win", "spam"),
        "title": regex_rule("WIN", "spam", column="title", ignore_case=True),
        "code": lambda row: "ham" if row.n == 3 else None,
    }
    votes = weak_votes(featurizer, frame, matrix, rules=rules)
    assert votes.to_dense().tolist() == [[1, 1, -1], [1, -1, -1], [-1, -1, 0]]
    assert weak_votes(featurizer, frame, matrix, rules=[]) is None


def test_rules_survive_a_file(tmp_path):
    rules = [
        keyword_rule(["Win", 'it\'s "é"'], "spam", whole_words=False, ignore_case=False),
        regex_rule(re.compile(r"^\bWIN  # a comment", re.I | re.X), "spam", name="start"),
        regex_rule(r"(?i)song\b", "ham", column="text"),
    ]
    write_rules(rules, tmp_path / "rules.toml")
    read, texts = read_rules(tmp_path / "rules.toml"), ["Window", "win", "a SONG", 'it\'s "é"']
    assert list(map(rule_record, read)) == list(map(rule_record, rules))
    assert apply(read, texts).to_dense().tolist() == apply(rules, texts).to_dense().tolist()
    with pytest.raises(ValueError, match="'len' is a Python function"):
        write_rules([len], tmp_path / "rules.toml")
    assert len(read_rules(tmp_path / "rules.toml")) == 3


@given(word=st.text(min_size=1), label=st.integers(0, 9) | st.booleans() | st.text(min_size=1))
def test_any_keyword_survives_a_file(tmp_path_factory, word, label):
    path, rule = tmp_path_factory.getbasetemp() / "any.toml", keyword_rule(word, label)
    write_rules([rule], path)
    assert read_rules(path) == [rule]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", r"one \[\[rule\]\] or more"),
        ("spam: subscribe", "not TOML.*line 1"),
        ('[[rules]]\nlabel="a"\nkeywords="b"', r"one \[\[rule\]\] or more"),
        ("rule = [1]", "rule 1: found 1"),
        ('[[rule]]\nlabel="a"', "rule 1: .*either keywords or a regex"),
        ('[[rule]]\nlabel="a"\nkeyword="b"', "'keyword' is no setting"),
        ('[[rule]]\nlabel=["a"]\nkeywords="b"', "label must be a class"),
        ('[[rule]]\nlabel="a"\nkeywords=[1]', "non-empty strings"),
        ('[[rule]]\nlabel="a"\nregex="("', "not a regular expression"),
        ('[[rule]]\nlabel="a"\nregex="\\bwin"', "single quotes"),
        ('[[rule]]\nlabel="a"\nkeywords="b"\n' * 2, "rule 2: an earlier rule"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    (tmp_path / "rules.toml").write_text(content)
    with pytest.raises(ValueError, match=f"rules.toml.*{message}"):
        read_rules(tmp_path / "rules.toml")


def test_suggestions_are_right_distinct_and_true_to_their_figures():
    texts = [text.replace("channel", "check out") for text in TEXTS]
    found = suggest_rules(texts, SURE, CLASSES, 10)
    assert len(found) == 10
    assert {rule.label for rule in found} == set(CLASSES)
    for rule in found:
        rows = fires(rule, texts)
        assert set(TRUTH[rows]) == {rule.label}
        assert not set(rule.keyword.split()) <= set(COMMON)
        assert (rule.coverage, rule.precision) == pytest.approx((rows.mean(), 0.95))
        assert all(rule(example) == rule.label for example in rule.examples)
        assert f"{rule.keyword!r} -> {rule.label!r}" in repr(rule)
    for first, second in combinations([fires(rule, texts) for rule in found], 2):
        assert (first & second).sum() <= min(first.sum(), second.sum()) / 2


def test_a_rule_that_exists_is_not_suggested_again():
    (best,) = suggest_rules(TEXTS, SURE, CLASSES, 1)
    votes = apply([keyword_rule(best.keyword, best.label, name="mine")], TEXTS, classes=CLASSES)
    later = suggest_rules(TEXTS, SURE, CLASSES, 100, votes)
    assert later
    assert all(best.keyword not in rule.keyword.split() for rule in later)


def test_nothing_is_suggested_without_evidence():
    assert suggest_rules(TEXTS, np.tile([0.99, 0.01], (len(TEXTS), 1)), CLASSES) == []
    assert suggest_rules(TEXTS[:3], SURE[:3], CLASSES) == []


def test_suggestions_in_a_script_without_spaces():
    texts = ["点击免费领取"] * 10 + ["这首歌真好听"] * 10
    found = suggest_rules(texts, np.repeat(np.eye(2), 10, axis=0), ["spam", "ham"])
    assert sorted((rule.label, rule.coverage) for rule in found) == [("ham", 0.5), ("spam", 0.5)]


def test_uncovered_rows_and_mistakes():
    rule = keyword_rule("video", "spam")
    votes, rows = apply([rule], TEXTS, classes=CLASSES), np.arange(99, 0, -1)
    np.testing.assert_array_equal(uncovered(votes), np.flatnonzero(~fires(rule)))
    wrong = mistakes(votes, rule, rows, TRUTH[rows] == "spam")
    assert wrong.tolist() == [row for row in rows if "video" in TEXTS[row] and TRUTH[row] == "ham"]
    soft = Votes.from_soft([[0.7, 0.3], [0.4, 0.6], [0, 0]], sources=["judge"])
    assert mistakes(soft, "judge", [0, 1, 2], [0, 0, 0]).tolist() == [1]
    with pytest.raises(ValueError, match=r"no rule or source 'x'.*keyword:video"):
        mistakes(votes, "x", rows, rows)
