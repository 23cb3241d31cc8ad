import pandas as pd
import pytest

from helpers.samples import SPECIAL_CHARACTER_PATHS
from sncd_nb.base.errors import InputError
from sncd_nb.io.predictions import Prediction, create_predictions, read_predictions, write_predictions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HEADER = "path,cluster,name,confidence\n"


def test_create_predictions_clips_and_rounds_confidences():
    predictions = create_predictions(["a", "b"], [0, 1], ["x", "y"], [1.2, 0.123456])
    assert predictions == [("a", 0, "x", 1.0), ("b", 1, "y", 0.1235)]


def test_write_predictions_writes_the_documented_format(tmp_path):
    content = write_predictions(tmp_path / "p.csv", [Prediction("a.jpg", 0, "=1+1", 1)])
    assert content.decode().splitlines() == [HEADER.strip(), "a.jpg,0,'=1+1,1.0000"]


def test_write_predictions_round_trips_special_characters(tmp_path):
    predictions = [Prediction(path, index, "grade A-", 0.25) for index, path in enumerate(SPECIAL_CHARACTER_PATHS)]
    write_predictions(tmp_path / "p.csv", predictions)
    assert read_predictions(tmp_path / "p.csv") == predictions


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsep=;\r\npath;cluster;name;confidence\r\na.jpg;3;lynx;0,5\r\n;;;\r\n",
        "My results\n\nName\tPath\tConfidence\tCluster\tNotes\nlynx \ta.jpg\t50%\t3.0\n",
    ],
)
def test_read_predictions_accepts_spreadsheet_text(write_file, text):
    assert read_predictions(write_file(text)) == [("a.jpg", 3, "lynx", 0.5)]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "xlsx"])
def test_read_predictions_accepts_spreadsheet_formats(tmp_path, encoding):
    predictions = [Prediction("a.jpg", 0, "café", 0.5), Prediction(" a.jpg", 1, "", 1), Prediction("007", 2, "None", 0)]
    file = tmp_path / f"t.{encoding}"
    if encoding == "xlsx":
        pd.DataFrame(predictions).to_excel(file)
    else:
        pd.DataFrame(predictions).to_csv(file, sep="\t", encoding=encoding)
    assert read_predictions(file) == predictions


@pytest.mark.parametrize(
    "row, message",
    [("", "no rows"), ("a.jpg,0,lynx,nan\n", "Line 2"), ("a.jpg,0.5,lynx,1\n", "Line 2"), (",0,lynx,1\n", "Line 2")],
)
def test_read_predictions_names_the_bad_line(write_file, row, message):
    with pytest.raises(InputError, match=message):
        read_predictions(write_file(HEADER + row))
