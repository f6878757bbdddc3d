import numpy as np
import pandas as pd
import pytest

import wsal_jax as wsal
from tests.cli.tables import HEADER, NAMES, RESULTS, ROWS, TRUTH, as_csv, read

SAVE = "--gold gold --text text --features x --save model.wsal"
NEW = as_csv([[row[2], row[1], row[0]] for row in ROWS], ["X", "text", "id"])


@pytest.mark.parametrize("out", ["new.out.csv", "new.parquet", "new.json", "new.xlsx"])
def test_a_saved_model_predicts_in_batches_as_in_python(label, monkeypatch, out):
    label(SAVE)
    monkeypatch.setattr("wsal_jax.cli.formats.common.BATCH", 25)
    label("predict model.wsal", NEW, source="new.csv", out=out)
    found = label("predict model.wsal", source=out, out="back.csv")
    expected = wsal.load("model.wsal").predict_proba(pd.read_csv("in.csv")[["text", "x"]])
    assert list(found) == ["X", "text", "id", *RESULTS]
    assert found["prediction"].tolist() == NAMES[TRUTH].tolist()
    np.testing.assert_allclose(found[RESULTS[1:]].astype(float), expected, atol=1e-5)


def test_awkward_rows_get_a_prediction_and_a_missing_column_an_error(label, refusal):
    label(SAVE)
    rows = [["", ""], ["", "你好"], ["3", "cheap " * 100_000]]
    out = label("predict model.wsal --text body", as_csv(rows, ["x", "body"]), "new.csv", "p.csv")
    assert len(out) == 3
    assert out["prediction"][2] == "spam"
    assert "matches 'text'" in refusal("predict model.wsal", source="new.csv", out="q.csv")
    late = as_csv([["1", "a"]] * 50 + [["many", "b"]], ["x", "text"])
    assert "row 52, column 'x'" in refusal("predict model.wsal", late, "new.csv", "q.csv")


def test_a_model_from_python_serves_too(label):
    table = pd.read_csv("in.csv")
    wsal.save(wsal.WeakClassifier().fit(table["text"].tolist(), table[HEADER[3:6]]), "model.wsal")
    assert label("predict model.wsal")["prediction"].tolist() == NAMES[TRUTH].tolist()


def test_predict_protects_answers_and_keeps_an_audit(label, refusal):
    out = label(f"{SAVE} --audit 3")
    out.loc[out["wsal_next"] == "1", "gold"] = "ham"
    out.to_csv("out.csv", index=False)
    assert "lacks" in refusal("predict model.wsal")
    assert "is the input" in refusal("predict model.wsal", out="in.csv")
    label("predict model.wsal", source="out.csv")
    assert read("out.csv").drop(columns=RESULTS).equals(out.drop(columns=RESULTS))


def test_save_replaces_only_a_model_that_the_table_can_make_again(label, refusal, folder):
    (folder / "notes.txt").write_text("mine")
    assert "no model" in refusal("--save notes.txt")
    assert "also a table" in refusal("--save in.csv")
    assert "no folder" in refusal("--save absent/model.wsal")
    label(SAVE)
    label(SAVE)
    assert "holds 4 answers" in refusal("--text text --save model.wsal")
