"""tests/stored/benchmarks-0.3.0 holds run directories and a results file that release 0.3.0 wrote for `CASES`."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from sncd_nb.bench.benchmark import run_benchmark
from sncd_nb.bench.records import read_results

STORED_DIRECTORY = Path(__file__).parent.parent / "stored" / "benchmarks-0.3.0"
NAMES = ["black", "blue", "cyan", "gold", "green", "grey", "maroon", "navy", "olive", "pink"]
ADAPTER = {"settings": {"pretraining.epochs": 1, "discovery.epochs": 1, "width": 8}}
SCRATCH = {
    "recipe": "paper",
    "preset": "demo",
    "settings": {"width": 1, "image_size": 8, "hidden": 0, "heads": 1, "pretraining.epochs": 1, "discovery.epochs": 2},
}
CASES = {
    "frozen": {},
    "uno": ADAPTER | {"method": "uno"},
    "adapter": ADAPTER | {"method": "sncd-adapter", "vectors": "vectors.txt"},
    "rs": SCRATCH | {"method": "rs"},
    "paper": SCRATCH | {"vectors": "vectors.txt"},
    "words": SCRATCH | {"vectors": "vectors.txt", "namer": "words", "trained": "paper"},
}
UNFINISHED_METHODS = ["kcl", "dtc"]  # stopped after the first epoch of discovery


def write_inputs():
    """Write data/ and vectors.txt. An uncompressed image has the same content hash on every machine."""
    for class_index, name in enumerate(NAMES):
        for part, indices in {"train": range(3), "test": [3]}.items():
            Path("data", part, name).mkdir(parents=True)
            for index in indices:
                color = (25 * class_index, 80 * (class_index % 3) + index, 60 * (class_index % 4))
                Image.new("RGB", (8, 8), color).save(f"data/{part}/{name}/{index}.bmp")
    Path("vectors.txt").write_text("".join(f"{name} {index} {index % 3} 1\n" for index, name in enumerate(NAMES)))


@pytest.fixture(autouse=True)
def stored_copy(tmp_path, monkeypatch):
    shutil.copytree(STORED_DIRECTORY, tmp_path / "stored")
    monkeypatch.chdir(tmp_path / "stored")
    for name in ("frozen", "paper"):
        Path(name, "report.html").touch()
    write_inputs()


@pytest.mark.parametrize("name", CASES)
def test_finished_run_returns_its_stored_record(name):
    expected = json.loads(Path(name, "metrics.json").read_text())
    assert run_benchmark("cifar10", name, data="data", **CASES[name]) == expected


@pytest.mark.parametrize("method", UNFINISHED_METHODS)
def test_unfinished_run_resumes_from_its_checkpoint(method):
    epoch_counts = []
    callbacks = [lambda learner: epoch_counts.append(len(learner.history))]
    run_benchmark("cifar10", method, data="data", method=method, callbacks=callbacks, **SCRATCH)
    assert epoch_counts == [2]


def test_results_file_replaces_only_the_repeated_run():
    stored_records = read_results("results.json")
    record = run_benchmark("cifar10", data="data", results="results.json", **CASES["uno"])
    assert read_results("results.json") == [record if old["method"] == "uno" else old for old in stored_records]
