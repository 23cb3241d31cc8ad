import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sncd_nb.base.errors import InputError
from sncd_nb.io.tables import parse_number, read_table, write_table

CELLS = st.text("aé'\"=+-@,;| .`\n\r\t")


@given(CELLS, CELLS)
def test_write_table_round_trips_any_text(tmp_path_factory, path, name):
    file = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_table(file, [("path", "name", "index"), (path, name, 0)])
    table = read_table(file, ["path", "name"])
    assert (table.get_column("path"), table.get_column("name")) == ([path], [name])


def test_write_table_round_trips_names_that_parsers_alter(tmp_path):
    names = ["grade A-", "NA", "...", "=x", "'=x", "007", "None", "TRUE", "-"]
    write_table(tmp_path / "a.csv", [("path", "name"), *enumerate(names)])
    assert read_table(tmp_path / "a.csv", ["name"]).get_column("name") == names


def test_write_table_escapes_formulas(tmp_path):
    content = write_table(tmp_path / "a.csv", [["@a.jpg", "=1+1", "-x", " +1", "<b>x</b>", -1]])
    assert next(csv.reader([content.decode()])) == ["'@a.jpg", "'=1+1", "'-x", "' +1", "<b>x</b>", "-1"]


def test_write_table_marks_utf8_for_spreadsheets(tmp_path):
    assert write_table(tmp_path / "a.csv", [["café"]]).startswith(b"\xef\xbb\xbf")


def test_read_table_reports_title_rows(write_file):
    file = write_file("Survey, 2024\nAna, Bo\n\npath;score\na.jpg;0,5\n")
    with pytest.warns(UserWarning, match=r"2 line\(s\) above the table .*'Survey, 2024'"):
        table = read_table(file, ["path", "score"])
    assert (table.get_column("score"), table.describe_row(0)) == (["0,5"], f"Line 5 of {file}")


def test_read_table_reads_a_data_frame_as_text():
    frame = pd.DataFrame({"Name": ["NA", None], "size": [3, 4]}, index=pd.Index(["a", "b"], name="path"))
    table = read_table(frame, ["path", "name"])
    assert [table.get_column(title) for title in table.titles] == [["a", "b"], ["NA", ""], ["3", "4"]]


def test_read_table_does_not_pad_short_rows(write_file):
    header = ",".join(["name", *(f"c{index}" for index in range(15_000))])
    table = read_table(write_file(header + "\nlynx" * 9000), ["name"])
    assert sum(map(len, table.rows)) == 9000
    assert table.get_column("c7") == [""] * 9000


def test_get_column_refuses_a_repeated_title(write_file):
    with pytest.raises(InputError, match="2 columns 'name'"):
        read_table(write_file("name,Name\na,b\n"), ["name"]).get_column("name")


@pytest.mark.parametrize("text", ["-0.5", "-0,5", " -50% ", "\u22120.5", "-5E-01"])
def test_parse_number_accepts_spreadsheet_formats(text):
    assert parse_number(text) == -0.5
