from datetime import datetime

import openpyxl
import pandas as pd
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from tests.cli.tables import HEADER, RESULTS, ROWS, as_csv


def workbook():
    """Notes on a first sheet, and the table under a title with a date and a formula beside it."""
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    sheet = book.create_sheet("Comments")
    sheet.append(["Votes of March"])
    sheet.append([*HEADER, "day", "double"])
    for number, row in enumerate(ROWS, 3):
        cells = [*row[:2], float(row[2]), *(cell or None for cell in row[3:])]
        sheet.append([*cells, datetime(2024, 3, 1), f"=2*C{number}"])
    sheet["B3"].font = Font(bold=True)
    sheet.add_table(Table(displayName="comments", ref="A2:I62"))
    return book


def values(sheet, **area):
    return list(sheet.iter_rows(values_only=True, **area))


def test_a_workbook_gains_the_results_and_keeps_all_else(label):
    clean, book = label(), workbook()
    book.save("in.xlsx")
    label(source="in.xlsx", out="out.xlsx")
    out = openpyxl.load_workbook("out.xlsx")
    sheet = out["Comments"]
    assert values(out.worksheets[0]) == [("Read me",)]
    assert values(sheet, max_col=9) == values(book["Comments"])
    assert sheet["B3"].font.bold
    assert [row[0] or "" for row in values(sheet, min_col=10, min_row=3)] == [*clean["prediction"]]
    assert sheet.tables["comments"].ref == "A2:L62"
    assert sheet.tables["comments"].column_names[-3:] == RESULTS


def test_the_round_in_a_workbook(label, refusal):
    workbook().save("in.xlsx")
    label("--gold gold --next 4", source="in.xlsx", out="out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    marked = [row for row in book["Comments"].iter_rows(min_row=3) if row[9].value]
    for row in marked:
        row[6].value = "spam"
    book.save("out.xlsx")
    assert "lacks" in refusal("--gold gold --next 4", source="in.xlsx", out="out.xlsx")
    label("--gold gold", source="out.xlsx", out="out.xlsx")
    out = pd.read_excel("out.xlsx", "Comments", header=1, engine="openpyxl")
    assert list(out) == [*HEADER, "day", "double", "wsal_next", *RESULTS]
    assert out["wsal_next"].isna().all()
    assert out["prediction"][[row[0].row - 3 for row in marked]].tolist() == ["spam"] * 4


def test_a_sheet_added_to_the_output_is_not_overwritten(label, refusal):
    label(out="out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book.create_sheet("Mine")["B2"] = "ask Ann"
    book.save("out.xlsx")
    assert "'ask Ann' in cell B2" in refusal(out="out.xlsx")


def test_text_stays_text(label, refusal):
    cells = ["=1+1", "007", "1e5", "#N/A", "TRUE", "12345678901234567890"]
    rows = [[row[0], cell, *row[2:]] for row, cell in zip(ROWS, cells * 10, strict=True)]
    label(content=as_csv(rows), out="out.xlsx")
    written = openpyxl.load_workbook("out.xlsx").active["B"][1:7]
    assert [(cell.value, cell.data_type) for cell in written] == [(cell, "s") for cell in cells]
    rows[0][1] = "a" * 40_000
    assert "32,767" in refusal(content=as_csv(rows), out="long.xlsx")


def test_a_formula_with_no_result_is_never_read_as_empty(refusal):
    book = workbook()
    book["Comments"]["D5"] = '=IF(C5>1,"spam","")'
    book.save("in.xlsx")
    assert "row 5, column 'lf_a' holds a formula" in refusal(source="in.xlsx")
    assert "no sheet 'April'" in refusal("--sheet April", source="in.xlsx")
