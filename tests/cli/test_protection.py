"""No run loses what a person typed."""

import pytest

from tests.cli.tables import ROWS, as_csv, edited
from wsal_jax.cli import results

FIRST = "--gold gold --next 3"


def answer(out, rows):
    out.loc[rows, "gold"] = "ham"


TYPING = {
    "a marked row": lambda out: answer(out, out["wsal_next"] == "1"),
    "an unmarked row": lambda out: answer(out, (out["wsal_next"] + out["gold"]).eq("").idxmax()),
    "a corrected answer": lambda out: answer(out, 1),
    "two answers swapped": lambda out: out.update({"gold": ["spam", "ham"]}),
    "a new column": lambda out: out.insert(0, "note", ["ask Ann", *[""] * 59]),
    "a corrected text": lambda out: out.update({"text": ["better"]}),
    "over a prediction": lambda out: out.update({"prediction": {9: "ham", 10: "spam"}}),
    "over a mark": lambda out: out.update({"wsal_next": {9: "ham"}}),
}


@pytest.mark.parametrize("where", TYPING)
def test_typing_in_an_earlier_output_is_not_overwritten(label, refusal, where):
    out = label(FIRST)
    TYPING[where](out)
    out.sort_values("wsal_prob_ham").to_csv("out.csv", index=False)
    assert "row" in refusal(FIRST)


def test_answers_survive_the_first_command_after_round_two(label, refusal):
    out = label(FIRST)
    answer(out, out["wsal_next"] != "")
    out.to_csv("out.csv", index=False)
    label(FIRST, source="out.csv")
    assert "Run on out.csv" in refusal(FIRST)
    assert "Run on out.csv" in refusal("")


def test_an_answer_typed_over_a_prediction_stops_the_next_round(label, refusal):
    out = label(FIRST)
    TYPING["over a prediction"](out)
    out.to_csv("out.csv", index=False)
    assert "Move it to the column 'gold'" in refusal(FIRST, source="out.csv")


@pytest.mark.parametrize("word", ["ham", "spam"])
def test_an_answer_typed_into_an_empty_prediction_stops_the_next_round(label, refusal, word):
    out = label("")
    silent = (out[["lf_a", "lf_b", "lf_c", "gold"]] == "").all(axis=1)
    out.loc[silent.idxmax(), "prediction"] = word
    out.to_csv("out.csv", index=False)
    assert "was typed there" in refusal("", source="out.csv")


def test_an_output_that_was_only_sorted_and_saved_is_replaced(label):
    out = label(FIRST)
    saved = out.astype({"id": int, "x": float}).sort_values("wsal_next")
    saved.to_csv("out.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    assert label(FIRST).equals(out)


def test_a_copy_with_more_answers_replaces_the_output_it_came_from(label):
    out = label(FIRST)
    answer(out, out["wsal_next"] != "")
    out[::-1].to_csv("copy.csv", index=False)
    assert (label(FIRST, source="copy.csv")["gold"] != "").sum() == 7


def test_the_input_may_change_while_nobody_types_in_the_output(label, refusal):
    label(FIRST)
    assert label(FIRST, edited(7, "text", "better"))["text"][7] == "better"
    assert label(FIRST, edited(1, "gold", "ham"))["gold"][1] == "ham"
    assert len(label(FIRST, as_csv(ROWS[:50]))) == 50
    assert "'ham' in row 2, column 'gold'" in refusal(FIRST, edited(0, "gold", ""))


@pytest.mark.parametrize(
    "content", [b"name,phone\nAnn,123\n", b"a shopping list\n", b"\xff\xfe\x00", b'id\n"open']
)
def test_another_file_is_not_overwritten(folder, refusal, content):
    (folder / "out.csv").write_bytes(content)
    assert "Delete it" in refusal()


def test_an_output_saved_during_the_run_is_left(label, folder, monkeypatch):
    label()
    class_results = results.class_results

    def save_meanwhile(*arguments):
        (folder / "out.csv").write_text("typed meanwhile")
        return class_results(*arguments)

    monkeypatch.setattr(results, "class_results", save_meanwhile)
    with pytest.raises(AssertionError):
        label()
    assert (folder / "out.csv").read_text() == "typed meanwhile"


def test_a_full_disk_leaves_the_old_output(label, refusal, monkeypatch):
    label()

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert "No space" in refusal("--next 3")
