import csv
import gzip
import json
import re
import sys
from io import BytesIO, TextIOWrapper

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cli.tables import CODES, HEADER, RESULTS, ROWS, as_csv, edited, read, recoded
from wsal_jax.cli import main
from wsal_jax.cli.formats import file_format, read_table
from wsal_jax.cli.formats.common import Reading
from wsal_jax.cli.table import Output, Table, as_values, unguarded

SPREADSHEETS = {
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "byte-order mark": "\ufeff" + as_csv(),
    "crlf": as_csv(lineterminator="\r\n"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "empty rows": as_csv([*ROWS[:9], [], [""] * 7, *ROWS[9:], [" "] * 7, ["  "], []]),
    "spelling": edited(1, "gold", "Spam "),
    "full width": edited(1, "gold", "\uff53pam"),
    "headers": as_csv(header=[f" {name.upper()} " for name in HEADER]),
    "full stop": edited(1, "gold", "Spam."),
    "quoted, semicolons": as_csv(delimiter=";", quoting=csv.QUOTE_ALL),
    "quoted, tabs": as_csv(delimiter="\t", quoting=csv.QUOTE_ALL),
    "a comma in a name": as_csv(header=["id", "text, raw", *HEADER[2:]], delimiter=";"),
    "a line break in a name": as_csv(header=["id", "the\ntext", *HEADER[2:]]),
    "short rows": re.sub(",+\n", "\n", as_csv()),
    "spare separators": as_csv([[*row, "", ""] for row in ROWS]),
    "mixed line ends": as_csv().replace("\n", "\r\n", 9).replace("\n05", "\r05"),
    "a title": "Votes, of March\n\n" + as_csv(delimiter=";"),
    "a title that matches": "lf_* of March,,,,,,\n,,,,,,\n" + as_csv(),
    "a hint for Excel": "sep=;\n" + as_csv(delimiter=";"),
    "all at once": "\ufeff" + as_csv([*ROWS, [""] * 7], delimiter=";", lineterminator="\r\n"),
}


@pytest.mark.parametrize("form", SPREADSHEETS)
def test_a_table_as_a_spreadsheet_saves_it(label, form):
    clean = label()
    out = label(content=SPREADSHEETS[form])
    assert out[RESULTS].equals(clean[RESULTS])
    assert out.iloc[:, :3].to_numpy().tolist() == [row[:3] for row in ROWS]


def test_formulas_are_guarded_once_and_other_cells_are_untouched(label):
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "=A1\nB"]
    others = [
        "-1",
        "+1.5e-3",
        "-5%",
        "-",
        "#1",
        "'quoted'",
        "'=done",
        'a "b"',
        "x\ny",
        " pad ",
        "NA",
    ]
    cells = (formulas + others) * 4
    rows = [[row[0], cell, *row[2:]] for row, cell in zip(ROWS, cells, strict=False)]
    header = ["", "=note", "", *HEADER[3:]]
    out = label(content=as_csv(rows, header))
    assert out["'=note"][:17].tolist() == ["'" + cell for cell in formulas] + others
    assert label(source="out.csv", out="again.csv").equals(out)
    with open("again.csv", encoding="utf-8") as file:
        assert file.readline().startswith(",'=note,,lf_a")


@pytest.mark.parametrize(
    "source", ["t.tsv", "t.parquet", "t.jsonl", "t.json", "t.xlsx", "t[1]'s.csv.gz"]
)
def test_every_format_gives_the_same_result(label, source):
    clean = label()
    label(out=source)
    assert label(source=source, out="back.csv").equals(clean)


def test_parquet_keeps_its_types_names_and_index(label):
    frame = pd.DataFrame(CODES, columns=HEADER[3:6], index=pd.Index(np.arange(60)[::-1] * 2.5))
    frame = frame.assign(
        big=pd.array([2**60 + 1, None] * 30, "Int64"),
        when=pd.Timestamp("2020-01-02 03:04:05.000000006", tz="Asia/Tokyo"),
        took=pd.Timedelta(seconds=90),
        kind=pd.Categorical(["b", "a"] * 30, ["b", "a", "c"], ordered=True),
        Label="=1",
        label=np.float32(0.1),
    )
    frame.to_parquet("in.parquet")
    label("--abstain -1", source="in.parquet", out="out.parquet")
    label("--abstain -1 --next 2", source="out.parquet", out="out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[list(frame)], frame)
    assert pq.read_schema("out.parquet").field("prediction").type == pa.int64()
    as_text = label("--abstain -1", source="in.parquet")
    assert as_text["big"][:2].tolist() == [str(2**60 + 1), ""]
    assert as_text["took"][0].endswith("01:30")


def test_json_lines_keep_their_types_in_parquet(label, monkeypatch):
    monkeypatch.setattr("wsal_jax.cli.formats.common.BATCH", 16)
    odd = {"big": 2**60 + 1, "day": "2020-01-01", "flag": True, "nested": {"a": [1, None]}}
    records = [dict(zip(HEADER, row, strict=True)) | odd for row in ROWS]
    records[-1]["late"] = 0.5
    label(content="\n".join(map(json.dumps, records)), source="in.jsonl", out="out.parquet")
    written = pq.read_table("out.parquet").to_pylist()
    assert {key: written[-1][key] for key in records[-1]} == records[-1]


def test_json_keeps_its_values(label, folder):
    odd = {"when": "2020-01-01T00:00:00Z", "big": 10**25, "nested": {"a": [1, None]}, "f": "=1"}
    odd |= {"cut": "half an emoji \ud83d", "nothing": {}}
    records = [
        dict(zip(HEADER, row, strict=True)) | odd | {"mixed": [1, "1", 1.5][i % 3]}
        for i, row in enumerate(ROWS)
    ]
    label(content="\n".join(map(json.dumps, records)), source="in.jsonl", out="out.jsonl")
    written = map(json.loads, (folder / "out.jsonl").read_text("utf-8").splitlines())
    assert [{key: row[key] for key in records[0]} for row in written] == records
    label(source="in.jsonl", out="out.parquet")
    assert pq.read_table("out.parquet")["nothing"][0].as_py() == "{}"


@pytest.mark.parametrize(("separator", "corner"), [(",", '"",'), ("\t", "")])
def test_a_table_as_r_writes_it(label, separator, corner):
    """write.csv, and write.table, which gives the column of row names no header."""
    clean = label(out="clean.csv")
    rows = [HEADER, *([str(i + 1), *row] for i, row in enumerate(ROWS))]
    lines = [separator.join(f'"{cell}"' if cell else "NA" for cell in row) for row in rows]
    out = label(content=corner + "\n".join(lines))
    assert out[["id", *RESULTS]].equals(clean[["id", *RESULTS]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(label, refusal, encoding):
    clean = label(out="clean.csv")
    assert "--encoding" in refusal(content=as_csv().encode(encoding))
    assert label(f"--gold gold --encoding {encoding}").equals(clean)
    assert label(f"--gold gold --encoding {encoding}", source="out.csv").equals(clean)


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_stray_quote_never_swallows_rows(label, refusal, separator):
    rows = [[str(i), "x", *row[3:]] for i, row in enumerate(ROWS)]
    rows[20][1], rows[40][1] = '"so it begins', 'a pipe of 12"'
    content = "\n".join(map(separator.join, [["id", "text", *HEADER[3:]], *rows]))
    assert "line 22" in refusal(content=content)
    if separator == "\t":
        assert label("--no-quotes", content)["text"].tolist() == [row[1] for row in rows]


@pytest.mark.parametrize(
    ("spelling", "totals"),
    [
        (("ham", "spam", ""), ["Total", "", "", "30", "27", "24", "4"]),
        (("ham", "spam", ""), ["Grand total", "", "120", "", "", "", ""]),
        (("0", "1", ""), ["Summe", "", "", *map(str, (CODES == 1).sum(axis=0)), ""]),
        (("0", "1", ""), ["", "", "", *map(str, (CODES >= 0).sum(axis=0)), ""]),
    ],
)
def test_a_totals_row_is_named(refusal, spelling, totals):
    assert "row 62 of in.csv holds totals" in refusal(content=recoded(*spelling) + ",".join(totals))


def test_a_last_row_that_only_mentions_a_total_is_data(label):
    assert len(label(content=as_csv([*ROWS, ["99", "total", "1.5", "ham", "", "", ""]]))) == 61


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.json", '{"lf_a": ["x"]}', "list of records"),
        ("t.json", '{"lf_a": "x"}\n{"lf_a": "y"}', ".jsonl"),
        ("t.jsonl", '{"lf_a": "x"}\n{"lf_a": ', "line 2"),
        ("t.xlsx", "lf_a\nx", "damaged"),
        ("t.parquet", "lf_a\nx", "damaged"),
        ("t.csv.gz", gzip.compress(as_csv().encode())[:200], "damaged"),
        ("t.csv", as_csv().encode("utf-16-le").replace(b"\xe9", b"e"), "--encoding"),
    ],
    ids=range(7),
)
def test_a_damaged_file_is_refused(refusal, name, content, words):
    assert words in refusal("", content, source=name)


def test_odd_folders_and_consoles(label, folder, monkeypatch):
    (folder / "why?").mkdir()
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(BytesIO(), "ascii"))
    label(content=recoded("好", "坏", ""), out="why?/out.csv.gz")
    assert gzip.decompress((folder / "why?/out.csv.gz").read_bytes()).startswith(b"id,text")
    assert "好" in set(read("why?/out.csv.gz")["prediction"])


def test_ctrl_c_while_reading(monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(csv, "reader", interrupt)
    assert main(["label", "in.csv", "--votes", "lf_*", "-o", "out.csv"]) == 130


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.jsonl", "t.parquet", "t.xlsx"])
def test_any_text_comes_back_as_it_was_written(folder, name):
    path, how = folder / name, Reading(["id"])

    @settings(max_examples=20, derandomize=True, deadline=None)
    @given(st.lists(st.text('a1 ,;"=-\n\r\x07é', min_size=1), min_size=1, max_size=5))
    def check(cells):
        table = Table(path, ["id"], [["x"] * len(cells)], np.arange(len(cells)))
        file_format(path).write(path, path, [Output(table, [], {"text": cells})], how)
        if name == "t.xlsx" and not openpyxl.LXML:  # Python's own XML keeps one kind of line break
            cells = [re.sub("\r\n?", "\n", cell) for cell in cells]
        assert list(map(unguarded, as_values(read_table(path, how).columns[1]))) == cells

    check()
