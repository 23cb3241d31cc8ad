from pathlib import Path

import pandas as pd
import pytest

from helpers.samples import SPECIAL_CHARACTER_PATHS
from sncd_nb.base.errors import InputError
from sncd_nb.io.labels import read_labels, resolve_placeholders
from sncd_nb.io.predictions import Prediction, write_predictions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    "text",
    [
        "path,name\na/é.jpg,lynx\nunsure.jpg,\n",
        "\ufeffFile_Name;Class\r\na/é.jpg; lynx\r\n",
        ",image,label,class_name\n0,a/é.jpg,7,lynx\n",
        "name,label\na/é.jpg,lynx\nname,label\na/é.jpg,Lynx\n",
        'path, name\n"a/é.jpg", "lynx"\n',
        "```csv\npath,name\na/é.jpg,lynx\n```\n",
    ],
)
def test_read_labels_accepts_common_layouts(write_file, text):
    assert read_labels(write_file(text)) == {"a/é.jpg": "lynx"}


@pytest.mark.filterwarnings("error")
def test_read_labels_reads_predictions_without_a_warning(tmp_path):
    write_predictions(tmp_path / "p.csv", [Prediction(path, 0, "lynx", 1) for path in SPECIAL_CHARACTER_PATHS])
    assert read_labels(tmp_path / "p.csv") == dict.fromkeys(SPECIAL_CHARACTER_PATHS, "lynx")


def test_read_labels_reports_ignored_columns(write_file):
    with pytest.warns(UserWarning, match="Reading 'filename' and 'label' .* ignoring 'id', 'fixed'"):
        assert read_labels(write_file("id,filename,label,fixed\n7,a.jpg,lynx,okapi\n")) == {"a.jpg": "lynx"}


def test_read_labels_reports_an_untitled_workbook_column(write_workbook):
    with pytest.warns(UserWarning, match="ignoring column 3"):
        labels = read_labels(write_workbook([["path", "name"], ["007", "nuts, bolts", "check this"]]))
    assert labels == {"007": "nuts, bolts"}


@pytest.mark.parametrize(
    "text, message",
    [
        ("a.jpg,lynx\n", "Start it with the line: path,name"),
        ("path,name\n", "no labels"),
        ("path,name\na.jpg,lynx\na.jpg,okapi\n", "Line 3 .* already 'lynx'"),
        ("path,name\na.jpg,grade A\na.jpg,grade A-\n", "already 'grade A'"),
        ("path,name\na,b.jpg,lynx\n", "Line 2 .* more cells"),
        ("path,name\n,lynx\n", "Line 2 .* no path"),
        ("path,name,truth\na.jpg,lynx,okapi\n", "'name' and 'truth'"),
        ('path,name\na.jpg,lynx\n"b.jpg,lynx\nc.jpg,lynx\n', "'b.jpg,lynx' .* never closed"),
        ('path,name\na.jpg,lynx\n"b.jpg,lynx\nc.jpg,lynx', "'b.jpg,lynx' .* never closed"),
        ('path,name\na.jpg,"lynx\nb.jpg,lynx\n', "line break"),
        ("path,name\na.jpg,lynx\0\n", "Line 2 .* control character"),
    ],
)
def test_read_labels_states_the_fault(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(write_file(text))


def test_read_labels_separates_no_answer_from_none_of_these(tmp_path):
    frame = pd.DataFrame({"path": list("abcd"), "name": ["lynx", None, "", "None of These"]})
    frame.to_csv(tmp_path / "questions.csv", index=False)
    for source in [frame, frame.set_index("path")["name"], tmp_path / "questions.csv"]:
        assert read_labels(source, is_answers=True) == {"a": "lynx", "d": ""}


def test_read_labels_accepts_a_file_without_answers(write_file):
    assert read_labels(write_file("path,name\na.jpg,\n"), is_answers=True) == {}


def test_read_labels_maps_empty_values_of_a_mapping_to_none_of_these():
    answers = {Path("a/1"): "lynx", 2: None, "3": "", "4": "none of these", "5": float("nan")}
    assert read_labels(answers, is_answers=True) == {"a/1": "lynx", "2": "", "3": "", "4": ""}


def test_read_labels_takes_paths_from_a_named_index():
    assert read_labels(pd.DataFrame({"path": ["a.jpg"], "label": ["lynx"]}).set_index("path")) == {"a.jpg": "lynx"}


def test_read_labels_refuses_class_indices():
    with pytest.raises(InputError, match="must be class names"):
        read_labels(pd.DataFrame({"path": ["a.jpg"], "label": [3]}))


def test_read_labels_directs_a_cluster_table_to_groups_csv():
    with pytest.raises(InputError, match="no column of paths.*groups.csv"):
        read_labels(pd.DataFrame({"cluster": [0], "name": ["lynx"]}), is_answers=True)


def test_resolve_placeholders_drops_and_reports_placeholders():
    labels = {name: name for name in ["?", "n/a", "#N/A", "#REF!", "-", "Skip", "None", "", "lynx"]}
    with pytest.warns(UserWarning, match="give no label"):
        assert resolve_placeholders(labels, ["", "okapi"]) == {"None": "", "": "", "lynx": "lynx"}


def test_resolve_placeholders_keeps_classes_of_the_run():
    labels = {"a": "Skip", "b": "None"}
    assert resolve_placeholders(labels, ["skip", "none"]) == labels


def test_resolve_placeholders_keeps_other_names_as_typed():
    labels = {name: name for name in ["grade A", "grade A-", "NA", "unsure"]}
    with pytest.warns(UserWarning, match="is read as a class name"):
        assert resolve_placeholders(labels, []) == labels
