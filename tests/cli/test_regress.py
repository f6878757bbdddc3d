import numpy as np
import pandas as pd
import pytest

import wsal_jax as wsal
from tests.cli.tables import read

HEAT, BASE = np.linspace(20, 80, 60), np.array(["KOH", "NaOH", "none"] * 20)
YIELD = 90 - (HEAT - 60) ** 2 / 40 - 15 * (BASE == "none") + np.sin(np.arange(60) * 7.0) / 2
REGRESS = "regress --target yield"


def runs(measured=slice(0, None, 4), **columns):
    table = pd.DataFrame({"run id": range(60), "heat": HEAT, "base": BASE, "yield": np.nan})
    table.loc[table.index[measured], "yield"] = YIELD[measured]
    return table.assign(**columns)


def test_the_round_finds_the_best_rows(label, refusal, capsys):
    options = f"{REGRESS} --goal maximize --next 3"
    out = label(options, runs(slice(0)).to_csv(index=False))
    assert set(out["prediction"]) == {""}
    for _ in range(4):
        marked = out["wsal_next"] != ""
        assert marked.sum() == 3
        assert (out["yield"][marked] == "").all()
        out.loc[marked, "yield"] = YIELD[marked].astype(str)
        out.assign(note=np.where(out["yield"] != "", "done", "")).to_csv("out.csv", index=False)
        out = label(options, source="out.csv")
    assert YIELD[out["yield"] != ""].max() > YIELD.max() - 1.5
    printed = capsys.readouterr().out
    assert "The best row is" in printed
    assert "Left out ['run id', 'note']" in printed
    assert "lacks" in refusal(options)


def test_predictions_are_the_learners_and_its_saved_model_serves(label):
    table = runs()
    out = label(f"{REGRESS} --save model.wsal", table.to_csv(index=False))
    frame, known = table[["heat", "base"]], np.arange(0, 60, 4)
    learner = wsal.ActiveLearner(frame, "regression").tell(known, YIELD[known])
    results = ["prediction", "wsal_low", "wsal_high"]
    expected = np.c_[learner.predict(frame), *learner.predict_interval(frame)]
    np.testing.assert_allclose(out[results].astype(float), expected, rtol=1e-4)
    again = label("predict model.wsal", frame.to_csv(index=False), "new.csv", "again.csv")
    np.testing.assert_allclose(again[results].astype(float), expected, rtol=1e-4)


def test_a_slipped_decimal_point_is_named_by_its_row(label, capsys):
    table = runs(slice(0, None, 2))
    table.loc[10, "yield"] *= 10
    label(REGRESS, table.to_csv(index=False))
    assert "Check row 12, column 'yield'" in capsys.readouterr().out


def test_an_audit_of_a_regression(label, capsys):
    out = label(f"{REGRESS} --audit 10", runs().to_csv(index=False))
    out["yield"] = out["yield"].where(out["wsal_audit"] == "", (YIELD + 50).astype(str))
    out.to_csv("out.csv", index=False)
    label(REGRESS, source="out.csv")
    assert read("out.csv")["prediction"].equals(out["prediction"])
    assert "RMSE" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "tail", "words"),
    [
        ("", "60,50,KOH,failed\n", "row 62, column 'yield' holds 'failed'"),
        ("", "Total,,,1100\n", "row 62 of in.csv holds totals"),
        ("--cost heat", "60,,KOH,\n", "row 62, column 'heat' needs a cost"),
        ("--features y*", "", "matches 'y*'"),
    ],
)
def test_bad_tables_are_refused(refusal, options, tail, words):
    assert words in refusal(f"{REGRESS} {options}", runs().to_csv(index=False) + tail)
