"""Train with one component changed at a time, and write the paired results that lessons 09 and 11 show.

usage: python benchmarks/ablations.py [--cifar100 DIR] [--vectors FILE] [--seeds N] [--jobs N]      (15 CPU-minutes)

All variants of a trial share its split, its pretrained encoder, its initial weights and its batches. Scores are
task-aware, on the unlabeled training images, after the last epoch, from the head with the lowest loss.
"""

import argparse
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from sncd_nb.base.configs import PRESETS, apply_overrides
from sncd_nb.baselines import NeighborViews, pretrain_adapter
from sncd_nb.bench.datasets import load_split
from sncd_nb.bench.methods import ADAPTER_CONFIG, ADAPTER_FEATURES_CONFIG
from sncd_nb.data import DEMO_NOVEL_CLASSES, FASHION, fashion, hide_labels
from sncd_nb.encoder import cluster_kmeans, encode_images
from sncd_nb.encoders.image_encoder import TimmImageEncoder
from sncd_nb.io.word_vectors import GLOVE, embed_class_names
from sncd_nb.metrics import clustering_accuracy, evaluate_task_aware
from sncd_nb.support.comparison import ABLATIONS_PATH, CIFAR_EXPERIMENT
from sncd_nb.support.course import name_vectors
from sncd_nb.training import pretrain, train

Variants = Mapping[str, Mapping[str, Any]]  # variant name -> changed settings

SHUFFLED_NAMES = "shuffled names"
MI_VARIANTS: Variants = {"SNCD": {}, "no MI": {"alpha": 0}}
FASHION_VARIANTS: Variants = {**MI_VARIANTS, "no head-to-head MI": {"head_mi": 0}}
MAIN_CIFAR_VARIANTS: Variants = {**MI_VARIANTS, SHUFFLED_NAMES: {}}
ALL_CIFAR_VARIANTS: Variants = {
    **MAIN_CIFAR_VARIANTS,
    "no M": {"use_m": False},
    "no new prototypes": {"new_prototypes": False},
    "no new prototypes, no MI": {"new_prototypes": False, "alpha": 0},
    "L2 in place of MI": {"l2": True},
    "Eq. 2 as written": {"sharpen": 0},
    "Algorithm 1 from halfway": {"naming_start": 0.5},
    "Algorithm 1 from halfway, no MI": {"naming_start": 0.5, "alpha": 0},
}
FULL_SEED_COUNT = 3  # later seeds repeat only MAIN_CIFAR_VARIANTS


@dataclass(frozen=True)
class Experiment:
    """A data set and its split.

    Attributes:
        name: The `experiment` column of the results.
        inputs: (sample_count, ...) uint8 images, which train a ResNet, or frozen features, which train an adapter.
        sample_classes: The class name of each sample.
        novel_classes: The classes whose labels are hidden.
        word_vectors: Class name -> (word_dim,) vector.
    """

    name: str
    inputs: Tensor
    sample_classes: list[str]
    novel_classes: Sequence[str]
    word_vectors: dict[str, Tensor]


def run_trial(experiment: Experiment, seed: int, variants: Variants) -> list[dict[str, Any]]:
    """Score k-means and each variant, all from one pretrained encoder, and return a row for each.

    Args:
        experiment: The data.
        seed: Shared by all variants.
        variants: The settings to compare.
    """
    torch.set_num_threads(1)
    options: dict[str, Any] = {"seed": seed, "device": "cpu"}
    task, hidden_labels = hide_labels(experiment.inputs, experiment.sample_classes, experiment.novel_classes)
    if experiment.inputs.is_floating_point():
        config = ADAPTER_CONFIG
        pretrained, task = pretrain_adapter(task, config, **options)
        options["augmentation"] = NeighborViews(task, config.small_views, "cpu")
    else:
        config = PRESETS["demo"]
        pretrained = pretrain(task, config, **options)
    features = encode_images(pretrained.encoder, task.images, task.unlabeled_indices)
    clusters = cluster_kmeans(features, task.novel_count, seed)
    metrics_by_variant = {"k-means": {"clustering": clustering_accuracy(hidden_labels, clusters)}}

    word_vectors = torch.stack([experiment.word_vectors[name] for name in task.class_names])
    permutation = torch.randperm(len(word_vectors), generator=torch.Generator().manual_seed(seed))
    for variant, settings in variants.items():
        vectors = word_vectors[permutation] if variant == SHUFFLED_NAMES else word_vectors
        learner = train(pretrained, task, vectors, apply_overrides(config, settings), **options)
        scores = learner.predict_scores(encode_images(learner.encoder, task.images, task.unlabeled_indices))
        metrics_by_variant[variant] = evaluate_task_aware(scores, hidden_labels, task.known_count)
    return [
        {
            "experiment": experiment.name,
            "seed": seed,
            "variant": variant,
            "clustering": metrics["clustering"],
            "naming": metrics.get("naming"),
        }
        for variant, metrics in metrics_by_variant.items()
    ]


def load_fashion_experiment() -> Experiment:
    """Return the course's split of the shipped Fashion-MNIST sample."""
    images, sample_classes = fashion()
    word_vectors = dict(zip(FASHION, name_vectors(FASHION)))
    return Experiment("fashion, kind split", images, sample_classes, DEMO_NOVEL_CLASSES, word_vectors)


def load_cifar_experiment(directory: str | None, vector_source: str) -> Experiment:
    """Return CIFAR100-20, as the DINOv2-S class tokens of the first 100 training images of each class.

    Args:
        directory: Its class directories; None downloads it.
        vector_source: A word-vector file or download.
    """
    split = load_split("cifar100-20", directory, per_class=100)
    encoder = TimmImageEncoder(ADAPTER_FEATURES_CONFIG)
    features, _ = encoder.encode_images(split.labeled + split.unlabeled)
    sample_classes = [*(split.labeled.labels or []), *(split.truth[path] for path in split.unlabeled.ids)]
    class_names = sorted(set(sample_classes))
    word_vectors = dict(zip(class_names, torch.from_numpy(embed_class_names(class_names, vector_source))))
    class_tokens = features.chunk(encoder.block_count, 1)[0]
    return Experiment(CIFAR_EXPERIMENT, class_tokens, sample_classes, split.novel_names, word_vectors)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cifar100", metavar="DIR", help="class directories (default: download)")
    parser.add_argument("--vectors", default=GLOVE, help="word vectors for CIFAR (default: download GloVe 300d)")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    fashion_experiment = load_fashion_experiment()
    cifar_experiment = load_cifar_experiment(arguments.cifar100, arguments.vectors)
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        trials = []
        for seed in range(arguments.seeds):
            if seed < FULL_SEED_COUNT:
                trials.append(pool.submit(run_trial, cifar_experiment, seed, ALL_CIFAR_VARIANTS))
                trials.append(pool.submit(run_trial, fashion_experiment, seed, FASHION_VARIANTS))
            else:
                trials.append(pool.submit(run_trial, cifar_experiment, seed, MAIN_CIFAR_VARIANTS))
        rows = [row for trial in trials for row in trial.result()]
    pd.DataFrame(rows).round(4).to_csv(ABLATIONS_PATH, index=False)


if __name__ == "__main__":
    main()
