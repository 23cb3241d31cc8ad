"""What only a real GPU can show. `make gpu` runs these tests; without a GPU they are skipped."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from helpers import synthetic
from helpers.fake_encoders import install_fake_encoders
from helpers.runs import is_all_correct
from helpers.training import create_untrained_model, get_losses
from sncd_nb import OutOfTime, discover, load
from sncd_nb.base.configs import FrozenConfig, PaperConfig, ScheduleConfig
from sncd_nb.baselines import BASELINES, train_baseline
from sncd_nb.bench.benchmark import run_benchmark
from sncd_nb.bench.methods import CLUSTERING_METHODS, ZERO_SHOT_LEARNING_METHODS
from sncd_nb.data import Task
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.encoders.text_encoder import compute_text_views, create_text_encoders
from sncd_nb.encoders.vision_language import VisionLanguageModel
from sncd_nb.io.sources import load_unlabeled_images
from sncd_nb.trainer import loop
from sncd_nb.trainer.augmentation import MultiCrop
from sncd_nb.trainer.batches import Batch, BatchLoader, extract_features
from sncd_nb.trainer.checkpoints import Checkpointer
from sncd_nb.trainer.device import mixed_precision, move_model, seeded
from sncd_nb.training import Sncd, create_optimizer, pretrain, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = "cuda"
TEN_COLORS = sorted(synthetic.COLORS)[:10]
SCHEDULE = ScheduleConfig(4, 32, 0.05, 1e-4, warmup=1, min_steps=10)
CONFIG = PaperConfig(
    image_size=16,
    width=8,
    small_size=8,
    distortion=0.3,
    pretraining=SCHEDULE,
    discovery=SCHEDULE,
    hidden=32,
    projection=16,
    k=4,
)
SHORT_CONFIG = replace(CONFIG, discovery=replace(SCHEDULE, epochs=2, lr=0.001))
BENCHMARK_RUNS = [
    ("frozen", "sncd-adapter"),
    *(
        (recipe, str(method))
        for recipe in ("frozen", "paper")
        for method in ["sncd", *CLUSTERING_METHODS, *ZERO_SHOT_LEARNING_METHODS]
    ),
]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("colors")
    synthetic.write_class_directories(directory / "train", dict.fromkeys(TEN_COLORS, 12))
    synthetic.write_class_directories(directory / "test", dict.fromkeys(TEN_COLORS, 3))
    synthetic.write_word_vectors(directory / "vectors.txt")
    return directory


@pytest.fixture(scope="module")
def task():
    class_names = synthetic.KNOWN_NAMES + synthetic.NOVEL_NAMES
    images = np.stack([synthetic.create_swatch(name, index) for name in class_names for index in range(12)])
    labels = torch.arange(60) // 12
    return Task(torch.from_numpy(images).permute(0, 3, 1, 2), labels, synthetic.KNOWN_NAMES, synthetic.NOVEL_NAMES)


@pytest.fixture(scope="module")
def word_vectors(task):
    return synthetic.encode_color([synthetic.COLORS[name] for name in task.class_names], 2)


@pytest.fixture
def untrained(task):
    return create_untrained_model(CONFIG, task.known_count)


@pytest.fixture
def deterministic_fp32(monkeypatch):
    monkeypatch.setenv("SNCD_PRECISION", "fp32")
    torch.compiler.reset()
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@pytest.fixture
def graph_without_compilation(monkeypatch):
    """Makes `compile=True` capture the eager kernels, which takes no time to compile."""
    monkeypatch.setattr(torch, "compile", lambda function, **options: function)


@pytest.mark.parametrize("recipe, method", BENCHMARK_RUNS)
def test_benchmark_method_learns_colors(data_directory, tmp_path, monkeypatch, recipe, method):
    monkeypatch.setenv("SNCD_CACHE", str(tmp_path / "cache"))
    install_fake_encoders(monkeypatch)
    options = {"recipe": recipe, "method": method, "device": GPU}
    if method not in CLUSTERING_METHODS and (recipe, method) != ("frozen", "sncd"):
        options["vectors"] = data_directory / "vectors.txt"
    if recipe == "paper":
        options |= {"preset": "cpu", "settings": {"width": 8, "pretraining.epochs": 6, "discovery.epochs": 3}}
    record = run_benchmark("cifar10", tmp_path / "run", data=data_directory, **options)
    known_accuracy = record["test"]["task_agnostic"]["clustering_labeled"]
    novel_accuracy = record["unlabeled"]["task_aware"]["clustering"]
    assert record["hardware"]["device"] == GPU
    assert max(known_accuracy, novel_accuracy) >= 0.4  # some methods train on only one of the two


@pytest.mark.parametrize("precision, min_cosine", [("fp32", 0.999), ("bf16", 0.8), ("fp16", 0.95)])
def test_loss_and_gradient_equal_cpu(
    task, word_vectors, untrained, deterministic_fp32, monkeypatch, precision, min_cosine
):
    with seeded(0):
        initial = Sncd(untrained, word_vectors, CONFIG)
        initial.update_state(task, 0)
        (images, labels, indices), *_ = BatchLoader(task, SCHEDULE, "cpu")
        views = MultiCrop(CONFIG)(images)

    def compute_loss_and_gradient(device):
        learner = deepcopy(initial)
        move_model(learner, device)
        with mixed_precision(device):
            loss = learner(Batch([view.to(device) for view in views], labels.to(device), indices.to(device)))["loss"]
        loss.backward()
        return loss.item(), torch.cat([parameter.grad.flatten().cpu() for parameter in learner.parameters()])

    expected_loss, expected_gradient = compute_loss_and_gradient(torch.device("cpu"))
    monkeypatch.setenv("SNCD_PRECISION", precision)
    loss, gradient = compute_loss_and_gradient(torch.device(GPU))
    assert loss == pytest.approx(expected_loss, rel=0.02)
    assert F.cosine_similarity(gradient, expected_gradient, 0) > min_cosine


@pytest.mark.parametrize("uses_graph", [False, True])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_learns_known_classes(
    task, word_vectors, graph_without_compilation, monkeypatch, precision, uses_graph
):
    monkeypatch.setenv("SNCD_PRECISION", precision)
    config = replace(CONFIG, compile=uses_graph)
    learner = train(pretrain(task, config, device=GPU), task, word_vectors, config, device=GPU)
    scores = learner.predict_scores(extract_features(learner.encoder, task.images, task.labeled_indices))
    assert get_losses(learner)[-1] < get_losses(learner)[0]
    assert (scores.cluster_scores.argmax(1) == task.labels).float().mean() > 0.9


def test_compiled_graph_equals_eager(task, word_vectors, untrained, deterministic_fp32):
    compiled = train(untrained, task, word_vectors, replace(SHORT_CONFIG, compile=True), device=GPU)
    eager = train(untrained, task, word_vectors, SHORT_CONFIG, device=GPU)
    assert get_losses(compiled) == pytest.approx(get_losses(eager), rel=0.02)


@pytest.mark.parametrize("adam", [False, True])
def test_graph_follows_batches_and_learning_rate(
    task, word_vectors, untrained, deterministic_fp32, graph_without_compilation, adam
):
    config = replace(SHORT_CONFIG, discovery=replace(SHORT_CONFIG.discovery, lr=0.002, final_lr=0.0, adam=adam))
    captured = train(untrained, task, word_vectors, replace(config, compile=True), device=GPU)
    eager = train(untrained, task, word_vectors, config, device=GPU)
    assert get_losses(captured) == pytest.approx(get_losses(eager), rel=1e-3)


@pytest.mark.parametrize("method", [name for name in BASELINES if name not in ("kmeans", "uno")])
def test_baseline_graph_equals_eager(task, untrained, deterministic_fp32, graph_without_compilation, method):
    def train_losses(config):
        return get_losses(train_baseline(method, untrained, task, MultiCrop(config), config, device=GPU))

    assert train_losses(replace(SHORT_CONFIG, compile=True)) == pytest.approx(train_losses(SHORT_CONFIG), rel=0.02)


@pytest.mark.parametrize("uses_graph", [False, True])
def test_resumed_training_equals_uninterrupted(
    task, word_vectors, untrained, deterministic_fp32, graph_without_compilation, tmp_path, uses_graph
):
    config = replace(CONFIG, compile=uses_graph)
    resumed = None
    call_count = 0
    while resumed is None:
        call_count += 1
        with suppress(OutOfTime):
            resumed = train(untrained, task, word_vectors, config, checkpointer=Checkpointer(tmp_path, 0), device=GPU)
    assert call_count == SCHEDULE.epochs
    expected = train(untrained, task, word_vectors, config, device=GPU)
    assert get_losses(resumed) == pytest.approx(get_losses(expected), rel=1e-3)


def test_step_does_not_synchronize(task, word_vectors, untrained):
    loader = BatchLoader(task, SCHEDULE, GPU)
    learner = Sncd(untrained, word_vectors, CONFIG)
    move_model(learner, loader.device)
    trainer = loop.Trainer(learner, create_optimizer(learner, SCHEDULE), loader, MultiCrop(CONFIG))
    batches = iter(loader)
    next(batches)  # copies the epoch's indices and labels to the device
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(3):
            trainer.set_learning_rate(0.01)
            trainer.backward(trainer.compute_loss(next(batches)))
            trainer.update_parameters()
    finally:
        torch.cuda.set_sync_debug_mode("default")
        batches.close()
    assert trainer.metric_sums.isfinite().all()


@pytest.mark.parametrize("image_size", [8, 72], ids=["on the device", "streamed from files"])
def test_gpu_run_predicts_equally_on_cpu(synthetic_dataset, deterministic_fp32, image_size):
    settings = synthetic.TINY_SETTINGS | {"image_size": image_size}
    discover(**synthetic_dataset.options | synthetic_dataset.paper_options | {"settings": settings}, device=GPU)
    expected = load(synthetic_dataset.run_directory, device=GPU).predict(synthetic_dataset.unlabeled_directory)
    torch.cuda.reset_peak_memory_stats()
    peak_before = torch.cuda.max_memory_allocated()
    actual = load(synthetic_dataset.run_directory, device="cpu").predict(synthetic_dataset.unlabeled_directory)
    assert torch.cuda.max_memory_allocated() == peak_before
    assert list(actual.confidence) == pytest.approx(list(expected.confidence), abs=0.02)


def encode_with_default_models(model_family, images, device):
    if model_family == "words":
        return compute_text_views(TEN_COLORS, create_text_encoders(device=device))
    features, _ = TimmImageEncoder(FrozenConfig(), device).encode_images(images)
    model = VisionLanguageModel(device=device)
    return [features, model.encode_images(images), model.encode_texts(TEN_COLORS)]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("model_family", ["vision", "words"])
def test_pretrained_embeddings_equal_cpu(data_directory, tmp_path, monkeypatch, model_family, precision):
    images = load_unlabeled_images(data_directory / "test" / "blue")
    embeddings = []
    for device, device_precision in (("cpu", "fp32"), (GPU, precision)):
        monkeypatch.setenv("SNCD_PRECISION", device_precision)
        monkeypatch.setenv("SNCD_CACHE", str(tmp_path / device_precision))
        embeddings.append(encode_with_default_models(model_family, images, device))
    assert all(F.cosine_similarity(expected, actual).min() > 0.98 for expected, actual in zip(*embeddings))


@pytest.mark.parametrize("namer", ["vision", "words"])
def test_pretrained_discover_and_answer(data_directory, tmp_path, monkeypatch, namer):
    monkeypatch.setenv("SNCD_CACHE", str(tmp_path / "cache"))
    novel_names = synthetic.NOVEL_NAMES
    labeled = {name: sorted((data_directory / "train" / name).iterdir()) for name in ("black", "gold", "grey")}
    unlabeled = synthetic.write_class_directories(tmp_path / "unlabeled", dict.fromkeys(novel_names, 12))
    result = discover(
        labeled, unlabeled, novel_names, tmp_path / "run", namer=namer, closed=namer == "words", device=GPU
    )
    assert namer == "words" or is_all_correct(result)
    assert len(result.questions(3)) == 3
    result.answer({f"{name}/{index}.png": name for name in novel_names for index in range(3)})
    assert is_all_correct(result)
    assert list(load(tmp_path / "run", device=GPU).predict(unlabeled / "red")["name"]) == ["red"] * 12
