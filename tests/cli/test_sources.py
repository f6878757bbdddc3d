"""Votes that are not one column of labels: long tables, probabilities, rules and class names."""

import numpy as np
import pandas as pd
import pytest

import wsal_jax as wsal
from tests.cli.tables import CODES, HEADER, NAMES, RESULTS, ROWS, TRUTH, as_csv, edited

LONG = "label --long item,worker,answer"
LINES = [
    [row[0], name, vote, row[1], row[-1], str(seconds)]
    for seconds, name in enumerate(HEADER[3:6])
    for row in ROWS
    if (vote := row[HEADER.index(name)])
]
LONG_HEADER = ["item", "worker", "answer", "text", "gold", "seconds"]
RULES = """
[[rule]]
label = "Spam"
keywords = ["buy now"]

[[rule]]
label = "ham"
regex = 'song.*w[0-3]'
"""


def long_table(lines=LINES):
    return as_csv(lines, LONG_HEADER)


def test_a_long_table_gives_a_row_for_each_item(label):
    out = label(f"{LONG} --gold gold", long_table()).set_index("item")
    assert list(out) == ["text", "gold", "wsal_votes", *RESULTS]
    votes = wsal.Votes.from_long(*list(zip(*LINES, strict=True))[:3])
    gold = out["gold"][votes.row_ids].to_numpy()
    expected = wsal.LabelModel().fit(votes, gold).predict_proba(votes, gold)
    np.testing.assert_allclose(
        out.loc[votes.row_ids, RESULTS[1:]].astype(float), expected, atol=1e-3
    )


@pytest.mark.parametrize("source", ["out.csv", "in.csv"])
def test_the_round_of_a_long_table(label, refusal, source):
    """The next run reads the output, or the long table again, which may have grown."""
    first = label(f"{LONG} --next 3", as_csv([line[:3] for line in LINES], LONG_HEADER[:3]))
    marked = first.loc[first["wsal_next"] != "", "item"]
    first.loc[marked.index, "gold"] = "spam"
    first.assign(note="seen")[::-1].to_csv("out.csv", index=False)
    assert "lacks" in refusal(f"{LONG} --next 3")
    second = label(f"{LONG} --gold gold --next 3", source=source).set_index("item")
    assert len(second) == len(first)
    assert (second.loc[marked, ["gold", "prediction", "wsal_next"]] == ["spam", "spam", ""]).all(
        axis=None
    )
    assert set(second["note"]) == {"seen"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (["", "lf_a", "ham", "", "", ""], "column 'item' is empty"),
        (["000", "lf_z", "ham", "", "spam", ""], "one value"),
        (["000", "lf_z", "spma", "", "", ""], f"row {len(LINES) + 2}, column 'answer'"),
    ],
)
def test_a_bad_line_is_named(refusal, line, words):
    assert words in refusal(f"{LONG} --gold gold", long_table([*LINES, line]))


def judged(**columns):
    return pd.DataFrame({"id": range(60), "lf_a": NAMES[CODES[:, 0]], **columns}).to_csv(
        index=False
    )


SURE = np.where(np.arange(60) % 5, 0.55 + np.arange(60) / 150, np.nan)
SPAM = np.where(TRUTH, SURE, 1 - SURE)


@pytest.mark.parametrize(
    "columns",
    [
        {"lf_judge_ham": 1 - SPAM, "lf_judge_spam": SPAM},
        {"lf_judge:Spam": SPAM},
        {"lf_judge": np.where(SURE > 0, NAMES[TRUTH], ""), "lf_judge_confidence": SURE},
    ],
    ids=["each class", "one class", "a confidence"],
)
def test_probabilities_are_soft_votes(label, columns):
    out = label("--save model.wsal", judged(**columns))
    soft = np.stack([np.eye(3)[CODES[:, 0], :2], np.c_[1 - SPAM, SPAM]], axis=1)
    votes = wsal.Votes.from_soft(soft, classes=["ham", "spam"])
    expected = wsal.LabelModel().fit(votes).predict_proba(votes)
    np.testing.assert_allclose(out[RESULTS[1:]].astype(float), expected, atol=1e-4)
    assert label("predict model.wsal", out="again.csv").equals(out)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"lf_j_ham": SPAM, "lf_j_spam": SPAM}, "not 1"),
        ({"lf_j_ham": 1 - SPAM, "lf_j_spam": 100 * SPAM}, "row 3, column 'lf_j_spam'"),
        ({"lf_a_conf": 100 * SURE}, "from 0 to 1"),
    ],
)
def test_bad_probabilities_are_named(refusal, columns, words):
    assert words in refusal("", judged(**columns))


def test_rules_from_a_file_vote_beside_the_columns(label, folder, capsys):
    (folder / "rules.toml").write_text(RULES)
    out = label("label --rules rules.toml --text text --suggest 2")
    assert [word.lower() for word in out["prediction"]] == NAMES[TRUTH].tolist()
    assert "Suggestion(" in capsys.readouterr().out
    label("--rules rules.toml --text text")
    printed = capsys.readouterr().out
    assert all(name in printed for name in ("lf_a", "keyword:buy now", "cheap"))


def test_bad_rules_are_named(refusal, folder):
    (folder / "rules.toml").write_text(RULES)
    assert "Pass --text" in refusal("--rules rules.toml")
    assert "the rule 'keyword:buy now'" in refusal(
        "label --rules rules.toml --text text --classes ham,eggs"
    )
    (folder / "rules.toml").write_text(RULES.replace("keywords", "words"))
    assert "rule 1" in refusal("--rules rules.toml --text text")


def test_descriptions_need_no_votes(label):
    out = label("label --text text --describe 'ham=a nice song' 'spam=buy cheap'")
    assert out["prediction"].tolist() == NAMES[TRUTH].tolist()


def test_embed_starts_from_the_class_names(label, monkeypatch):
    seen, learner = {}, wsal.ActiveLearner

    def with_a_small_encoder(*arguments, **settings):
        seen.update(settings)
        embed = lambda texts: np.array([["song" in t, "cheap" in t, 1] for t in texts], float)  # noqa: E731
        return learner(*arguments, **settings | {"embed": embed})

    monkeypatch.setattr(wsal, "ActiveLearner", with_a_small_encoder)
    out = label("label --text text --embed --classes song,cheap")
    assert seen["embed"] is True
    assert out["prediction"].tolist() == [["song", "cheap"][y] for y in TRUTH]


def test_a_start_from_nothing_but_text(label, refusal):
    content = as_csv([row[:2] for row in ROWS], HEADER[:2])
    assert "no model yet" in refusal("label --text text", content)
    first = label("label --text text --gold gold --next 8")
    assert set(first["prediction"]) == {""}
    first["gold"] = np.where(first["wsal_next"] != "", NAMES[TRUTH], "")
    first.to_csv("out.csv", index=False)
    second = label("label --text text --gold gold", source="out.csv")
    assert second["prediction"].tolist() == NAMES[TRUTH].tolist()


def test_without_votes_a_doubtful_answer_is_no_class(refusal):
    assert "row 7" in refusal("label --text text --gold gold", edited(5, "gold", "unsure"))
    assert "row 7" in refusal("label --text text --gold gold", edited(5, "gold", "spma"))
