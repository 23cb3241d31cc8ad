import subprocess
import sys

import pandas as pd
import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.io import rows
from sncd_nb.io.rows import read_rows


def read_cells(path, **options):
    return [row.cells for row in read_rows(path, **options)]


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_read_rows_decodes_each_encoding_and_newline(write_file, encoding, newline):
    assert read_cells(write_file(f"hat{newline}café apron", encoding=encoding)) == [["hat"], ["café apron"]]


def test_read_rows_reports_a_guessed_encoding(write_file):
    with pytest.warns(UserWarning, match="not UTF-8.*'é'"):
        assert read_cells(write_file("é\n", encoding="cp1252")) == [["é"]]


@pytest.mark.parametrize("delimiter", "\t;,|")
def test_read_rows_detects_the_delimiter(write_file, delimiter):
    text = f'a{delimiter}b\n"c,d;e"{delimiter}f\n'
    assert read_cells(write_file(text)) == [["a", "b"], ["c,d;e", "f"]]


def test_read_rows_numbers_rows_by_their_first_line(write_file):
    assert [row.line_number for row in read_rows(write_file('a\n\n"b\nc"\nd\n'))] == [1, 3, 5]


def test_read_rows_keeps_workbook_cells_whole(write_workbook):
    assert read_cells(write_workbook([['a, "b"; c', 7], ["d\te", None, 0.5]])) == [
        ['a, "b"; c', "7"],
        ["d\te", "", "0.5"],
    ]


@pytest.mark.parametrize("reference", ["XFD2000", "XFD1048576"])
def test_read_rows_does_not_pad_a_workbook_to_a_stray_cell(write_workbook, reference):
    assert read_cells(write_workbook([["name"], ["lynx"]], **{reference: " "})) == [["name"], ["lynx"]]


def write_sheets(path, hidden=()):
    with pd.ExcelWriter(path) as writer:
        for sheet in ("old", "new"):
            pd.DataFrame({"name": [sheet]}).to_excel(writer, sheet_name=sheet, index=False)
        for sheet in hidden:
            writer.book[sheet].sheet_state = "hidden"
    return path


def test_read_rows_skips_a_hidden_sheet(tmp_path):
    assert read_cells(write_sheets(tmp_path / "a.xlsx", hidden=["old"])) == [["name"], ["new"]]


def test_read_rows_reports_the_chosen_sheet(tmp_path):
    with pytest.warns(UserWarning, match="first sheet .*'old'"):
        assert read_cells(write_sheets(tmp_path / "a.xlsx")) == [["name"], ["old"]]


def test_read_rows_refuses_a_damaged_workbook(write_file):
    with pytest.raises(InputError, match="Cannot read the workbook .*t.xlsx"):
        read_cells(write_file("path,name", "t.xlsx"))


def test_read_rows_names_the_excel_extra(write_workbook, hide_module):
    path = write_workbook([["name"]])
    hide_module("openpyxl")
    with pytest.raises(InputError, match="extra 'excel'"):
        read_cells(path)


@pytest.mark.parametrize(
    "text, message",
    [("," * 2_000_001, "2,000,000 characters"), ("a,b\n" * 60, "100 cells at line 51"), ("\n" * 300, "200 rows")],
    ids=["line", "cells", "rows"],
)
def test_read_rows_refuses_text_over_a_limit(write_file, monkeypatch, text, message):
    monkeypatch.setattr(rows, "MAX_ROWS", 200)
    with pytest.raises(InputError, match=message):
        read_cells(write_file(text), max_cells=100)


def test_read_rows_refuses_a_workbook_that_unpacks_to_too_much(write_workbook, monkeypatch):
    monkeypatch.setattr(rows, "MAX_WORKBOOK_MEGABYTES", 0.001)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        read_cells(write_workbook([["name"]]))


def test_reading_csv_imports_no_heavy_library(write_file):
    path = write_file("path,cluster,name,confidence\na.jpg,0,lynx,1\n")
    code = (
        "import sys; from sncd_nb.io import name_lists, predictions, truth;"
        "predictions.read_predictions(sys.argv[1]); truth.read_truth(sys.argv[1], ['a.jpg']);"
        "print({'pandas', 'torch', 'PIL', 'openpyxl', 'charset_normalizer'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "set()"
