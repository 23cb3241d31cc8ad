import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from helpers.benchmarks import ADAPTER_SETTINGS, CLASS_NAMES, SCRATCH_OPTIONS, get_scores, write_imagenet_directory
from sncd_nb import InputError, OutOfTime, load
from sncd_nb.baselines import Mcl
from sncd_nb.bench.benchmark import run_benchmark
from sncd_nb.bench.records import read_results
from sncd_nb.metrics import Scores
from sncd_nb.runs.namers import Namer, VisionNamer
from sncd_nb.training import Sncd


def test_default_record_scores_the_predictions_of_discover(data, tmp_path):
    record = run_benchmark("cifar10", tmp_path / "run", data=data, split_seed=3)
    accuracy = np.mean([row.name == row.path.split("/")[0] for row in load(tmp_path / "run").rows])
    assert accuracy > 0.9
    assert record["unlabeled"]["task_aware"]["naming"] == pytest.approx(accuracy, abs=1e-4)
    assert record["test"]["task_agnostic"]["naming_all"] > 0.9
    assert (record["split"], record["track"], record["namer"]) == ("random 3", "C", "vision")
    assert record["images"] == {"labeled": 60, "unlabeled": 60, "test": 30}


def test_finished_run_returns_its_stored_record(data, tmp_path):
    options = {"data": data, "results": tmp_path / "results.json"}
    record = run_benchmark("cifar10", tmp_path / "run", **options)
    assert record == json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert run_benchmark("cifar10", tmp_path / "run", **options) == record
    assert read_results(options["results"]) == [record]
    with_explicit_default = run_benchmark("cifar10", tmp_path / "run", data=data, settings={"looks": 10})
    assert with_explicit_default["time"] == record["time"]


@pytest.mark.parametrize("method", ["uno", "sncd-adapter", "dem"])
def test_adapter_method_is_scored_and_described(data, method):
    vectors = None if method == "uno" else data / "vectors.txt"
    settings = ADAPTER_SETTINGS | {"alpha": "0.5"}
    record = run_benchmark("cifar10", data=data, method=method, vectors=vectors, settings=settings)
    assert record["changes"] == ADAPTER_SETTINGS | {"alpha": 0.5}
    assert record["track"] == "B"
    assert ("naming" in record["test"]["task_aware"]) == (method != "uno")
    assert record["test"]["task_agnostic"]["clustering_labeled"] > 0.9
    assert str(data) not in json.dumps(record)


def test_tsne_records_a_point_for_each_test_image(data):
    record = run_benchmark("cifar10", data=data, method="kmeans", settings=ADAPTER_SETTINGS, tsne=True)
    assert np.shape(record["map"]["points"]) == (30, 2)
    assert np.shape(record["map"]["likeness"]) == (10, 10)


def test_run_directory_refuses_other_settings(data, tmp_path):
    options = {"data": data, "method": "kmeans"}
    run_benchmark("cifar10", tmp_path / "run", settings=ADAPTER_SETTINGS | {"alpha": 0.5}, **options)
    with pytest.raises(InputError, match="alpha was 0.5 and is now 0.1"):
        run_benchmark("cifar10", tmp_path / "run", settings=ADAPTER_SETTINGS, **options)


def test_zero_shot_skips_unreadable_images(data, tmp_path):
    shutil.copytree(data / "train", tmp_path / "images")
    (tmp_path / "images" / "blue" / "0.png").write_bytes(b"not an image")
    record = run_benchmark("custom", data=tmp_path / "images", novel="blue,green", method="zero-shot")
    assert record["unlabeled"]["scored"] == record["images"]["unlabeled"] - 1
    assert record["unlabeled"]["task_aware"]["naming"] == 1


def test_hidden_labels_reach_only_the_metrics(data, tmp_path):
    """Two novel classes swap directories. The method's clusters stay the same, and so do its clustering scores."""
    swapped_names = {CLASS_NAMES[5]: CLASS_NAMES[9], CLASS_NAMES[9]: CLASS_NAMES[5]}
    for part in ("train", "test"):
        (tmp_path / part).mkdir()
        for name in CLASS_NAMES:
            (tmp_path / part / name).symlink_to(data / part / swapped_names.get(name, name))
    options = {"method": "mcl", "settings": ADAPTER_SETTINGS | {"discovery.min_steps": 1}}
    original = run_benchmark("cifar10", data=data, **options)
    assert original["unlabeled"]["task_aware"]["clustering"] < 1
    assert get_scores(run_benchmark("cifar10", data=tmp_path, **options)) == get_scores(original)


@pytest.mark.parametrize("method", ["kcl", "dtc", "rs+"])
def test_baseline_from_scratch_resumes_to_the_same_scores(data, tmp_path, method):
    options = SCRATCH_OPTIONS | {"data": data, "method": method}
    for _ in range(2):
        with pytest.raises(OutOfTime):
            run_benchmark("cifar10", tmp_path / "run", max_minutes=0, **options)
    (tmp_path / "run" / ".unfinished" / "time.json").write_text("[100, 100]")
    resumed = run_benchmark("cifar10", tmp_path / "run", max_minutes=0, **options)
    assert get_scores(resumed) == get_scores(run_benchmark("cifar10", **options))
    assert resumed["track"] == "A"
    assert resumed["time"]["cpu_seconds"] >= 100


@pytest.fixture
def renaming_options(data, tmp_path):
    options = SCRATCH_OPTIONS | {"data": data, "vectors": data / "vectors.txt"}
    run_benchmark("cifar10", tmp_path / "trained", **options)
    return options | {"namer": "words", "trained": tmp_path / "trained"}


def test_renaming_trained_run_equals_training_with_that_namer(renaming_options):
    expected = run_benchmark("cifar10", **renaming_options | {"trained": None})
    assert get_scores(run_benchmark("cifar10", **renaming_options)) == get_scores(expected)


def test_renaming_refuses_other_inputs_and_the_trained_directory(renaming_options):
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        run_benchmark("cifar10", seed=1, **renaming_options)
    with pytest.raises(InputError, match="their own directory"):
        run_benchmark("cifar10", renaming_options["trained"], overwrite=True, **renaming_options)


class FirstNames(Namer):
    def name_clusters(self, clustered):
        raise NotImplementedError("the namer was called")


class VisionSubclass(VisionNamer):
    name_clusters = FirstNames.name_clusters


@pytest.mark.parametrize("namer", [FirstNames, VisionSubclass])
def test_custom_namer_is_called(data, namer):
    with pytest.raises(NotImplementedError, match="the namer was called"):
        run_benchmark("cifar10", data=data, namer=namer)


def test_custom_namer_is_recorded(data):
    class InOrder(Namer):
        def name_clusters(self, clustered):
            cluster_count = int(clustered.cluster_indices.max()) + 1
            return torch.arange(cluster_count), torch.ones(cluster_count)

    record = run_benchmark("cifar10", data=data, namer=InOrder)
    assert (record["stages"], record["track"]) == ({"namer": "InOrder"}, "B")


def test_custom_scorer_is_called_and_recorded(data):
    def prefer_last_class(scorer_input):
        logits = torch.zeros(len(scorer_input.features), scorer_input.label_set.class_count)
        logits[:, -1] = 1000 * scorer_input.features[:, 0]
        return logits

    record = run_benchmark("cifar10", data=data, scorer=prefer_last_class)
    assert record["stages"] == {"scorer": "prefer_last_class"}
    assert record["unlabeled"]["task_aware"]["naming"] < 0.7


def test_custom_clusterer_is_called_and_recorded(data):
    def alternate_clusters(features):
        return torch.arange(len(features)) % 2

    record = run_benchmark("cifar10", data=data, clusterer=alternate_clusters)
    assert record["stages"] == {"clusterer": "alternate_clusters"}
    assert record["unlabeled"]["task_aware"] != run_benchmark("cifar10", data=data)["unlabeled"]["task_aware"]


@pytest.mark.parametrize("base_type", [Sncd, Mcl])
@pytest.mark.parametrize("options", [{"settings": ADAPTER_SETTINGS}, SCRATCH_OPTIONS], ids=["frozen", "paper"])
def test_custom_learner_is_trained_and_reaches_callbacks(data, base_type, options):
    class Custom(base_type):
        def compute_losses(self, features, batch):
            return super().compute_losses(features, batch) | {"extra": features.new_ones(())}

    logged = []
    callbacks = [lambda learner: logged.append(learner.history[-1]["extra"])]
    vectors = data / "vectors.txt" if base_type is Sncd else None
    record = run_benchmark("cifar10", data=data, method=Custom, vectors=vectors, callbacks=callbacks, **options)
    assert logged == [1, 1]
    assert (record["method"], record["stages"]) == ("Custom", {"learner": "Custom"})


def test_custom_learner_that_returns_logits_is_refused(data):
    class ReturnsLogits(Mcl):
        def compute_scores(self, features):
            return Scores(torch.cat(self.compute_logits(features), -1), None)

    with pytest.raises(InputError, match="must return probabilities"):
        run_benchmark("cifar10", data=data, method=ReturnsLogits, settings=ADAPTER_SETTINGS)


def test_callbacks_do_not_change_the_scores_of_sncd_from_scratch(data):
    options = SCRATCH_OPTIONS | {"data": data, "vectors": data / "vectors.txt"}
    epoch_counts = []
    record = run_benchmark("cifar10", callbacks=[lambda learner: epoch_counts.append(len(learner.history))], **options)
    assert epoch_counts == [1, 2]
    assert record["test"] == run_benchmark("cifar10", **options)["test"]


def create_backbone():
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 8))


@pytest.mark.parametrize("options", [{}, {"method": "kmeans", "settings": ADAPTER_SETTINGS}], ids=["sncd", "kmeans"])
def test_custom_backbone_replaces_the_pretrained_one(data, encoder_calls, options):
    record = run_benchmark("cifar10", data=data, backbone=create_backbone(), **options)
    assert encoder_calls["image_encoder"] == 0
    assert record["stages"] == {"backbone": "Sequential"}


def test_paper_recipe_trains_a_copy_of_custom_backbone_in_its_own_track(data):
    backbone = create_backbone()
    initial_weight = backbone[2].weight.clone()
    trained_weights = []
    callbacks = [lambda learner: trained_weights.append(learner.encoder.backbone[2].weight.cpu())]
    options = SCRATCH_OPTIONS | {"method": "uno", "backbone": backbone, "callbacks": callbacks}
    assert run_benchmark("cifar10", data=data, **options)["track"] == "D"
    assert backbone[2].weight.equal(initial_weight)
    assert not trained_weights[-1].equal(initial_weight)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"method": "gcd"}, "Choose from: sncd"),
        ({"recipe": "fast"}, "frozen or paper"),
        ({"namer": "nearest"}, "namer must be one of"),
        ({"method": "uno", "namer": "words"}, "choice of namer"),
        ({"method": "uno", "scorer": len}, "your own scorer"),
        ({"method": "uno", "vectors": "x"}, "reads no word vectors"),
        ({"method": "uno", "preset": "cpu"}, "belongs to the paper recipe"),
        ({"method": "uno", "settings": {"kk": 1}}, "no setting 'kk'"),
        ({"method": "uno", "seed": -1}, "seed"),
        ({"method": "sncd-adapter", "recipe": "paper"}, "frozen features"),
        ({"method": "zero-shot", "recipe": "paper"}, "trains nothing"),
        ({"backbone": "resnet18"}, "torch.nn.Module"),
        ({"max_minutes": 1}, "needs --recipe paper"),
        ({"trained": "run"}, "--trained"),
        ({"results": __file__}, "not a results file"),
    ],
)
def test_bad_input_leaves_no_directory(data, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_benchmark("cifar10", tmp_path / "run", data=data, **options)
    assert not (tmp_path / "run").exists()


def test_benchmark_modules_import_without_torch():
    program = "import sys, sncd_nb.bench.compare; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="starts CPU processes on Linux")
def test_imagenet_streams_through_two_processes(tmp_path):
    from timm.data import ImageNetInfo

    words = set(re.findall("[a-z0-9]+", " ".join(ImageNetInfo().label_descriptions(detailed=True)).lower()))
    generator = np.random.default_rng(0)
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("".join(f"{word} {generator.normal():.3f} 1.0\n" for word in sorted(words - {"jay"})))
    settings = {"image_size": 65, "width": 1, "small_views": 0, "heads": 1, "hidden": 0, "k": 1}
    settings |= {"pretraining.epochs": 1, "discovery.epochs": 1}
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [Path(sys.executable).with_name("sncd"), "benchmark", "imagenet-a", "--recipe", "paper"]
    command += ["--data", write_imagenet_directory(tmp_path / "data"), "--vectors", vectors, "--out", tmp_path / "run"]
    command += ["--results", tmp_path / "results.json", *(f"--set={key}={value}" for key, value in settings.items())]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback, "--no-python", *command],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        check=True,
        timeout=600,
    )
    (record,) = read_results(tmp_path / "results.json")
    assert (record["preset"], record["hardware"]["processes"], record["test"]["scored"]) == ("imagenet", 2, 912)
    assert "wombat" in record["new"]
    assert "jay" not in record["new"]
    assert len(load(tmp_path / "run").rows) == 30
