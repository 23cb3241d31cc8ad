"""The run directories that each release wrote open in every later one. Never regenerate those in tests/stored.

All were made from `fashion("test")`; their unlabeled images are its first six of each novel class. Beside each run is
a CSV file of what `predict` gave for those images in that release.
"""

import json
import shutil
from pathlib import Path

import pytest

from sncd_nb import discover, load
from sncd_nb.data import DEMO_NOVEL_CLASSES, fashion
from sncd_nb.io.predictions import read_predictions

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
STORED_RUNS = ["format-1/frozen", "format-1/paper", "format-2/frozen", "format-3/frozen", "format-4/frozen"]


def select_images(class_name, start, stop):
    images, class_names = fashion("test")
    indices = [index for index, name in enumerate(class_names) if name == class_name]
    return list(images[indices[start:stop]])


def select_unlabeled(start=0, stop=6):
    return [image for name in DEMO_NOVEL_CLASSES for image in select_images(name, start, stop)]


@pytest.fixture
def copy_run(tmp_path):
    return lambda run: shutil.copytree(STORED_DIRECTORY / run, tmp_path / "run")


@pytest.mark.parametrize("run", STORED_RUNS)
def test_stored_run_opens_with_same_predictions(copy_run, run):
    result = load(copy_run(run), select_unlabeled())
    assert result.names == DEMO_NOVEL_CLASSES
    assert result.metrics == json.loads((STORED_DIRECTORY / run / "metrics.json").read_text())
    assert result.rows == read_predictions(STORED_DIRECTORY / run / "predictions.csv")
    assert len(result.show().axes) == 1


@pytest.mark.parametrize("run", STORED_RUNS)
def test_stored_run_saves_in_current_format(copy_run, run, tmp_path):
    result = load(copy_run(run), select_unlabeled())
    result.save(tmp_path / "copy")
    copy = load(tmp_path / "copy")
    assert copy.rows == result.rows
    assert copy.corrections == result.corrections
    assert copy.manifest.config == result.manifest.config


def test_format_3_run_keeps_predictions_after_answer_and_undo(copy_run):
    result = load(copy_run("format-3/frozen"))
    expected = [(row.path, row.name) for row in result.rows]
    result.answer({result.rows[-1].path: "bag"})
    assert result.rows[-1].name == "bag"
    assert [(row.path, row.name) for row in result.undo().rows] == expected


@pytest.mark.slow
@pytest.mark.parametrize("run", [run for run in STORED_RUNS if run != "format-3/frozen"])
@pytest.mark.parametrize("precision, tolerance", [("fp32", 0.02), ("", 0.1)], ids=["fp32", "default"])
def test_stored_run_predicts_as_its_release_did(copy_run, run, precision, tolerance, monkeypatch):
    monkeypatch.setenv("SNCD_PRECISION", precision)
    expected = read_predictions(STORED_DIRECTORY / f"{run}.csv")
    predictions = load(copy_run(run)).predict(select_unlabeled())
    assert predictions.name.tolist() == [row.name for row in expected]
    assert predictions.confidence.tolist() == pytest.approx([row.confidence for row in expected], abs=tolerance)


@pytest.mark.slow
def test_format_3_run_predicts_the_names_that_its_release_gave(copy_run):
    """Its features are migrated to today's engine, which has its own rejection rule and calibration."""
    expected = {row.path: row.name for row in read_predictions(STORED_DIRECTORY / "format-3/frozen.csv") if row.name}
    predictions = load(copy_run("format-3/frozen")).predict(select_unlabeled()).set_index("path")
    assert len(expected) >= 15
    assert predictions.name[list(expected)].to_dict() == expected


@pytest.mark.slow
def test_format_3_run_takes_more_images(copy_run):
    run_directory = copy_run("format-3/frozen")
    corrections = load(run_directory).corrections
    load(run_directory).add(select_unlabeled(6, 10))
    result = load(run_directory)
    expected = [name for name in DEMO_NOVEL_CLASSES for _ in range(4)]
    assert sum(row.name == name for row, name in zip(result.rows[18:], expected, strict=True)) >= 10
    assert result.corrections == corrections


def test_changelog_settings_reopen_format_1_run(copy_run):
    run_directory = copy_run("format-1/frozen")
    known_names = json.loads((run_directory / "run.json").read_text())["known"]
    labeled = {name: select_images(name, 0, 3) for name in known_names}
    settings = {"image_size": 154, "lanczos": False, "centred": False}
    result = discover(labeled, select_unlabeled(), DEMO_NOVEL_CLASSES, run_directory, settings=settings)
    assert result.rows == read_predictions(STORED_DIRECTORY / "format-1/frozen/predictions.csv")
