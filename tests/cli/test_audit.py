import re

import numpy as np
import pytest

from tests.cli.tables import NAMES, RESULTS, TRUTH

MODES = ["--gold gold", "--gold gold --text text"]


def answered(out, rows, truth=TRUTH):
    out = out.copy()
    out.loc[rows, "gold"] = NAMES[truth[out["id"].astype(int)]][rows]
    return out


def accuracy(printed):
    return [float(x) for x in re.findall(r"([\d.]+)%", re.search(r"(?m)^accuracy .*", printed)[0])]


@pytest.mark.parametrize("mode", MODES)
def test_audit_rows_are_marked_and_never_teach(label, capsys, mode):
    first = label(f"{mode} --next 4 --audit 20")
    drawn = first["wsal_audit"] != ""
    assert sorted(first["wsal_next"][drawn].astype(int)) == list(range(5, 25))
    assert (first["wsal_next"] != "").sum() == 24
    assert (first["gold"][drawn] == "").all()

    found = []
    for truth in (TRUTH, 1 - TRUTH):
        answered(first, drawn, truth).to_csv("answered.csv", index=False)
        capsys.readouterr()
        second = label(mode, source="answered.csv", out=f"{len(found)}.csv")
        assert second.loc[~drawn, RESULTS].equals(first.loc[~drawn, RESULTS])
        assert second["prediction"][drawn].equals(second["gold"][drawn])
        found.append(accuracy(capsys.readouterr().out))
    true_accuracy = 100 * np.mean(
        (first["prediction"] == NAMES[TRUTH])[~drawn & (first["gold"] == "")]
    )
    assert found[0][1] <= true_accuracy <= found[0][2]
    assert found[1][2] < 50


@pytest.mark.parametrize("mode", MODES)
def test_an_audit_survives_sorting_and_later_rounds(label, capsys, mode):
    first = label(f"{mode} --audit 12")
    half = first["wsal_audit"].isin(list("123456"))
    answered(first, half).sort_values("text").to_csv("out.csv", index=False)
    second = label(f"{mode} --next 30 --audit 5", source="out.csv")
    before, after = (own.set_index("id").sort_index() for own in (first, second))
    drawn = before["wsal_audit"] != ""
    assert after["wsal_stratum"].equals(before["wsal_stratum"])
    assert after["wsal_audit"][drawn].equals(before["wsal_audit"][drawn])
    in_turn = second[second["wsal_next"] != ""].sort_values(
        "wsal_next", key=lambda n: n.astype(int)
    )
    assert in_turn["wsal_audit"].tolist() == [""] * 30 + list(map(str, range(7, 18)))
    assert accuracy(capsys.readouterr().out)


def test_a_damaged_audit_is_refused(label, refusal):
    out = label("--audit 5")
    out.drop(columns="wsal_stratum").to_csv("out.csv", index=False)
    assert "lost one" in refusal(source="out.csv")
    out.assign(wsal_stratum="99").to_csv("out.csv", index=False)
    assert "damaged" in refusal(source="out.csv")


@pytest.mark.parametrize("mode", MODES)
def test_answers_on_hard_rows_change_no_printed_accuracy(label, capsys, mode):
    first = label(f"{mode} --next 20")
    before = re.findall(r".*%.*", capsys.readouterr().out)
    answered(first, first["wsal_next"] != "", 1 - TRUTH).to_csv("out.csv", index=False)
    label(mode, source="out.csv")
    assert before
    assert re.findall(r".*%.*", capsys.readouterr().out) == before
