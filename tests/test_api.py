"""Whole runs of `discover` and `predict`, through the command line and through Python."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import samples
from helpers.runs import get_predicted_names, is_all_correct, snapshot_directory
from helpers.synthetic import KNOWN_NAMES, NOVEL_NAMES, TINY_SETTINGS, create_swatch, write_class_directories
from sncd_nb import discover, evaluate, load
from sncd_nb.cli import main
from sncd_nb.encoders.prompts import PROMPT_TEMPLATES
from sncd_nb.io.predictions import read_predictions
from sncd_nb.transductive.config import EngineConfig


@pytest.fixture(params=["vision", "words", "paper"])
def method_options(request, synthetic_dataset):
    return synthetic_dataset.paper_options if request.param == "paper" else {"namer": request.param}


@pytest.fixture(params=["frozen", "paper"])
def recipe_options(request, synthetic_dataset):
    return synthetic_dataset.paper_options if request.param == "paper" else {}


@pytest.mark.parametrize("namer", ["vision", "words"])
def test_discover_names_every_image(run_discover, namer):
    result = run_discover(namer=namer)
    assert len(result.rows) == 36
    assert is_all_correct(result)


def test_discover_writes_predictions_metrics_and_report(run_discover):
    result = run_discover(truth="new")
    assert read_predictions("run/predictions.csv") == result.rows
    assert list(result.predictions) == ["path", "cluster", "name", "confidence"]
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["naming"] == 1
    assert {"split", "protocol", "head"} <= metrics.keys()
    assert "maroon" in Path("run/report.html").read_text()


def test_discover_leaves_inputs_unchanged(run_discover):
    before = [snapshot_directory("known"), snapshot_directory("new")]
    run_discover()
    assert [snapshot_directory("known"), snapshot_directory("new")] == before


def test_manifest_records_models_engine_device_and_precision(synthetic_dataset):
    discover(**synthetic_dataset.options, device="cpu", settings={"looks": 7})
    manifest = json.loads(Path("run/run.json").read_text())
    assert manifest["models"].keys() == {"vit_small_patch14_dinov2.lvd142m", "google/siglip-base-patch16-224"}
    assert EngineConfig.from_dict(manifest["engine"]) == EngineConfig(embeddings_per_class=7)
    assert manifest["device"] == "cpu"
    assert manifest["precision"].startswith(("fp32", "bf16"))


def test_engine_setting_reaches_engine(run_discover):
    result = run_discover(settings={"engine.embeddings_per_class": 3})
    assert result.model.classifier.config.embeddings_per_class == 3


def test_vision_namer_needs_no_labeled_images(run_discover):
    assert is_all_correct(run_discover(labeled=None))


@pytest.mark.parametrize("count", [1, 2])
def test_words_namer_works_with_few_labeled_images(synthetic_dataset, count):
    labeled = write_class_directories("few", dict.fromkeys(KNOWN_NAMES, count))
    assert is_all_correct(discover(labeled, "new", NOVEL_NAMES, namer="words"))


@pytest.mark.parametrize("namer", ["vision", "words"])
def test_large_class_is_not_split_to_fill_small_ones(synthetic_dataset, namer):
    unlabeled = write_class_directories("unequal", {"red": 500, "green": 50, "blue": 5})
    assert is_all_correct(discover("known", unlabeled, NOVEL_NAMES, namer=namer))


@pytest.mark.parametrize("namer", ["vision", "words"])
def test_names_without_images_stay_unused(synthetic_dataset, namer):
    assert is_all_correct(discover("known", "new", "red,white,green,black,blue,cyan", namer=namer))


def test_identical_images_get_note(method_options):
    for index in range(8):
        samples.save_image(f"same/{index}.png", create_swatch("red", 0))
    result = discover("known", "same", NOVEL_NAMES, "run", **method_options)
    assert "nothing could be told apart" in result.notes[0]
    assert result.notes[0] in Path("run/report.html").read_text()
    assert result.predictions.confidence.between(0, 1).all()


@pytest.mark.parametrize("counts, names", [({"red": 1}, "red,blue"), ({"red": 2, "blue": 1}, "red,")])
def test_smallest_inputs_get_valid_predictions(method_options, counts, names):
    result = discover("known", write_class_directories("tiny", counts), names, "run", **method_options)
    assert len(result.rows) == sum(counts.values())
    assert result.predictions.confidence.between(0, 1).all()


@pytest.mark.parametrize("truth", ["shuffled", None], ids=["wrong truth", "no truth"])
def test_hidden_labels_paths_and_order_do_not_affect_model(recipe_options, truth):
    expected = discover("known", "new", "red,green,blue", truth="new", **recipe_options)
    original_paths = {}
    for index, path in enumerate(np.random.default_rng(0).permutation(list(get_predicted_names(expected)))):
        shuffled_path = f"{NOVEL_NAMES[index % 3]}/{index}.png"
        original_paths[shuffled_path] = path
        Path("shuffled", shuffled_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("new", path), Path("shuffled", shuffled_path))
    result = discover("known", "shuffled", "blue,red,green", truth=truth, **recipe_options)
    assert sorted(row._replace(path=original_paths[row.path]) for row in result.rows) == sorted(expected.rows)
    torch.testing.assert_close(result.model.tensors, expected.model.tensors, rtol=0, atol=0)


def test_special_characters_in_paths_round_trip(run_discover):
    expected = {}
    for index, path in enumerate(samples.SPECIAL_CHARACTER_PATHS):
        expected[path] = NOVEL_NAMES[index % 3]
        samples.save_image(Path("new", path), create_swatch(expected[path], 50 + index))
    run_discover()
    names = {row.path: row.name for row in read_predictions("run/predictions.csv")}
    assert {path: names[path] for path in expected} == expected


def test_unusual_images_are_read_and_ignored_files_are_not(run_discover):
    unusual_images = samples.write_unusual_images(Path("new/unusual"))
    samples.write_ignored_files(Path("new"))
    samples.write_ignored_files(Path("known"))
    result = run_discover()
    assert len(result.rows) == 36 + len(unusual_images)
    assert result.known == sorted(KNOWN_NAMES)


def test_broken_images_are_skipped_with_reason(recipe_options):
    reasons = samples.write_broken_images(Path("new/bad"))
    samples.write_broken_images(Path("known/navy"))
    result = discover("known", "new", NOVEL_NAMES, "run", **recipe_options)
    assert len(result.rows) == 36
    report = Path("run/report.html").read_text()
    for file_name, reason in reasons.items():
        assert reason in result.skipped[f"bad/{file_name}"]
        assert reason in result.skipped[f"(labeled) navy/{file_name}"]
        assert f"bad/{file_name}" in report


def test_run_directory_inside_input_is_not_read_as_input(run_discover):
    expected = get_predicted_names(run_discover(out="new/run"))
    samples.save_image("new/run/figure.png")
    assert get_predicted_names(run_discover(out="new/second run")) == expected


def test_class_names_keep_spelling_and_stay_text(run_discover):
    Path("names.txt").write_bytes("\ufeff=1+Red\r\n\r\n<b>green</b>\r\n Deep_Blue \r\n".encode())
    result = run_discover(names="names.txt")
    spellings = {"red": "=1+Red", "green": "<b>green</b>", "blue": "Deep_Blue"}
    assert all(name == spellings[path.split("/")[0]] for path, name in get_predicted_names(result).items())
    with open("run/predictions.csv", encoding="utf-8-sig") as file:
        assert {row["name"] for row in csv.DictReader(file)} == {"'=1+Red", "<b>green</b>", "Deep_Blue"}
    assert "<b>green" not in Path("run/report.html").read_text()


def test_embeddings_are_cached_by_content(synthetic_dataset):
    calls = synthetic_dataset.encoder_calls
    discover("known", "new", NOVEL_NAMES)
    calls.clear()
    Path("new/red").rename("new/moved")
    discover("known", "new", [*NOVEL_NAMES, "white"])
    assert calls == {"text_tower": len(PROMPT_TEMPLATES)}
    samples.save_image("new/moved/0.png", create_swatch("blue", 99))
    assert get_predicted_names(discover("known", "new", NOVEL_NAMES))["moved/0.png"] == "blue"
    assert calls["image_encoder"] == 1


@pytest.mark.parametrize("namer", ["words", "vision"])
def test_namer_names_whole_clusters_of_paper_recipe(synthetic_dataset, namer):
    """So small a network may put two colors into one cluster. The namer names the clusters as they are."""
    options = synthetic_dataset.paper_options | {"settings": TINY_SETTINGS | {"discovery.epochs": 25, "distortion": 0}}
    result = discover("known", "new", NOVEL_NAMES, namer=namer, **options)
    for _, members in result.predictions.groupby("cluster"):
        assert members.name.nunique() == 1
        if namer == "vision":
            assert members.name.iloc[0] in members.path.str.split("/").str[0].mode().tolist()


def test_predict_repeats_run_predictions(recipe_options):
    result = discover("known", "new", NOVEL_NAMES, "run", **recipe_options)
    assert main(["predict", "run", "new", "--out", "again.csv", "--novel-only"]) == 0
    assert {row.path: row.name for row in read_predictions("again.csv")} == get_predicted_names(result)


def test_predict_replaces_file_only_with_overwrite(synthetic_dataset, capsys):
    discover(**synthetic_dataset.options)
    Path("again.csv").write_text("mine")
    assert main(["predict", "run", "known", "--out", "again.csv"]) == 2
    assert "exists" in capsys.readouterr().err
    assert main(["predict", "run", "known", "--out", "again.csv", "--overwrite"]) == 0
    assert evaluate("again.csv", "known")["naming"] == 1


def test_predict_gives_known_classes_cluster_minus_one(recipe_options):
    predictions = discover("known", "new", NOVEL_NAMES, **recipe_options).predict("known")
    assert ((predictions.cluster == -1) == predictions.name.isin(KNOWN_NAMES)).all()


def test_predict_novel_only_excludes_known_classes(recipe_options):
    predictions = discover("known", "new", NOVEL_NAMES, **recipe_options).predict("known", novel_only=True)
    assert set(predictions.name) <= {*NOVEL_NAMES, ""}


@pytest.mark.parametrize("container", ["list", "array", "dataset"])
def test_discover_accepts_images_in_memory(synthetic_dataset, container):
    labeled = {name: [create_swatch(name, index) for index in range(3)] for name in KNOWN_NAMES}
    truth = NOVEL_NAMES * 8
    images = [create_swatch(name, index) for index, name in enumerate(truth)]
    array = np.stack(images)
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(array).permute(0, 3, 1, 2) / 255)
    result = discover(
        labeled, {"list": images, "array": array, "dataset": dataset}[container], NOVEL_NAMES, truth=truth
    )
    assert result.predictions.name.tolist() == truth
    assert result.metrics["naming"] == 1


def test_result_in_memory_can_be_shown_saved_and_exported(synthetic_dataset):
    images = [create_swatch(name, index) for index, name in enumerate(NOVEL_NAMES * 8)]
    result = discover(unlabeled=images, names=NOVEL_NAMES)
    assert "<img" in result._repr_html_()
    result.save("saved")
    assert load("saved").rows == result.rows
    assert load("saved").predict(images[0]).name[0] == NOVEL_NAMES[0]
    assert result.export("sorted") == 24
    assert len(list(Path("sorted/red").iterdir())) == 8


def test_evaluate_never_matches_cluster_to_known_class(synthetic_dataset):
    result = discover(**synthetic_dataset.options)
    truth = {row.path: row.name.replace("blue", "navy") for row in result.rows}
    assert evaluate(result, truth)["clustering"] == 2 / 3


def test_loaded_run_finds_its_zip_file(synthetic_dataset):
    discover(**synthetic_dataset.options | {"unlabeled": samples.zip_directory(Path("new"))})
    assert load("run").export("sorted") == 36
