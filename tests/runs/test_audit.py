"""`sncd audit`, from the inputs to the export, and the notes of `discover` on contradictory labels."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers.synthetic import create_swatch, write_class_directories
from sncd_nb import InputError, audit, discover, load
from sncd_nb.cli import main
from sncd_nb.review.snapshot import EditAction, ReviewEdit

WRONG_PATH = "red/wrong.png"
COPY_PATH = "green/copy.png"
LABEL_ISSUE = (WRONG_PATH, "label", "red", "blue")
DUPLICATE_ISSUE = (COPY_PATH, "duplicate", "green", "green/0.png")


@pytest.fixture
def images(synthetic_dataset):
    """Three classes of 12 images, with one wrong label and one byte-identical copy."""
    directory = synthetic_dataset.unlabeled_directory
    create_swatch("blue", 99).save(directory / WRONG_PATH)
    shutil.copy(directory / "green/0.png", directory / COPY_PATH)
    return directory


def read_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def read_issues():
    """The label issues and duplicates of issues.csv, without their scores."""
    return [tuple(row.values())[:4] for row in read_rows("run/issues.csv") if row["issue"] != "outlier"]


def edit_issue(path, column, value):
    rows = read_rows("run/issues.csv")
    write_rows(
        "run/issues.csv", [row | {column: value if row["path"] == path else row.get(column, "")} for row in rows]
    )


def test_command_writes_issues_worst_first(images, capsys):
    assert main(["audit", str(images), "--out", "run"]) == 0
    assert list(read_rows("run/issues.csv")[0]) == ["path", "issue", "label", "suggestion", "score"]
    assert read_issues() == [LABEL_ISSUE, DUPLICATE_ISSUE]
    assert "1 suspect label(s), 1 duplicate(s)" in capsys.readouterr().out


def test_every_image_keeps_its_given_label(images):
    result = audit(images, settings={"per_class": 2})
    assert len(result.rows) == 38
    assert all(row.name == row.path.split("/")[0] for row in result.rows)


@pytest.mark.parametrize("directory_name", ["blue", "red"])
def test_identical_copy_with_other_label_is_the_one_reported(synthetic_dataset, directory_name):
    images = synthetic_dataset.unlabeled_directory
    path = f"{directory_name}/copy.png"
    shutil.copy(images / "green/0.png", images / path)
    audit(images, out="run")
    assert set(read_issues()) == {
        (path, "duplicate", directory_name, "green/0.png"),
        (path, "label", directory_name, "green"),
    }


def test_smaller_copy_is_the_duplicate(images):
    pattern = np.random.default_rng(0).integers(-30, 30, (6, 6, 1)) + np.array([220, 40, 40])
    original = Image.fromarray(pattern.astype(np.uint8)).resize((96, 96), Image.Resampling.BICUBIC)
    original.save(images / "red/z.png")
    original.resize((48, 48)).save(images / "red/a.jpg")
    audit(images, out="run")
    assert ("red/a.jpg", "duplicate", "red", "red/z.png") in read_issues()


def test_unrelated_image_is_first_outlier(images):
    create_swatch("white", 0).save(images / "green/white.png")
    assert audit(images).issues.query("issue == 'outlier'").path.iloc[0] == "green/white.png"


@pytest.mark.parametrize("names", [["007", "08", "9"], ["赤", "緑", "青"], ["blue", "red", "green"]])
def test_label_table_with_meaningless_names(images, names):
    name_by_directory = dict(zip(["red", "green", "blue"], names))
    paths = [path.relative_to(images) for path in images.glob("*/*.png")]
    write_rows("labels.csv", [{"filename": path, "label": name_by_directory[path.parts[0]]} for path in paths])
    create_swatch("red", 50).save(images / "extra.png")
    assert main(["audit", str(images), "--labels", "labels.csv", "--out", "run"]) == 0
    assert [issue for issue in read_issues() if issue[1] == "label"] == [(WRONG_PATH, "label", names[0], names[2])]
    assert load("run").skipped == {"extra.png": "has no label"}


def test_embeddings_without_images(synthetic_dataset):
    embeddings = np.eye(3, 16).repeat(20, 0) + np.random.default_rng(0).normal(0, 0.1, (60, 16))
    embeddings[59] = embeddings[58]
    issues = audit(embeddings, ["b"] + ["a"] * 19 + ["b"] * 20 + ["c"] * 20).issues.query("issue != 'outlier'")
    assert issues[["path", "issue", "suggestion"]].values.tolist() == [["0", "label", "a"], ["59", "duplicate", "58"]]
    assert not synthetic_dataset.encoder_calls


def test_embeddings_replace_backbone(images, synthetic_dataset):
    paths = sorted(path.relative_to(images).as_posix() for path in images.glob("*/*.png"))
    colors = [np.asarray(Image.open(images / path)).mean((0, 1)) for path in paths]
    np.savez("features.npz", paths=paths, embeddings=colors)
    assert main(["audit", str(images), "--embeddings", "features.npz", "--out", "run"]) == 0
    assert read_issues() == [LABEL_ISSUE, DUPLICATE_ISSUE]
    assert synthetic_dataset.encoder_calls["image_encoder"] == 0


@pytest.mark.parametrize("name", ["blue", "red", ""])
def test_page_answer_resolves_issue_until_undone(images, name):
    result = audit(images, out="run")
    result.apply_edit(ReviewEdit(EditAction.NAME, [WRONG_PATH], name))
    assert read_issues() == [DUPLICATE_ISSUE]
    assert result.changes.empty
    load("run").undo()
    assert read_issues() == [LABEL_ISSUE, DUPLICATE_ISSUE]


@pytest.mark.parametrize(("column", "name"), [("label", "blue"), ("name", "blue"), ("name", "red")])
def test_edited_issues_table_gives_one_answer_again_after_undo(images, column, name):
    audit(images, out="run")
    for _ in range(2):
        edit_issue(WRONG_PATH, column, name)
        assert main(["answer", "run"]) == 0
        assert load("run").corrections == {WRONG_PATH: name}
        assert read_issues() == [DUPLICATE_ISSUE]
        assert main(["answer", "run", "--undo"]) == 0
        assert load("run").corrections == {}


def test_unedited_issues_table_confirms_no_label(images):
    result = audit(images)
    assert result.answer(result.issues).corrections == {}


def test_duplicate_suggestion_is_refused_as_name(images):
    result = audit(images)
    with pytest.raises(InputError, match="has a path as its name"):
        result.answer(result.issues.assign(name=result.issues.suggestion))


def test_issues_follow_renamed_class(images):
    audit(images, out="run").rename("blue", "azure")
    assert read_issues()[0] == (WRONG_PATH, "label", "red", "azure")


def test_export_records_label_sources(images):
    audit(images, out="run").answer({WRONG_PATH: "blue", COPY_PATH: None})
    assert main(["export", "run", "--out", "clean"]) == 0
    labels = {row["path"]: (row["label"], row["label_source"]) for row in read_rows("clean/metadata.csv")}
    assert labels.pop(WRONG_PATH) == ("blue", "person")
    assert len(labels) == 36
    assert all(label == (path.split("/")[0], "dataset") for path, label in labels.items())


def test_export_keeps_unresolved_label_and_warns(images):
    with pytest.warns(UserWarning, match="unresolved"):
        audit(images).export("clean")
    assert Path("clean/red/red_wrong.png").exists()


def test_same_call_reopens_with_answers(images):
    audit(images, out="run").answer({WRONG_PATH: "blue"})
    written_time = Path("run/model.safetensors").stat().st_mtime_ns
    assert audit(images, out="run").corrections == {WRONG_PATH: "blue"}
    assert Path("run/model.safetensors").stat().st_mtime_ns == written_time


def test_changed_labels_need_overwrite(images):
    audit(images, ["a"] * 19 + ["b"] * 19, "run")
    with pytest.raises(InputError, match="labeled images have changed"):
        audit(images, ["b"] * 19 + ["a"] * 19, "run")


def test_deleting_excluded_copy_does_not_exclude_original(images):
    audit(images, out="run").answer({COPY_PATH: None, WRONG_PATH: "blue"})
    (images / COPY_PATH).unlink()
    assert audit(images, out="run", overwrite=True).corrections == {WRONG_PATH: "blue"}


def test_class_made_only_of_copies_is_reported(images):
    (images / "green2").mkdir()
    shutil.copy(images / "green/1.png", images / "green2/1.png")
    assert "fewer than 5 distinct images" in audit(images, out="run").notes[-1]
    assert ("green2/1.png", "duplicate", "green2", "green/1.png") in read_issues()


def test_audit_predicts_new_images_but_refuses_to_add_them(images):
    result = audit(images)
    more_images = [create_swatch("green", 70)]
    assert result.predict(more_images).name.tolist() == ["green"]
    with pytest.raises(InputError, match="cannot be added to an audit"):
        result.add(more_images)


def test_single_class_is_refused(synthetic_dataset):
    with pytest.raises(InputError, match="at least 2 classes"):
        audit(write_class_directories("single", {"red": 3}))


def test_discover_notes_contradictory_labeled_images(images):
    shutil.copy(images / "green/1.png", images / "blue/copy.png")
    notes = "\n".join(discover(images, write_class_directories("more", {"gold": 6}), ["gold"]).notes)
    assert "blue/copy.png (blue) and green/1.png (green)" in notes
    assert "1 imported label(s) contradict the labels of similar images: red/wrong.png is labeled 'red'" in notes


def test_discover_notes_contradictory_corrections(images):
    corrections = {path.relative_to(images).as_posix(): path.parent.name for path in images.glob("*/*.png")}
    result = discover(unlabeled=images, names="red,green,blue", corrections=corrections | {COPY_PATH: "blue"})
    notes = "\n".join(result.notes)
    assert "green/copy.png (blue)" in notes
    assert "red/wrong.png is labeled 'red' but looks like 'blue'" in notes


def test_discover_has_no_note_on_consistent_labels(synthetic_dataset):
    assert not any("imported" in note for note in discover(**synthetic_dataset.options).notes)
