"""The scripts that measure on a GPU, run at a tiny size on the fake device."""

import pytest

import gpu
import mi_ablation
from helpers import synthetic
from sncd_nb.base.files import read_json
from sncd_nb.bench.benchmark import run_benchmark
from sncd_nb.bench.records import read_results

SETTINGS = synthetic.TINY_SETTINGS | {"pretraining.epochs": 2, "discovery.epochs": 2, "compile": False}


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("colors")
    class_names = sorted(synthetic.COLORS)[:10]
    synthetic.write_class_directories(directory / "train", dict.fromkeys(class_names, 6))
    synthetic.write_class_directories(directory / "test", dict.fromkeys(class_names, 2))
    synthetic.write_word_vectors(directory / "vectors.txt")
    return directory


def build_arguments(data_directory, output_directory, **overrides):
    return [
        "--dataset=cifar10",
        f"--data={data_directory}",
        f"--vectors={data_directory / 'vectors.txt'}",
        f"--out={output_directory}",
        f"--results={output_directory / 'results.json'}",
        *(f"--set={key}={value}" for key, value in (SETTINGS | overrides).items()),
    ]


def test_paper_part_shares_pretraining_without_changing_scores(data_directory, tmp_path, fake_device):
    gpu.main(["paper", *build_arguments(data_directory, tmp_path)])
    records = {record["namer"]: record for record in read_results(tmp_path / "results.json")}
    assert records.keys() == {None, "paper", "words"}
    assert len(list(tmp_path.rglob("pretraining.safetensors"))) == 1
    options = {"recipe": "paper", "settings": SETTINGS, "vectors": data_directory / "vectors.txt"}
    expected = run_benchmark("cifar10", tmp_path / "alone", data=data_directory, **options)
    assert records["paper"]["test"] == expected["test"]


def test_mi_ablation_removes_only_the_mi_term(data_directory, tmp_path, fake_device):
    mi_ablation.main(build_arguments(data_directory, tmp_path, alpha=0.5))
    runs = read_json(tmp_path / "results.json")["runs"]
    for name, alpha in (("sncd", 0.5), ("no_mi", 0.0)):
        last = {key: values[-1] for key, values in runs[name]["curves"].items()}
        assert last["loss"] == pytest.approx(last["cluster"] + 0.1 * last["head_mi"] + alpha * last["mi"], abs=3e-4)
        assert last["naming_accuracy"] == pytest.approx(runs[name]["unlabeled"]["task_aware"]["naming"], abs=1e-4)


def test_mi_ablation_does_not_resume_other_settings(data_directory, tmp_path):
    for epoch_count in (2, 1):
        mi_ablation.main(build_arguments(data_directory, tmp_path, **{"discovery.epochs": epoch_count}))
        assert len(read_json(tmp_path / "results.json")["runs"]["sncd"]["curves"]["loss"]) == epoch_count
