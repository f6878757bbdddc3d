import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wsal_jax as wsal
from tests.cli.tables import CODES, HEADER, NAMES, RESULTS, ROWS, TRUTH, as_csv, edited, recoded

ROOT = Path(__file__).parents[2]


def test_the_output_is_the_input_with_the_label_models_answer(label, capsys):
    out = label("--gold gold --prior 0.4,0.6")
    votes, gold = NAMES[CODES], out["gold"]
    model = wsal.LabelModel(class_prior=[0.4, 0.6]).fit(votes, gold)
    assert list(out) == HEADER + RESULTS
    assert out[HEADER].to_numpy().tolist() == ROWS
    expected = model.predict_proba(votes, gold)
    np.testing.assert_allclose(out[RESULTS[1:]].astype(float), expected, atol=1e-6)
    assert out["prediction"].tolist() == model.predict(votes, gold).tolist()
    assert "lf_b" in capsys.readouterr().out


def test_a_row_with_no_evidence_is_left_empty_and_counted(label, capsys):
    out = label("")
    assert (out["prediction"][(CODES < 0).all(axis=1)] == "").all()
    n_empty = (out["prediction"] == "").sum()
    assert re.search(rf"\n{n_empty} rows have no prediction.*--text", capsys.readouterr().out)


def test_next_is_what_the_label_model_asks(label):
    out = label("--gold gold --next 5")
    votes, gold = NAMES[CODES], out["gold"]
    asked = wsal.LabelModel().fit(votes, gold).ask(votes, 5, gold)
    assert out["wsal_next"][asked].tolist() == list("12345")


@pytest.mark.parametrize(
    "options", ["--text text", "--features x", "--features [gx]*", "--text text --features x"]
)
def test_a_classifier_labels_rows_with_no_vote(label, options):
    silent = (CODES < 0).all(axis=1)
    assert set(TRUTH[silent]) == {0, 1}
    out = label(f"--gold gold {options}")
    assert out["prediction"][silent].tolist() == NAMES[TRUTH[silent]].tolist()


@pytest.mark.parametrize("options", ["", "--text text"])
def test_the_round_of_marking_and_answering(label, options):
    first = label(f"--gold gold --next 5 {options}")
    marked = first["wsal_next"] != ""
    assert sorted(first["wsal_next"][marked]) == list("12345")
    assert (first["gold"][marked] == "").all()
    first.loc[marked, "gold"] = np.where(first["prediction"][marked] == "ham", "spam", "ham")
    first.to_csv("out.csv", index=False)
    second = label(f"--gold gold --next 5 {options}", source="out.csv")
    assert list(second) == list(first)
    assert second[HEADER].equals(first[HEADER])
    assert second["prediction"][marked].equals(first["gold"][marked])
    assert not (second["wsal_next"][marked] != "").any()


def test_a_glob_never_takes_the_true_labels(refusal):
    assert "matches 'g*'" in refusal("--features g*")


def test_next_adds_a_gold_column_and_stops_at_the_last_row(label):
    out = label("--next 99", as_csv([row[:-1] for row in ROWS], HEADER[:-1]))
    assert set(out["gold"]) == {""}
    assert sorted(out["wsal_next"].astype(int)) == list(range(1, 61))


def test_old_results_are_replaced_whatever_their_classes(label):
    label("--gold gold --classes spam,ham,eggs --next 2")
    assert label(source="out.csv", out="again.csv").equals(label())


@pytest.mark.parametrize(
    ("spelling", "options", "predicted"),
    [
        (("no", "yes", ""), "", ["no", "yes"]),
        (("FALSE", "TRUE", ""), "", ["FALSE", "TRUE"]),
        (("0", "1", "-1"), "--abstain -1", ["0", "1"]),
        (("0.0", "1.0", ""), "", ["0", "1"]),
        (("-1", "+1", "0"), "--classes -1,1", ["-1", "1"]),
        (("-1", "1", "0"), "--classes -1 1", ["-1", "1"]),
        (("0", "1", "NA"), "", ["0", "1"]),
        (("no", "yes", "NaN"), "", ["no", "yes"]),
        (("nan", "none", "null"), "--classes nan,none", ["nan", "none"]),
        (("no", "yes", "NA"), "", ["no", "yes"]),
        (("01", "02", ""), "", ["01", "02"]),
        (("EU", "NA", ""), "--classes EU,NA", ["EU", "NA"]),
        (("HAM", " spam", "NA"), "--abstain na --classes Ham,Spam", ["Ham", "Spam"]),
        (("=a", "it's", ""), "", ["'=a", "it's"]),
    ],
)
def test_other_codings_give_the_same_labels(label, spelling, options, predicted):
    clean = label()
    out = label(f"--gold gold {options}", recoded(*spelling))
    spelled = dict(zip(NAMES, [*predicted, ""], strict=True))
    assert out["prediction"].tolist() == [spelled[p] for p in clean["prediction"]]
    assert out.iloc[:, -1].tolist() == clean.iloc[:, -1].tolist()
    assert label(f"--gold gold {options}", source="out.csv").equals(out)


def test_a_true_label_may_bring_a_class_that_is_listed(label):
    out = label("--gold gold --classes ham,spam,eggs", edited(5, "gold", "eggs"))
    assert out["prediction"][5] == "eggs"


def test_an_empty_row_among_only_votes_is_kept(label):
    assert len(label("", as_csv([row[3:6] for row in ROWS], HEADER[3:6]))) == len(ROWS)


@pytest.mark.parametrize("spell", [lambda x: x.replace(".", ","), lambda x: f"[{x}]"])
def test_decimal_commas_and_lists_are_features(label, spell):
    clean = label("--gold gold --features x")
    rows = [[*row[:2], spell(row[2]), *row[3:]] for row in ROWS]
    out = label("--gold gold --features x", as_csv(rows, delimiter=";"))
    assert out[RESULTS].equals(clean[RESULTS])


def test_a_class_in_one_cell_is_pointed_out(label, capsys):
    label(content=edited(8, "lf_a", "later"))
    assert "row 10, column 'lf_a': no other cell holds 'later'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "content", "words"),
    [
        ("", as_csv([*ROWS[:9], [*ROWS[9], "x"], *ROWS[10:]]), ["row 11", "8 cells"]),
        ("", as_csv([*ROWS[:9], HEADER, *ROWS[9:]]), ["row 11", "repeats the header"]),
        ("", edited(7, "lf_b", "ABSTAIN"), ["--abstain 'ABSTAIN'"]),
        ("", "", ["no rows"]),
        ("", as_csv([]), ["no rows"]),
        ("", recoded("0", "1", "-1"), ["--abstain=-1", "--abstain=0"]),
        ("", edited(7, "lf_b", "0.8"), ["row 9, column 'lf_b' holds 0.8"]),
        ("", edited(7, "lf_b", "N/A"), ["row 9, column 'lf_b'", "--abstain 'N/A'"]),
        ("--classes ham,spam", edited(0, "lf_a", "eggs"), ["row 2, column 'lf_a'", "--classes"]),
        ("--gold gold", edited(5, "gold", "spma"), ["row 7, column 'gold'", "mean 'spam'"]),
        ("", edited(5, "id", "?").replace("?", '"open'), ["line 7"]),
        ("--features x", edited(3, "x", "1,234"), ["row 5, column 'x' holds '1,234'"]),
        ("--gold gold", edited(5, "gold", "unsure"), ["row 7", "empty the cell", "--classes"]),
        ("--gold gold", as_csv([[*row[:-1], "s"] for row in ROWS]), ["row 2", "holds 's'"]),
        ("--features x", edited(3, "x", "about 2"), ["row 5, column 'x' holds 'about 2'"]),
        ("--gold truth", None, ["'truth'", "'gold'"]),
        ("--prior 70,30", None, ["--prior", "70"]),
        ("--prior a,b", None, ["--prior"]),
        ("", as_csv(header=["prediction", *HEADER[1:]]), ["'prediction' of its own"]),
        ("", as_csv(header=["lf_a", *HEADER[1:]]), ["'lf_a'"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_tables_are_refused_with_the_cause(refusal, options, content, words):
    message = refusal(options, content)
    assert all(word in message for word in words), message


def test_ids_as_votes_are_refused_at_a_stated_limit(refusal):
    assert "10,000" in refusal("", "lf_id\n" + "\n".join(map(str, range(100_000))))
    assert "looks like ids" in refusal("", "lf_id\n" + "\n".join(map(str, range(500))))


def test_bad_paths(refusal, folder):
    assert "absent.csv" in refusal(source="absent.csv")
    assert ".parquet" in refusal(out="out.xls")
    assert "no folder" in refusal(out="absent/out.csv")
    (folder / "link.csv").symlink_to("in.csv")
    assert "is the input" in refusal(out="link.csv")


def test_help_is_light():
    command = [sys.executable, "-X", "importtime", "-m", "wsal_jax.cli", "label", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--votes" in done.stdout
    assert "argparse" in imported
    assert not imported & {"jax", "sklearn", "numpy", "pyarrow"}


def test_the_program_keeps_its_compiled_code_in_the_cache_folder(folder):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    words = ["label", folder / "in.csv", "--votes", "lf_*", "-o", folder / "out.csv"]
    command = [sys.executable, "-X", "importtime", "-m", "wsal_jax.cli", *words]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, check=True)
    assert list(Path(os.environ["WSAL_CACHE_DIR"], "compiled").glob("jit_*"))
    assert not re.search(rb"\| +(sklearn|openpyxl)\s", done.stderr)
